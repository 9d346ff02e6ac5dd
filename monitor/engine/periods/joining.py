"""One estimate for a period during which the reference changed."""

from collections.abc import Sequence

from monitor.estimation.assessment import Assessment
from monitor.estimation.event_set import EventSet
from monitor.quantifiers.parts import MAX_UNREFERENCED_SHARE, combine_estimates, combine_fits
from monitor.quantifiers.sample import join_notes
from monitor.windows.pane import Pane

_NOT_THROUGHOUT = "It has no estimate under one of the period's references."


def joined_assessment(pane: Pane, stretches: Sequence[EventSet]) -> Assessment:
    """As for reference groups: each stretch counts by its weight, and has its own error."""
    own = [each.assessment for each in stretches]
    fit = combine_fits([each.fit for each in own], [each.volume for each in own])
    joined = Assessment(pane.events, pane.volume, pane.naive(), fit=fit)
    for name in dict.fromkeys(name for each in own for name in (*each.estimates, *each.notes)):
        known = [each for each in own if name in each.estimates]
        unknown = sum(each.volume for each in own if name not in each.estimates)
        if unknown > MAX_UNREFERENCED_SHARE * pane.volume * (1 - 1e-9):
            why = (each.notes.get(name) for each in own if name not in each.estimates)
            joined.add_note(name, join_notes([_NOT_THROUGHOUT, *why]))
        else:
            estimates, weights = [e.estimates[name] for e in known], [e.volume for e in known]
            joined.estimates[name] = combine_estimates(estimates, weights, unknown)
            joined.add_note(name, join_notes(each.notes.get(name) for each in known))
    return joined
