"""The labels that were joined by id, read in blocks as estimates need them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import sqlalchemy as sa
from cachetools import LRUCache

from monitor.estimation.span_labels import LabelsByGroup
from monitor.labels.by_segment import LabelledEvents, as_uniform_sample
from monitor.quantifiers.sample import Labelled
from monitor.store import label_progress, labelled_events, labelled_panes
from monitor.store.panes import PaneKey, PaneRange
from monitor.windows.pane import Pane, join_labelled

_CACHE_BYTES = 64 << 20


class JoinedLabels:
    """For one thread. Call `begin` in each new transaction, before anything else."""

    def __init__(self, monitor_id: int, classes: int, length: int) -> None:
        """`length` is how many seconds of labels are read at a time."""
        self._id, self._classes, self._length = monitor_id, classes, length
        self._blocks = LRUCache[int, LabelledEvents](_CACHE_BYTES, lambda block: block.size)
        self._last: dict[int, LabelledEvents] = {}  # Kept even if it is too large for the cache.
        self._complete_before: int | None = None
        self.exist = False
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection, changed: Sequence[PaneKey]) -> None:
        """`changed` are the panes whose joined labels have changed."""
        self._connection, self._last = connection, {}
        self.exist = labelled_panes.exist(connection, self._id)
        self._complete_before = label_progress.read(connection, self._id).complete_before
        for start in {start // self._length * self._length for _, start in changed}:
            self._blocks.pop(start, None)

    def starts(self, ranges: Sequence[PaneRange]) -> dict[str, list[int]]:
        """For each segment, the sorted starts in its [from, to) of the panes that have labels."""
        ranges = [(segment, first, self._until(stop)) for segment, first, stop in ranges]
        return labelled_panes.starts(self._connection, self._id, ranges)

    def count(self, segment: str, start: int, end: int) -> int:
        end = self._until(end)
        return sum(block.count(segment, start, end) for block in self._covering(start, end))

    def between(self, segment: str, start: int, end: int, pane: Pane) -> LabelsByGroup:
        """The labels of the segment's events in [start, end), which are merged in this pane."""
        end = self._until(end)
        blocks = [block for block in self._covering(start, end) if block.count(segment, start, end)]
        if not blocks:
            return {}
        stated, unstated = (
            _together([block.between(segment, start, end, known) for block in blocks])
            for known in (True, False)
        )
        scaled = as_uniform_sample(unstated, stated, pane.means) if unstated else {}
        return _together([stated, scaled])

    def _until(self, end: int) -> int:
        return end if self._complete_before is None else min(end, self._complete_before)

    def _covering(self, start: int, end: int) -> Iterator[LabelledEvents]:
        if self.exist and start < end:
            yield from map(self._block, range(start - start % self._length, end, self._length))

    def _block(self, start: int) -> LabelledEvents:
        block = self._blocks.get(start) or self._last.get(start)
        if block is None:
            end = self._until(start + self._length)
            block = labelled_events.joined(self._connection, self._id, self._classes, start, end)
            self._last = dict([*list(self._last.items())[-1:], (start, block)])
            with suppress(ValueError):
                self._blocks[start] = block
        return block


def _together(pieces: Sequence[LabelsByGroup]) -> dict[str, Labelled]:
    groups = sorted(set().union(*pieces))
    return {name: join_labelled([own[name] for own in pieces if name in own]) for name in groups}
