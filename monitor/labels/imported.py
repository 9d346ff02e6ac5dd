"""The labels that were imported from audits, by segment and time."""

import numpy as np
import polars as pl

from monitor.estimation.span_labels import SpanLabels
from monitor.quantifiers.sample import Array, Labelled

NO_TIMES = np.empty(0, dtype=np.int64)


class ImportedLabels:
    """Exported events that have a label. Each weighs its weight over its chance of a label."""

    def __init__(self, events: pl.DataFrame) -> None:
        events = events.sort("time", "id").with_row_index("row")
        self._groups = events["part"].to_numpy()
        self._scores, self._labels = events["scores"].to_numpy(), events["label"].to_numpy()
        self._weights = (events["weight"] / events["probability"]).to_numpy()
        members = events.select("row", "time", "segments").explode("segments")
        by_segment = members.partition_by("segments", as_dict=True).items()
        self._times = {segment: own["time"].to_numpy() for (segment,), own in by_segment}
        self._rows = {segment: own["row"].to_numpy() for (segment,), own in by_segment}

    def times(self, segment: str) -> Array:
        """The sorted times of the segment's labelled events."""
        return self._times.get(segment, NO_TIMES)

    def count(self, segment: str, start: int, end: int) -> int:
        """How many of the segment's events in [start, end) have a label."""
        times = self.times(segment)
        return int(times.searchsorted(end) - times.searchsorted(start)) if len(times) else 0

    def between(self, segment: str, start: int, end: int) -> SpanLabels:
        """The labels of the segment's events in [start, end)."""
        first, stop = self.times(segment).searchsorted((start, end))
        if first == stop:
            return {}
        rows = self._rows[segment][first:stop]
        groups = self._groups[rows]
        return {group: self._labelled(rows[groups == group]) for group in sorted(set(groups))}

    def _labelled(self, rows: Array) -> Labelled:
        ones = np.ones(len(rows))
        return Labelled(self._scores[rows], self._labels[rows], ones, self._weights[rows])
