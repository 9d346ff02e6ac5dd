"""`auto` for two classes, from tables over the grid.

Every statistic is linear within a cell of the grid, so a pane's cell means give the same result
as its raw scores. Arithmetic across samples is elementwise, never a matrix product, so that no
sample's rounding depends on the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from monitor.quantifiers import grid
from monitor.quantifiers.auto_curve import fit_curve
from monitor.quantifiers.sample import Array, Estimate, Reading, Sample, as_matrix
from monitor.quantifiers.unmixing import Spread, effective_sizes, invert, reading_errors

_TILT_STEP = 0.5
_TILTS = np.arange(-20, 21) * _TILT_STEP
"""The log-ratios of class weights for which the statistic is tabulated."""
_ROUNDS = 3
_SAMPLES_AT_ONCE = 128
_LEAST_GAP = 1e-9
_WIDTHS = np.diff(grid.EDGES)


@dataclass(frozen=True)
class _Windows:
    """Samples with their weight moved to the grid's edges. The first axis is the samples."""

    shares: Array
    variance_shares: Array
    sizes: Array

    def mean(self, statistic: Array) -> Array:
        return (self.shares * statistic).sum(axis=1)

    def variances(self, statistic: Array, mean: Array) -> tuple[Array, Array]:
        """The variance of the statistic, and that of its mean."""
        squares = (statistic - mean[:, None]) ** 2
        return self.mean(squares), (self.variance_shares * squares).sum(axis=1)


