"""Whether a window's scores are a mixture of the reference's classes, as every correction assumes.

The window's histogram is compared with the nearest mixture of the classes' histograms. Both sides
are samples, so each bin is a comparison of two counts, judged by their likelihood ratio. A test
that took the reference as exact would fail every large window.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtrc, xlogy

from monitor.quantifiers.fit_bins import ScoreBins, TopClassBins
from monitor.quantifiers.sample import Array, Fit, Sample, as_matrix

_REFITS = 4
_TINY = 1e-300


class FitCheck:
    """`impossible` is None, or says why this reference allows no check.

    `classes` names the classes in the labels of `histograms`.
    """

    def __init__(self, scores: Array, labels: Array, classes: Sequence[str] | None = None) -> None:
        scores = as_matrix(scores)
        count = scores.shape[1]
        names = list(classes or (f"class {index}" for index in range(count)))
        self._bins = (
            ScoreBins(scores, labels) if count == 2 else TopClassBins(scores, labels, names)
        )
        rows = np.zeros((count, len(self._bins.labels)))
        np.add.at(rows, (labels, self._bins.of(scores)), 1.0)
        self._sizes = np.maximum(rows.sum(axis=1, keepdims=True), 1.0)
        self._by_class = rows / self._sizes
        # A class that has no row in a bin may still reach it.
        self._smoothed = (rows + 1 / count) / self._sizes
        self.impossible: str | None = None
        if rows.any(axis=0).sum() <= count:
            self.impossible = (
                "the reference's scores take no more distinct values than there are classes, as "
                "bare predictions do, so a change in the classifier looks like a change in the rate"
            )

    def check(self, samples: Sequence[Sample]) -> list[Fit | None]:
        """Each sample's fit, whatever the other samples are; None where no check is possible."""
        if self.impossible or not samples:
            return [None] * len(samples)
        observed, event = map(np.array, zip(*map(self._histogram, samples), strict=True))
        rates = np.full((len(samples), len(self._sizes)), 1 / len(self._sizes))
        for _ in range(_REFITS):
            expected, row = self._mixture(rates)
            pooled = (observed * row + expected * event) / (row + event)
            rates = self._nearest(
                observed, (row + event) * np.maximum(pooled, row * event / (row + event))
            )
        expected, row = self._mixture(rates)
        pooled = np.maximum((observed * row + expected * event) / (row + event), _TINY)
        terms = xlogy(observed / event, observed / pooled) + xlogy(
            expected / row, expected / pooled
        )
        deviances = np.maximum(2 * terms.sum(axis=1), _TINY)
        # A class that the fit leaves out has used up no degree of freedom.
        freedom = np.maximum((pooled > _TINY).sum(axis=1) - (rates > 0).sum(axis=1), 1)
        expected /= np.maximum(expected.sum(axis=1, keepdims=True), _TINY)
        moved = np.maximum(observed - expected, 0.0).sum(axis=1)
        misfits = moved * np.sqrt(np.maximum(1 - freedom / deviances, 0.0))
        return list(map(Fit, chdtrc(freedom, deviances).tolist(), misfits.tolist()))

    def histograms(self, sample: Sample, prevalence: Array) -> tuple[list[str], Array, Array]:
        """The bins' labels, the window's share of each, and each class's part of the mixture."""
        observed, _ = self._histogram(sample)
        return list(self._bins.labels), observed, np.asarray(prevalence)[:, None] * self._by_class

    def _histogram(self, sample: Sample) -> tuple[Array, Array]:
        """Each bin's share of the window, and the share that one of its events stands for."""
        bins, count = self._bins.of(sample.scores), len(self._bins.labels)
        weights = np.bincount(bins, sample.weights, count)
        squares = np.bincount(bins, sample.variance_weights, count)
        total = weights.sum()
        typical = squares.sum() / total
        return weights / total, (squares + typical**2) / (weights + typical) / total

    def _mixture(self, rates: Array) -> tuple[Array, Array]:
        """Each bin's share of the mixture, and the share that one of its rows stands for."""
        rates = rates[:, :, None]
        reach = (rates + 1e-12) * self._smoothed
        row = (reach * (rates + 1e-12) / self._sizes).sum(axis=1) / reach.sum(axis=1)
        return (rates * self._by_class).sum(axis=1), row

    def _nearest(self, observed: Array, variances: Array) -> Array:
        scales = 1 / np.sqrt(variances)
        patience = 30 * len(self._sizes)
        return np.array(
            [
                nnls((self._by_class * scale).T, shares * scale, maxiter=patience)[0]
                for shares, scale in zip(observed, scales, strict=True)
            ]
        )
