"""The labels behind each window: those that came on events, and those imported from audits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache

from monitor.engine.label_index import ImportedLabels, LabelledPanes
from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.span_labels import SpanLabels, span_labels
from monitor.quantifiers.sample import LABELLED_SPANS
from monitor.store import panes
from monitor.windows.pane import Pane
from monitor.windows.sliding import WindowMerger

WindowKey = tuple[str, int]
"""A segment and a window's end."""

# The two caches together take as much as the windows' own.
_SPAN_CACHE_BYTES = 32 << 20
_MERGER_CACHE_BYTES = 64 << 20
# One for each span that an estimate reads, and some to spare as the labelled spans grow older.
_MERGERS = LABELLED_SPANS + 8
# What the Python objects around one group's labels take.
_OBJECT_BYTES = 1_000


class LabelHistory:
    """Reads the labels of windows and of the spans before them. A span is one window long.

    For one thread. Call `begin` in each new transaction, before anything else.
    """

    def __init__(self, monitor: RegisteredMonitor) -> None:
        self._monitor = monitor
        self._imported = ImportedLabels(monitor)
        self._on_events = LabelledPanes(monitor.id)
        self._spans = LRUCache[tuple[str, int, int], SpanLabels](_SPAN_CACHE_BYTES, _size)
        """By segment, end and size."""
        self._mergers = LRUCache[int, WindowMerger](_MERGERS)
        """By age. Each slides a window of its own, so a miss costs the same for any size."""
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection, changed: Sequence[tuple[str, int]]) -> None:
        """Read through this transaction, and drop what these (segment, start) panes went into."""
        self._connection = connection
        self._imported.begin(connection)
        for merger in list(self._mergers.values()):
            merger.forget(changed)
        earliest: dict[str, int] = {}
        for segment, start in changed:
            earliest[segment] = min(start, earliest.get(segment, start))
        self._on_events.forget(earliest)
        for segment, end, size in list(self._spans):
            if end > earliest.get(segment, end):
                del self._spans[segment, end, size]

    def imported_counts(self, windows: Sequence[WindowKey], size: int) -> list[int]:
        """How many imported labels each window has."""
        self._imported.reach_back_to(min(end for _, end in windows) - size)
        return [self._imported.count(segment, end - size, end) for segment, end in windows]

    def labels(
        self, windows: Sequence[WindowKey], size: int, look_back: int
    ) -> list[list[SpanLabels]]:
        """For each window, the labels of each span by its age. Age 0 is the window itself.

        Of `look_back` spans, only the newest LABELLED_SPANS that have labels are read.
        """
        ends = [end for _, end in windows]
        since = min(ends) - look_back * size
        self._imported.reach_back_to(since)
        if self._monitor.config.fields.label:
            self._on_events.cover(self._connection, {s for s, _ in windows}, since, max(ends))
        ages = [self._labelled_ages(segment, end, size, look_back) for segment, end in windows]
        wanted: dict[int, set[WindowKey]] = defaultdict(set)
        for (segment, end), own in zip(windows, ages, strict=True):
            for age in own:
                wanted[age].add((segment, end - age * size))
        found: dict[WindowKey, SpanLabels] = {}
        for age in sorted(wanted):
            found.update(self._read_spans(wanted[age] - found.keys(), size, age))
        return [
            [found.get((segment, end - age * size), {}) for age in range(max(own, default=0) + 1)]
            for (segment, end), own in zip(windows, ages, strict=True)
        ]

    def _labelled_ages(self, segment: str, end: int, size: int, look_back: int) -> list[int]:
        edges = end - size * np.arange(look_back + 1)
        before = self._imported.times(segment).searchsorted(edges)
        before += self._on_events.times(segment).searchsorted(edges)
        return np.flatnonzero(before[:-1] > before[1:])[:LABELLED_SPANS].tolist()

    def _read_spans(
        self, spans: Iterable[WindowKey], size: int, age: int
    ) -> Iterator[tuple[WindowKey, SpanLabels]]:
        missing: dict[str, list[int]] = defaultdict(list)
        for segment, end in sorted(spans):
            if (segment, end, size) in self._spans:
                yield (segment, end), self._spans[segment, end, size]
            else:
                missing[segment].append(end)
        if not missing:
            return
        if age not in self._mergers:
            self._mergers[age] = WindowMerger(self._load, _MERGER_CACHE_BYTES // _MERGERS)
        config, newest = self._monitor.config, max(ends[-1] for ends in missing.values())
        merged = self._mergers[age].windows(missing, size, config.window.step, newest)
        stored = {
            (segment, end): (pane.labelled() if config.fields.label else {}, pane.means())
            for segment, end, pane in merged
        }
        for segment, ends in missing.items():
            for end in ends:
                on_events, means = stored.get((segment, end), ({}, {}))
                labels = span_labels(
                    on_events, self._imported.between(segment, end - size, end), means
                )
                with suppress(ValueError):  # It is larger than the whole cache.
                    self._spans[segment, end, size] = labels
                yield (segment, end), labels

    def _load(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[tuple[str, int, Pane]]:
        stored = panes.load(self._connection, self._monitor.id, ranges)
        return ((segment, start, pane.for_labels()) for segment, start, pane in stored)


def _size(labels: SpanLabels) -> int:
    arrays = sum(each.scores.nbytes + 3 * each.weights.nbytes for each in labels.values())
    return arrays + _OBJECT_BYTES * (1 + len(labels))
