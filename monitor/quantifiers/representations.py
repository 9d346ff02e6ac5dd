"""Ways to describe a distribution of scores by the means of a few features."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from monitor.quantifiers import grid
from monitor.quantifiers.bins import bin_of, mean_scores, predicted_classes, predicted_shares
from monitor.quantifiers.distances import Distance
from monitor.quantifiers.sample import Array, Statistic

_LEVELS_PER_DOUBLING = 4  # Sampling weights within a fifth of each other are left out as one.


class Representation(ABC):
    """A way to describe scores, built from the reference's scores, labels and weights."""

    def __init__(self, labels: Array, weights: Array) -> None:
        self.one_row = 1 / np.maximum(np.bincount(labels, weights), 2)  # as a share of its class

    @abstractmethod
    def nearest(self, scores: Array, weights: Array, distance: Distance, start: Array) -> Array:
        """The prevalences whose mixture is nearest to these scores; `start` if all are as near."""

    @abstractmethod
    def statistic(self, prevalence: Array, distance: Distance) -> Statistic:
        """The statistic whose mean `nearest` matches, to first order, near these prevalences."""

    def held_out(
        self,
        prevalence: Array,
        distance: Distance,
        scores: Array,
        labels: Array,
        shares: Array | None = None,
    ) -> Array:
        """The statistic of each reference row, as if the reference had lacked that row.

        A statistic with many features overfits the reference, which makes intervals too narrow.
        In a sampled reference, `shares` is how much of its class one draw of each row is.
        """
        return self.statistic(prevalence, distance)(scores)


def columns_of(scores: Array) -> Array:
    """The score columns, transposed. Of two, only the second, since it determines the first."""
    return scores.T[1:] if scores.shape[1] == 2 else scores.T


class Linear(Representation):
    """A representation in which a mixture's features are the mixture of its classes' features."""

    def __init__(self, scores: Array, labels: Array, weights: Array) -> None:
        super().__init__(labels, weights)
        classes = range(scores.shape[1])
        self.matrix = np.column_stack(
            [self.describe(scores[labels == k], weights[labels == k]) for k in classes]
        )

    @abstractmethod
    def describe(self, scores: Array, weights: Array) -> Array:
        """The weighted mean of each feature."""

    @abstractmethod
    def combine(self, scores: Array, table: Array) -> Array:
        """Each row's features times a (features, classes) table."""

    def nearest(self, scores: Array, weights: Array, distance: Distance, start: Array) -> Array:
        target = self.describe(scores, weights)
        return distance.nearest(self.matrix, target, np.ones(len(target)), start)

    def statistic(self, prevalence: Array, distance: Distance) -> Statistic:
        table = self.matrix * distance.emphasis(self.matrix @ prevalence)[:, None]
        return lambda scores: self.combine(scores, table)


class Predictions(Linear):
    """The share of each predicted class."""

    def describe(self, scores: Array, weights: Array) -> Array:
        return predicted_shares(scores, weights)

    def combine(self, scores: Array, table: Array) -> Array:
        return table[predicted_classes(scores)]


class Means(Linear):
    """The mean of each class's score."""

    def describe(self, scores: Array, weights: Array) -> Array:
        return mean_scores(scores, weights)

    def combine(self, scores: Array, table: Array) -> Array:
        return scores @ table


class Histograms(Linear):
    """Each class's score in equal bins: the share in each bin, or up to each bin's upper edge."""

    def __init__(
        self, scores: Array, labels: Array, weights: Array, bins: int, cumulative: bool
    ) -> None:
        self.bins, self.cumulative = bins, cumulative
        super().__init__(scores, labels, weights)

    def describe(self, scores: Array, weights: Array) -> Array:
        totals = np.array(
            [np.bincount(bin_of(s, self.bins), weights, self.bins) for s in columns_of(scores)]
        )
        shares = totals / totals[0].sum()
        return (shares.cumsum(axis=1) if self.cumulative else shares).ravel()

    def combine(self, scores: Array, table: Array) -> Array:
        tables = table.reshape(-1, self.bins, scores.shape[1])
        if self.cumulative:
            tables = tables[:, ::-1].cumsum(axis=1)[:, ::-1]
        values = np.zeros(scores.shape)
        for column, by_bin in zip(columns_of(scores), tables, strict=True):
            values += by_bin.take(bin_of(column, self.bins), axis=0)
        return values

    def held_out(
        self,
        prevalence: Array,
        distance: Distance,
        scores: Array,
        labels: Array,
        shares: Array | None = None,
    ) -> Array:
        values = np.empty(scores.shape)
        for k, rows, share in self._alike(labels, shares):
            # A row is scored only by the bins that it is in, so take one row out of every bin.
            matrix = self.matrix.copy()
            matrix[:, k] = np.maximum(matrix[:, k] - share, 0) / (1 - share)
            table = matrix * distance.emphasis(matrix @ prevalence)[:, None]
            values[rows] = self.combine(scores[rows], table)
        return values

    def _alike(self, labels: Array, shares: Array | None) -> Iterator[tuple[int, Array, float]]:
        """Each class with its rows and one row's share, in sets whose shares are about equal."""
        for k, one_row in enumerate(self.one_row):
            rows = np.flatnonzero(labels == k)
            if shares is None:
                yield k, rows, one_row
                continue
            levels = np.ceil(_LEVELS_PER_DOUBLING * np.log2(shares[rows]))
            for alike in (rows[levels == level] for level in np.unique(levels)):
                yield k, alike, min(shares[alike].max(), 1 / 2)


class Steps(Histograms):
    """The whole empirical CDF, with a step at every score. Binned, for more than two classes."""

    def __init__(self, scores: Array, labels: Array, weights: Array) -> None:
        two = scores.shape[1] == 2
        # Two classes use bins for the interval only. More have a column each, so they get fewer.
        bins = grid.STEPS if two else grid.STEPS // 2
        super().__init__(scores, labels, weights, bins, cumulative=True)
        members = [labels == 0, labels == 1] if two else []
        self.by_class = [empirical_cdf(scores[rows, 1], weights[rows]) for rows in members]

    def nearest(self, scores: Array, weights: Array, distance: Distance, start: Array) -> Array:
        if not self.by_class:
            return super().nearest(scores, weights, distance, start)
        curves = [*self.by_class, empirical_cdf(scores[:, 1], weights)]
        knots = np.unique(np.concatenate([values for values, _ in curves]))
        heights = [shares[values.searchsorted(knots[:-1], "right")] for values, shares in curves]
        return distance.nearest(np.array(heights[:2]).T, heights[2], np.diff(knots), start)


def empirical_cdf(values: Array, weights: Array) -> tuple[Array, Array]:
    """The sorted values, and the share of the weight before each of them and after the last."""
    if weights.min() == weights.max():  # sort is faster than argsort: benchmarks/method_speed.py
        return np.sort(values), np.arange(len(values) + 1) / len(values)
    order = np.argsort(values)
    totals = np.append(0.0, weights[order].cumsum())
    return values[order], totals / totals[-1]
