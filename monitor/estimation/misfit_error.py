"""How far a misfit could put a class's rate off: a sensitivity analysis of label shift.

The share of scores that are out of place says little about that. A rare class can vanish from the
estimate while 1% of the scores move, and a common one can move a fifth of them where no rate
depends on it. So a window is fitted again, for each class against the rest, under many drifts of
either side. Each drift gives a rate. They are weighed by how well they explain the window and by
how small they are, and the error is how far those rates lie from the one under label shift.

A drift moves or stretches a side in its own standard deviations, as in the binormal model of ROC
curves. That uses only the order of the scores, so their scale and calibration do not matter.
A misfit that none of the drifts explains is not taken as harmless: every misplaced score counts.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import chdtrc, ndtr, ndtri

from monitor.quantifiers import grid
from monitor.quantifiers.sample import Array, Sample
from monitor.quantifiers.simplex import NNLS_STEPS

# Bins end at these quantiles of either side. They reach into the tails, where a rare class is read.
_QUANTILES = ndtr(np.arange(-6, 7) / 2)
_MAX_BINS = 2 * len(_QUANTILES) + 1
_ROWS_PER_BIN = 8
_SINGLE_PRECISION = 1e-6  # Panes keep many-class scores so, which must not carry one over an edge.

# The drifts of one side, in either direction. They are spaced evenly in the logarithm of their
# size, so that no size is assumed.
_MOVES = np.geomspace(0.04, 2.0, 14)  # in standard deviations
_STRETCHES = np.geomspace(0.04, 0.5, 6)  # of the logarithm of the standard deviation
# No real drift is that tidy: for each unit of it, a bin may also be off by this share of its mass.
_RAGGEDNESS = 0.3
_RESHAPINGS = (0.05, 0.15, 0.5)  # Such shares, for a side that only changes its shape.
_CHANCE_UNCHANGED = 0.5  # of either side, before the window is seen
_CAUTION = 0.75  # The error is this quantile over the drifts: what they could cause, not must.
_MOST = 0.5  # of the deviance beyond chance. A move and a stretch at once leave about a third.
_UNEXPLAINED_PVALUE = 0.001  # as strict as the fit check
_REFITS = 2  # The bins' variances depend on the rate.
_TINY = 1e-300  # keeps a division defined

_MOVE, _STRETCH, _RAGGED = np.array(
    [
        (0.0, 0.0, 0.0),
        *((sign * size, 0.0, _RAGGEDNESS * size) for sign, size in product((1, -1), _MOVES)),
        *((0.0, sign * size, _RAGGEDNESS * size) for sign, size in product((1, -1), _STRETCHES)),
        *((0.0, 0.0, share) for share in _RESHAPINGS),
    ]
).T
_PRIOR = np.where(_RAGGED == 0, _CHANCE_UNCHANGED, (1 - _CHANCE_UNCHANGED) / (len(_MOVE) - 1))
# Every pair of drifts. In the first, neither side has drifted.
_OF_REST, _OF_CLASS = np.array(list(product(range(len(_MOVE)), repeat=2))).T


@dataclass(frozen=True, slots=True)
class MisfitError:
    """For one class."""

    rate: float
    """Under label shift."""
    drifted_rate: float
    """Under the drifts that explain the window."""
    error: float
    """How far those drifts' rates are from `rate`, in either direction."""
    standard_error: float
    """Of `rate`, from the sampling of the window and of the reference."""
    chance_of_drift: float
    """The weight of all the drifts together, against none."""

    @classmethod
    def mixed(cls, groups: Sequence["MisfitError"], weights: Sequence[float]) -> "MisfitError":
        """That of several reference groups together. Their errors may all lean one way."""
        shares = np.array(weights) / sum(weights)
        figures = np.array([astuple(group) for group in groups])
        rate, drifted_rate, error = (shares @ figures[:, :3]).tolist()
        standard_error = float(np.linalg.norm(shares * figures[:, 3]))
        return cls(rate, drifted_rate, error, standard_error, float(figures[:, 4].max()))


class _Side(NamedTuple):
    """A class, or the rest: its share of each bin, and the share that one row there stands for."""

    shares: Array
    row_share: Array

    def drifted(self, ragged: Array) -> tuple[Array, Array]:
        """(drifts, bins): the shares under each drift, and their variances."""
        below = ndtri(self.shares.cumsum()[:-1].clip(0.0, 1.0))
        below = (below - _MOVE[:, None]) / np.exp(_STRETCH[:, None])
        shares = np.diff(ndtr(below), prepend=0.0, append=1.0)
        # A bin without rows may still be reached, so every bin counts one more.
        padded = shares + self.row_share
        sampling = padded**2 * self.row_share / (self.shares + self.row_share)
        return shares, sampling + (ragged[:, None] * padded) ** 2


