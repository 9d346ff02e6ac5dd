"""Over two classes: weights that make a pane's sample agree with its exact totals."""

import numpy as np
import scipy

from monitor.quantifiers.sample import Array, Sample
from monitor.windows.cells import EXACT_DECIMALS
from monitor.windows.priority import PrioritySample
from monitor.windows.tally import RealSums, Weighting

# A stratum that lacks this many standard errors of its weight did not lose them by chance.
_SHORTFALL_ERRORS = 4.0
_NEWTON_STEPS = 3  # The sample starts close to the totals, so a few Newton steps are enough.
_RIDGE = 1e-3  # Scores sum to 1, so their covariance is singular without a ridge.
# One step changes a weight by at most a factor of e, so that an outlier cannot run away.
_LARGEST_STEP = 1.0
# The share of a smooth function's variance within strata that matching the means is taken to leave.
_LEFT_BY_MEANS = 0.25


def exact_sample(kept: PrioritySample, weighting: Weighting) -> Sample:
    """The rows of a sample that holds every record."""
    weights = kept.counts * kept.weights
    squares = weights * kept.weights if weighting.squared else weights
    return Sample(_widen(kept.scores), weights, squares, weighting is Weighting.EXPOSURE)


def reweighted_sample(
    kept: PrioritySample, weighting: Weighting, strata: Array, totals: RealSums
) -> Sample:
    """Rows that stand for all the records: each stratum has its weight, each score its mean."""
    threshold = kept.keys[-1:].view(np.float64)[0]
    kept = kept[:-1]
    scores = _widen(kept.scores)
    places = np.searchsorted(strata, kept.strata)
    chances = np.minimum(kept.weights * threshold, 1.0)
    weights = kept.counts * kept.weights / chances
    # A row's slack is its share of the sampling variance, per unit of weight. Raking changes its
    # weight in proportion: a row that was certain to be kept stands for itself alone.
    slack = weights * (1.0 - chances)

    missing, missing_scores = _unseen(scores, weights, places, totals, threshold)
    unseen = missing.nonzero()[0]
    scores = np.concatenate([scores, missing_scores[unseen]])
    places = np.concatenate([places, unseen])
    weights = np.concatenate([weights, missing[unseen]])
    slack = np.concatenate([slack, np.full(len(unseen), 1.0 / threshold)])
    slack += 1e-6 / threshold

    weights = _rake(scores, weights, slack, places, totals)
    own = weights * (totals.variance_weights / totals.weights)[places]
    sampling = weights * slack
    squares = own + sampling * _unexplained(scores, sampling, places)
    return Sample(scores, weights, squares, weighting is Weighting.EXPOSURE)


def _widen(narrow: Array) -> Array:
    """float64 rows that sum to 1. Rounded scores come back to the bit, so that ties hold."""
    scores = narrow.astype(np.float64)
    rounded = scores.round(EXACT_DECIMALS)
    were_rounded = (rounded.astype(np.float32) == narrow).all(axis=1)
    were_rounded &= np.abs(rounded.sum(axis=1) - 1.0) < 1e-9
    return np.where(were_rounded[:, None], rounded, scores / scores.sum(axis=1, keepdims=True))


def _sums(values: Array, weights: Array, places: Array, count: int) -> Array:
    """(strata, columns) weighted sums."""
    rows = np.arange(len(places) + 1)
    return scipy.sparse.csc_array((weights, places, rows), shape=(count, len(places))) @ values


def _deviations(values: Array, weights: Array, places: Array) -> Array:
    """Each row less its stratum's weighted mean."""
    mass = np.bincount(places, weights)
    means = _sums(values, weights, places, len(mass)) / mass[:, None]
    return values - means.take(places, axis=0)


def _unseen(
    scores: Array, weights: Array, places: Array, totals: RealSums, threshold: float
) -> tuple[Array, Array]:
    """Per stratum, the weight and mean scores of what the sample plainly missed.

    That is a stratum with no row, or a crowd of identical records that lost their one draw.
    """
    count = len(totals.weights)
    seen = np.bincount(places, weights, count)
    missing = totals.weights - seen
    plain = (seen == 0) | (missing > _SHORTFALL_ERRORS * np.sqrt(totals.weights / threshold))
    rest = totals.positions.T * totals.weights[:, None] - _sums(scores, weights, places, count)
    rest = np.maximum(rest, 0.0) + 1e-12 * totals.weights[:, None] * totals.positions.T
    mass = np.maximum(rest.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
    return np.where(plain, missing, 0.0), rest / mass


def _rake(scores: Array, weights: Array, slack: Array, places: Array, totals: RealSums) -> Array:
    """Rake towards the strata's weights and the sum of each score, by damped Newton steps."""
    count, classes = len(totals.weights), scores.shape[1]
    wanted = (totals.positions * totals.weights).sum(axis=1)
    for _ in range(_NEWTON_STEPS):
        give = weights * slack
        gaps = totals.weights - np.bincount(places, weights, count)
        shifts = (gaps / np.bincount(places, give, count))[places]
        deviations = _deviations(scores, give, places)
        spread = (deviations * give[:, None]).T @ deviations
        ridge = _RIDGE * np.trace(spread) / classes + 1e-9 * give.sum()
        gap = wanted - (weights + give * shifts) @ scores
        slopes = np.linalg.solve(spread + ridge * np.eye(classes), gap)
        steps = slack * (shifts + deviations @ slopes)
        weights = weights * np.exp(np.clip(steps, -_LARGEST_STEP, _LARGEST_STEP))
    return weights * (totals.weights / np.bincount(places, weights, count))[places]


def _unexplained(scores: Array, weights: Array, places: Array) -> float:
    """The share of the sampling variance that the totals leave, for a function of the scores.

    The function is not known here, so two stand in for it. The root of the scores is smooth, as
    a quantifier's is, and matching the scores' means removes most of what the strata leave of it.
    Bins of the top score, as in the fit check, gain nothing from that.
    """
    roots = np.sqrt(scores)
    overall = weights @ ((roots - weights @ roots / weights.sum()) ** 2).sum(axis=1)
    if overall <= 1e-12 * weights.sum():
        return 0.0
    deviations = _deviations(roots, weights, places)
    smooth = _LEFT_BY_MEANS * (weights @ np.einsum("ij,ij->i", deviations, deviations)) / overall
    tops = scores.max(axis=1)
    bins = np.searchsorted(np.quantile(tops, [1 / 3, 2 / 3]), tops)
    binned = weights @ (_deviations(np.eye(3)[bins], weights, places) ** 2).sum(axis=1)
    return float(max(smooth, binned / (weights.sum() * 2 / 3)))
