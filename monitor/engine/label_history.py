"""The labels behind each window: those that came on events, and those imported from audits."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa
from cachetools import LRUCache

from monitor.engine.registration import RegisteredMonitor
from monitor.estimation.span_labels import SpanLabels, span_labels
from monitor.labels.exports import NO_TIMES, ImportedLabels
from monitor.quantifiers.sample import LABELLED_SPANS, Array
from monitor.store import audit, panes
from monitor.store.panes import PaneKey, PaneRange
from monitor.windows.pane import Pane
from monitor.windows.sliding import WindowMerger

WindowKey = tuple[str, int]  # A segment and a window's end.

# The two caches together take as much as the windows' own.
_SPAN_CACHE_BYTES = 32 << 20
_MERGER_CACHE_BYTES = 64 << 20
# One for each span that an estimate reads, and some to spare as the labelled spans grow older.
_MERGERS = LABELLED_SPANS + 8
_OBJECT_BYTES = 1_000  # What the Python objects around one group's labels take.


@dataclass(slots=True)
class _KnownStarts:
    """The starts of one segment's labelled panes in [since, until)."""

    since: int
    until: int
    starts: Array


class _LabelledPanes:
    """The starts of the panes whose events came with labels. Each is read once."""

    def __init__(self, monitor_id: int) -> None:
        self._monitor_id = monitor_id
        self._known: dict[str, _KnownStarts] = {}

    def forget(self, earliest: Mapping[str, int]) -> None:
        """Each segment's panes from that start on may have changed."""
        for segment in earliest.keys() & self._known.keys():
            known = self._known[segment]
            known.until = max(min(known.until, earliest[segment]), known.since)
            known.starts = known.starts[: known.starts.searchsorted(known.until)]

    def cover(
        self, connection: sa.Connection, segments: Collection[str], since: int, until: int
    ) -> None:
        """Read what is missing of [since, until), and let go of what lies far before it."""
        # A quarter more is kept, so that a late event seldom has it all read again.
        oldest = since - (until - since) // 4
        self._known = {name: known for name, known in self._known.items() if known.until > oldest}
        for segment in segments:
            if segment not in self._known or self._known[segment].since > since:
                self._known[segment] = _KnownStarts(oldest, oldest, NO_TIMES)
        gaps = [(s, self._known[s].until, until) for s in segments if self._known[s].until < until]
        for segment, starts in panes.labelled_starts(connection, self._monitor_id, gaps).items():
            known = self._known[segment]
            kept = known.starts[known.starts.searchsorted(oldest) :]
            joined = np.concatenate([kept, np.array(starts, dtype=np.int64)])
            self._known[segment] = _KnownStarts(max(known.since, oldest), until, joined)

    def times(self, segment: str) -> Array:
        return self._known[segment].starts if segment in self._known else NO_TIMES


class LabelHistory:
    """Reads the labels of windows and of the spans before them. A span is one window long.

    For one thread. Call `begin` in each new transaction, before anything else.
    """

    def __init__(self, monitor: RegisteredMonitor) -> None:
        self._monitor = monitor
        self._imported: ImportedLabels
        self._imported_since, self._imported_revision = math.inf, 0
        self._on_events = _LabelledPanes(monitor.id)
        self._spans = LRUCache[tuple[str, int, int], SpanLabels](_SPAN_CACHE_BYTES, _size)
        """By segment, end and size."""
        self._mergers = LRUCache[int, WindowMerger](_MERGERS)
        """By age. Each slides a window of its own, so a miss costs the same for any size."""
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection, changed: Sequence[PaneKey]) -> None:
        """Read through this transaction, and drop what these panes went into."""
        self._connection = connection
        revision = audit.labels_revision(connection, self._monitor.id)
        if revision != self._imported_revision:
            self._imported_since, self._imported_revision = math.inf, revision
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
        self._read_imported(min(end for _, end in windows) - size)
        return [self._imported.count(segment, end - size, end) for segment, end in windows]

    def labels(
        self, windows: Sequence[WindowKey], size: int, look_back: int
    ) -> list[list[SpanLabels]]:
        """For each window, the labels of each span by its age. Age 0 is the window itself.

        Of `look_back` spans, only the newest LABELLED_SPANS that have labels are read.
        """
        ends = [end for _, end in windows]
        since = min(ends) - look_back * size
        self._read_imported(since)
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

    def _read_imported(self, since: int) -> None:
        """Make sure that the imported labels from that time on are held."""
        if since < self._imported_since:
            classes = len(self._monitor.config.classes)
            events = audit.exported(self._connection, self._monitor.id, classes, since)
            self._imported, self._imported_since = ImportedLabels(events), since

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
                imported = self._imported.between(segment, end - size, end)
                labels = span_labels(on_events, imported, means)
                with suppress(ValueError):  # It is larger than the whole cache.
                    self._spans[segment, end, size] = labels
                yield (segment, end), labels

    def _load(self, ranges: Sequence[PaneRange]) -> Iterator[tuple[str, int, Pane]]:
        stored = panes.load(self._connection, self._monitor.id, ranges)
        return ((segment, start, pane.for_labels()) for segment, start, pane in stored)


def _size(labels: SpanLabels) -> int:
    arrays = sum(each.scores.nbytes + 3 * each.weights.nbytes for each in labels.values())
    return arrays + _OBJECT_BYTES * (1 + len(labels))