class DriftAnalysis:
    """Fitted to one reference group. `weights` are the rows' sampling weights, on any scale."""

    def __init__(self, scores: Array, labels: Array, weights: Array | None = None) -> None:
        self._classes = classes = scores.shape[1]
        self._columns = [1] if classes == 2 else list(range(classes))
        """Of two classes, the first is only the rest of the second."""
        weights = np.ones(len(labels)) if weights is None else weights
        weights = weights / np.bincount(labels, weights)[labels]
        cells = self._cells(scores)
        self._bin_of_cell = [_bins(cells[c], labels == c, weights) for c in self._columns]
        members = [labels == c for c in range(classes)]
        sums = [self._sums(scores[rows], weights[rows], weights[rows] ** 2) for rows in members]
        self._by_class, self._row_share = _shares(np.stack(sums, axis=2))

    def sums(self, sample: Sample) -> Array:
        """All that `errors` needs of a sample. Those of several samples add up."""
        return self._sums(sample.scores, sample.weights, sample.variance_weights)

    def errors(self, sums: Array, classes: list[int]) -> list[MisfitError]:
        """For each of these classes."""
        shares, event_share = _shares(sums)
        by_class, row_share = self._by_class, self._row_share  # (columns, classes, bins)
        if self._classes == 2:
            sides = map(_Side, by_class[0], row_share[0])
            second = self._error(0, shares[0], event_share[0], *sides)
            first = replace(second, rate=1 - second.rate, drifted_rate=1 - second.drifted_rate)
            return [(first, second)[index] for index in classes]
        rates, found = _nearest_rates(shares, event_share, by_class), []
        for index in classes:
            mix = np.where(np.arange(self._classes) == index, 0.0, rates + 1e-9)
            mix /= mix.sum()
            own, units = by_class[index], row_share[index]
            heaviest = (mix[:, None] * units).max(axis=0)
            unit = (mix**2 @ (own * units) + heaviest**2) / (mix @ own + heaviest)
            rest, watched = _Side(mix @ own, unit), _Side(own[index], units[index])
            found.append(self._error(index, shares[index], event_share[index], rest, watched))
        return found

    def _error(self, column: int, shares: Array, event_share: Array, *sides: _Side) -> MisfitError:
        used = slice(self._bin_of_cell[column].max() + 1)
        rest, watched = (_Side(side.shares[used], side.row_share[used]) for side in sides)
        return _weigh_drifts(shares[used], event_share[used], rest, watched)

    def _cells(self, scores: Array) -> dict[int, Array]:
        scale = 1.0 if self._classes == 2 else 1 - _SINGLE_PRECISION
        return {column: grid.cell_of(scale * scores[:, column]) for column in self._columns}

    def _sums(self, scores: Array, weights: Array, squares: Array) -> Array:
        """(2, columns, bins): the weights in each bin, and their squares."""
        cells = self._cells(scores).values()
        bins = [of_cell[own] for of_cell, own in zip(self._bin_of_cell, cells, strict=True)]
        return np.array([[np.bincount(b, w, _MAX_BINS) for b in bins] for w in (weights, squares)])


