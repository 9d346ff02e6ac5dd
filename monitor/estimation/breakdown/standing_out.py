"""How far each segment of a field stands out, in normal deviates, by its rate and by its share.

A segment must pass several tests at once, so its score is the least of theirs. In the arrays, the
two sides come first, then the segments, then the classes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from monitor.estimation.breakdown.binned_rates import Histograms, standard_scores
from monitor.quantifiers.sample import Array

_TINY = 1e-300
_CLEAR = 2.0  # standard errors, from which the others' move is taken to be more than noise
_LEAST_RATE = 1e-6
_IS_INSIDE = np.array([[1.0], [0.0]])


class Beyond(NamedTuple):
    """Two values for each segment's change, on how far it goes beyond the other segments'."""

    in_points: Array
    in_every_way: Array


@dataclass(frozen=True, slots=True)
class Changes:
    """Each segment's change of rate. One that cannot be compared has no weight."""

    changes: Array
    variances: Array
    weights: Array
    """(segments,): the mean of its two shares."""

    @classmethod
    def of(cls, sides: Histograms, values: Array, shares: Array) -> "Changes":
        means = sides.means(values)
        weights = shares.mean(axis=0) * sides.totals.all(axis=0)
        return cls(means[0] - means[1], sides.variances(values).sum(axis=0), weights)

    def overall(self) -> tuple[Array, Array]:
        """The change at a fixed mix of segments, and its standard error."""
        weights = self.weights / max(self.weights.sum(), _TINY)
        return weights @ self.changes, np.sqrt(weights**2 @ self.variances)

    def of_others(self) -> tuple[Array, Array]:
        """As `overall`, without each segment in turn. With no others, the error is infinite."""
        rest = _others(self.weights)[:, None]
        alone = rest < 1e-12
        rest = np.where(alone, 1.0, rest)
        variances = _others(self.weights[:, None] ** 2 * self.variances).clip(0) / rest**2
        changes = _others(self.weights[:, None] * self.changes) / rest
        return np.where(alone, 0.0, changes), np.where(alone, np.inf, np.sqrt(variances))

    def beyond_others(self, rates: Array, level_errors: Array) -> tuple[Beyond, Beyond]:
        """By how much each change goes further than the others' would take it, and its score.

        Moving alike may mean by as many points or in proportion, of the class or of the rest. Not
        moving at all counts too. A proportion depends on where zero is, which the `rates` have
        wrong by about `level_errors`.
        """
        common, error = self.of_others()
        rates = rates.clip(_LEAST_RATE, 1 - _LEAST_RATE)
        usual = _others(self.weights[:, None] * rates)
        usual /= np.maximum(_others(self.weights), _TINY)[:, None]
        usual = usual.clip(_LEAST_RATE, 1 - _LEAST_RATE)
        # Noise among others that hardly have the class would be a huge move in proportion.
        own_bases, bases = (np.array([each**0, each, 1 - each]) for each in (rates, usual))
        factors = np.where(np.abs(common) > _CLEAR * error, own_bases / bases, 1.0)
        of_level = common * (factors - 1) * level_errors / np.maximum(bases, level_errors)
        excess = np.abs(self.changes) - np.maximum(np.sign(self.changes) * common * factors, 0)
        apart = np.abs(self.changes) - np.sign(self.changes) * common * factors
        scores = apart / np.sqrt(self.variances + (error * factors) ** 2 + of_level**2 + _TINY)
        own = np.abs(self.changes) / np.sqrt(self.variances + _TINY)
        compared = self.weights[:, None] > 0
        scores = np.minimum(scores, own).clip(0) * compared
        return Beyond(excess[0], excess.min(axis=0)), Beyond(scores[0], scores.min(axis=0))


def rate_scores(
    sides: Histograms, values: Array, changes: Changes, rates: Array, level_errors: Array
) -> Beyond:
    """For "its rate changed, and more than the other segments' did"."""
    excess, scores = changes.beyond_others(rates, level_errors)
    in_points, in_every_way = (
        np.minimum(
            score,
            standard_scores(sides[0], sides[1], values, gaps.clip(0) * np.sign(changes.changes)),
        )
        for gaps, score in zip(excess, scores, strict=True)
    )
    # A move in proportion differs from one in points only for segments with an unusual rate. So
    # in that test, chance has only as many tries as there are of those.
    unusual = excess.in_points - excess.in_every_way > np.sqrt(changes.variances)
    tries = np.where(unusual, unusual.mean(axis=0), 1.0)
    among_them = -ndtri_exp(log_ndtr(-in_every_way) + np.log(tries))
    return Beyond(in_points, np.minimum(in_points, among_them))


def mix_scores(sides: Histograms, values: Array, shares: Array) -> Array:
    """For "its share changed, and its rate is not the others'". The sign is that of the effect."""
    # On one side only, or a new segment would differ from the others whenever all had moved.
    fuller = (shares[1] > shares[0]).astype(int), np.arange(shares.shape[1])
    own, others = sides[fuller], sides.others()[fuller]
    gaps = own.means(values) - others.means(values)
    scores = np.minimum(standard_scores(own, others, values, gaps), _share_scores(sides))
    return scores * np.sign(gaps) * np.sign(shares[0] - shares[1])[:, None]


def total_mix(sides: Histograms, values: Array, shares: Array) -> tuple[Array, Array]:
    """What the change of mix does to the whole's rate, and its standard error."""
    present = (sides.totals > 0)[..., None]
    count = np.maximum(present.sum(axis=0), 1)
    rates = sides.means(values).sum(axis=0) / count
    deviations, moves = rates - shares.mean(axis=0) @ rates, shares[0] - shares[1]
    of_rates = moves**2 @ (sides.variances(values).sum(axis=0) / count**2)
    totals = np.maximum(sides.totals.sum(axis=1, keepdims=True), 1e-100)
    of_shares = (sides.variance_weights.sum(axis=-1) / totals**2).sum(axis=0) @ deviations**2
    return moves @ deviations, np.sqrt(of_rates + of_shares)


def _share_scores(sides: Histograms) -> Array:
    """When one segment grows, all the others' shares fall. So a share must beat the usual move."""
    own = Histograms(sides.totals[..., None], sides.variance_weights.sum(axis=-1, keepdims=True))
    others = own.others()
    inside = Histograms(
        np.concatenate([own.weights, others.weights], axis=-1),
        np.concatenate([own.variance_weights, others.variance_weights], axis=-1),
    )
    shares = inside.means(_IS_INSIDE)[..., 0]
    moves, totals = shares[0] - shares[1], shares.sum(axis=0)
    usual = np.median(moves / np.maximum(totals, _TINY)) * totals
    excess = (np.abs(moves) - np.maximum(np.sign(moves) * usual, 0)).clip(0)
    return standard_scores(inside[0], inside[1], _IS_INSIDE, (np.sign(moves) * excess)[:, None])


def _others(values: Array) -> Array:
    return values.sum(axis=0) - values
