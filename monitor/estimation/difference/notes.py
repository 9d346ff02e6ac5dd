"""What there is to say of a difference. No note depends on which side comes first."""

from collections.abc import Mapping, Sequence

import numpy as np

from monitor.estimation.adaptive.evidence import ReferenceModel
from monitor.estimation.difference.from_labels import ENOUGH_LABELS, ENOUGH_OF_RARER, OwnLabels
from monitor.estimation.difference.sides import Pair
from monitor.estimation.model_labels import model_note
from monitor.quantifiers.sample import Basis
from monitor.rates import percent

UNCORRECTED = "These are the classifier's own counts, with none of its errors corrected."
_DOUBT = (
    ", so the classifier may not err alike on both sides. The interval allows for some of that, "
    "but only enough random labels from each side can settle it."
)
UNLIKE = f"The two sides' scores differ in a way that no change of rate explains{_DOUBT}"
MISFIT = f"The scores do not fit the reference{_DOUBT}"
OTHER_ERRORS = f"Labels show other errors than the reference does{_DOUBT}"
OUT_OF_RANGE = f"The scores have moved further than the two rates allow{_DOUBT}"


def of_labels(
    models: Mapping[str, ReferenceModel], labels: Sequence[OwnLabels]
) -> list[str | None]:
    """For a difference that rests on these labels."""
    sets = [models[g].label_totals(own) for side in labels for g, own in side.by_group.items()]
    return [_left_out(labels), model_note(*np.sum(sets, axis=0))]


def of_unused(pair: Pair, labels: Sequence[OwnLabels]) -> str | None:
    """Why the labels that there are do not replace the assumption."""
    fewer, more = sorted(side.count for side in labels)
    if not more:
        if left_out := _left_out(labels):
            return left_out
        if any(side.estimate.basis is Basis.LABELS for side in pair):
            return "The estimates lean on labels, but those are no random sample of each side."
        return None
    need = f"{ENOUGH_LABELS} on each side"
    if fewer >= ENOUGH_LABELS:
        need = f"{ENOUGH_OF_RARER} outside the commonest class"
        if not all(side.cover for side in labels):
            need = "some in each reference group"
    too_few = (
        f"The sides have {more:,} and {fewer:,} random labels, and it takes {need} to do without "
        "the assumption that the classifier errs alike."
    )
    return " ".join(filter(None, [_left_out(labels), too_few]))


def of_ignored(pair: Pair) -> str | None:
    """For a quantifier that does not adapt, and so has tested no labels."""
    if not any(side.events.labels.by_source for side in pair):
        return None
    return "The difference does not rest on the labels: that takes auto, with adapt = true."


def of_unreferenced(pair: Pair) -> str | None:
    """For events whose value of `reference_by` has no reference."""
    if not (share := max(side.unreferenced for side in pair)):
        return None
    return (
        f"Up to {percent(share)} of a side's events have no reference, which widens the interval."
    )


def of_mismatch(pair: Pair, basis: Basis | None) -> str:
    """Why the difference is not that of the two estimates."""
    if basis is Basis.LABELS:
        reason = "it rests on the two sides' own labels alone"
    elif any(side.estimate.basis is Basis.LABELS for side in pair):
        reason = "those also lean on labels"
    elif any(side.estimate.lower.min() <= 0 for side in pair):
        reason = "those are kept from falling below 0, or are drawn towards a likelier rate"
    else:
        reason = "each of those weighs the scores in the way that suits it alone"
    return f"The difference is not that of the two estimates, as {reason}."


def _left_out(labels: Sequence[OwnLabels]) -> str | None:
    if not (count := sum(side.left_out for side in labels)):
        return None
    return f"{count:,.0f} labels were left out, as they do not look like a random sample."
