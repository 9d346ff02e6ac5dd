"""Where a difference comes from: each field's contributions, and which are more than chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from monitor.estimation.breakdown.binned_rates import Histograms, bin_values, level_errors
from monitor.estimation.breakdown.contributions import Contributions, split_difference
from monitor.estimation.breakdown.standing_out import (
    Beyond,
    Changes,
    mix_scores,
    rate_scores,
    total_mix,
)
from monitor.estimation.difference import Difference
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.sample import Array

MOST_FALSE_FINDINGS = 0.05
"""The share of comparisons with no true difference that may name a segment."""

# The approximate tails of small counts can be too light, so the tests spend only this much of it.
_SPENT = 0.8
# Shares always move a little. A change of mix is a finding if it is at least this part of the
# whole's difference, or of its margin of error if that is larger.
_MATERIAL = 0.1
_LEAST_PVALUE = 1e-300  # keeps a score finite
_ROUNDING = 1e-9  # of the volume: what is left of a sum of weights less its parts


@dataclass(frozen=True, slots=True)
class Pair:
    """One segment's events on the two sides. It may have none on one of them."""

    sides: tuple[EventSet | None, EventSet | None]
    difference: Difference | None


@dataclass(frozen=True, slots=True)
class Breakdown:
    """One field's. If some events are in none of its segments, they follow as one more.

    Arrays are (segments, classes) unless they say otherwise.
    """

    shares: Array
    """(2, segments): of these events' volume, and of the others'."""
    rates: Array
    """Midway between the two sides."""
    contributions: Contributions
    by_rate: Array
    """Where a change of rate is a finding, its score as a normal deviate. Elsewhere 0."""
    by_mix: Array
    """The same for a change of mix."""
    moved: Array
    """Where a rate has changed beyond chance, though perhaps only as the others have."""
    moved_further: Array
    """Where it has changed by more points than the others, though perhaps only in proportion."""
    rates_moved: Array
    """(classes,): the sign of the change at a fixed mix, or 0 if it is not clear."""
    mix_moved: Array
    """(classes,): the same for the effect of the mix."""
    widely: Array
    """(classes,): whether the rates' move stays clear, and half its size, without any segment."""


def break_down(
    reference: FittedReference,
    quantifier: str,
    whole: Pair,
    fields: Mapping[str, Sequence[Pair]],
    comparisons: int = 1,
) -> dict[str, Breakdown]:
    """Split the whole's difference by each field. Both of its sides must have events.

    `comparisons` says how many are made together, which then share the chance of a false finding.
    """
    if not fields or whole.difference is None:
        return {}
    totals = _histograms(reference, [whole])
    values = bin_values(reference, totals)
    # Each has a test of rate, one of mix, and one of labels where there are any.
    pairs = [pair for own in fields.values() for pair in own]
    tests = 2 * (len(pairs) + len(fields)) + sum(map(_rests_on_labels, pairs))
    needed = needed_score(reference, tests * comparisons)
    clear = needed_score(reference, 2 * len(fields) * comparisons)
    splitter = _Splitter(
        reference, quantifier, whole, whole.difference, totals, values, needed, clear
    )
    return {field: splitter.breakdown(own) for field, own in fields.items()}


def needed_score(reference: FittedReference, tests: int) -> float:
    """The normal deviate of a finding among so many tests of each class, by Bonferroni's rule."""
    classes = len(reference.settings.classes)
    allowed = _SPENT * min(MOST_FALSE_FINDINGS, 1 - reference.settings.confidence)
    return -float(ndtri(allowed / 2 / tests / (1 if classes == 2 else classes)))


