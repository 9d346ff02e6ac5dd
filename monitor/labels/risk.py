"""How much an audit can learn from an event: the doubt about its class."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.estimation.recipe import ReferenceRows
from monitor.quantifiers import likelihood
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.sample import Array

# A drifting classifier is also wrong where it is sure, so a share of the budget ignores the scores.
# The share is small only if some class is rare, and the scores save much of the variance.
_EVEN_SHARES = 0.2, 0.7
_LOG_RAREST_RATES = np.log([0.005, 0.03])
_VARIANCE_LEFT = 0.4, 0.7  # of a uniform sample's
_TOP_SHARE = 0.2  # of a class's rows in the reference, which other classes seldom reach
_MOST_EXCESS = 20.0  # A class whose own scores have fallen seems rarer at the top than it is.
_LEAST_RATE = 1e-4  # A class that seems to be absent is still looked for.
_STEPS, _CLOSE_ENOUGH = 50, 1e-7


@dataclass(frozen=True, slots=True)
class Calibration:
    """What an audit knows of the reference. If it is wrong, that costs precision and not bias."""

    posteriors: Callable[[Array], Array]
    """From (rows, classes) scores to each class's chance, were all classes equally common."""
    tops: Array
    """By class, a high posterior, which `top_shares` of its rows in the reference reach."""
    top_shares: Array

    def rates(self, posteriors: Array, weights: Array) -> Array:
        """Those of events with these posteriors, and with weights that sum to 1."""
        equal = np.full(len(self.tops), 1 / len(self.tops))
        likeliest = likelihood.maximise(posteriors, weights, equal, _converged, _STEPS)
        # A small drift in a common class reads as far more of a rare one, but less so at the top.
        at_most = weights @ (posteriors >= self.tops) / self.top_shares
        rates = at_most.clip(likeliest / _MOST_EXCESS, likeliest)
        return rates / rates.sum()


def audit_calibration(rows: ReferenceRows) -> Calibration:
    """One calibration for all the reference's groups."""
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    model = (
        Auto().fit(rows.scores, rows.labels, sample_weight=weights, weight_kind="sampling").model_
    )
    tops, shares = [], []
    for index, column in enumerate(model.posteriors(rows.scores).T):
        own, weight = column[rows.labels == index], weights[rows.labels == index]
        tops.append(np.quantile(own, 1 - _TOP_SHARE, weights=weight, method="inverted_cdf"))
        shares.append(np.average(own >= tops[-1], weights=weight))
    return Calibration(model.posteriors, np.array(tops), np.array(shares))


def stratum_risks(
    scores: Array, strata: Array, volumes: Array, calibration: Calibration | None
) -> Array:
    """By stratum, an event's chance of being audited over the average one.

    The rows are examples of each stratum, and `volumes` say how common the strata are. The risk is
    the standard deviation of the true class at the stream's own rates. Without a calibration, the
    scores are taken as they are.
    """
    shares = volumes / volumes.sum()
    counts = np.maximum(np.bincount(strata, minlength=len(shares)), 1)
    weights = (shares / counts)[strata]
    readings, rates = [scores], weights @ scores
    if calibration is not None:
        balanced = calibration.posteriors(scores) + likelihood.FLOOR
        rates = calibration.rates(balanced, weights)
        # Half of the risk supposes that the rare classes are much rarer than they seem.
        priors = np.maximum([rates, rates**2 / (rates @ rates)], _LEAST_RATE)
        readings = [balanced * prior / (balanced @ prior)[:, None] for prior in priors]

    def relative_risks(chances: Array) -> Array:
        sums = [np.bincount(strata, own * (1 - own), len(shares)) for own in chances.T]
        deviations = np.sqrt(np.maximum(sums, 0.0) / counts) + 1e-12
        # Each class counts alike, however rare it is.
        risks = np.linalg.norm(deviations / (deviations @ shares)[:, None], axis=0)
        return risks / (risks @ shares)

    risks = np.array([relative_risks(chances) for chances in readings])
    even = max(
        np.interp(np.log(max(rates.min(), _LEAST_RATE)), _LOG_RAREST_RATES, _EVEN_SHARES),
        np.interp(1 / (risks[0] ** 2 @ shares), _VARIANCE_LEFT, _EVEN_SHARES),
    )
    return even + (1 - even) * risks.mean(axis=0)


def _converged(new: Array, old: Array) -> bool:
    return bool(np.abs(new - old).max() < _CLOSE_ENOUGH)