class TwoClasses:
    def __init__(self, scores: Array, labels: Array, weights: Array, precision: float) -> None:
        cells, along = _locate(scores)
        members = [weights * (labels == label) for label in (0, 1)]
        counts = np.array([_to_edges(cells, along, member) for member in members])
        blur = np.array(
            [np.bincount(cells, member * along * (1 - along), len(_WIDTHS)) for member in members]
        )
        curve = fit_curve(counts)
        self._sizes = counts.sum(axis=1)
        self._prior_variance = 1 / (2 * precision)
        self._statistics = expit(curve.fitted + _TILTS[:, None])
        self._fitted = _moments(self._statistics[:, None], counts, blur)
        # Rows flatter a curve that was fitted to them, which would make intervals miss.
        self._left_out = _moments(expit(curve.left_out + _TILTS[:, None, None]), counts, blur)
        # Readings need one statistic for all panes. The class that is watched tends to be rare.
        self._reading_tilt = np.log(self._sizes[1:] / self._sizes[0] / 3).clip(-4.0, 4.0)

    def prevalence(self, sample: Sample) -> Array:
        return as_matrix(self._solve(_gather([sample]))[0])[0]

    def estimate(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        estimates: list[Estimate] = []
        for windows in _in_groups(samples):
            point, tilt = self._solve(windows)
            rate, each, variance, spread = self._measure(windows, tilt, self._left_out)
            sizes = effective_sizes(each, variance, windows.sizes)
            lower, upper = invert(as_matrix(rate), sizes[:, None], spread, confidence)
            lower, upper = np.minimum(lower[:, 1], point), np.maximum(upper[:, 1], point)
            estimates += map(
                Estimate,
                as_matrix(point),
                np.column_stack([1 - upper, lower]),
                np.column_stack([1 - lower, upper]),
            )
        return estimates

    def read(self, samples: Sequence[Sample]) -> list[Reading]:
        readings: list[Reading] = []
        for windows in _in_groups(samples):
            rate, _, variance, spread = self._measure(windows, self._reading_tilt, self._fitted)
            errors = reading_errors(variance[:, None], windows.sizes, spread)
            readings += map(Reading, as_matrix(rate), errors, windows.sizes.tolist())
        return readings

    def _solve(self, windows: _Windows) -> tuple[Array, Array]:
        """The second class's prevalence, and the tilt that suits it."""
        tilt = np.zeros(len(windows.sizes))
        rate, variance = self._adjust(windows, tilt)
        for _ in range(_ROUNDS):
            # The rate is known only to within its error, so neither class may lose all its weight.
            doubt = np.minimum(4 * variance, 0.1)[:, None] + 1e-8
            weights = self._class_weights(np.sqrt(as_matrix(rate.clip(0, 1)) ** 2 + doubt), windows)
            tilt = np.log(weights[:, 1] / weights[:, 0])
            rate, variance = self._adjust(windows, tilt)
        pull = variance / (variance + self._prior_variance)
        return (rate + (0.5 - rate) * pull).clip(0.0, 1.0), tilt

    def _class_weights(self, rates: Array, windows: _Windows) -> Array:
        return rates / windows.sizes[:, None] + rates**2 / self._sizes

    def _adjust(self, windows: _Windows, tilt: Array) -> tuple[Array, Array]:
        """The unclipped rate, and its variance about the window's own share."""
        means, variances, _ = _at(self._fitted, tilt).transpose(1, 0, 2)
        gap = np.maximum(means[:, 1] - means[:, 0], _LEAST_GAP)
        rate = (windows.mean(_at(self._statistics, tilt)) - means[:, 0]) / gap
        weights = self._class_weights(as_matrix(rate.clip(0, 1)), windows)
        return rate, (weights * (variances + _LEAST_GAP)).sum(axis=1) / gap**2

    def _measure(
        self, windows: _Windows, tilt: Array, moments: Array
    ) -> tuple[Array, Array, Array, Spread]:
        """The unclipped rate, the variance of a vote and of their mean, and the reference's."""
        statistic = _at(self._statistics, tilt)
        means, variances, thirds = _at(moments, tilt).transpose(1, 0, 2)
        gap = np.maximum(means[:, 1] - means[:, 0], _LEAST_GAP)
        mean = windows.mean(statistic)
        each, variance = windows.variances(statistic, mean)
        lowest = np.minimum((statistic.min(axis=1) - means[:, 0]) / gap, 0.0)
        highest = np.maximum((statistic.max(axis=1) - means[:, 0]) / gap, 1.0)
        variances = (variances + _LEAST_GAP) / gap[:, None] ** 2
        thirds = thirds / (gap * gap**2)[:, None]
        spread = Spread(
            self._sizes,
            np.stack([variances, variances], axis=-1),
            np.stack([-thirds, thirds], axis=-1),
            np.column_stack([1 - highest, lowest]),
            np.column_stack([1 - lowest, highest]),
        )
        return (mean - means[:, 0]) / gap, each / gap**2, variance / gap**2, spread


def _locate(scores: Array) -> tuple[Array, Array]:
    """For each score: the edge below it, and how far it lies towards the next."""
    second = np.ascontiguousarray(scores[:, 1])
    cells = np.maximum(grid.cell_of(second) - 1, 0)
    return cells, np.minimum((second - grid.EDGES[cells]) / _WIDTHS[cells], 1.0)


def _to_edges(cells: Array, along: Array, weights: Array) -> Array:
    upper = weights * along
    edges = np.bincount(cells, weights - upper, grid.CELLS)
    edges[1:] += np.bincount(cells, upper, grid.CELLS - 1)
    return edges


def _gather(samples: Sequence[Sample]) -> _Windows:
    weights, squares = np.empty((2, len(samples), grid.CELLS))
    for index, sample in enumerate(samples):
        place = _locate(sample.scores)
        weights[index] = _to_edges(*place, sample.weights)
        counted = sample.variance_weights is sample.weights
        squares[index] = weights[index] if counted else _to_edges(*place, sample.variance_weights)
    totals = weights.sum(axis=1, keepdims=True)
    return _Windows(weights / totals, squares / totals**2, totals[:, 0] ** 2 / squares.sum(axis=1))


def _in_groups(samples: Sequence[Sample]) -> Iterator[_Windows]:
    for start in range(0, len(samples), _SAMPLES_AT_ONCE):
        yield _gather(samples[start : start + _SAMPLES_AT_ONCE])


def _moments(values: Array, counts: Array, blur: Array) -> Array:
    """(tilts, 3, classes): each class's mean, variance and third moment of the statistic.

    `blur` takes back the variance that moving rows to the edges of their cells has added.
    """
    sizes = counts.sum(axis=1)
    mean = (values * counts).sum(axis=-1) / sizes
    deviations = values - mean[..., None]
    squares = deviations**2 * counts
    total = squares.sum(axis=-1) - (np.diff(values) ** 2 * blur).sum(axis=-1)
    variance = np.maximum(total, 0.0) / np.maximum(sizes - 1, sizes / 2)
    return np.stack([mean, variance, (squares * deviations).sum(axis=-1) / sizes], axis=1)


def _at(table: Array, tilt: Array) -> Array:
    """The table's row for each tilt, interpolated."""
    position = ((tilt - _TILTS[0]) / _TILT_STEP).clip(0, len(_TILTS) - 1)
    below = np.minimum(position.astype(np.intp), len(_TILTS) - 2)
    along = (position - below).reshape(-1, *[1] * (table.ndim - 1))
    return table[below] * (1 - along) + table[below + 1] * along
