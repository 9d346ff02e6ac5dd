"""What a period's estimate reads of the time before it, as `look_back` does for a window."""

from collections.abc import Collection, Mapping

from monitor.engine.past import AgedSpans, EarlierEvidence, WindowsWithPast
from monitor.engine.periods.layout import Layout, Span
from monitor.engine.periods.spans import StoredSpans
from monitor.estimation.adaptation import SpanCounts, SpanEvidence
from monitor.estimation.assessment import Assessment
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import RECENT_SPANS
from monitor.estimation.span_labels import NO_LABELS, SpanLabels
from monitor.quantifiers.sample import LABELLED_SPANS
from monitor.windows.segments import ALL


class PeriodPast:
    """The past of one period, as one reference reads it."""

    def __init__(self, spans: StoredSpans, reference: FittedReference, layout: Layout) -> None:
        self._spans, self._reference, self._layout = spans, reference, layout
        self._reach = reference.settings.adaptive_reach(labelled=True)

    def read(
        self, assessments: Mapping[str, Assessment], parts: AgedSpans[SpanEvidence]
    ) -> WindowsWithPast:
        """All that the adaptive estimates of the period's segments need. `parts` are of `all`."""
        recent, labelled = AgedSpans[SpanEvidence](), self._labelled(ALL, self._reach.whole)
        newest = [self._layout.earlier(number + 1) for number in range(RECENT_SPANS)]
        found = self._spans.evidence(self._reference, ALL, newest)
        for number, span in enumerate(newest, 1):
            recent.add(float(number), found[span])

        def of_segment(segment: str) -> EarlierEvidence:
            return EarlierEvidence(labelled=self._labelled(segment, self._reach.segments))

        own = sum(any(each.labels for each in part.values()) for _, part in parts.spans)
        # Each segment's spans are read one by one. With labels of its own, it needs fewer.
        most = min(LABELLED_SPANS - own, len(parts.spans)) if own else LABELLED_SPANS
        counts = self._segments_labels(assessments.keys() - {ALL}, most)
        of_all = EarlierEvidence(recent, labelled, parts)
        return WindowsWithPast(assessments, of_all, counts, of_segment)

    def labels_by_age(self, segment: str) -> list[SpanLabels]:
        """For the quantifiers that filter labels: those of each earlier span of its own length."""
        start, length = self._layout.start, self._layout.end - self._layout.start
        count = -(-(self._reference.look_back - 1) * self._layout.size // length)
        earlier = [(start - (n + 1) * length, start - n * length) for n in range(count)]
        wanted = self._spans.labelled(segment, earlier)[:LABELLED_SPANS]
        found = {each.span: each.labels for each in self._spans.read(segment, wanted)}
        oldest = earlier.index(min(found)) + 1 if found else 0
        return [found.get(span, NO_LABELS) for span in earlier[:oldest]]

    def _with_labels(self, segment: str, reach: int, most: int = LABELLED_SPANS) -> list[Span]:
        layout = self._layout
        earlier = [layout.earlier(number) for number in range(1, -(-reach // layout.unit))]
        return self._spans.labelled(segment, earlier, most)

    def _labelled(self, segment: str, reach: int) -> AgedSpans[SpanEvidence]:
        wanted, aged = self._with_labels(segment, reach), AgedSpans[SpanEvidence]()
        found = self._spans.evidence(self._reference, segment, wanted)
        for span in wanted:
            aged.add(self._layout.age(span), found[span])
        return aged

    def _segments_labels(
        self, names: Collection[str], most: int
    ) -> dict[str, AgedSpans[SpanCounts]]:
        """Each one's labels in the newest spans within memory in which `all` has some."""
        of_all = self._with_labels(ALL, self._reach.segments, most) if names else []
        if not of_all:
            return {}
        self._spans.labels.cover(names, of_all[-1][0], of_all[0][1], on_events=False)
        self._spans.find_labels_on_events(names, of_all)
        counts = {}
        for name in names:
            wanted = self._spans.labelled(name, of_all, len(of_all))
            found = self._spans.label_counts(self._reference, name, wanted)
            aged = counts[name] = AgedSpans[SpanCounts]()
            for span in wanted:
                aged.add(self._layout.age(span), found[span])
        return counts
