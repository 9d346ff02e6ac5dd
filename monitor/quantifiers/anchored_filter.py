"""A recalibration that drifts, tracked through spans of labels under several models at once.

In a span, the log-odds of class c are

    base_c(x) + slope * spread_c(x) + intercept_c + share * shift_c + noise_c

`base` is the reference's calibration, `spread` the same about its mean, and `shift` the change of
log prior that the span's scores would mean under label shift. The intercepts and the slope follow
a random walk, and the noise is new in each span. A Kalman filter with Laplace's approximation
tracks them for each model, and the models are weighted by how well they predicted the labels.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import log_softmax, softmax

from monitor.quantifiers.sample import Array

# The first model is label shift itself: all of the shift, and no walk or noise. The others differ
# in the standard deviations, in log-odds per span, of the walk and of the noise. Those rise in
# steps of about three, from a drift that hardly shows to one that swamps a span's labels.
_WALKS, _NOISES = np.array([(0, 0), *product((0.04, 0.12, 0.35, 1.0), (0.12, 0.35, 1.0))]).T
_DRIFTS = _WALKS > 0
_PRIOR = np.where(_DRIFTS, 0.5 / _DRIFTS.sum(), 0.5)  # even odds of label shift and of drift
_SWITCH = 0.02  # the chance per span of a change of model, so that none is ruled out for good
_SLOPE_WALK = 1 / 3  # of the intercepts' walk: the slope multiplies log-odds of several units
_INTERCEPT_SD, _SLOPE_SD = 1.0, 0.3  # before any label: about one step of the widest walk
_SHARE_MEAN, _SHARE_SD = 0.5, 0.5  # before any label: none or all of the shift are both plausible
_NEWTON_STEPS = 12  # bounds the cost of a span
_LONGEST_STEP = 1.5  # in log-odds; far from the mode, a full Newton step overshoots
_CONVERGED = 0.05  # log-likelihood left to gain: too little to change the models' weights much


@dataclass(frozen=True, slots=True)
class SpanLabels:
    """A span's labelled events. `base` and `spread` are (classes, rows)."""

    base: Array
    spread: Array
    labels: Array
    counts: Array  # How many independent labels each row is worth.


class DriftFilter:
    """Tracks each model's weight and its state: the intercepts, the slope and the share.

    A span's *effect* is what its labels can measure: each class's total offset, then the slope.
    """

    def __init__(self, classes: int) -> None:
        self._classes = classes
        # Log-odds are differences of two classes' terms, so each term has half the variance.
        self._walk = np.outer(_WALKS**2, [*[0.5] * classes, _SLOPE_WALK**2, 0])
        start = np.outer(_DRIFTS, [*[_INTERCEPT_SD**2 / 2] * classes, _SLOPE_SD**2, _SHARE_SD**2])
        self._mean = np.zeros((len(_PRIOR), classes + 2))
        self._mean[:, -1] = np.where(_DRIFTS, _SHARE_MEAN, 1.0)
        self._covariance = _diagonal(start)
        self.weights = _PRIOR.copy()

    @property
    def cautious_weights(self) -> Array:
        """Weights for intervals: drift keeps at least half, as few labels cannot rule it out."""
        drifting = np.where(_DRIFTS, self.weights, 0.0) + 1e-300
        share = max(drifting.sum(), 0.5)
        return np.where(_DRIFTS, share * drifting / drifting.sum(), 1 - share)

    def wait(self, spans: int) -> None:
        """Let that many spans pass: the states grow less certain."""
        self._covariance = self._covariance + _diagonal(spans * self._walk)
        stays = (1 - _SWITCH) ** spans
        self.weights = stays * self.weights + (1 - stays) * _PRIOR

    def weigh_label_shift(self, odds: float) -> None:
        """Take in other evidence: how much likelier it is under label shift than under drift."""
        self._reweigh(np.where(_DRIFTS, 0.0, np.log(odds)))

    def observe(
        self, shift: Array, shift_variance: Array, labelled: SpanLabels | None
    ) -> tuple[Array, Array]:
        """Learn from a span. Returns each model's mean and covariance of the span's effect."""
        classes = self._classes
        to_effect = np.eye(classes + 1, classes + 2)
        to_effect[:classes, -1] = shift
        noise = np.full((len(_PRIOR), classes + 1), 1e-8)
        shares = self._mean[:, -1:]
        noise[:, :classes] += _NOISES[:, None] ** 2 / 2 + shares**2 * shift_variance
        cross = self._covariance @ to_effect.T
        expected, prior = self._mean @ to_effect.T, to_effect @ cross + _diagonal(noise)
        if labelled is None:
            return expected, prior
        precision = np.linalg.inv(prior)
        effect, covariance, log_evidence = _laplace(expected, precision, labelled)
        gain = cross @ precision
        self._mean = self._mean + np.einsum("mse,me->ms", gain, effect - expected)
        self._covariance = self._covariance - gain @ (prior - covariance) @ gain.transpose(0, 2, 1)
        self._reweigh(log_evidence)
        return effect, covariance

    def _reweigh(self, log_likelihoods: Array) -> None:
        self.weights = softmax(np.log(np.maximum(self.weights, 1e-300)) + log_likelihoods)


