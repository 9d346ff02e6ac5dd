"""The events that a source has read since its last commit, as they will be stored."""

import hashlib
from collections.abc import Mapping

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.engine.labelling import join_waiting_labels
from monitor.engine.pending import PendingCommit
from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Batch
from monitor.labels.candidates import CandidateSampler
from monitor.labels.join_records import JoinRecords
from monitor.sources.protocol import RoundEnd
from monitor.store import candidates, counts, join, monitors, panes, positions, segments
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
# A segment that is only active on some days of the week must keep its place.
_SEGMENT_SILENCE_SECONDS = 7 * 86_400


class PendingEvents(PendingCommit):
    def __init__(self, monitor: RegisteredMonitor, source: str, id_horizon: int = 0) -> None:
        super().__init__(monitor, source)
        self._id_horizon = id_horizon
        window, classes = monitor.config.window, len(monitor.config.classes)
        self._accumulator = PaneAccumulator(window.step, monitor.config.weight_kind, classes)
        self._candidates = CandidateSampler(window.size, classes)
        self._records: list[JoinRecords] = []
        self._ids: set[str] = set()
        self._newest_times: list[int] = []
        self._panes: Mapping[PaneKey, Pane] | None = None
        self._periods: Mapping[int, pl.DataFrame] = {}
        self.finished: tuple[RoundEnd, int] | None = None
        """A round that ended, and the event time that its streams are now read through."""

    @property
    def is_full(self) -> bool:
        size = self._accumulator.size + self._candidates.size
        size += sum(records.size for records in self._records)
        return size >= _FULL_BYTES or self._accumulator.pane_count >= _FULL_PANES

    @property
    def has_changes(self) -> bool:
        return super().has_changes or bool(self.finished)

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
        self._add_rejects(batch.rejects)
        if not len(batch):
            return
        self._totals[counts.EVENT, ""] += len(batch)
        self._newest_times.append(int(batch.times.max()) // MICROSECONDS)
        segment_names, group_names = admission.segment_names(batch), admission.group_names(batch)
        self._accumulator.add(batch, segment_names, group_names)
        self._candidates.add(batch, segment_names, group_names)
        if self._monitor.config.labels.join_for:
            self._records += filter(len, [JoinRecords.of(batch, segment_names, group_names)])

    def commit(self, writer: str, number: int, now: float) -> None:
        if self._panes is None:  # Outside the transaction, which the monitor's others wait for.
            self._panes, self._periods = self._accumulator.panes(), self._candidates.periods()
            self._records = [JoinRecords.joined(self._records)] if self._records else []
        super().commit(writer, number, now)

    def _store(self, connection: sa.Connection, state: MonitorState, now: float) -> None:
        monitor = self._monitor
        positions.remember_ids(connection, monitor.id, self._ids, int(now), self._id_horizon)
        if self._panes:
            self._store_panes(connection, state, self._panes)
        candidates.add(connection, monitor.id, self._periods, int(now))
        for records in self._records:
            join.add(connection, monitor.id, records, int(now), monitor.config.labels.unmatched_for)
            join_waiting_labels(connection, state, records)
        if self.finished:
            self._store_mark(connection, state, *self.finished, now)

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
