"""What one row of `monitors` will store of some events: panes, candidates and join records."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.labelling import join_waiting_labels
from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Batch
from monitor.labels.candidates import CandidateSampler
from monitor.labels.join_records import JoinRecords
from monitor.quantifiers.sample import Array
from monitor.store import candidates, join, panes, segments
from monitor.store.monitors import MonitorState
from monitor.store.panes import PaneKey
from monitor.store.positions import ConflictError
from monitor.times import MICROSECONDS
from monitor.windows.bounded_panes import BoundedPanes
from monitor.windows.new_panes import NewPanes
from monitor.windows.pane import Pane, merge
from monitor.windows.placement import Placement
from monitor.windows.segments import Segment

# A segment that is only active on some days of the week must keep its place.
_SEGMENT_SILENCE_SECONDS = 7 * 86_400


class PendingPanes:
    """Of a monitor, or of one class of a multi-label monitor."""

    def __init__(self, monitor: RegisteredMonitor) -> None:
        self.monitor = monitor
        window, classes = monitor.config.window, len(monitor.config.classes)
        self._panes = BoundedPanes(window.step, monitor.config.weight_kind, classes)
        self._candidates = CandidateSampler(window.size, classes)
        self._records: list[JoinRecords] = []
        self._newest_times: list[int] = []
        self._periods: Mapping[int, pl.DataFrame] | None = None
        self._segments: Mapping[str, tuple[int, int]] = {}

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        records = 2 * sum(each.size for each in self._records)  # They are sorted into a copy.
        return self._panes.size + self._candidates.size + records

    @property
    def pane_count(self) -> int:
        return self._panes.count

    def add(self, batch: Batch, placement: Placement, priorities: Array | None) -> None:
        """The batch must have events. The rest is what all classes have in common."""
        names = placement.segment_names, placement.group_names
        self._newest_times.append(batch.time_span[1] // MICROSECONDS)
        self._panes.add(batch, placement)
        self._candidates.add(batch, *names, priorities)
        if self.monitor.config.labels.join_for:
            self._records += filter(len, [JoinRecords.of(batch, *names)])

    def finish(self) -> None:
        """Do the work that needs no transaction. Nothing may be added afterwards."""
        if self._periods is None:
            self._panes.prepare()
            self._periods = self._candidates.periods()
            self._records = [JoinRecords.joined(self._records)] if self._records else []

    def look_up(self, connection: sa.Connection) -> None:
        """Read the segments, before the lock: their ids stay, and their last panes only move on."""
        self._segments = segments.listed(connection, self.monitor.id, self._panes.segment_names)

    def store(
        self,
        connection: sa.Connection,
        state: MonitorState,
        now: int,
        tick: Callable[[], None] = lambda: None,
    ) -> MonitorState:
        """Returns the state with its `newest_event`, which is for the caller to store.

        `tick` is called between the pieces of a long transaction, and may raise.
        """
        monitor = self.monitor
        for piece in self._panes.pieces():
            tick()
            self._store_panes(connection, state, piece)
        candidates.add(connection, monitor.id, self._periods or {}, now)
        for records in self._records:
            join.add(connection, monitor.id, records, now, monitor.config.labels.unmatched_for)
            join_waiting_labels(connection, state, records)
        newest = max(self._newest_times, default=None)
        if newest is None or (state.newest_event is not None and newest <= state.newest_event):
            return state
        return replace(state, newest_event=newest)

    def _store_panes(self, connection: sa.Connection, state: MonitorState, new: NewPanes) -> None:
        monitor = self.monitor
        if state.earliest_event is not None and new.starts.min() < state.earliest_event:
            raise ConflictError("panes were pruned while these events were read")
        if self._adds_no_segment_or_step(state, new):
            known = {name: self._segments[name] for name in new.names}
            panes.add(connection, monitor.id, state.revision, new, known)
            return
        if monitor.config.segments:
            active = active_segments(connection, monitor, state)
            new = _within_limit(new, active, monitor.config)
        panes.add(connection, monitor.id, state.revision, new)

    def _adds_no_segment_or_step(self, state: MonitorState, new: NewPanes) -> bool:
        """Whether `look_up` found each segment active, and as far on as its new panes."""
        since = _active_since(self.monitor.config, state)
        return all(
            name in self._segments
            and self._segments[name][1] >= (start if since is None else max(start, since))
            for name, start in new.newest().items()
        )


def active_segments(
    connection: sa.Connection, monitor: RegisteredMonitor, state: MonitorState
) -> set[str]:
    """The segments that count against `max_segments`. A silent one gives up its place."""
    recent = segments.last_panes(connection, monitor.id, _active_since(monitor.config, state))
    return {name for name in recent if Segment.parse(name).has_value}


def _active_since(config: MonitorConfig, state: MonitorState) -> int | None:
    silence = max(_SEGMENT_SILENCE_SECONDS, 2 * config.window.size)
    return None if state.watermark is None else state.watermark - silence


def _within_limit(new: NewPanes, active: set[str], config: MonitorConfig) -> NewPanes:
    """Pool the new segments past the limit, which other sources and workers also fill."""
    arrivals = sorted(s for s in set(new.names) - active if Segment.parse(s).has_value)
    surplus = set(arrivals[max(config.max_segments - len(active), 0) :])
    if not surplus:
        return new
    pooled: dict[PaneKey, list[Pane]] = {}
    for segment, start, pane in new.one_by_one():
        name = segment
        if segment in surplus:
            name = Segment(Segment.parse(segment, config.segments).field).name
        pooled.setdefault((name, start), []).append(pane)
    return NewPanes.of({key: merge(group) for key, group in pooled.items()})
