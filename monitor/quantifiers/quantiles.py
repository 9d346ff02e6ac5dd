"""QUANTy's representation: the mean score in each of q equally heavy groups of sorted scores.

Algorithm 1 of Castaño et al. walks through the reference for every trial prevalence. Here a trial
is a look-up. With x the u-quantile, the lowest share u of the scores sums to u·x − shortfall(x),
where shortfall(x) = E[max(x − score, 0)]. The shortfall is linear in the prevalences, so it is
tabulated once for each class, and it gives the derivatives that many classes need.
"""

import numpy as np

from monitor.quantifiers import grid
from monitor.quantifiers.distances import Absolute, Distance
from monitor.quantifiers.representations import Means, Representation, columns_of, empirical_cdf
from monitor.quantifiers.sample import Array, Statistic

_MAX_KNOTS = 20_000  # over all columns; bounds the cost of a trial with a large reference
_MAX_STEPS = 50  # a guard: the search ends when no step helps
_PRECISION = 1e-7  # the shortest step tried, far below any sampling error


class Quantiles(Representation):
    """Each score column's group means. A mixture's are not linear in the prevalences."""

    def __init__(self, scores: Array, labels: Array, weights: Array, groups: int) -> None:
        self.levels = np.linspace(0, 1, groups + 1)
        super().__init__(labels, weights)
        self.means = Means(scores, labels, weights)
        columns = columns_of(scores)
        self.columns = [
            _Column(column, labels, weights, _MAX_KNOTS // len(columns)) for column in columns
        ]

    def nearest(self, scores: Array, weights: Array, distance: Distance, start: Array) -> Array:
        """Gauss-Newton from the match of the means, halving each step until it helps."""
        target = np.concatenate([self._group_means(s, weights) for s in columns_of(scores)])
        costs, norm = np.ones(len(target)), 1 if isinstance(distance, Absolute) else 2
        point = self.means.nearest(scores, weights, distance, start)
        matrix = self._tangent(point)
        for _ in range(_MAX_STEPS):
            step = distance.nearest(matrix, target, costs, point) - point
            before = np.linalg.norm(matrix @ point - target, norm)
            while np.abs(step).max() > _PRECISION:
                matrix = self._tangent(point + step)
                if np.linalg.norm(matrix @ (point + step) - target, norm) < before:
                    break
                step /= 2
            else:
                break
            point = point + step
        return point.clip(0, 1)

    def statistic(self, prevalence: Array, distance: Distance) -> Statistic:
        # An event moves a group's mean by its score clipped to the group's range.
        tangents = [column.tangent(prevalence, self.levels) for column in self.columns]

        def evaluate(scores: Array) -> Array:
            values = np.zeros(scores.shape)
            for column, (cuts, slopes) in zip(columns_of(scores), tangents, strict=True):
                values += _piecewise_linear(column, cuts, slopes)
            return values

        return evaluate

    def held_out(
        self,
        prevalence: Array,
        distance: Distance,
        scores: Array,
        labels: Array,
        shares: Array | None = None,
    ) -> Array:
        values, rows = self.statistic(prevalence, distance)(scores), np.arange(len(scores))
        shares = self.one_row[labels] if shares is None else np.minimum(shares, 1 / 2)
        pull = (len(self.levels) - 1) * (shares / (1 - shares))
        for own, column in zip(columns_of(scores), self.columns, strict=True):
            # A row pulls its class's slopes by how far its clipped scores are from their means.
            cuts = column.tangent(prevalence, self.levels)[0]
            widths = np.diff(cuts)
            shortfalls = column.shortfall[column.knots.searchsorted(cuts)]
            means = widths[:, None] - np.diff(shortfalls, axis=0)
            group = cuts[1:-1].searchsorted(own)
            squares = np.append(0, np.cumsum(widths**2))[group] + (own - cuts[group]) ** 2
            typical = _piecewise_linear(own, cuts, means)[rows, labels]
            values[rows, labels] -= pull * (squares - typical)
        return values

    def _tangent(self, prevalence: Array) -> Array:
        return np.vstack([column.tangent(prevalence, self.levels)[1] for column in self.columns])

    def _group_means(self, column: Array, weights: Array) -> Array:
        values, shares = empirical_cdf(column, weights)
        sums = np.append(0.0, (values * np.diff(shares)).cumsum())
        return np.diff(np.interp(self.levels, shares, sums)) * (len(self.levels) - 1)


def _piecewise_linear(scores: Array, cuts: Array, slopes: Array) -> Array:
    """Continuous functions of the score, from 0, with a row of slopes between each two cuts."""
    rises = slopes * np.diff(cuts)[:, None]
    group = cuts[1:-1].searchsorted(scores)
    return (rises.cumsum(axis=0) - rises)[group] + slopes[group] * (scores - cuts[group])[:, None]


class _Column:
    """One score column of the reference, as each class's CDF and its integral at some knots."""

    def __init__(self, scores: Array, labels: Array, weights: Array, most: int) -> None:
        knots = np.sort(scores)
        if len(knots) > most:
            knots = np.append(knots[:: len(knots) // most + 1], grid.EDGES)
        self.knots = np.unique(np.append(knots, [0.0, 1.0]))
        shape = (len(self.knots), labels.max() + 1)
        places = self.knots.searchsorted(scores) * shape[1] + labels
        shares = weights / np.bincount(labels, weights)[labels]

        def up_to_knots(terms: Array) -> Array:
            return np.bincount(places, terms, shape[0] * shape[1]).reshape(shape).cumsum(axis=0)

        self.cdf = up_to_knots(shares)
        self.shortfall = self.cdf * self.knots[:, None] - up_to_knots(shares * scores)

    def tangent(self, prevalence: Array, levels: Array) -> tuple[Array, Array]:
        """The mixture's quantiles, and the matrix that gives its group means near `prevalence`."""
        places = (self.cdf[:-1] @ prevalence).searchsorted(levels)
        places[-1] = len(self.knots) - 1
        cuts = self.knots[places]
        sums = (levels * cuts)[:, None] - self.shortfall[places]
        return cuts, (sums[1:] - sums[:-1]) * (len(levels) - 1)
