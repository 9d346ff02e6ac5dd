"""What a source has read since its last commit, and the one transaction that stores it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Batch, Reject
from monitor.labels.candidates import CandidateSampler
from monitor.sources.protocol import Read, RoundEnd
from monitor.store import audit, counts, marks, monitors, panes, positions, segments
from monitor.store.monitors import MonitorState
from monitor.store.panes import PaneKey
from monitor.store.positions import ConflictError
from monitor.times import MICROSECONDS
from monitor.windows.accumulator import PaneAccumulator
from monitor.windows.admission import Admission
from monitor.windows.pane import Pane, merge
from monitor.windows.segments import Segment
from monitor.windows.watermark import advance_watermark

# All rejects are counted, but writing out more examples than this would slow a commit.
MAX_REJECTS_PER_COMMIT = 1_000
# A segment that is only active on some days of the week must keep its place.
_SEGMENT_SILENCE = 7 * 86_400


@dataclass(slots=True)
class PendingCommit:
    """Grows with each read, and is then committed whole or dropped whole."""

    monitor: RegisteredMonitor
    source: str
    totals: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: list[Reject] = field(default_factory=list)
    moves: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    receipts: list[object] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)
    id_horizon: int = 0
    newest: int | None = None
    finished: tuple[RoundEnd, int] | None = None
    """A round that ended, and the event time that its streams are now read through."""
    accumulator: PaneAccumulator = field(init=False)
    candidates: CandidateSampler = field(init=False)
    _panes: Mapping[PaneKey, Pane] | None = None

    def __post_init__(self) -> None:
        config = self.monitor.config
        self.accumulator = PaneAccumulator(
            config.window.step, config.weight_kind, len(config.classes)
        )
        self.candidates = CandidateSampler(config.window.size, len(config.classes))

    @property
    def has_changes(self) -> bool:
        return bool(+self.totals or self.moves or self.finished)

    def add_read(self, read: Read) -> None:
        for move in read.moves:
            old, _ = self.moves.get(move.key, (move.old, None))
            self.moves[move.key] = (old, move.new)
        for gap in read.gaps:
            self.totals[counts.GAP, ""] += 1
            self.totals[counts.GAP_ENTRY, ""] += gap.entries or 0
            self._keep([Reject(counts.GAP, self.source, "", gap.detail)])
        if read.receipt is not None:
            self.receipts.append(read.receipt)

    def add_batch(self, batch: Batch, admission: Admission) -> None:
        for reason, count in batch.rejects.counts.items():
            self.totals[counts.REJECT, reason] += count
        self._keep(batch.rejects.examples)
        if not len(batch):
            return
        self.totals[counts.EVENT, ""] += len(batch)
        newest = int(batch.times.max()) // MICROSECONDS
        self.newest = newest if self.newest is None else max(self.newest, newest)
        segment_names, group_names = admission.segment_names(batch), admission.group_names(batch)
        self.accumulator.add(batch, segment_names, group_names)
        self.candidates.add(batch, segment_names, group_names)

    def commit(self, writer: str, number: int, now: float) -> None:
        """Store it all. After an error, repeat it with the same number: it applies at most once."""
        monitor = self.monitor
        if self._panes is None:
            self._panes = self.accumulator.panes()
        candidates = self.candidates.periods()
        with monitor.database.write() as connection:
            state = monitors.begin_revision(connection, monitor.id)
            if not positions.record_commit(connection, writer, number, int(now)):
                return
            monitors.refuse_superseded(
                connection, state, monitor.config.classes, monitor.config.window.step
            )
            positions.advance(connection, monitor.id, self.moves)
            positions.remember_ids(connection, monitor.id, self.ids, int(now), self.id_horizon)
            counts.add(connection, monitor.id, self.source, self.totals, int(now))
            counts.keep_rejects(connection, monitor.id, self.source, self.examples, int(now))
            if self._panes:
                self._store_panes(connection, state, self._panes)
            audit.add_candidates(connection, monitor.id, candidates)
            if self.finished:
                self._store_mark(connection, state, *self.finished, now)

    def _keep(self, examples: list[Reject]) -> None:
        self.examples += examples[: MAX_REJECTS_PER_COMMIT - len(self.examples)]

    def _store_panes(
        self, connection: sa.Connection, state: MonitorState, new: Mapping[PaneKey, Pane]
    ) -> None:
        monitor = self.monitor
        if state.earliest_event is not None and min(s for _, s in new) < state.earliest_event:
            raise ConflictError("panes were pruned while these events were read")
        if monitor.config.segments:
            active = active_segments(connection, monitor, state)
            new = _within_limit(new, active, monitor.config.max_segments)
        panes.add(connection, monitor.id, state.revision, new)
        if self.newest is not None and (
            state.newest_event is None or self.newest > state.newest_event
        ):
            monitors.update(connection, monitor.id, newest_event=self.newest)

    def _store_mark(
        self, connection: sa.Connection, state: MonitorState, end: RoundEnd, mark: int, now: float
    ) -> None:
        monitor, config = self.monitor, self.monitor.config
        marks.record(connection, monitor.id, self.source, end.streams, end.finished, mark)
        slowest = marks.slowest(connection, monitor.id, [s.label for s in config.sources])
        watermark = advance_watermark(state.watermark, slowest, now, config.window.lateness)
        if watermark != state.watermark:
            monitors.update(connection, monitor.id, watermark=watermark)


def active_segments(
    connection: sa.Connection, monitor: RegisteredMonitor, state: MonitorState
) -> set[str]:
    """The segments that count against `max_segments`. A silent one gives up its place."""
    silence = max(_SEGMENT_SILENCE, 2 * monitor.config.window.size)
    since = None if state.watermark is None else state.watermark - silence
    recent = segments.last_panes(connection, monitor.id, since)
    return {name for name in recent if Segment.parse(name).has_value}


def _within_limit(
    new: Mapping[PaneKey, Pane], active: set[str], limit: int
) -> Mapping[PaneKey, Pane]:
    """Pool the new segments past the limit, which other sources and workers also fill."""
    arrivals = sorted(s for s in {s for s, _ in new} - active if Segment.parse(s).has_value)
    surplus = set(arrivals[max(limit - len(active), 0) :])
    if not surplus:
        return new
    pooled: dict[PaneKey, list[Pane]] = {}
    for (segment, start), pane in new.items():
        name = Segment(Segment.parse(segment).field).name if segment in surplus else segment
        pooled.setdefault((name, start), []).append(pane)
    return {key: merge(group) for key, group in pooled.items()}
