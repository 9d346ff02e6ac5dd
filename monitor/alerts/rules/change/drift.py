"""The commonest drift of two classes' scores: all their log-odds move by a constant."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from monitor.quantifiers.sample import Array, Sample, as_matrix

if TYPE_CHECKING:
    from monitor.estimation.fitted_reference import FittedReference

_MOVES = np.arange(-12, 13) / 4  # In log-odds. The outermost only give their neighbours a slope.
_PADDING = 0.01  # Of a bin's share, so that the tails do not decide.


class Drifts:
    """The reference's classes under each move. It must have two classes and one group."""

    def __init__(self, reference: "FittedReference") -> None:
        self._reference = reference

    def nearest(self, usual: Array) -> tuple[Array, Array]:
        """The classes' histograms under the move that fits best, and the slope of their mixture."""
        histograms, weights = self._histograms, 1 / (usual + _PADDING)
        gaps, left = histograms[:, 1] - histograms[:, 0], usual - histograms[:, 0]
        rates = ((left * gaps) @ weights / (gaps**2 @ weights + 1e-12)).clip(0, 1)
        best = 1 + int(((left - rates[:, None] * gaps) ** 2 @ weights)[1:-1].argmin())
        slope = as_matrix(rates[best, None])[0] @ (histograms[best + 1] - histograms[best - 1])
        return histograms[best], slope

    @cached_property
    def _histograms(self) -> Array:
        """(moves, classes, bins)."""
        rows, (group,) = self._reference.rows, self._reference.groups.values()
        weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights

        def histogram(move: float, own: Array) -> Array:
            odds = rows.scores[own] * [1.0, np.exp(move)]
            scores = odds / odds.sum(axis=1, keepdims=True)
            return group.fit_check.histogram(Sample(scores, weights[own], weights[own])).shares

        return np.array([[histogram(move, rows.labels == c) for c in (0, 1)] for move in _MOVES])
