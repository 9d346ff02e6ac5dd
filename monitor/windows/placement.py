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

_FEW_PANES = 5_000  # Nearly all batches make no more, and then the times need not be sorted.


class Places(NamedTuple):
    """Some summaries of a segment, as columns."""

    steps: Array  # The pane's start, in steps since the epoch.
    groups: Array  # 0 for none, and else the index in `group_names` plus one.
    labels: Array


class FieldPlaces(NamedTuple):
    """The summaries of `all`, or of one segment field."""

    names: Sequence[str]
    segments: Array  # Each summary's index in `names`.
    places: Array  # Each summary's index in the `Places` of `all`.
    codes: Array  # Each event's summary.
    rows: Array | None = None  # The events that have the field, unless all do.


Placed = tuple[Places, list[FieldPlaces]]


@dataclass(frozen=True)
class Placement:
    """Scores have no bearing on it, so the classes of a multi-label monitor share one."""

    batch: Batch
    step: int
    segment_names: Mapping[str, Sequence[str]]
    group_names: Sequence[str]

    @cached_property
    def most_panes(self) -> int:
        """At most how many summaries the batch makes, give or take those of its labels."""
        times, length = self.batch.times, self.step * MICROSECONDS
        steps = len(self._steps_spanned)
        quick = sum(min(len(times), steps * values) for values in self._most_in_a_step())
        if quick <= _FEW_PANES:
            return quick
        return int(self.most_by_step(np.unique(times // length, return_counts=True)[1]).sum())

    def most_by_step(self, events: Array) -> Array:
        """The same for each of some steps, which have these numbers of the batch's events."""
        return np.minimum(events[:, None], self._most_in_a_step()).sum(axis=1)

    @cached_property
    def of_every_record(self) -> Placed:
        return self._by_field(*self._in_all(None))

    def by_label(self) -> Placed:
        """For a batch whose events all have labels."""
        return self._by_field(*self._in_all(self.batch.labels))

    @cached_property
    def _steps_spanned(self) -> range:
        (earliest, latest), length = self.batch.time_span, self.step * MICROSECONDS
        return range(earliest // length, latest // length + 1)

    def _most_in_a_step(self) -> list[int]:
        """For `all` and each segment field, the most summaries that it can have."""
        batch = self.batch
        groups = 1 if batch.groups is None else len(batch.groups.values) + 1
        return [groups * count for count in (1, *(len(c.values) for c in batch.segments.values()))]

    def _in_all(self, labels: Array | None) -> tuple[Places, Array]:
        """The distinct places of the events, and each event's index in them."""
        batch = self.batch
        if len(self._steps_spanned) == 1:  # As for most batches of a busy stream.
            steps, codes = np.array(self._steps_spanned), np.zeros(len(batch), dtype=np.int64)
        else:
            steps, codes = distinct(batch.times // (self.step * MICROSECONDS))
        if batch.groups is None and labels is None:
            return Places(steps, np.zeros_like(steps), np.full_like(steps, EVERY_RECORD)), codes
        groups = len(self.group_names) + 1
        shape = len(steps), groups, 1 if labels is None else int(labels.max()) + 2
        codes = (codes * shape[1] + _from_one(batch.groups)) * shape[2]
        found, codes = distinct(codes if labels is None else codes + labels + 1)
        step, group, label = np.unravel_index(found, shape)
        return Places(steps[step], group, label - 1), codes

    def _by_field(self, places: Places, codes: Array) -> Placed:
        count = len(places.steps)
        by_field = [FieldPlaces([ALL], np.zeros(count, dtype=np.int64), np.arange(count), codes)]
        for field, column in self.batch.segments.items():
            names = self.segment_names[field]
            own, rows = column.codes.astype(np.int64, copy=False), None
            own = own if count == 1 else own * count + codes
            if column.codes.min() < 0:
                rows = np.flatnonzero(column.codes >= 0)
                if not len(rows):
                    continue
                own = own[rows]
            found, own = distinct(own)
            by_field.append(FieldPlaces(names, *np.divmod(found, count), own, rows))
        return places, by_field


def _from_one(column: Categorical | None) -> Array | int:
    """Codes from 1, with 0 for an event that has no value."""
    return 0 if column is None else column.codes.astype(np.int64) + 1
