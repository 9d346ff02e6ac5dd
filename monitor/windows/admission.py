"""Which segments, and which values of `reference_by`, get summaries of their own."""

import threading
from collections.abc import Iterable

import numpy as np

from monitor.events.batch import Batch, Categorical
from monitor.events.crossings import Crossing
from monitor.windows.segments import Segment, usual_name

# With its field's name, a segment's name must fit the 400 characters of its column.
MAX_VALUE_LENGTH = 200
MAX_UNREFERENCED_GROUPS = 16  # For a few new model versions. Each costs a summary in every pane.
OTHER_GROUPS = "(other)"


class Admission:
    """Admits segments and reference groups in their order of arrival, up to a limit. Thread-safe.

    `limit` counts the segments of all fields together, but not "all" or the overflow segments.
    `referenced` are the values of `reference_by` that the reference has. A few others keep their
    names too, so that a reference added later can correct their events.
    """

    def __init__(self, limit: int, known: Iterable[str], referenced: Iterable[str]) -> None:
        self._limit = limit
        self._segments = {name for name in known if Segment.parse(name).has_value}
        # A series that is stored under a look-alike name goes on under it.
        self._stored_as = {
            usual: name
            for name in sorted(self._segments)
            if (usual := usual_name(name)) not in self._segments
        }
        self._referenced = frozenset(referenced)
        self._unreferenced: set[str] = set()
        self._lock = threading.Lock()
        self.overflowed = False  # Whether any event has gone to an overflow segment.

    def segment_names(self, batch: Batch) -> dict[str, list[str]]:
        """For each segment field, the segment of each of the batch's values."""
        with self._lock:
            return {field: self._names(field, column) for field, column in batch.segments.items()}

    def group_names(self, batch: Batch) -> list[str]:
        """The name under which each of the batch's values of `reference_by` is summarised."""
        if batch.groups is None:
            return []
        values = batch.groups.values
        with self._lock:
            unknown = [
                value not in self._referenced and value not in self._unreferenced
                for value in values
            ]
            for code in _by_arrival(batch.groups, unknown):
                if len(self._unreferenced) >= MAX_UNREFERENCED_GROUPS:
                    break
                if len(values[code]) <= MAX_VALUE_LENGTH:
                    self._unreferenced.add(values[code])
            return [
                value if value in self._referenced or value in self._unreferenced else OTHER_GROUPS
                for value in values
            ]

    def _names(self, field: str, column: Categorical) -> list[str]:
        names = [Segment(field, value).name for value in column.values]
        if self._stored_as:
            names = [self._stored_as.get(name, name) for name in names]
        unknown = [name not in self._segments for name in names]
        if not any(unknown):
            return names
        for code in _by_arrival(column, unknown):
            if len(self._segments) >= self._limit:
                self.overflowed = True
                break
            if len(column.values[code]) > MAX_VALUE_LENGTH and not isinstance(field, Crossing):
                self.overflowed = True
            else:
                self._segments.add(names[code])
        overflow = Segment(field).name
        return [name if name in self._segments else overflow for name in names]


def _by_arrival(column: Categorical, wanted: list[bool]) -> list[int]:
    """The wanted codes that some event has, in the order of their first events."""
    if not any(wanted):
        return []
    codes = column.codes[np.array([*wanted, False])[column.codes]]
    found, firsts = np.unique(codes, return_index=True)
    return found[firsts.argsort()].tolist()
