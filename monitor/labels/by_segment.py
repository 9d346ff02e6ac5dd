"""Labelled events, looked up by segment and time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
import orjson

from monitor.estimation.span_labels import LabelsByGroup
from monitor.quantifiers.sample import Array, Labelled, Sample

NO_TIMES = np.empty(0, dtype=np.int64)
COLUMNS = "id", "label", "reviewer", "probability", "time", "weight", "scores", "part", "segments"
_ROW_BYTES = 40  # besides the scores and the segments


class LabelledEvents:
    """From rows of COLUMNS. `scores` and `segments` are JSON, and `probability` may be unknown."""

    def __init__(self, rows: Sequence[Sequence[Any]], classes: int) -> None:
        given = dict(zip(COLUMNS, zip(*rows, strict=True) if rows else repeat(()), strict=False))
        times, labels = (np.array(given[name], dtype=np.int64) for name in ("time", "label"))
        weights, chances = (np.array(given[n], dtype=float) for n in ("weight", "probability"))
        scores = np.array(orjson.loads(f"[{','.join(given['scores'])}]")).reshape(-1, classes)
        # In an order that their arrival has no bearing on, so that sums are the same to the bit.
        by_id = np.array(sorted(range(len(rows)), key=given["id"].__getitem__), dtype=np.intp)
        keys = np.nan_to_num(chances), weights, labels, scores[:, -1], times
        order = by_id[np.lexsort([key[by_id] for key in keys])]
        self._groups = _names(given["part"])[order]
        self._reviewers = _names(given["reviewer"])[order]
        self._scores, self._labels = scores[order], labels[order]
        # An event stands for itself and for those like it that got no label.
        self._weights = (weights / np.nan_to_num(chances, nan=1.0))[order]
        self._stated = ~np.isnan(chances)[order]
        members, names_in = defaultdict(list), cache(orjson.loads)
        for row, at in enumerate(order.tolist()):
            for segment in names_in(given["segments"][at]):
                members[segment].append(row)
        self._rows = {segment: np.array(own) for segment, own in members.items()}
        self._times = {segment: times[order[own]] for segment, own in self._rows.items()}
        of_segments = sum(2 * own.nbytes + 400 for own in self._rows.values())
        self.size = scores.nbytes + _ROW_BYTES * len(rows) + of_segments + 1_000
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


def _names(values: Sequence[str | None]) -> Array:
    """Equal names share one string."""
    shared = {value: value or "" for value in set(values)}
    return np.array(list(map(shared.__getitem__, values)), dtype=object)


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
