"""A stretch is a period, or that much of it as has one reference: reading it and estimating it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from monitor.engine.label_spans import labels_bytes
from monitor.engine.past import AgedSpans, Unreadable, adapt_with_past
from monitor.engine.periods.earlier import PeriodPast
from monitor.engine.periods.layout import Layout, Span
from monitor.engine.periods.spans import ReadSpan, StoredSpans, batches
from monitor.estimation.adaptation import SpanEvidence
from monitor.estimation.assessment import Assessment, assess
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.label_spread import LabelSpread
from monitor.estimation.randomness import window_warning
from monitor.quantifiers.sample import FIT_FAILS_BELOW
from monitor.rates import percent
from monitor.times import format_time
from monitor.windows.pane import merge
from monitor.windows.pieces import pieces_by_size
from monitor.windows.segments import ALL

_BATCH_BYTES, _BATCH_SETS = 8 << 20, 500
_BUSY_PART = 30  # events. A stream that usually has as many is not silent by chance.
_UNEVEN = "The labels are spread unevenly over the period, which only `adapt = true` allows for."
_DRIFT_UNSEEN = (
    "The classifier has drifted, and some times have far fewer labels than others, so the interval "
    "can miss more often than it should."
)


@dataclass(slots=True)
class Stretch:
    reference: FittedReference
    layout: Layout
    read: dict[str, ReadSpan] = field(default_factory=dict)
    """By segment, of those that have events."""
    parts: AgedSpans[SpanEvidence] = field(default_factory=AgedSpans)
    spread: LabelSpread = field(default_factory=LabelSpread)
    notes: list[str] = field(default_factory=list)
    sets: dict[str, EventSet] = field(default_factory=dict)
    """By segment, after `estimate`."""

    @property
    def assessments(self) -> dict[str, Assessment]:
        return {name: each.assessment for name, each in self.sets.items()}

    @property
    def size(self) -> int:
        """About how many bytes it holds, once it is estimated."""
        return sum(
            each.pane.size + labels_bytes(each.labels) + 10_000 for each in self.read.values()
        )


def read_stretch(
    spans: StoredSpans,
    reference: FittedReference,
    layout: Layout,
    segments: Collection[str],
    share_kept: float,
) -> Stretch:
    """`all` and these segments, which keep that share of the rows that a pane may have."""
    stretch, span = Stretch(reference, layout), (layout.start, layout.end)
    if parts := list(spans.read(ALL, layout.parts or [span])):
        if layout.parts:
            _add_parts(spans, stretch, parts)
            parts = [spans.with_labels(ALL, span, merge(part.pane for part in parts))]
        stretch.read[ALL] = parts[0]
        for name in segments:
            if own := list(spans.read(name, [span], share_kept)):
                stretch.read[name] = own[0]
    return stretch


def _add_parts(spans: StoredSpans, stretch: Stretch, parts: Sequence[ReadSpan]) -> None:
    stretch.spread = LabelSpread.of([each.pane for each in parts], [each.labels for each in parts])
    if gap := _longest_gap(stretch.layout, parts):
        stretch.notes.append(f"There are no events from {' to '.join(map(format_time, gap))}.")
    if stretch.reference.adaptive:
        found: dict[Span, SpanEvidence | Unreadable] = {}
        for batch in batches(parts):
            found |= spans.evidence_of(stretch.reference, ALL, batch)
        for span in sorted(found, reverse=True):
            stretch.parts.add(stretch.layout.age(span), found[span])


def _longest_gap(layout: Layout, parts: Sequence[ReadSpan]) -> Span | None:
    """Between the parts that have events, or at either end of the period."""
    edges = [layout.parts[0][0], *(at for part in parts for at in part.span), layout.parts[-1][1]]
    gaps = [(start, end) for start, end in zip(edges[::2], edges[1::2], strict=True) if start < end]
    if not gaps or np.median([each.pane.records for each in parts]) < _BUSY_PART:
        return None
    return max(gaps, key=lambda gap: gap[1] - gap[0])


def estimate(spans: StoredSpans, stretches: Sequence[Stretch]) -> None:
    """Give the stretches their `sets`. Together they share their NumPy calls."""
    for reference, run in groupby(filter(lambda s: s.read, stretches), lambda s: s.reference):
        own = [(each, PeriodPast(spans, reference, each.layout)) for each in run]
        every = [(each, past, name) for each, past in own for name in each.read]
        for batch in pieces_by_size(
            every, lambda each: each[0].read[each[2]].pane.size, _BATCH_BYTES, _BATCH_SETS
        ):
            _assess(spans, reference, batch)
        if reference.adaptive:
            adapt_with_past(reference, (past.read(s.assessments, s.parts) for s, past in own))
        for stretch, _ in own:
            _allow_for_uneven_labels(stretch)


def _assess(
    spans: StoredSpans, reference: FittedReference, batch: Sequence[tuple[Stretch, PeriodPast, str]]
) -> None:
    read = [stretch.read[name] for stretch, _, name in batch]
    labels = [
        [own.labels, *(past.labels_by_age(name) if reference.filtering else ())]
        for own, (_, past, name) in zip(read, batch, strict=True)
    ]
    assessments = assess(reference, [own.pane for own in read], labels)
    for own, (stretch, _, name), assessment in zip(read, batch, assessments, strict=True):
        stretch.sets[name] = EventSet(own.pane, own.labels, assessment)
        if name == ALL and _has_all_evidence(reference, assessment):
            spans.keep_evidence(reference, ALL, own.span, assessment.evidence)
        if reference.filtering and (why := window_warning(own.pane, reference.settings.classes)):
            for quantifier in reference.filtering:
                assessment.add_note(quantifier, why)


def _has_all_evidence(reference: FittedReference, assessment: Assessment) -> bool:
    """A small period, or one that failed in part, lacks evidence that a span has."""
    return assessment.evidence.keys() == reference.models.keys() and assessment.fit is not None


def _allow_for_uneven_labels(stretch: Stretch) -> None:
    """An adaptive estimate has done so. A difference takes the labels for one random sample."""
    spread, reference = stretch.spread, stretch.reference
    if not spread.uneven:
        return
    whole = stretch.sets[ALL]
    labels = replace(whole.labels, by_source={**whole.labels.by_source, **spread.by_parts})
    stretch.sets[ALL] = replace(whole, labels=labels)
    gaps = f"Only {percent(spread.covered)} of the events are from times that have labels."
    for name, own in stretch.sets.items():
        unfit = spread.uneven - spread.by_parts.keys() if name == ALL else spread.uneven
        assessment = own.assessment
        assessment.label_sources = {k: each - unfit for k, each in assessment.label_sources.items()}
        for quantifier in reference.filtering:
            assessment.add_note(quantifier, _UNEVEN)
    has_drifted = (fit := whole.assessment.fit) is not None and fit.pvalue < FIT_FAILS_BELOW
    for quantifier in reference.adaptive:
        if spread.has_gaps:
            whole.assessment.add_note(quantifier, gaps)
        elif has_drifted:
            whole.assessment.add_note(quantifier, _DRIFT_UNSEEN)
