"""Maximum likelihood on kernel density estimates of each class's scores."""

from functools import partial
from typing import Any

import numpy as np

from monitor.quantifiers import likelihood
from monitor.quantifiers.corrected import Corrected, ReferenceArrays, condensed, condensed_draws
from monitor.quantifiers.parameters import check_number
from monitor.quantifiers.sample import Array, Statistic, as_matrix
from monitor.quantifiers.sampling_weights import by_score_alone, mean_draws

MAX_CENTRES = 20_000  # bounds the cost of an event, which is compared with every kernel
_TABLE_STEPS = 4096  # two-class densities are interpolated, in 20 steps to the least bandwidth
_BLOCK = 1 << 16  # kernel values computed at a time: few enough to stay in the processor's cache
_LEAST_LOG_KERNEL = -200  # keeps exp clear of underflow
_CONVERGED = 1e-6  # far below any sampling error
_MAX_STEPS = 200  # a guard: the search ends when it converges


class KDEy(Corrected):
    """KDEy-ML: the likeliest mixture of Gaussian kernel densities of the classes' scores.

    Moreo, González and del Coz, "Kernel Density Estimation for Multiclass Quantification".

    Args:
        bandwidth: A kernel's standard deviation. By default 0.05 for two classes, and 0.1 for
            more, where the reference's rows lie further apart.

    >>> fitted = KDEy().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9]).round(2)
    array([0.75, 0.25])
    """

    _centre_draws: Array | None = None  # If `sampled_`: the weight of one draw of each centre.

    def __init__(self, learner: Any = None, bandwidth: float | None = None) -> None:
        super().__init__(learner)
        self.bandwidth = bandwidth

    def _check_parameters(self) -> None:
        if self.bandwidth is not None:
            check_number("bandwidth", self.bandwidth, 0.005, 10)

    def _learn(self, scores: Array, labels: Array, weights: Array) -> None:
        self.bandwidth_ = self.bandwidth or (0.05 if scores.shape[1] == 2 else 0.1)
        draws = None
        if self.sampled_:
            weights = by_score_alone(scores, labels, weights)
            draws = condensed_draws(scores, labels, weights)
        self._centres, self._centre_draws = _thinned(*condensed(scores, labels, weights), draws)
        self._table: Array | None = None
        if scores.shape[1] == 2:
            self._table = self._likelihoods(as_matrix(np.linspace(0, 1, _TABLE_STEPS + 1)))

    def _rows(self, scores: Array) -> Array:
        if self._table is None:
            return self._likelihoods(scores)
        place = scores[:, 1] * _TABLE_STEPS
        below = np.minimum(place.astype(np.intp), _TABLE_STEPS - 1)
        beyond = (place - below)[:, None]
        return (1 - beyond) * self._table.take(below, 0) + beyond * self._table.take(below + 1, 0)

    def _reference_rows(self, scores: Array, labels: Array, weights: Array) -> ReferenceArrays:
        # Leave out a row's own kernel, which makes it look more typical than a new event would.
        centres, labels, weights = self._centres
        return self._likelihoods(centres, leave_out=True), labels, weights

    def _reference_draws(self, scores: Array, labels: Array, weights: Array) -> Array | None:
        return self._centre_draws

    def _likelihoods(self, scores: Array, leave_out: bool = False) -> Array:
        """Each class's density at each row, scaled so that a row's densities sum to 1."""
        centres, labels, weights = self._centres
        scaled = centres.T / self.bandwidth_**2
        # A row's own squared length is the same for every centre, so it is left out.
        logs = np.log(weights) - (centres.T * scaled).sum(axis=0) / 2
        starts = labels.searchsorted(np.arange(scores.shape[1]))
        densities = np.empty(scores.shape)
        step = max(_BLOCK // len(centres), 8)
        for start in range(0, len(scores), step):
            kernels = scores[start : start + step] @ scaled
            kernels += logs
            if leave_out:
                rows = np.arange(len(kernels))
                own = 1 if self._centre_draws is None else self._centre_draws[start + rows]
                rest = np.maximum(1 - own / weights[start + rows], 1e-300)
                kernels[rows, start + rows] += np.log(rest)
            kernels -= kernels.max(axis=1, keepdims=True)
            np.exp(np.maximum(kernels, _LEAST_LOG_KERNEL, out=kernels), out=kernels)
            densities[start : start + step] = np.add.reduceat(kernels, starts, axis=1)
        densities /= np.bincount(labels, weights)
        return densities / densities.sum(axis=1, keepdims=True) + likelihood.FLOOR

    def _solve(self, rows: Array, weights: Array) -> Array:
        def converged(new: Array, old: Array) -> bool:
            return bool(np.abs(new - old).max() < _CONVERGED)

        return likelihood.maximise(rows, weights, self.priors_, converged, _MAX_STEPS)

    def _statistic(self, prevalence: Array) -> Statistic:
        return partial(likelihood.gradients, prevalence=prevalence)


def _thinned(
    scores: Array, labels: Array, weights: Array, draws: Array | None
) -> tuple[ReferenceArrays, Array | None]:
    """The kernels' centres: the distinct rows by class, thinned evenly if there are too many.

    Given the weight of one draw of each row, it also returns that of each centre.
    """
    most = MAX_CENTRES // scores.shape[1] if len(scores) > MAX_CENTRES else MAX_CENTRES
    parts = []
    for k in range(scores.shape[1]):
        rows, places = np.unique(scores[labels == k], axis=0, return_inverse=True)
        counts = np.bincount(places.ravel(), weights[labels == k])
        own = np.ones(len(rows))
        if draws is not None:
            own = mean_draws(places.ravel(), weights[labels == k], draws[labels == k])
        if len(rows) > most:
            marks = (np.arange(most) + 0.5) * counts.sum() / most
            picked, times = np.unique(counts.cumsum().searchsorted(marks), return_counts=True)
            step = min(counts.sum() / most, 1.0) if draws is None else counts.sum() / most
            rows, counts, own = rows[picked], times * step, np.maximum(own[picked], step)
        parts.append((rows, np.full(len(rows), k), counts, own))
    centres, classes, totals, own = map(np.concatenate, zip(*parts, strict=True))
    return (centres, classes, totals), None if draws is None else own
