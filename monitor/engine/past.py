"""Hands what was read of the past to the adaptive quantifiers, and notes what was missing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from monitor.estimation.adaptation import Earlier, Past, SpanCounts, SpanEvidence, adapt
from monitor.estimation.assessment import Assessment
from monitor.estimation.fitted_reference import FittedReference
from monitor.windows.segments import ALL

_LEFT_OUT = "An earlier window could not be read, so this estimate does without it: see the log."

_Value = TypeVar("_Value")


class Unreadable:
    """In place of what a span should have been reduced to."""


@dataclass(slots=True)
class AgedSpans(Generic[_Value]):
    """Some of a window's earlier spans by their age, newest first."""

    spans: list[tuple[float, _Value]] = field(default_factory=list)
    lacks_some: bool = False

    def add(self, age: float, span: _Value | Unreadable | None) -> None:
        """None is a span without events."""
        if isinstance(span, Unreadable):
            self.lacks_some = True
        elif span is not None:
            self.spans.append((age, span))


@dataclass(frozen=True, slots=True)
class EarlierEvidence:
    recent: AgedSpans[SpanEvidence] = field(default_factory=AgedSpans)
    labelled: AgedSpans[SpanEvidence] = field(default_factory=AgedSpans)
    parts: AgedSpans[SpanEvidence] = field(default_factory=AgedSpans)

    @property
    def lacks_some(self) -> bool:
        return self.recent.lacks_some or self.labelled.lacks_some or self.parts.lacks_some


def adapt_with_past(
    reference: FittedReference,
    windows: Mapping[str, Assessment],
    of_all: EarlierEvidence,
    labels: Mapping[str, AgedSpans[SpanCounts]],
    read_segment: Callable[[str], EarlierEvidence],
) -> None:
    """Estimate the windows that end at one time. An error of `read_segment` is raised."""
    evidence, errors = {ALL: of_all}, list[Exception]()

    def earlier(segment: str) -> Earlier:
        if segment not in evidence:
            try:
                evidence[segment] = read_segment(segment)
            except Exception as error:
                # `adapt` would make a note of it, and an outage would stay in the history.
                errors.append(error)
                evidence[segment] = EarlierEvidence()
        own = evidence[segment]
        parts = () if own.parts.lacks_some else own.parts.spans
        return Earlier(own.recent.spans, own.labelled.spans, parts)

    def labels_of(segment: str) -> dict[float, SpanCounts]:
        return dict(labels[segment].spans) if segment in labels else {}

    adapt(reference, windows, Past(earlier, labels_of))
    if errors:
        raise errors[0]
    lacking = {name for name, e in evidence.items() if e.lacks_some}
    lacking |= {segment for segment, own in labels.items() if own.lacks_some}
    for segment in windows if ALL in lacking else lacking:
        for name in windows[segment].estimates.keys() & reference.adaptive:
            windows[segment].add_note(name, _LEFT_OUT)
