"""A set of events with its labels and estimates: what a report shows and a comparison takes."""

from collections.abc import Mapping
from dataclasses import dataclass

from monitor.estimation.adaptation import Past, adapt
from monitor.estimation.assessment import Assessment, assess
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.span_labels import SpanLabels
from monitor.windows.pane import Pane

_NO_PAST = Past()


@dataclass(frozen=True, eq=False)
class EventSet:
    """The events of one segment in one period, or of one group of a file or frame."""

    pane: Pane
    """All of them, merged."""
    labels: SpanLabels
    """The labels of these very events, from every source."""
    assessment: Assessment
    """Each quantifier's estimate of them, with its basis and notes."""


def assess_sets(
    reference: FittedReference,
    panes: Mapping[str, Pane],
    labels: Mapping[str, SpanLabels] | None = None,
    past: Past = _NO_PAST,
) -> dict[str, EventSet]:
    """By segment, estimated together as the windows that end at one time are.

    A segment that `labels` does not name has the labels that came on its events.
    """
    given = labels or {}
    own = {
        name: given[name] if name in given else SpanLabels.of(pane, {})
        for name, pane in panes.items()
    }
    assessed = assess(reference, list(panes.values()), [[each] for each in own.values()])
    assessments = dict(zip(panes, assessed, strict=True))
    adapt(reference, assessments, past)
    return {name: EventSet(pane, own[name], assessments[name]) for name, pane in panes.items()}
