"""How much an audit can learn from an event: the doubt about its class."""

from collections.abc import Callable

import numpy as np

from monitor.estimation.recipe import ReferenceRows
from monitor.quantifiers import likelihood
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.sample import Array

# A drifting classifier is also wrong where it is sure, so a share of the budget ignores the scores.
# It is larger the less they can save: the more of a uniform sample's variance they would leave.
_VARIANCE_LEFT, _EVEN_SHARES = (0.25, 0.6), (0.2, 0.7)
_LEAST_RATE = 1e-4  # A class that seems to be absent is still looked for.
_STEPS, _CLOSE_ENOUGH = 50, 1e-7

Calibration = Callable[[Array], Array]
"""From (rows, classes) scores to each class's chance, were all classes equally common."""


def audit_calibration(rows: ReferenceRows) -> Calibration:
    """One calibration for all the reference's groups. A wrong one costs precision, not bias."""
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    auto = Auto().fit(rows.scores, rows.labels, sample_weight=weights, weight_kind="sampling")
    return auto.model_.posteriors


def stratum_risks(
    scores: Array, strata: Array, volumes: Array, calibration: Calibration | None
) -> Array:
    """By stratum, an event's chance of being audited over the average one.

    The rows are examples of each stratum, and `volumes` say how common the strata are. The risk is
    the standard deviation of the true class at the stream's own rates. Without a calibration, the
    scores are taken as they are.
    """
    shares, counts = volumes / volumes.sum(), np.maximum(np.bincount(strata, None, len(volumes)), 1)
    readings = [scores]
    if calibration is not None:
        likelihoods = calibration(scores) + likelihood.FLOOR
        rates = _likeliest_rates(likelihoods, (shares / counts)[strata])
        # A small drift in a common class's scores reads as a great deal more of a rare one. So half
        # of the budget supposes that the rare classes are much rarer than they seem.
        readings = [_posteriors(likelihoods, own) for own in (rates, rates**2 / (rates @ rates))]

    def relative_risks(chances: Array) -> Array:
        sums = [np.bincount(strata, own * (1 - own), len(volumes)) for own in chances.T]
        deviations = np.sqrt(np.maximum(sums, 0.0) / counts) + 1e-12
        # Each class counts alike, however rare it is.
        risks = np.linalg.norm(deviations / (deviations @ shares)[:, None], axis=0)
        return risks / (risks @ shares)

    risks = np.array([relative_risks(chances) for chances in readings])
    even = np.interp(1 / (risks[0] ** 2 @ shares), _VARIANCE_LEFT, _EVEN_SHARES)
    return even + (1 - even) * risks.mean(axis=0)


def _likeliest_rates(likelihoods: Array, weights: Array) -> Array:
    def converged(new: Array, old: Array) -> bool:
        return bool(np.abs(new - old).max() < _CLOSE_ENOUGH)

    equal = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    return likelihood.maximise(likelihoods, weights, equal, converged, _STEPS)


def _posteriors(likelihoods: Array, rates: Array) -> Array:
    joint = likelihoods * np.maximum(rates, _LEAST_RATE)
    return joint / joint.sum(axis=1, keepdims=True)
