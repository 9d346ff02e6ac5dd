"""Labelled events, looked up by segment and time."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from monitor.estimation.span_labels import LabelsByGroup
from monitor.quantifiers.sample import Array, Labelled, Sample

NO_TIMES = np.empty(0, dtype=np.int64)


class LabelledEvents:
    """From a frame with `time`, `weight`, `scores`, `part`, `segments`, `label` and `reviewer`.

    Its `probability` is null where it is not known.
    """

    def __init__(self, events: pl.DataFrame) -> None:
        # In an order that their arrival has no bearing on, so that sums are the same to the bit.
        order = "time", pl.col("scores").arr.last(), "label", "weight", "probability", "id"
        events = events.sort(order).with_row_index("row")
        self._groups, self._reviewers = events["part"].to_numpy(), events["reviewer"].to_numpy()
        self._scores, self._labels = events["scores"].to_numpy(), events["label"].to_numpy()
        # An event stands for itself and for those like it that got no label.
        self._weights = (events["weight"] / events["probability"].fill_null(1.0)).to_numpy()
        self._stated = events["probability"].is_not_null().to_numpy()
        members = events.select("row", "time", "segments").explode("segments")
        by_segment = members.partition_by("segments", as_dict=True).items()
        self._times = {segment: own["time"].to_numpy() for (segment,), own in by_segment}
        self._rows = {segment: own["row"].to_numpy() for (segment,), own in by_segment}
        self.size = 3 * int(events.estimated_size()) + 400 * len(self._times) + 1_000
        """About how many bytes it holds."""

    def times(self, segment: str) -> Array:
        """The sorted times of the segment's labelled events."""
        return self._times.get(segment, NO_TIMES)

    def count(self, segment: str, start: int, end: int) -> int:
        """How many of the segment's events in [start, end) have a label."""
        first, stop = self.times(segment).searchsorted((start, end))
        return int(stop - first)

    def between(
        self, segment: str, start: int, end: int, stated: bool = True
    ) -> dict[str, Labelled]:
        """By group, the segment's labels in [start, end) whose probability is known, or is not."""
        first, stop = self.times(segment).searchsorted((start, end))
        if first == stop:
            return {}
        rows = self._rows[segment][first:stop]
        rows = rows[self._stated[rows] == stated]
        groups = self._groups[rows]
        return {name: self._labelled(rows[groups == name], stated) for name in sorted(set(groups))}

    def _labelled(self, rows: Array, stated: bool) -> Labelled:
        columns = self._scores[rows], self._labels[rows], np.ones(len(rows)), self._weights[rows]
        return Labelled(*columns, reviewers=self._reviewers[rows], stated=stated)


def as_uniform_sample(
    unstated: LabelsByGroup, stated: LabelsByGroup, populations: Mapping[str, Sample]
) -> dict[str, Labelled]:
    """Labels of unknown probability stand for their group's events, or for their share of them."""
    scaled = {}
    for group in sorted(unstated.keys() & populations.keys()):
        own, others = unstated[group], len(stated[group].labels) if group in stated else 0
        weight = populations[group].weights.sum() * len(own.labels) / (len(own.labels) + others)
        scaled[group] = replace(own, weights=own.weights * (weight / own.weights.sum()))
    return scaled
