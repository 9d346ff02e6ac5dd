"""The median of the adjusted counts at many thresholds."""

from typing import Any

import numpy as np

from monitor.quantifiers import grid
from monitor.quantifiers.corrected import Corrected
from monitor.quantifiers.parameters import check_number
from monitor.quantifiers.representations import columns_of
from monitor.quantifiers.sample import Array, Statistic
from monitor.quantifiers.simplex import pair, weighted_median

_MAX_ROUNDS = 30  # with many classes the medians need not converge
_CONVERGED = 1e-6  # far below any sampling error


class MS(Corrected):
    """Median sweep: the median of the adjusted counts (`AC`) at every threshold.

    The thresholds are the reference's scores, rounded up to the grid. With more than two classes,
    each is set against the rest, mixed as last estimated, and the results are scaled to sum to 1.
    Forman, "Quantifying Counts and Costs via Classification" (2008).

    Args:
        min_gap: Leaves out the thresholds at which tpr − fpr is under this, or under half its best
            value if that is less. Dividing by a small gap would magnify the noise.

    >>> fitted = MS().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.75, 0.25])
    """

    def __init__(self, learner: Any = None, min_gap: float = 0.25) -> None:
        super().__init__(learner)
        self.min_gap = min_gap

    def _check_parameters(self) -> None:
        check_number("min_gap", self.min_gap, 0, 1)

    def _learn(self, scores: Array, labels: Array, weights: Array) -> None:
        classes = range(scores.shape[1])
        cells = [_cell_weights(scores[labels == k], weights[labels == k]) for k in classes]
        by_class = np.stack(cells, axis=-1)
        self._thresholds = by_class.sum(axis=-1)  # (column, threshold): the reference's rows there
        self._rates = _share_above(by_class)  # (column, threshold, true class)

    def _solve(self, rows: Array, weights: Array) -> Array:
        counts, point = _share_above(_cell_weights(rows, weights)), self.priors_
        for _ in range(_MAX_ROUNDS):
            medians = np.array([self._median(c, counts[c], point) for c in range(len(counts))])
            if len(point) == 2:
                return pair(medians[0])
            if not medians.any():
                break
            previous, point = point, medians / medians.sum()
            if np.abs(point - previous).max() < _CONVERGED:
                break
        return point.copy()

    def _median(self, column: int, counts: Array, prevalence: Array) -> float:
        used, fpr, gaps = self._usable_thresholds(column, prevalence)
        if not len(used):
            return float(prevalence[self._class_of(column)])
        median = weighted_median((counts[used] - fpr) / gaps, self._thresholds[column, used])
        return min(max(median, 0.0), 1.0)

    def _usable_thresholds(self, column: int, prevalence: Array) -> tuple[Array, Array, Array]:
        """A score column's thresholds whose gap is wide enough, with their fpr and tpr − fpr."""
        own = self._class_of(column)
        rest = prevalence + 1e-9
        rest[own] = 0
        fpr = self._rates[column] @ (rest / rest.sum())
        gaps = (self._rates[column, :, own] - fpr) * (self._thresholds[column] > 0)
        used = np.flatnonzero(gaps >= max(min(self.min_gap, gaps.max() / 2) - 1e-12, 1e-9))
        return used, fpr[used], gaps[used]

    def _class_of(self, column: int) -> int:
        return 1 if len(self.priors_) == 2 else column

    def _statistic(self, prevalence: Array) -> Statistic:
        # The interval needs a mean, so the adjusted counts' mean stands in for their median.
        steps = np.zeros(self._thresholds.shape)
        for column, row in enumerate(steps):
            used, _, gaps = self._usable_thresholds(column, prevalence)
            row[used] = self._thresholds[column, used] / self._thresholds[column, used].sum() / gaps
        tables = steps.cumsum(axis=1) - steps

        def evaluate(scores: Array) -> Array:
            values = np.zeros(scores.shape)
            for column, own in enumerate(columns_of(scores)):
                values[:, self._class_of(column)] = tables[column, grid.cell_of(own)]
            return values

        return evaluate


def _cell_weights(scores: Array, weights: Array) -> Array:
    """(columns, cells): the weight in each grid cell."""
    return np.array([np.bincount(grid.cell_of(s), weights, grid.CELLS) for s in columns_of(scores)])


def _share_above(cells: Array) -> Array:
    """The share of the weight above each cell."""
    totals = cells.cumsum(axis=1)
    return 1 - totals / totals[:, -1:]
