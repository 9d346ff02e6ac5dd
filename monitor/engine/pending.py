"""What a source has read since its last commit, and the one transaction that stores it."""

import hashlib
from collections import Counter
from collections.abc import Mapping

import numpy as np
import sqlalchemy as sa

from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Batch, Reject
from monitor.labels.candidates import CandidateSampler
from monitor.sources.protocol import Read, RoundEnd
from monitor.store import audit, counts, monitors, panes, positions, rejects, segments
from monitor.store.monitors import MonitorState
from monitor.store.panes import PaneKey
from monitor.store.positions import ConflictError
from monitor.times import MICROSECONDS
from monitor.windows.accumulator import PaneAccumulator
from monitor.windows.admission import Admission
from monitor.windows.pane import Pane, merge
from monitor.windows.segments import Segment
from monitor.windows.watermark import advance_watermark

# A backfill commits once it holds this much, which bounds its memory.
_FULL_BYTES, _FULL_PANES = 48 << 20, 20_000
# All rejects are counted, but writing out more examples than this would slow a commit.
_REJECTS_PER_COMMIT = 1_000
# A segment that is only active on some days of the week must keep its place.
_SEGMENT_SILENCE_SECONDS = 7 * 86_400


class PendingCommit:
    """Grows with each read, and is then committed whole or dropped whole."""

    def __init__(self, monitor: RegisteredMonitor, source: str, id_horizon: int = 0) -> None:
        self._monitor, self._source, self._id_horizon = monitor, source, id_horizon
        window, classes = monitor.config.window, len(monitor.config.classes)
        self._accumulator = PaneAccumulator(window.step, monitor.config.weight_kind, classes)
        self._candidates = CandidateSampler(window.size, classes)
        self._totals: Counter[tuple[str, str]] = Counter()
        self._rejects: list[Reject] = []
        self._moves: dict[str, tuple[str | None, str | None]] = {}
        self._ids: set[str] = set()
        self._newest_times: list[int] = []
        self._panes: Mapping[PaneKey, Pane] | None = None
        self.receipts: list[object] = []  # What to acknowledge to the source after the commit.
        self.finished: tuple[RoundEnd, int] | None = None
        """A round that ended, and the event time that its streams are now read through."""

    @property
    def is_full(self) -> bool:
        size = self._accumulator.size + self._candidates.size
        return size >= _FULL_BYTES or self._accumulator.pane_count >= _FULL_PANES

    @property
    def has_changes(self) -> bool:
        return bool(+self._totals or self._moves or self.finished)

    def add_read(self, read: Read) -> None:
        for move in read.moves:
            old, _ = self._moves.get(move.key, (move.old, None))
            self._moves[move.key] = (old, move.new)
        for gap in read.gaps:
            self._totals[counts.GAP, ""] += 1
            self._totals[counts.GAP_ENTRY, ""] += gap.entries or 0
            self._keep_rejects([Reject(counts.GAP, self._source, "", gap.detail)])
        if read.receipt is not None:
            self.receipts.append(read.receipt)

    def without_redeliveries(self, batch: Batch) -> Batch:
        """The events whose ids were not seen before. Those ids are committed with their panes."""
        if batch.ids is None or not len(batch):
            return batch
        digests = [
            None if value is None else hashlib.blake2b(value.encode(), digest_size=16).hexdigest()
            for value in batch.ids.to_list()
        ]
        with self._monitor.database.read() as connection:
            stored = positions.already_seen(connection, self._monitor.id, [d for d in digests if d])
        new = np.ones(len(batch), dtype=bool)
        for index, digest in enumerate(digests):
            if digest in stored or digest in self._ids:
                new[index] = False
            elif digest is not None:
                self._ids.add(digest)
        self._totals[counts.DUPLICATE, ""] += len(batch) - int(new.sum())
        return batch if new.all() else batch.where(new)

    def add_batch(self, batch: Batch, admission: Admission) -> None:
        for reason, count in batch.rejects.counts.items():
            self._totals[counts.REJECT, reason] += count
        self._keep_rejects(batch.rejects.examples)
        if not len(batch):
            return
        self._totals[counts.EVENT, ""] += len(batch)
        self._newest_times.append(int(batch.times.max()) // MICROSECONDS)
        segment_names, group_names = admission.segment_names(batch), admission.group_names(batch)
        self._accumulator.add(batch, segment_names, group_names)
        self._candidates.add(batch, segment_names, group_names)

    def commit(self, writer: str, number: int, now: float) -> None:
        """Store it all. After an error, repeat it with the same number: it applies at most once."""
        monitor, config = self._monitor, self._monitor.config
        if self._panes is None:
            self._panes = self._accumulator.panes()
        candidates = self._candidates.periods()
        with monitor.database.write() as connection:
            state = monitors.begin_revision(connection, monitor.id)
            if not positions.record_commit(connection, writer, number, int(now)):
                return
            monitors.refuse_superseded(connection, state, config.classes, config.window.step)
            positions.advance(connection, monitor.id, self._moves)
            positions.remember_ids(connection, monitor.id, self._ids, int(now), self._id_horizon)
            counts.add(connection, monitor.id, self._source, self._totals, int(now))
            rejects.add(connection, monitor.id, self._source, self._rejects, int(now))
            if self._panes:
                self._store_panes(connection, state, self._panes)
            audit.add_candidates(connection, monitor.id, candidates)
            if self.finished:
                self._store_mark(connection, state, *self.finished, now)

    def _keep_rejects(self, examples: list[Reject]) -> None:
        self._rejects += examples[: _REJECTS_PER_COMMIT - len(self._rejects)]

    def _store_panes(
        self, connection: sa.Connection, state: MonitorState, new: Mapping[PaneKey, Pane]
    ) -> None:
        monitor = self._monitor
        if state.earliest_event is not None and min(s for _, s in new) < state.earliest_event:
            raise ConflictError("panes were pruned while these events were read")
        if monitor.config.segments:
            active = active_segments(connection, monitor, state)
            new = _within_limit(new, active, monitor.config.max_segments)
        panes.add(connection, monitor.id, state.revision, new)
        newest = max(self._newest_times)
        if state.newest_event is None or newest > state.newest_event:
            monitors.update(connection, monitor.id, newest_event=newest)

    def _store_mark(
        self, connection: sa.Connection, state: MonitorState, end: RoundEnd, mark: int, now: float
    ) -> None:
        monitor, config = self._monitor, self._monitor.config
        positions.record_mark(connection, monitor.id, self._source, end.streams, end.finished, mark)
        slowest = positions.lowest_mark(connection, monitor.id, [s.label for s in config.sources])
        watermark = advance_watermark(state.watermark, slowest, now, config.window.lateness)
        if watermark != state.watermark:
            monitors.update(connection, monitor.id, watermark=watermark)


def active_segments(
    connection: sa.Connection, monitor: RegisteredMonitor, state: MonitorState
) -> set[str]:
    """The segments that count against `max_segments`. A silent one gives up its place."""
    silence = max(_SEGMENT_SILENCE_SECONDS, 2 * monitor.config.window.size)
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
