"""Earlier spans of stored panes, merged and reduced once. A span is one window long."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Generic, TypeVar

from cachetools import LRUCache

from monitor.quantifiers.sample import LABELLED_SPANS
from monitor.store.panes import PaneKey
from monitor.store.statements import pieces_by_size
from monitor.windows.pane import Pane
from monitor.windows.sliding import LoadPanes, WindowMerger

WindowKey = tuple[str, int]  # A segment and the end of a window or a span.

_MERGER_CACHE_BYTES = 64 << 20
# One for each span that an estimate reads, and some to spare as the labelled spans grow older.
_MERGERS = LABELLED_SPANS + 8
_BATCH_BYTES, _BATCH_SPANS = 8 << 20, 500

_Value = TypeVar("_Value")
Reduce = Callable[[Sequence[WindowKey], Sequence[Pane]], Iterable[_Value]]


def earliest_starts(changed: Iterable[PaneKey]) -> dict[str, int]:
    earliest: dict[str, int] = {}
    for segment, start in changed:
        earliest[segment] = min(start, earliest.get(segment, start))
    return earliest


class SpanCache(Generic[_Value]):
    """What it has cached never changes a result. A `version` keeps apart what differs in kind."""

    def __init__(
        self, load: LoadPanes, step: int, limit: int, size_of: Callable[[_Value], int]
    ) -> None:
        self._load, self._step = load, step
        self._values = LRUCache[tuple[str, int, int], _Value | None](
            limit, lambda value: 200 + (0 if value is None else size_of(value))
        )
        self._mergers = LRUCache[int, WindowMerger](_MERGERS)
        """By age. Each slides a window of its own, so a miss costs the same for any size."""

    def forget(self, changed: Sequence[PaneKey]) -> None:
        """Drop what these panes went into."""
        for merger in list(self._mergers.values()):
            merger.forget(changed)
        earliest = earliest_starts(changed)
        for segment, end, version in list(self._values):
            if end > earliest.get(segment, end):
                del self._values[segment, end, version]

    def put(self, span: WindowKey, version: int, value: _Value | None) -> None:
        with suppress(ValueError):  # It is larger than the whole cache.
            self._values[*span, version] = value

    def read(
        self,
        by_age: Mapping[int, Collection[WindowKey]],
        size: int,
        version: int,
        reduce: Reduce[_Value],
    ) -> dict[WindowKey, _Value]:
        """The values of those spans that have events."""
        found: dict[WindowKey, _Value | None] = {}
        for span in set().union(*by_age.values()):
            if (*span, version) in self._values:
                found[span] = self._values[*span, version]
        for age in sorted(by_age):
            if missing := sorted(span for span in by_age[age] if span not in found):
                found |= dict.fromkeys(missing)
                for spans, panes in self._merged(missing, size, age):
                    found.update(zip(spans, reduce(spans, panes), strict=True))
                for span in missing:
                    self.put(span, version, found[span])
        return {span: value for span, value in found.items() if value is not None}

    def _merged(
        self, spans: Sequence[WindowKey], size: int, age: int
    ) -> Iterator[tuple[list[WindowKey], list[Pane]]]:
        wanted: dict[str, list[int]] = defaultdict(list)
        for segment, end in spans:
            wanted[segment].append(end)
        if age not in self._mergers:
            self._mergers[age] = WindowMerger(self._load, _MERGER_CACHE_BYTES // _MERGERS)
        newest = max(end for _, end in spans)
        merged = self._mergers[age].windows(wanted, size, self._step, newest)
        for batch in pieces_by_size(merged, lambda w: w[2].size, _BATCH_BYTES, _BATCH_SPANS):
            yield [(segment, end) for segment, end, _ in batch], [pane for *_, pane in batch]
