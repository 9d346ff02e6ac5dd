"""From any statistic of the scores to unbiased rates and their intervals.

A statistic's mean over a window is the mixture of its means over the reference's classes. Solving
for the mixture gives each event a *vote* per class, whose mean is 1 over events of that class and
0 over any other. A window's mean vote is its rate, and the interval is every rate that a test,
counting the sampling error of both window and reference, would not reject.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from monitor.quantifiers.sample import Array, Reading, Sample

# Where classes cannot be told apart, this makes votes huge and finite, and intervals [0, 1].
_LEAST_SINGULAR_VALUE = 1e-9
# The weight, in rows, of the worst vote that a class might give but the reference does not show.
_UNSEEN_ROWS = 0.1


@dataclass(frozen=True)
class Spread:
    """How votes vary in the reference. Axes: (..., true class, class voted for)."""

    sizes: Array
    """(classes,): the reference's rows of each class."""
    variances: Array
    third_moments: Array
    lowest: Array
    """(..., class voted for): the least vote that any event could give."""
    highest: Array

    @classmethod
    def of(cls, votes: Array, labels: Array, weights: Array, possible: Array) -> "Spread":
        """From the reference's (rows, classes) votes; `possible` holds the extreme ones."""
        classes = votes.shape[1]
        sizes = np.bincount(labels, weights, classes)
        deviations = votes - np.eye(classes)[labels]
        squares = deviations**2
        bessel = sizes / np.maximum(sizes - 1, sizes / 2)
        return cls(
            sizes,
            class_means(squares, labels, weights, classes) * bessel[:, None],
            class_means(squares * deviations, labels, weights, classes),
            np.minimum(possible.min(axis=0), 0.0),
            np.maximum(possible.max(axis=0), 1.0),
        )


@dataclass(frozen=True)
class Unmixing:
    """The votes of one statistic, which has a column per class and rows that sum to 1."""

    matrix: Array
    """`statistic @ matrix` is the votes."""
    spread: Spread

    @classmethod
    def of(cls, statistic: Array, labels: Array, weights: Array) -> "Unmixing":
        """From the statistic on the reference's rows, whose weights are counts."""
        means = class_means(statistic, labels, weights, statistic.shape[1])
        matrix = inverse(means)
        return cls(matrix, Spread.of(statistic @ matrix, labels, weights, possible=matrix))

    def measure(self, sample: Sample, statistic: Array) -> tuple[Array, Array, Array]:
        """Per class: the unclipped rate, its variance in the window, and the effective size."""
        total = sample.weights.sum()
        votes = statistic @ self.matrix
        rate = sample.weights @ votes / total
        squares = (votes - rate) ** 2
        variance = sample.variance_weights @ squares / total**2
        each = sample.weights @ squares / total
        return rate, variance, effective_sizes(each, variance, sample.effective_size)

    def read(self, sample: Sample, statistic: Array) -> Reading:
        rate, variance, _ = self.measure(sample, statistic)
        size = sample.effective_size
        return Reading(rate, reading_errors(variance, np.array(size), self.spread), size)

    def bounds(self, sample: Sample, statistic: Array, confidence: float) -> tuple[Array, Array]:
        rate, _, sizes = self.measure(sample, statistic)
        return invert(rate, sizes, self.spread, confidence)


def class_means(values: Array, labels: Array, weights: Array, classes: int) -> Array:
    """(classes, columns): each class's weighted mean of the rows of `values`."""
    sums = np.column_stack([np.bincount(labels, weights * column, classes) for column in values.T])
    return sums / np.bincount(labels, weights, classes)[:, None]


def inverse(means: Array) -> Array:
    left, singular, right = np.linalg.svd(means)
    return (right.T / np.maximum(singular, _LEAST_SINGULAR_VALUE)) @ left.T


def effective_sizes(event_variance: Array, mean_variance: Array, overall: Array | float) -> Array:
    """How many unweighted events would give the mean this variance.

    Sampling that depends on the score makes this differ from the size that the weights alone give.
    """
    prior = 1e-9 + 1 / np.asarray(overall)  # one event's worth, for votes that hardly vary
    return (event_variance + prior) / (mean_variance + prior / overall)