@dataclass(frozen=True, slots=True)
class _Splitter:
    reference: FittedReference
    quantifier: str
    whole: Pair
    difference: Difference
    totals: Histograms
    values: Array
    needed: float  # The score of a finding.
    clear: float  # That of a field's total change of rate, or of mix.

    @property
    def _z(self) -> float:
        return float(ndtri(0.5 + self.reference.settings.confidence / 2))

    def breakdown(self, pairs: Sequence[Pair]) -> Breakdown:
        shares, sides = self._with_rest(pairs)
        rates, changes = self._rates(pairs, sides)
        parts = split_difference(self.difference.difference, shares, rates, changes)
        binned = Changes.of(sides, self.values, shares)

        levels = level_errors(self.reference, self.values)
        # Labels or a hedge may say that only the scores have moved, so the interval must agree.
        own = [pair.difference for pair in pairs] + [self.difference] * (len(rates) - len(pairs))
        directions = np.array([_direction(each, rates.shape[1]) for each in own])
        agrees = directions == np.sign(binned.changes)
        own_scores = _own_scores(pairs, rates.shape) * (directions != 0)
        in_points, by_rate = np.maximum(
            np.multiply(rate_scores(sides, self.values, binned, rates, levels), agrees),
            np.minimum(self._label_scores(pairs, shares, rates, levels), own_scores),
        )

        by_mix = mix_scores(sides, self.values, shares) * np.sign(parts.from_mix)
        margin = (self.difference.upper - self.difference.lower) / 2
        least = _MATERIAL * np.maximum(np.abs(self.difference.difference), margin)
        by_mix *= np.abs(parts.from_mix) >= least

        change, error = binned.overall()
        without, errors = binned.of_others()
        stays = np.sign(change) * without > np.maximum(self.clear * errors, np.abs(change) / 2)
        return Breakdown(
            shares,
            rates,
            parts,
            by_rate * (by_rate > self.needed),
            by_mix * (by_mix > self.needed),
            own_scores > self.needed,
            in_points > self.needed,
            self._clear_sign(change, error, parts.from_rate),
            self._clear_sign(*total_mix(sides, self.values, shares), parts.from_mix),
            stays.min(axis=0),
        )

    def _clear_sign(self, change: Array, error: Array, parts: Array) -> Array:
        signs = np.sign(parts.sum(axis=0))
        return signs * (signs * change > self.clear * error)

    def _with_rest(self, pairs: Sequence[Pair]) -> tuple[Array, Histograms]:
        """The segments' shares and histograms, and then those of the events in none of them."""
        shares = _volumes(pairs) / _volumes([self.whole])
        sides, left = _histograms(self.reference, pairs), 1 - shares.sum(axis=1, keepdims=True)
        has_rest = left > _ROUNDING
        if not has_rest.any():
            return shares, sides
        weights, squares = (
            each.sum(axis=1, keepdims=True) for each in (sides.weights, sides.variance_weights)
        )
        # With many classes a pane holds a sample, and the noise of both sums is in what is left.
        squares *= -1 if self.values.shape[1] == 2 else 1
        weights = (self.totals.weights - weights).clip(0) * has_rest[..., None]
        squares = (self.totals.variance_weights + squares).clip(0) * (weights > 0)
        return np.hstack([shares, left * has_rest]), Histograms(
            np.hstack([sides.weights, weights]), np.hstack([sides.variance_weights, squares])
        )

    def _rates(self, pairs: Sequence[Pair], sides: Histograms) -> tuple[Array, Array]:
        """Each segment's middle rate and its change: as estimated, or else from its bins."""
        wholes = np.array([self.difference.prevalence, self.difference.against])[:, None]
        present = (sides.totals > 0)[..., None]
        by_side = wholes + present * (sides.means(self.values) - self.totals.means(self.values))
        estimated = np.zeros_like(present)
        for index, pair in enumerate(pairs):
            for side, own in enumerate(pair.sides):
                if own and (estimate := own.assessment.estimates.get(self.quantifier)):
                    by_side[side, index], estimated[side, index] = estimate.prevalence, True
        # Beside a side with an estimate, a handful of events would only add noise to the rate.
        used = np.where(estimated.any(axis=0), estimated, present | ~present.any(axis=0))
        rates = (by_side * used).sum(axis=0) / used.sum(axis=0)
        changes = (by_side[0] - by_side[1]) * used.all(axis=0)
        for index, pair in enumerate(pairs):
            if (found := pair.difference) is not None:
                rates[index] = (found.prevalence + found.against) / 2
                changes[index] = found.difference
        return rates, changes

    def _label_scores(
        self, pairs: Sequence[Pair], shares: Array, rates: Array, levels: Array
    ) -> Beyond:
        """As `rate_scores`, by the labels, which can show a change that the classifier misses."""
        changes, variances = np.zeros((2, *rates.shape))
        weights = np.zeros(len(rates))
        for index, pair in enumerate(pairs):
            if (found := pair.difference) is not None and _rests_on_labels(pair):
                changes[index], weights[index] = found.difference, shares[:, index].mean()
                variances[index] = ((found.upper - found.lower) / 2 / self._z) ** 2
        return Changes(changes, variances, weights).beyond_others(rates, levels)[1]


def _own_scores(pairs: Sequence[Pair], shape: tuple[int, ...]) -> Array:
    """For "its rate changed", by each segment's own difference."""
    scores = np.zeros(shape)
    for index, pair in enumerate(pairs):
        if pair.difference is not None:
            scores[index] = -ndtri(np.maximum(pair.difference.pvalue / 2, _LEAST_PVALUE))
    return scores


def _direction(difference: Difference | None, classes: int) -> Array:
    """For each class, 1 or -1 if the interval lies above or below zero, and otherwise 0."""
    if difference is None:
        return np.zeros(classes)
    return (difference.lower > 0) * 1.0 - (difference.upper < 0)


def _rests_on_labels(pair: Pair) -> bool:
    found = pair.difference
    return found is not None and found.basis is not None and not found.assumes_alike


def _volumes(pairs: Sequence[Pair]) -> Array:
    return np.array([[own.assessment.volume if own else 0 for own in p.sides] for p in pairs]).T


def _histograms(reference: FittedReference, pairs: Sequence[Pair]) -> Histograms:
    """(2, segments, bins)."""
    panes = [own.pane if (own := pair.sides[side]) else None for side in (0, 1) for pair in pairs]
    flat, shape = Histograms.of(reference, panes), (2, len(pairs), -1)
    return Histograms(flat.weights.reshape(shape), flat.variance_weights.reshape(shape))
