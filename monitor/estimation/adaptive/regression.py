"""Gaussian-process regression over spans under several models at once, and their mixture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr

from monitor.estimation.adaptive.log_odds import logit
from monitor.quantifiers.sample import Array

_HUGE = 1e30  # keeps a bordered matrix positive definite, whatever the residuals
_BITS = 24  # of a quantile's place in its range
# While the models and classes are few, a call of NumPy costs more than trying several places in it.
_FEW_MEANS, _BITS_AT_ONCE = 128, 3
_WIDEST = 8.0  # standard deviations, past which a tail is lost in rounding


@dataclass(frozen=True, slots=True)
class Prediction:
    """The first span's log-odds. The axes are (model, modelled class)."""

    means: Array
    variances: Array
    log_evidence: Array

    @classmethod
    def joined(cls, predictions: Sequence["Prediction"]) -> "Prediction":
        """As one, with the classes of each in turn."""
        fields = ((each.means, each.variances, each.log_evidence) for each in predictions)
        return cls(*(np.concatenate(own, axis=1) for own in zip(*fields, strict=True)))

    def quantiles(
        self, weights: Array, tails: Sequence[float], added_variance: Array | float = 0.0
    ) -> Array:
        """(tails, classes): those of the models' mixture, as rates."""
        errors, wanted = np.sqrt(self.variances + added_variance), np.array(tails)[:, None, None]
        low = (self.means - _WIDEST * errors).min(axis=0)[:, None]
        width = (self.means + _WIDEST * errors).max(axis=0)[:, None] - low
        bits = _BITS_AT_ONCE if self.means.size <= _FEW_MEANS else 1
        # The axes are (tail, class, place, model). A place is a sum of powers of 2, and so exact.
        means, errors, weights = self.means.T[:, None], errors.T[:, None], weights.T[:, None]
        place, tried, step = np.zeros(low.shape), np.arange(1.0, 2**bits), 1.0
        for _ in range(_BITS // bits):
            step /= 2**bits
            ends = low + width * (place + step * tried)
            below = (weights * ndtr((ends[..., None] - means) / errors)).sum(axis=-1) < wanted
            place = place + step * below.sum(axis=-1, keepdims=True)
        return expit(low + width * (place + step / 2))[..., 0]


def predict(
    centres: Array, kernels: Array, observed: Array, values: Array, variances: Array
) -> Prediction:
    """Condition each model on noisy `values`, (span, class), of the spans that are `observed`.

    A model's prior is `centres`, (model, class, span), with covariance `kernels`.
    """
    count = len(observed)
    order = np.append(observed, 0)
    # Bordered with the target and the residuals, one Cholesky factor holds all that is needed.
    bordered = np.zeros((*kernels.shape[:2], count + 2, count + 2))
    bordered[..., :-1, :-1] = kernels.take(order, axis=-2).take(order, axis=-1)
    bordered[..., np.arange(count), np.arange(count)] += variances[observed].T
    bordered[..., count, count] *= 1 + 1e-9
    bordered[..., -1, :count] = values[observed].T - centres[..., observed]
    bordered[..., -1, -1] = _HUGE
    factor = np.linalg.cholesky(bordered)
    residuals, diagonal = factor[..., -1, :count], factor.diagonal(axis1=-2, axis2=-1)
    return Prediction(
        centres[..., 0] + (factor[..., count, :count] * residuals).sum(axis=-1),
        diagonal[..., count] ** 2,
        -(residuals**2 / 2 + np.log(diagonal[..., :count])).sum(axis=-1),
    )


def as_sum_of_parts(
    centres: Array, kernels: Array, observed: Array, values: Array, variances: Array, shares: Array
) -> tuple[Array, Array]:
    """The priors for `predict`, if the first span's rate is the others' mean with these `shares`.

    That mean is not linear in log-odds, so it is linearised at each model's posterior. In all
    models but the first, which has no drift, the errors of spans without labels do not average
    out: nothing shows that a drift there came and went.
    """
    noisy = kernels[..., observed[:, None], observed] + independent(variances[observed])
    residuals = values[observed].T - centres[..., observed]
    moves = (kernels[..., observed] @ np.linalg.solve(noisy, residuals[..., None]))[..., 0]
    rates = expit(centres + moves)
    rate = rates @ shares
    slopes = shares * rates * (1 - rates) / np.maximum(rate * (1 - rate), 1e-300)[..., None]
    covariances = (kernels @ slopes[..., None])[..., 0]
    centres, kernels = centres.copy(), kernels.copy()
    centres[..., 0] = logit(rate) - (slopes * moves).sum(axis=-1)
    kernels[..., 0, :] = kernels[..., :, 0] = covariances
    kernels[..., 0, 0] = (slopes * covariances).sum(axis=-1)
    kernels[1:, :, 0, 0] += _variance_in_step(kernels[1:], noisy[1:], observed, slopes[1:])
    return centres, kernels


def _variance_in_step(kernels: Array, noisy: Array, observed: Array, slopes: Array) -> Array:
    """What it adds to a sum's variance if its unobserved spans all err in the same direction."""
    unseen = np.setdiff1d(np.flatnonzero(slopes.any(axis=(0, 1))), observed)
    across, slopes = kernels[..., observed[:, None], unseen], slopes[..., unseen]
    left = kernels[..., unseen[:, None], unseen] - across.swapaxes(-1, -2) @ np.linalg.solve(
        noisy, across
    )
    errors = np.sqrt(np.maximum(left.diagonal(axis1=-2, axis2=-1), 0.0))
    as_modelled = (slopes * (left @ slopes[..., None])[..., 0]).sum(axis=-1)
    return np.maximum((slopes * errors).sum(axis=-1) ** 2 - as_modelled, 0.0)


def drift_kernels(ages: Array, models: Array, time: float) -> Array:
    """(models, 1, spans, spans) from rows of three standard deviations.

    They are of a bias that lasts for good, one that wanders within `time`, and each span's noise.
    """
    lasting, wandering, noise = models.T[..., None, None, None] ** 2
    return (
        lasting
        + wandering * np.exp(-np.abs(ages - ages[:, None]) / time)
        + noise * np.eye(len(ages))
    )


def outer(features: Array) -> Array:
    """(classes, spans, spans): the kernel of (spans, classes) features with a N(0, 1) weight."""
    return features.T[:, :, None] * features.T[:, None, :]


def independent(variances: Array) -> Array:
    """(classes, spans, spans): the kernel of (spans, classes) independent errors."""
    return variances.T[:, :, None] * np.eye(len(variances))
