"""How far chance may have moved a sum of independent means: a score test, inverted.

Each mean's values are reweighted to fit the sum that is tested, by empirical likelihood, and the
variance is taken under those weights. For two shares of ones and zeros, this is Miettinen and
Nurminen's interval, and the test of no difference is Pearson's. That test overstates a few hits in
a small sample, so the likelihood ratio takes over wherever it says less.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.quantifiers.sample import Array
from monitor.quantifiers.unmixing import effective_sizes

_BINS = 6  # Each keeps its mean and variance, and more would hardly change a margin.
_NEWTON_STEPS = 5
_BISECTIONS = 34  # Enough to tell a few events from none among a billion.
_LOG_PULLS = (-6.0, 14.0)  # The range that is searched, in units of one over the standard error.
_TINY = 1e-300


class Values(NamedTuple):
    """A weighted sample with a column for each class."""

    values: Array
    weights: Array
    variance_weights: Array
    lowest: Array
    """How low a value may be that the sample happens to lack, and how high."""
    highest: Array
    exposure: bool = False

    def __neg__(self) -> "Values":
        return self._replace(values=-self.values, lowest=-self.highest, highest=-self.lowest)


@dataclass(frozen=True, slots=True)
class Margins:
    """The axes are (below or above, sum, class)."""

    total: Array
    """(sums, classes): the sums as observed."""
    z: float
    at_z: Array
    """How far from the total the interval ends."""
    z_of_zero: Array
    """(sums, classes): how many standard errors the total is from 0."""
    to_zero: Array

    def towards_zero(self, z: Array) -> Array:
        """The margin on the side of 0 for any z. It is exact for `self.z` and `z_of_zero`."""
        error = np.where(self.total > 0, self.at_z[0], self.at_z[1]) / self.z
        span = self.z_of_zero - self.z
        way = ((z - self.z) / np.where(span, span, 1.0)).clip(0, 1)
        return z * (error + way * (self.to_zero / np.maximum(self.z_of_zero, _TINY) - error))


def sampling_margins(sums: Sequence[Sequence[Values]], z: float) -> Margins:
    """Those of each sum of means. Every sum has as many terms."""
    means, points, shares, sizes, ends = _condensed([term for terms in sums for term in terms])

    def by_term(array: Array) -> Array:
        """From (..., samples, classes) to (..., terms, 1, sums, classes)."""
        split = array.reshape(*array.shape[:-2], len(sums), -1, 1, array.shape[-1])
        return np.ascontiguousarray(np.moveaxis(split, -4, -2))

    total = by_term(means).sum(axis=0)[0]
    # Three searches at once: for the lower end, for the upper one, and for zero.
    signs = np.stack([-np.ones_like(total), np.ones_like(total), np.where(total > 0, -1.0, 1.0)])
    lowest, highest = by_term(ends)
    reach = np.where(signs > 0, highest, -lowest)
    fit = _Refit(signs * by_term(points), by_term(shares), by_term(sizes), reach)
    low, step = np.full(signs.shape, _LOG_PULLS[0]), _LOG_PULLS[1] - _LOG_PULLS[0]
    for _ in range(_BISECTIONS):
        step /= 2
        move, score = fit.at(low + step)
        low += step * np.concatenate([score[:2] < z, move[2:] < np.abs(total)])
    move, score = fit.at(low + step / 2)
    return Margins(total, z, move[:2], score[2], move[2])


class _Refit:
    """The likeliest weights that raise a sum of means. `points` are deviations from each mean."""

    def __init__(self, points: Array, shares: Array, sizes: Array, reach: Array) -> None:
        self._shares, self._sizes = shares, sizes
        self._reach = np.maximum(reach, points.max(axis=0))
        self._gaps = self._reach - points
        variances = (shares * points**2).sum(axis=0) + self._reach**2 / sizes
        self._error = np.sqrt((variances / sizes).sum(axis=0)) + 1e-30

    def at(self, log_pull: Array) -> tuple[Array, Array]:
        """For a Lagrange multiplier: how far the sum moves, and by how many standard errors."""
        pull = np.exp(log_pull) / self._error
        tilt = pull / self._sizes
        costs = tilt * self._gaps
        # A point's new share is its old one over (level + cost), and the shares sum to 1. If they
        # fall short even at level 0, the rest goes to the extreme that the sample lacks.
        level = np.maximum((self._shares - costs).max(axis=0), 1 - tilt * self._reach)
        level = np.maximum(level, 1e-30)
        for _ in range(_NEWTON_STEPS):
            ratios = 1 / (level + costs)
            shares = self._shares * ratios
            total = shares.sum(axis=0)
            level += np.maximum(total * (total - 1), 0.0) / (shares * ratios).sum(axis=0)
        moves = np.maximum(self._reach - (1 - level) / tilt, 0.0)
        deviance = 2 * (self._sizes * (self._shares * np.log(level + costs)).sum(axis=0)).sum(
            axis=0
        )
        move = moves.sum(axis=0)
        # The move is the pull times the variance, so the squared score is their product.
        return move, np.sqrt(np.minimum(move * pull, deviance).clip(0))


def _condensed(samples: Sequence[Values]) -> tuple[Array, Array, Array, Array, Array]:
    """Means, a few deviations with their shares, effective sizes, and the extreme deviations.

    The last two axes are (sample, class).
    """
    lengths = [len(sample.weights) for sample in samples]
    owners, starts = np.repeat(np.arange(len(samples)), lengths), np.cumsum([0, *lengths[:-1]])
    values, weights, squares = (np.concatenate([s[field] for s in samples]) for field in range(3))
    totals = np.add.reduceat(weights, starts)
    weights, squares = (weights / totals[owners])[:, None], (squares / totals[owners] ** 2)[:, None]
    means = np.add.reduceat(weights * values, starts)
    values = values - means[owners]
    sizes = effective_sizes(
        np.add.reduceat(weights * values**2, starts),
        np.add.reduceat(squares * values**2, starts),
        1 / np.add.reduceat(squares, starts),
        np.array([[sample.exposure] for sample in samples]),
    )
    least, most = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    places = (values - least[owners]) * (_BINS / (most - least + 1e-100))[owners]
    cells = np.minimum(places.astype(np.intp), _BINS - 1) * means.size
    cells += np.arange(means.size).reshape(means.shape)[owners]
    shares, first, second = (
        np.bincount(cells.ravel(), each.ravel(), _BINS * means.size).reshape(_BINS, *means.shape)
        for each in (np.broadcast_to(weights, values.shape), weights * values, weights * values**2)
    )
    centres = first / (shares + _TINY)
    spreads = np.sqrt(np.maximum(second / (shares + _TINY) - centres**2, 0.0))
    points = np.concatenate([centres - spreads, centres + spreads])
    ends = np.array([(sample.lowest, sample.highest) for sample in samples]).swapaxes(0, 1) - means
    return means, points, np.concatenate([shares, shares]) / 2, sizes, ends