def _bins(cells: Array, watched: Array, weights: Array) -> Array:
    """The bin of each cell of the grid. Bins meet halfway between the reference's scores."""
    occupied, place, rows = np.unique(cells, return_inverse=True, return_counts=True)
    wanted: set[int] = set()
    for side in watched, ~watched:
        reached = np.bincount(place, weights * side).cumsum()
        wanted.update(reached.searchsorted(_QUANTILES * reached[-1]).tolist())
    rows_through, last_cells, taken = rows.cumsum(), [], 0
    for end in sorted(wanted):
        if min(rows_through[end] - taken, len(cells) - rows_through[end]) >= _ROWS_PER_BIN:
            last_cells.append((occupied[end] + occupied[end + 1] - 1) // 2)
            taken = rows_through[end]
    return np.searchsorted(last_cells, np.arange(grid.CELLS))


def _shares(sums: Array) -> tuple[Array, Array]:
    """Each bin's share of the weight, and the share that one of its events or rows stands for."""
    weights, squares = sums
    total = weights.sum(axis=-1, keepdims=True)
    typical = squares.sum(axis=-1, keepdims=True) / total
    return weights / total, (squares + typical**2) / (weights + typical) / total


def _nearest_rates(shares: Array, event_share: Array, by_class: Array) -> Array:
    """The mixture that is nearest in all the classes' scores at once."""
    scale = 1 / np.sqrt(shares + event_share + by_class.mean(axis=1)).ravel()
    system = by_class.transpose(0, 2, 1).reshape(len(scale), -1) * scale[:, None]
    return scipy.optimize.nnls(system, shares.ravel() * scale, maxiter=NNLS_STEPS * len(shares))[0]


class _Fits(NamedTuple):
    """One for every pair of drifts. The first is the fit under label shift."""

    rates: Array
    information: Array  # about each rate
    deviance: Array
    gaps: Array  # (pairs, bins): between the class's shares and the rest's
    misplaced: Array  # (pairs, bins): the window's shares less the fitted ones
    precision: Array  # (pairs, bins)


def _fit(shares: Array, event_share: Array, rest: _Side, watched: _Side, ragged: Array) -> _Fits:
    """Fit a rate under every pair of drifts, by weighted least squares."""
    base, base_variance = (each[_OF_REST] for each in rest.drifted(ragged))
    target, target_variance = (each[_OF_CLASS] for each in watched.drifted(ragged))
    gaps, residuals = target - base, shares - base
    sampling = (shares + event_share) * event_share
    precision = np.broadcast_to(1 / (shares + event_share + rest.row_share), gaps.shape)
    for refit in range(_REFITS + 1):
        information = np.einsum("db,db,db->d", gaps, gaps, precision) + _TINY
        rates = (np.einsum("db,db,db->d", gaps, residuals, precision) / information).clip(0, 1)
        if refit < _REFITS:
            drift = (1 - rates[:, None]) ** 2 * base_variance
            precision = 1 / (sampling + drift + rates[:, None] ** 2 * target_variance)
    misplaced = residuals - rates[:, None] * gaps
    deviance = (misplaced**2 * precision).sum(axis=1)
    return _Fits(rates, information, deviance, gaps, misplaced, precision)


def _is_unexplained(tidy: _Fits) -> bool:
    """Whether the best move or stretch leaves most of the misfit, and more than chance would."""
    bins, left = tidy.gaps.shape[1], tidy.deviance.min()
    is_most = left - bins > _MOST * (tidy.deviance[0] - bins)
    return bool(is_most and chdtrc(bins, left) < _UNEXPLAINED_PVALUE)


def _weigh_drifts(shares: Array, event_share: Array, rest: _Side, watched: _Side) -> MisfitError:
    fit = partial(_fit, shares, event_share, rest, watched)
    rates, information, deviance, gaps, misplaced, precision = fit(_RAGGED)
    # Where even the best drift fits badly, a little better a fit is no reason to believe one.
    dispersion = max(deviance.min() / len(shares), 1.0)
    evidence = (np.log(precision).sum(axis=1) - deviance / dispersion - np.log(information)) / 2
    evidence += np.log(_PRIOR[_OF_REST] * _PRIOR[_OF_CLASS])
    weights = np.exp(evidence - evidence.max())
    # A gross drift is like none of those. Its misplaced scores still show: they pull the rate both
    # ways, and cancel only because the rate was fitted. One way's pull is the least error.
    reach = np.abs(misplaced[0] * gaps[0] * precision[0] / information[0]).sum() / 2
    # That takes the class to be where it was. If no drift says where the misplaced scores came
    # from, all of them may be the class's. Raggedness would excuse any shape, so it is left out.
    if _is_unexplained(fit(np.zeros_like(_RAGGED))):
        reach = max(reach, np.abs(misplaced[0]).sum() / 2)
    beyond_chance = np.sqrt(max(1 - len(shares) / (deviance[0] + _TINY), 0.0))
    least = min(float(reach * beyond_chance), 1.0)
    return MisfitError(
        rate=float(rates[0]),
        drifted_rate=_quantile(rates, weights, 0.5),
        error=max(_quantile(np.abs(rates - rates[0]), weights, _CAUTION), least),
        standard_error=float(min(information[0] ** -0.5, 1.0)),
        chance_of_drift=float(1 - weights[0] / weights.sum()),
    )


def _quantile(values: Array, weights: Array, level: float) -> float:
    return float(np.quantile(values, level, weights=weights, method="inverted_cdf"))
