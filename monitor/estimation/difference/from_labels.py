"""The difference from each side's own random labels, which needs no assumption of the classifier.

A side's rate is the mean prediction of all its events, plus the mean error of that prediction on
its labelled ones. That is prediction-powered inference: right however bad the predictions are, and
the more precise the better they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from monitor.estimation.adaptive.evidence import ReferenceModel
from monitor.estimation.adaptive.screening import random_labels
from monitor.estimation.difference.interval import Interval
from monitor.estimation.difference.sampling import Values, sampling_margins
from monitor.estimation.difference.sides import Pair, Side, with_unreferenced
from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.sample import Array, Labelled
from monitor.windows.pane import join_labelled

ENOUGH_LABELS = 50
"""On each side, to do without the assumption."""
ENOUGH_OF_RARER = 10
"""On both sides together, besides those of the commonest class."""
_FEWEST_LABELS, _MOST_WIDENING = 10, 2.0
_MOST_UNLABELLED = 0.05  # of a side's events may be in reference groups without labels
_LABELS_OF_PRIOR = 5.0  # what the reference's word on the predictions' slope counts for
_STEEPEST = 2.0
_LEAST_RATE = 1e-4


@dataclass(frozen=True, slots=True)
class OwnLabels:
    """The labels of a side's own events that pass for a random sample of them."""

    by_group: dict[str, Labelled]
    counts: Array
    """By class."""
    cover: bool
    """Whether nearly all the side's events are in reference groups that have some."""
    left_out: float

    @classmethod
    def of(cls, reference: FittedReference, quantifier: str, side: Side) -> "OwnLabels":
        assessment, labels = side.events.assessment, side.events.labels
        by_group, counts, given = {}, np.zeros(len(side.estimate.prevalence)), 0.0
        for group in side.samples:
            key = quantifier, group
            if (evidence := assessment.evidence.get(key)) is None or not evidence.labels:
                continue
            given += sum(own.count for own in evidence.labels.values())
            # A sample of the whole need not be one of a segment, so they are tested once more.
            ((_, screened),), *_ = random_labels(reference.models[key], [(0.0, evidence)])
            if sources := screened.labels.keys() & assessment.label_sources[key]:
                kept = {s: own for s, own in labels.by_source.items() if s in sources}
                pooled = replace(labels, by_source=kept).pooled()
                by_group[group] = own = reference.regrouped(pooled, join_labelled)[group]
                counts += np.bincount(own.labels, own.counts, len(counts))
        cover = sum(side.shares[group] for group in by_group) >= 1 - _MOST_UNLABELLED
        return cls(by_group, counts, cover, round(given - counts.sum()))

    @property
    def count(self) -> int:
        return round(self.counts.sum())


def stand_alone(labels: Sequence[OwnLabels], width: float, otherwise: float) -> bool:
    """Whether the sides' labels replace the assumption, given the width with them and without.

    A few would give a uselessly wide interval, unless the sides are small or in doubt anyway.
    """
    counts = np.sum([own.counts for own in labels], axis=0).round()
    fewer = min(own.count for own in labels)
    if fewer >= ENOUGH_LABELS and counts.sum() - counts.max() >= ENOUGH_OF_RARER:
        return True
    return fewer >= _FEWEST_LABELS and width <= _MOST_WIDENING * otherwise


def from_labels(
    models: dict[str, ReferenceModel],
    pairs: Sequence[Pair],
    labels: Sequence[Sequence[OwnLabels]],
    modelled: slice,
    z: float,
) -> Interval:
    """(pairs, modelled classes). `models` are by reference group, and every side has labels."""
    sides = dict(zip(chain(*pairs), chain(*labels), strict=True))  # A period is in two pairs.
    terms = {side: _terms(models, side, own, modelled) for side, own in sides.items()}
    sums = [[*terms[these], *(-term for term in terms[against])] for these, against in pairs]
    margins = sampling_margins(sums, z)
    centre = margins.total.clip(-1, 1)
    return with_unreferenced(pairs, modelled, centre, list(margins.at_z), margins.towards_zero)


def _terms(
    models: dict[str, ReferenceModel], side: Side, labels: OwnLabels, modelled: slice
) -> tuple[Values, Values]:
    """The predictions for the side's events, and their errors on its labels."""

    def predicted(group: str, scores: Array) -> Array:
        shift = side.events.assessment.naive  # Free of labels, which would flatter the errors.
        return models[group].chances(scores, shift.clip(_LEAST_RATE))[:, modelled]

    of_events = np.concatenate([predicted(g, own.scores) for g, own in side.samples.items()])
    by_group = labels.by_group.items()
    of_labels = np.concatenate([predicted(group, own.scores) for group, own in by_group])
    truths, least, most = map(
        np.concatenate, zip(*(models[group].truths(own) for group, own in by_group), strict=True)
    )
    joined = join_labelled(list(labels.by_group.values()))
    weights = np.concatenate([side.shares[g] * o.weights / o.weights.sum() for g, o in by_group])
    weights /= weights.sum()
    squares = weights**2 / joined.counts * joined.unevenness

    events = side.values(of_events, of_events.min(axis=0), of_events.max(axis=0))
    slope = _slope(events, of_labels, truths, weights, 1 / squares.sum())
    lowest, highest = slope * events.lowest, slope * events.highest
    # The mean and the slope were fitted to these very labels.
    squares = squares * labels.count / max(labels.count - 2, 1)
    ends = least.min(axis=0) - highest, most.max(axis=0) - lowest
    errors = Values(truths - slope * of_labels, weights, squares, *ends)
    return events._replace(values=slope * of_events, lowest=lowest, highest=highest), errors


def _slope(events: Values, predicted: Array, truths: Array, weights: Array, size: float) -> Array:
    """By class: the multiple of the predictions that fits the labels best, held back towards 1."""
    shares = events.weights / events.weights.sum()
    prior = _LABELS_OF_PRIOR / size * shares @ (events.values - shares @ events.values) ** 2 + 1e-12
    centred = predicted - weights @ predicted
    slope = (weights @ (centred * truths) + prior) / (weights @ centred**2 + prior)
    return slope.clip(0, _STEEPEST)
