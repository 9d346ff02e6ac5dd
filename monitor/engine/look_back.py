"""What the adaptive quantifiers read of the time before a window."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import sqlalchemy as sa

from monitor.engine.label_history import LabelHistory
from monitor.engine.registration import RegisteredMonitor
from monitor.engine.span_cache import SpanCache, WindowKey
from monitor.estimation.adaptation import Earlier, Past, SpanCounts, SpanEvidence, recent_ends
from monitor.estimation.assessment import Assessment
from monitor.estimation.fitted_reference import FittedReference
from monitor.store import panes
from monitor.store.panes import PaneKey, PaneRange
from monitor.windows.pane import Pane
from monitor.windows.segments import ALL

_EVIDENCE_BYTES = 32 << 20
_COUNTS_BYTES = 64 << 20  # Enough for 1,000 segments of two classes, with labels in every span.
_RECENT = -1  # In place of an age: these spans start at multiples of the size, so they never slide.


class LookBack:
    """For one thread. Call `begin` in each new transaction, after that of `labels`."""

    def __init__(self, monitor: RegisteredMonitor, labels: LabelHistory) -> None:
        self._monitor, self._labels, step = monitor, labels, monitor.config.window.step
        self._evidence = SpanCache[SpanEvidence](
            self._load, step, _EVIDENCE_BYTES, lambda span: sum(e.bytes for e in span.values())
        )
        self._counts = SpanCache[SpanCounts](labels.load, step, _COUNTS_BYTES, _counts_bytes)
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection, changed: Sequence[PaneKey]) -> None:
        """Read through this transaction, and drop what these panes went into."""
        self._connection = connection
        self._evidence.forget(changed)
        self._counts.forget(changed)

    def pasts(
        self,
        reference: FittedReference,
        recipe_id: int,
        windows: Mapping[int, Mapping[str, Assessment]],
    ) -> Iterator[tuple[int, Past]]:
        """That of each end. `windows` are by end and segment."""
        size = reference.settings.size
        for end, own in windows.items():
            # The window will be a later one's span, if it has the evidence that a span would.
            if ALL in own and own[ALL].evidence.keys() == reference.models.keys():
                self._evidence.put((ALL, end), recipe_id, own[ALL].evidence)
        of_all = self._earlier(reference, recipe_id, ALL, list(windows))
        counts = self._segments_labels(reference, recipe_id, windows, of_all)

        def earlier(end: int, segment: str) -> Earlier:
            if segment == ALL:
                return of_all[end]
            return self._earlier(reference, recipe_id, segment, [end])[end]

        def labels(end: int, segment: str) -> dict[float, SpanCounts]:
            spans = ((age, (segment, end - int(age) * size)) for age, _ in of_all[end].labelled)
            return {age: counts[span] for age, span in spans if span in counts}

        expected = bool(self._monitor.config.fields.label)
        for end in windows:
            yield end, Past(partial(earlier, end), partial(labels, end), expected)

    def _earlier(
        self, reference: FittedReference, recipe_id: int, segment: str, ends: Sequence[int]
    ) -> dict[int, Earlier]:
        size = reference.settings.size
        look_back = reference.settings.adaptive_reach(labelled=True).whole // size
        self._labels.cover([segment], min(ends) - look_back * size, max(ends))
        ages = {end: self._labels.earlier_ages(segment, end, size, look_back) for end in ends}
        recent = {end: recent_ends(end, size) for end in ends}
        wanted: dict[int, set[WindowKey]] = defaultdict(set)
        for end in ends:
            wanted[_RECENT].update((segment, other) for other in recent[end])
            for age in ages[end]:
                wanted[age].add((segment, end - age * size))

        def reduce(spans: Sequence[WindowKey], merged: Sequence[Pane]) -> Sequence[SpanEvidence]:
            return reference.evidence(merged, self._labels.of_spans(spans, merged, size))

        found = self._evidence.read(wanted, size, recipe_id, reduce)

        def aged(end: int, others: Sequence[int]) -> list[tuple[float, SpanEvidence]]:
            return [((end - o) / size, found[segment, o]) for o in others if (segment, o) in found]

        return {
            end: Earlier(aged(end, recent[end]), aged(end, [end - age * size for age in ages[end]]))
            for end in ends
        }

    def _segments_labels(
        self,
        reference: FittedReference,
        recipe_id: int,
        windows: Mapping[int, Mapping[str, Assessment]],
        of_all: Mapping[int, Earlier],
    ) -> dict[WindowKey, SpanCounts]:
        size = reference.settings.size
        look_back = reference.settings.adaptive_reach(labelled=True).segments // size
        names = {name for end, own in windows.items() if of_all[end].labelled for name in own}
        self._labels.cover(names, min(windows) - look_back * size, max(windows))
        wanted: dict[int, set[WindowKey]] = defaultdict(set)
        for end, own in windows.items():
            ages = [int(age) for age, _ in of_all[end].labelled if age < look_back]
            for segment in own.keys() - {ALL} if ages else ():
                for age in self._labels.with_labels(segment, end, size, ages):
                    wanted[age].add((segment, end - age * size))

        def reduce(spans: Sequence[WindowKey], merged: Sequence[Pane]) -> Iterator[SpanCounts]:
            return map(reference.label_counts, self._labels.of_spans(spans, merged, size))

        return self._counts.read(wanted, size, recipe_id, reduce)

    def _load(self, ranges: Sequence[PaneRange]) -> Iterator[tuple[str, int, Pane]]:
        return panes.load(self._connection, self._monitor.id, ranges)


def _counts_bytes(span: SpanCounts) -> int:
    return sum(counts.bytes for by_source in span.values() for counts in by_source.values())
