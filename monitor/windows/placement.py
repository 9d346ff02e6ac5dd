"""Which summaries each event of a batch counts in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monitor.events.batch import Batch, Categorical
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS
from monitor.windows.segments import ALL
from monitor.windows.summary import EVERY_RECORD
from monitor.windows.tally import distinct

Place = tuple[str, int, str, int]
"""A summary's segment, pane start, group and label."""


class FieldPlaces(NamedTuple):
    """The summaries of `all`, or of one segment field."""

    places: list[Place]
    codes: Array  # Each event's index in `places`.
    rows: Array | None = None  # The events that have the field, unless all do.


@dataclass(frozen=True)
class Placement:
    """Scores have no bearing on it, so the classes of a multi-label monitor share one."""

    batch: Batch
    step: int
    segment_names: Mapping[str, Sequence[str]]
    group_names: Sequence[str]

    @cached_property
    def of_every_record(self) -> list[FieldPlaces]:
        return self._by_field(*self._in_all(None))

    def by_label(self) -> list[FieldPlaces]:
        """For a batch whose events all have labels."""
        return self._by_field(*self._in_all(self.batch.labels))

    def _in_all(self, labels: Array | None) -> tuple[list[tuple[int, str, int]], Array]:
        """The distinct (pane start, group, label) of the events, and each event's index in them."""
        batch = self.batch
        numbers, codes = distinct(batch.times // (self.step * MICROSECONDS))
        starts = (numbers * self.step).tolist()
        if batch.groups is None and labels is None:
            return [(start, "", EVERY_RECORD) for start in starts], codes
        groups = ["", *self.group_names]
        shape = len(starts), len(groups), 1 if labels is None else int(labels.max()) + 2
        codes = (codes * shape[1] + _from_one(batch.groups)) * shape[2]
        found, codes = distinct(codes if labels is None else codes + labels + 1)
        triples = zip(*(each.tolist() for each in np.unravel_index(found, shape)), strict=True)
        return [(starts[a], groups[b], label - 1) for a, b, label in triples], codes

    def _by_field(self, places: list[tuple[int, str, int]], codes: Array) -> list[FieldPlaces]:
        by_field = [FieldPlaces([(ALL, *place) for place in places], codes)]
        for field, column in self.batch.segments.items():
            names = self.segment_names[field]
            own, rows = column.codes.astype(np.int64) * len(places) + codes, None
            if column.codes.min() < 0:
                rows = np.flatnonzero(column.codes >= 0)
                if not len(rows):
                    continue
                own = own[rows]
            found, own = distinct(own)
            pairs = zip(*(each.tolist() for each in np.divmod(found, len(places))), strict=True)
            by_field.append(FieldPlaces([(names[a], *places[b]) for a, b in pairs], own, rows))
        return by_field


def _from_one(column: Categorical | None) -> Array | int:
    """Codes from 1, with 0 for an event that has no value."""
    return 0 if column is None else column.codes.astype(np.int64) + 1