def reading_errors(variance: Array, size: Array, spread: Spread) -> Array:
    """Standard errors from a sample's own variance, of which a few events often show too little."""
    size = size[..., None]
    least = spread.variances.min(axis=-2) / size
    unbiased = variance * size / np.maximum(size - 1, size / 2)
    return np.sqrt(np.maximum(unbiased, np.maximum(least / 2, 0.01 / size**2)))


def invert(rate: Array, sizes: Array, spread: Spread, confidence: float) -> tuple[Array, Array]:
    """The lower and upper bounds of each unclipped rate. Any leading axes are samples.

    `sizes` is the window's effective number of events, and must broadcast against `rate`.
    """
    z = float(ndtri(0.5 + confidence / 2))
    own = np.eye(rate.shape[-1])
    # While one class's rate is tested, the others keep their proportions.
    others = (np.clip(rate, 0.0, 1.0)[..., None] + 1e-9) * (1 - own)
    others /= others.sum(axis=-2, keepdims=True)
    own_window, own_up, own_down = _reach(own, 1.0, spread, z)
    other_window, other_up, other_down = _reach(others, 0.0, spread, z)
    scale = z**2 / sizes
    own_window, other_window = scale * own_window, scale * other_window
    lower = _least_rate(rate, scale, own_window, other_window, own_up, other_up)
    upper = 1 - _least_rate(1 - rate, scale, other_window, own_window, other_down, own_down)
    return lower, upper


def _reach(mixture: Array, mean: float, spread: Spread, z: float) -> tuple[Array, Array, Array]:
    """For a mixture of classes: a vote's variance, and how far up and down its true mean may lie.

    The variance of a skewed mean grows on the side of its tail. Letting it do so, as far as
    Edgeworth's expansion says, gives about the mid-p interval for a count of rare errors, and so
    also bounds an error that the reference never shows.
    """
    row = mixture / spread.sizes[:, None]
    variance = (mixture * row * spread.variances).sum(axis=-2)
    third = (mixture * row**2 * spread.third_moments).sum(axis=-2)
    typical_row = (mixture * row).sum(axis=-2)

    def towards(sign: float, extreme: Array) -> Array:
        jump = typical_row * np.abs(extreme - mean)
        growth = (sign * third + _UNSEEN_ROWS * jump * jump**2) / (
            variance + _UNSEEN_ROWS * jump**2 + 1e-300
        )
        shift = growth * (2 * z**2 + 1) / 6
        return shift + np.sqrt(shift**2 + z**2 * variance)

    each = (mixture * spread.variances).sum(axis=-2)
    return each, towards(1.0, spread.highest), towards(-1.0, spread.lowest)


def _least_rate(
    rate: Array, scale: Array, window_1: Array, window_0: Array, reach_1: Array, reach_0: Array
) -> Array:
    """The least p in [0, 1] for which (rate - p)² is at most

    p(1-p) scale + p window_1 + (1-p) window_0 + p² reach_1² + (1-p)² reach_0².
    """
    # A rate far past 1 would leave no p at all, so it counts as halfway to being rejected.
    rate = np.minimum(rate, 1 + np.sqrt(window_1 + reach_1**2) / 2)
    a = 1 + scale - reach_1**2 - reach_0**2
    b = 2 * rate + scale + window_1 - window_0 - 2 * reach_0**2
    c = rate**2 - window_0 - reach_0**2
    root = 2 * c / np.maximum(b + np.sqrt(np.maximum(b**2 - 4 * a * c, 0.0)), 1e-150)
    # Classes whose mean votes might as well be equal are consistent with any rate. At 1, one
    # useless reference in twenty would pass by chance, and give confident numbers from then on.
    blind = reach_0**2 + reach_1**2 >= 0.5
    return np.where((rate <= 0) | (c <= 0) | blind, 0.0, np.minimum(root, 1.0))
