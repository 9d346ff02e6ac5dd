"""When each segment had labels, so that only those spans of time need to be read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.engine.registration import RegisteredMonitor
from monitor.quantifiers.sample import Array, Labelled
from monitor.store import audit, panes

_NONE = np.empty(0, dtype=np.int64)


@dataclass(slots=True)
class _KnownStarts:
    """The starts of one segment's labelled panes in [since, until)."""

    since: int
    until: int
    starts: Array


class LabelledPanes:
    """The starts of the panes whose events came with labels. Each is read once."""

    def __init__(self, monitor_id: int) -> None:
        self._monitor_id = monitor_id
        self._known: dict[str, _KnownStarts] = {}

    def forget(self, earliest: Mapping[str, int]) -> None:
        """Each segment's panes from that start on may have changed."""
        for segment in earliest.keys() & self._known.keys():
            known = self._known[segment]
            known.until = max(min(known.until, earliest[segment]), known.since)
            known.starts = known.starts[: known.starts.searchsorted(known.until)]

    def cover(
        self, connection: sa.Connection, segments: Collection[str], since: int, until: int
    ) -> None:
        """Read what is missing of [since, until), and let go of what lies far before it."""
        # A quarter more is kept, so that a late event seldom has it all read again.
        oldest = since - (until - since) // 4
        self._known = {name: known for name, known in self._known.items() if known.until > oldest}
        for segment in segments:
            if segment not in self._known or self._known[segment].since > since:
                self._known[segment] = _KnownStarts(oldest, oldest, _NONE)
        gaps = [(s, self._known[s].until, until) for s in segments if self._known[s].until < until]
        for segment, starts in panes.labelled_starts(connection, self._monitor_id, gaps).items():
            known = self._known[segment]
            kept = known.starts[known.starts.searchsorted(oldest) :]
            joined = np.concatenate([kept, np.array(starts, dtype=np.int64)])
            self._known[segment] = _KnownStarts(max(known.since, oldest), until, joined)

    def times(self, segment: str) -> Array:
        return self._known[segment].starts if segment in self._known else _NONE


class ImportedLabels:
    """The imported labels from some time on, held until an import changes them."""

    def __init__(self, monitor: RegisteredMonitor) -> None:
        self._monitor = monitor
        self._revision = 0
        self._since: int | None = None
        self._by_segment: dict[str, tuple[Array, Array]] = {}
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection) -> None:
        self._connection = connection
        revision = audit.labels_revision(connection, self._monitor.id)
        if revision != self._revision:
            self._revision, self._since = revision, None

    def reach_back_to(self, since: int) -> None:
        """Make sure that the labels from that time on are held."""
        if not self._revision or (self._since is not None and self._since <= since):
            return
        classes = len(self._monitor.config.classes)
        events = audit.exported(self._connection, self._monitor.id, classes, since)
        events = events.sort("time", "id").with_row_index("row")
        self._since = since
        self._groups = events["part"].to_numpy()
        self._scores, self._labels = events["scores"].to_numpy(), events["label"].to_numpy()
        self._weights = (events["weight"] / events["probability"]).to_numpy()
        members = events.select("row", "time", pl.col("segments")).explode("segments")
        self._by_segment = {
            segment: (rows["time"].to_numpy(), rows["row"].to_numpy())
            for (segment,), rows in members.partition_by("segments", as_dict=True).items()
        }

    def times(self, segment: str) -> Array:
        """The sorted times of the segment's labelled events."""
        return self._by_segment.get(segment, (_NONE, _NONE))[0]

    def count(self, segment: str, start: int, end: int) -> int:
        """How many of the segment's events in [start, end) have a label."""
        times = self.times(segment)
        return int(times.searchsorted(end) - times.searchsorted(start)) if len(times) else 0

    def between(self, segment: str, start: int, end: int) -> dict[str, Labelled]:
        """The labels of events in [start, end), by reference group."""
        times, rows = self._by_segment.get(segment, (_NONE, _NONE))
        rows = rows[times.searchsorted(start) : times.searchsorted(end)]
        if not len(rows):
            return {}
        groups = self._groups[rows]
        return {
            group: Labelled(
                self._scores[own], self._labels[own], np.ones(len(own)), self._weights[own]
            )
            for group in sorted(set(groups))
            for own in [rows[groups == group]]
        }
