"""The labels behind each window: those that came on events, and those imported from audits."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import sqlalchemy as sa
from numpy.typing import ArrayLike

from monitor.engine.registration import RegisteredMonitor
from monitor.engine.span_cache import SpanCache, WindowKey, earliest_starts
from monitor.estimation.span_labels import NO_LABELS, SpanLabels
from monitor.labels.exports import NO_TIMES, ImportedLabels
from monitor.quantifiers.sample import LABELLED_SPANS, Array
from monitor.store import audit, panes
from monitor.store.panes import PaneKey, PaneRange
from monitor.windows.pane import Pane

_SPAN_CACHE_BYTES = 32 << 20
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
        step = monitor.config.window.step
        self._spans = SpanCache[SpanLabels](self.load, step, _SPAN_CACHE_BYTES, _size)
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection, changed: Sequence[PaneKey]) -> None:
        """Read through this transaction, and drop what these panes went into."""
        self._connection = connection
        revision = audit.labels_revision(connection, self._monitor.id)
        if revision != self._imported_revision:
            self._imported_since, self._imported_revision = math.inf, revision
        self._on_events.forget(earliest_starts(changed))
        self._spans.forget(changed)

    def imported_counts(self, windows: Sequence[WindowKey], size: int) -> list[int]:
        """How many imported labels each window has."""
        self._read_imported(min(end for _, end in windows) - size)
        return [self._imported.count(segment, end - size, end) for segment, end in windows]

    def of_spans(
        self, spans: Sequence[WindowKey], merged: Sequence[Pane], size: int
    ) -> list[SpanLabels]:
        """The labels of these spans, given their merged panes."""
        self._read_imported(min(end for _, end in spans) - size)
        on_events = bool(self._monitor.config.fields.label)
        return [
            SpanLabels.of(pane, self._imported.between(segment, end - size, end), on_events)
            for (segment, end), pane in zip(spans, merged, strict=True)
        ]

    def labels(
        self, windows: Sequence[WindowKey], size: int, look_back: int
    ) -> list[list[SpanLabels]]:
        """For each window, the labels of each span by its age. Age 0 is the window itself.

        Of `look_back` spans, only the newest LABELLED_SPANS that have labels are read.
        """
        ends = [end for _, end in windows]
        self.cover({segment for segment, _ in windows}, min(ends) - look_back * size, max(ends))
        every = np.arange(look_back)
        ages = [self.with_labels(*window, size, every)[:LABELLED_SPANS] for window in windows]
        wanted: dict[int, set[WindowKey]] = defaultdict(set)
        for (segment, end), own in zip(windows, ages, strict=True):
            for age in own:
                wanted[age].add((segment, end - age * size))
        found = self._spans.read(wanted, size, size, partial(self.of_spans, size=size))
        return [
            [
                found.get((segment, end - age * size), NO_LABELS)
                for age in range(max(own, default=0) + 1)
            ]
            for (segment, end), own in zip(windows, ages, strict=True)
        ]

    def cover(self, segments: Collection[str], since: int, until: int) -> None:
        """Find out when these segments have labels, for the two methods that follow."""
        self._read_imported(since)
        if self._monitor.config.fields.label:
            self._on_events.cover(self._connection, segments, since, until)

    def with_labels(self, segment: str, end: int, size: int, ages: ArrayLike) -> list[int]:
        """Those of a window's spans that have labels."""
        ages = np.asarray(ages)
        found = [_any_within(times, end - size * ages, size) for times in self._times(segment)]
        return ages[np.logical_or(*found)].tolist()

    def earlier_ages(self, segment: str, end: int, size: int, look_back: int) -> list[int]:
        """The newest LABELLED_SPANS earlier spans with labels of each kind.

        So hand-picked labels on events, which will be left out, do not crowd out the audits.
        """
        ages = np.arange(1, look_back)
        found = [ages[_any_within(t, end - size * ages, size)] for t in self._times(segment)]
        return np.union1d(*(own[:LABELLED_SPANS] for own in found)).tolist()

    def load(self, ranges: Sequence[PaneRange]) -> Iterator[tuple[str, int, Pane]]:
        """Stored panes, of use only for their labels."""
        stored = panes.load(self._connection, self._monitor.id, ranges)
        return ((segment, start, pane.for_labels()) for segment, start, pane in stored)

    def _times(self, segment: str) -> tuple[Array, Array]:
        return self._imported.times(segment), self._on_events.times(segment)

    def _read_imported(self, since: int) -> None:
        """Make sure that the imported labels from that time on are held."""
        if since < self._imported_since:
            classes = len(self._monitor.config.classes)
            events = audit.exported(self._connection, self._monitor.id, classes, since)
            self._imported, self._imported_since = ImportedLabels(events), since


def _any_within(times: Array, ends: Array, size: int) -> Array:
    return times.searchsorted(ends) > times.searchsorted(ends - size)


def _size(labels: SpanLabels) -> int:
    sets = [each for by_group in labels.by_source.values() for each in by_group.values()]
    return sum(each.scores.nbytes + 3 * each.weights.nbytes + 2 * _OBJECT_BYTES for each in sets)