def log_posteriors(effect: Array, base: Array, spread: Array) -> Array:
    """(models, classes, rows), from (classes, rows). Classes come before rows for speed."""
    return log_softmax(base + effect[:, -1, None, None] * spread + effect[:, :-1, None], axis=1)


def information(posteriors: Array, spread: Array, weights: Array) -> Array:
    """The Fisher information on the effect. Its class rows are the derivatives of their totals."""
    models, classes, _ = posteriors.shape
    weighted = posteriors * weights
    centred = spread - (posteriors * spread).sum(axis=1, keepdims=True)
    matrix = np.empty((models, classes + 1, classes + 1))
    matrix[:, :-1, :-1] = _diagonal(weighted.sum(axis=2)) - weighted @ posteriors.transpose(0, 2, 1)
    weighted *= centred
    matrix[:, :-1, -1] = matrix[:, -1, :-1] = weighted.sum(axis=2)
    matrix[:, -1, -1] = (weighted * centred).sum(axis=(1, 2))
    return matrix


def _laplace(expected: Array, precision: Array, labelled: SpanLabels) -> tuple[Array, Array, Array]:
    """The posterior's mode and covariance, and the log probability of the labels."""
    base, spread, counts = labelled.base, labelled.spread, labelled.counts
    truth = np.arange(len(base))[:, None] == labelled.labels
    effect, longest = expected, np.full((len(expected), 1), _LONGEST_STEP)
    previous = np.zeros_like(expected)
    for _ in range(_NEWTON_STEPS):
        logs = log_posteriors(effect, base, spread)
        posteriors = np.exp(logs)
        errors = (truth - posteriors) * counts
        offset = effect - expected
        penalty = np.einsum("mij,mj->mi", precision, offset)
        gradient = np.column_stack([errors.sum(axis=2), (errors * spread).sum(axis=(1, 2))])
        gradient -= penalty
        covariance = np.linalg.inv(precision + information(posteriors, spread, counts))
        step = np.einsum("mij,mj->mi", covariance, gradient)
        gain = (step * gradient).sum(axis=1) / 2
        log_density = (logs * truth).sum(axis=1) @ counts - (penalty * offset).sum(axis=1) / 2
        # A step that turns back has overshot, so the bound on the length is halved.
        longest = np.where((step * previous).sum(axis=1, keepdims=True) < 0, longest / 2, longest)
        previous = step * np.minimum(1, longest / (np.abs(step).max(axis=1, keepdims=True) + 1e-12))
        effect = effect + previous
        if gain.max() < _CONVERGED:
            break
    volume = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(precision)[1]
    return effect, covariance, log_density + np.minimum(gain, 1.0) + volume / 2


def _diagonal(rows: Array) -> Array:
    return rows[:, :, None] * np.eye(rows.shape[1])
