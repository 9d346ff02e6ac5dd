"""Two-class calibration for `auto`: log-odds as a smooth curve over the edges of the grid.

The curve is linear in three scalings of the score, plus Gaussian bumps. Fits with smaller and
larger bumps are averaged by their marginal likelihood, so only a large reference bends it much.
"""

import numpy as np
from scipy.special import expit, softmax

from monitor.quantifiers.calibration import newton_minimum, score_floor
from monitor.quantifiers.grid import EDGES
from monitor.quantifiers.sample import Array

# Prior standard deviations, in log-odds. The intercept is nearly free, and the first scaling is
# preferred to the other two. The bumps range from negligible to large, with one fit for each.
_LINE_PRIORS = (10.0, 3.0, 1.0, 1.0)
_BUMP_PRIORS = (0.03, 0.25, 0.6, 1.5)
_BUMP_CENTRES = np.linspace(-2.5, 2.5, 13)  # in standard deviations, to cover nearly all rows
_PRECISION = 1e-13  # in log-odds
_LEAST_DIVISOR = 0.1  # a row that dominates its own fit would otherwise move it without bound


def fit_curve(counts: Array) -> tuple[Array, Array]:
    """Fit to (2, edges) counts: the reference's rows of each class at each edge.

    Returns each edge's log-likelihood ratio of the second class to the first, and the same as
    (2, edges), fitted without one reference row of that class at that edge.
    """
    features = _features(counts)
    fits = [
        _fit(features, counts, np.array([*_LINE_PRIORS, *[bump] * len(_BUMP_CENTRES)]))
        for bump in _BUMP_PRIORS
    ]
    evidence, fitted, left_out = (np.array(column) for column in zip(*fits, strict=True))
    shares = softmax(evidence)
    prior_odds = np.log(counts[1].sum() / counts[0].sum())
    return shares @ fitted - prior_odds, np.tensordot(shares, left_out, 1) - prior_odds


def balancing_offset(curve: Array, counts: Array) -> float:
    """What makes log-odds a log-likelihood ratio of these classes, under which both err alike."""
    first, second = counts / counts.sum(axis=1, keepdims=True)
    offset, step = 0.0, float(np.abs(curve).max() + 1)
    while step > _PRECISION:  # Importing SciPy's root finders takes longer than the whole fit.
        step /= 2
        offset += step * np.sign(1 - (first + second) @ expit(curve + offset))
    return offset


def _features(counts: Array) -> Array:
    mass = (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
    seen = mass > 0
    logit = np.log(np.maximum(EDGES, score_floor(np.append(EDGES[seen], 1.0))))
    logit -= np.log(np.maximum(1 - EDGES, score_floor(np.append(1 - EDGES[seen], 1.0))))
    rank = np.interp(logit, logit[seen], (np.cumsum(mass) - mass / 2)[seen])
    # The arcsinh suits overconfident scores, and the rank any monotone distortion.
    lines = np.column_stack([np.arcsinh(logit / 2), rank, logit])
    lines -= mass @ lines
    lines /= np.sqrt(mass @ lines**2) + 1e-9
    position = lines[:, :2].mean(axis=1, keepdims=True)
    bumps = np.exp(-(((position - _BUMP_CENTRES) / np.diff(_BUMP_CENTRES)[0]) ** 2) / 2)
    return np.column_stack([np.ones(len(EDGES)), lines, bumps])


def _fit(features: Array, counts: Array, priors: Array) -> tuple[float, Array, Array]:
    """Bayesian logistic regression: its log evidence, log-odds, and log-odds leaving a row out."""
    features = features * priors
    sizes, rows = counts.sum(axis=1), counts.sum(axis=0)
    targets = np.array([1, sizes[1] + 1]) / (sizes + 2)  # Platt's: no label is taken as certain
    seen, positives, rows = features[rows > 0], (targets @ counts)[rows > 0], rows[rows > 0]

    def loss(coefficients: Array) -> float:
        odds = seen @ coefficients
        return rows @ np.logaddexp(0, odds) - positives @ odds + coefficients @ coefficients / 2

    def derivatives(coefficients: Array) -> tuple[Array, Array]:
        chance = expit(seen @ coefficients)
        return (
            seen.T @ (rows * chance - positives) + coefficients,
            (seen.T * (rows * chance * (1 - chance))) @ seen + np.eye(len(priors)),
        )

    best = newton_minimum(loss, derivatives, np.zeros(len(priors)))
    hessian = derivatives(best)[1]
    odds = features @ best
    chance = expit(odds)

    # One Newton step swaps a row for an average one of its class, since class sizes are given.
    influence = features @ np.linalg.inv(hessian)
    leverage = (influence * features).sum(axis=1)
    residuals = chance - targets[:, None]
    average = (counts * residuals) @ features / sizes[:, None]
    change = leverage * residuals - average @ influence.T
    change /= np.maximum(1 - leverage * chance * (1 - chance), _LEAST_DIVISOR)
    return -loss(best) - np.linalg.slogdet(hessian)[1] / 2, odds, odds + change
