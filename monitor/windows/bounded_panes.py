"""The panes of many batches, within a bound on memory however the events are scattered.

A pane takes about a kilobyte however few its events, and each event goes into one for every
segment field. So the panes of a sparse batch can be a thousand times its size.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from monitor.events.batch import Batch
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS
from monitor.windows.accumulator import PaneAccumulator
from monitor.windows.pane import Pane
from monitor.windows.placement import Placement

FULL_PANES = 20_000  # About as many as are built and stored in a second or two.

Panes = dict[tuple[str, int], Pane]
_NamedBatch = tuple[Batch, Mapping[str, Sequence[str]], Sequence[str]]


class BoundedPanes:
    """A batch that makes too many panes is kept as it is, and summarised a piece at a time."""

    def __init__(self, step: int, weight_kind: str | None, classes: int) -> None:
        self._settings = step, weight_kind, classes
        self._accumulator = PaneAccumulator(*self._settings)
        self._accumulated: Panes | None = None
        self._scattered: list[_NamedBatch] = []

    @property
    def size(self) -> int:
        return self._accumulator.size

    @property
    def count(self) -> int:
        """About how many panes it has."""
        return self._accumulator.pane_count + FULL_PANES * len(self._scattered)

    def add(self, batch: Batch, placement: Placement) -> None:
        names = placement.segment_names, placement.group_names
        if most_panes(batch, self._settings[0]) > 2 * FULL_PANES:
            self._scattered.append((batch, *names))
        else:
            self._accumulator.add(batch, *names, placement)

    def prepare(self) -> None:
        """Do beforehand the work of `pieces` that can be kept. Add nothing afterwards."""
        if self._accumulated is None:
            self._accumulated = self._accumulator.panes()

    def pieces(self) -> Iterator[Panes]:
        """Several may have a pane with the same key. It can be called again."""
        self.prepare()
        if self._accumulated:
            yield self._accumulated
        for batch, segment_names, group_names in self._scattered:
            for rows in _pieces_by_time(batch, self._settings[0]):
                accumulator = PaneAccumulator(*self._settings)
                accumulator.add(batch.where(rows), segment_names, group_names)
                yield accumulator.panes()


def most_panes(batch: Batch, step: int) -> int:
    """At most how many summaries the batch makes, give or take those of its labels."""
    if not len(batch):
        return 0
    length = step * MICROSECONDS
    steps = int(batch.times.max()) // length - int(batch.times.min()) // length + 1
    quick = sum(min(len(batch), steps * values) for values in _values(batch))
    if quick <= FULL_PANES // 4:  # Nearly always, and then the times need not be sorted.
        return quick
    return int(_panes_by_step(batch, np.unique(batch.times // length, return_counts=True)[1]).sum())


def _values(batch: Batch) -> list[int]:
    """For `all` and each segment field, the most summaries that it can have in one step."""
    groups = 1 if batch.groups is None else len(batch.groups.values) + 1
    return [groups * count for count in (1, *(len(c.values) for c in batch.segments.values()))]


def _panes_by_step(batch: Batch, events: Array) -> Array:
    return np.minimum(events[:, None], _values(batch)).sum(axis=1)


def _pieces_by_time(batch: Batch, step: int) -> Iterator[Array]:
    """The rows of whole steps, oldest first, that make about half of FULL_PANES."""
    numbers = batch.times // (step * MICROSECONDS)
    order = numbers.argsort(kind="stable")
    _, firsts, events = np.unique(numbers[order], return_index=True, return_counts=True)
    piece = _panes_by_step(batch, events).cumsum() // (FULL_PANES // 2)
    edges = firsts[np.unique(piece, return_index=True)[1]].tolist()
    return (order[first:stop] for first, stop in pairwise([*edges, len(order)]))
