"""How much a rate varies beyond its sampling error, and how sure we are of that.

The differences between neighbouring blocks of 1, 2, 4 ... 32 readings (Haar coefficients) show
the noise at each time scale, whatever the level. They weigh a grid of models: sampling error,
white noise, and AR(1) noise. A chart's allowance is then the variance with which its
false-alarm rate, averaged over the models by their weights, is the one it was budgeted. So a
short history buys caution, and a long calm one buys it back.

Variances are in units of one event's variance: sampling error alone is 1 / size.
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from monitor.quantifiers.sample import Array

_SCALES = 6  # The longest blocks, of 32 readings, outlast a false alarm of the slowest chart.
_MEMORY = 3000  # Readings, which give the longest blocks about 50 pairs.
_OUTLIER = 12.0  # A block difference counts for at most this many times its expected square.
_REVIEWED = 168  # A week of hourly panes, so that a calm weekend is not taken for the rule.
_CALMER = 10.0  # A log-likelihood ratio that chance gives about once in 10,000 reviews.
_NO_PAIRS = 0, 0.0, 0.0
# Less in a move that may have been real, so that one such cannot hide the next.
_OUTLIER_IN_MOVE = 5.0
# The grid of AR(1) models: the correlation, and what the noise adds at the finest scale.
_CORRELATIONS = np.array([0.0, 0.4, 0.7, 0.85, 0.93, 0.97, 0.99])
_STRENGTHS = 1.2 ** np.arange(-50, 12)
_NEWTON_STEPS = 5  # The function is convex and the start is near, so a few are enough.
_PRIOR_OF_NONE = 0.9  # High, or a young detector would be slow on every calm stream.
_NEGLIGIBLE = 8  # A model this far behind in log weight cannot affect the false-alarm rate.


def _sum_variance(length: float) -> Array:
    """Of `length` consecutive values of each AR(1) process, with unit variance."""
    phi = _CORRELATIONS
    return length * (1 + phi) / (1 - phi) - 2 * phi * (1 - phi**length) / (1 - phi) ** 2


def _contrast_variance(recent: float, earlier: float) -> Array:
    """Of the difference of two adjacent blocks' means: against white noise, per unit strength."""
    first, second = _sum_variance(earlier), _sum_variance(recent)
    shared = _sum_variance(earlier + recent) - first - second
    variance = first / earlier**2 + second / recent**2 - shared / (earlier * recent)
    return variance / (1 / earlier + 1 / recent) / (1 - _CORRELATIONS)


def _per_model(by_correlation: Array) -> Array:
    """(rows, correlations) to (rows, models)."""
    return (by_correlation[:, :, None] * _STRENGTHS).reshape(len(by_correlation), -1)


_AT_SCALE = _per_model(np.array([_contrast_variance(2**j, 2**j) for j in range(_SCALES)]))
_MODELS = _AT_SCALE.shape[1]
_LOG_PRIOR = np.full(2 * _MODELS, np.log((1 - _PRIOR_OF_NONE) / (2 * _MODELS)))
_LOG_PRIOR[0] = np.log(_PRIOR_OF_NONE)


@cache
def _at_spans(spans: tuple[int, ...], history: int) -> Array:
    return _per_model(np.array([_contrast_variance(span, history) for span in spans]))


def _zeros() -> list[float]:
    return [0.0] * _SCALES


@dataclass(slots=True)
class Overdispersion:
    """Per scale: a block that waits for its neighbour, and running means of what pairs showed."""

    position: int = 0
    waiting: list[float] = field(default_factory=_zeros)
    waiting_variance: list[float] = field(default_factory=_zeros)
    pairs: list[float] = field(default_factory=_zeros)
    weight: list[float] = field(default_factory=_zeros)
    observed: list[float] = field(default_factory=_zeros)
    sampling: list[float] = field(default_factory=_zeros)
    lately: list[tuple[int, float, float]] = field(default_factory=lambda: [_NO_PAIRS] * _SCALES)
    """Since the last review: the pairs, and the sums of what they showed and of their sampling."""
    lately_values: tuple[int, float] = (0, 0.0)  # Their number and their sum.

    def add(
        self, value: float, variance: float, event_variance: float, usual: float, moved: bool
    ) -> None:
        """Learn from a value and its own sampling variance. `usual` is 1 / size."""
        self.lately_values = self.lately_values[0] + 1, self.lately_values[1] + value
        self.position += 1
        excess = 0.0
        for scale in range(_SCALES):
            if self.position >> scale & 1:
                self.waiting[scale], self.waiting_variance[scale] = value, variance
                return
            earlier = self.waiting[scale]
            variance = (variance + self.waiting_variance[scale]) / 2
            square = (value - earlier) ** 2 / 2 / event_variance
            sampling = (variance / event_variance + usual) / 2
            # AR(1) noise at most quadruples from one scale to the next.
            finer, excess = excess, max(self.observed[scale] - self.sampling[scale], 0.0)
            most = (_OUTLIER_IN_MOVE if moved else _OUTLIER) * (sampling + max(excess, 2 * finer))
            jumped = self.pairs[0] >= 4 and square > most
            square = most if jumped else square
            keep = 1 - 2 ** (scale + 1) / _MEMORY
            weight = 1 / (1 + excess / usual) / usual
            self.pairs[scale] = self.pairs[scale] * keep + 1
            self.weight[scale] = self.weight[scale] * keep + weight
            # The excess is itself an estimate: no pair may be silenced, or outvote the rest.
            even = 1 / self.pairs[scale]
            share = min(max(weight / self.weight[scale], even / 2), even * 4, 1.0)
            self.observed[scale] = (1 - share) * self.observed[scale] + share * square
            self.sampling[scale] = (1 - share) * self.sampling[scale] + share * sampling
            if self.lately_values[0] >= 2 ** (scale + 1):
                count, squares, samplings = self.lately[scale]
                self.lately[scale] = count + 1, squares + square, samplings + sampling
            if jumped and not moved:  # It would count again at every longer scale.
                self.interrupt()
                return
            value = (value + earlier) * 0.5**0.5

    def review(self) -> float | None:
        """Now and then, keep only the latest readings if they are far calmer than those before.

        So an upheaval that did get in as noise is forgotten soon after it ends. If that happens,
        it returns the mean of the latest readings.
        """
        (values, total), lately, evidence = self.lately_values, self.lately, 0.0
        if values < _REVIEWED:
            return None
        self.start_period()
        for scale, (count, squares, samplings) in enumerate(lately):
            excess = count * max(self.observed[scale] - self.sampling[scale], 0.0)
            if count and (ratio := min(max(squares, samplings) / (samplings + excess), 1.0)):
                evidence += count * (ratio - 1 - math.log(ratio)) / 2
        if evidence <= _CALMER:
            return None
        for scale, (count, squares, samplings) in enumerate(lately):
            self.weight[scale] *= count / max(self.pairs[scale], 1.0)
            self.pairs[scale] = float(count)
            self.observed[scale] = squares / max(count, 1)
            self.sampling[scale] = samplings / max(count, 1)
        return total / values

    def start_period(self) -> None:
        """The next review is of the readings from now on."""
        self.lately, self.lately_values = [_NO_PAIRS] * _SCALES, (0, 0.0)

    def interrupt(self) -> None:
        """The level has moved: pair no block from before with one from after."""
        self.position = 0

    def discount(self, trust: float) -> None:
        """Keep only this share of the evidence."""
        self.pairs = [pairs * trust for pairs in self.pairs]
        self.weight = [weight * trust for weight in self.weight]

    def allowances(self, spans: tuple[int, ...], history: int, exponent: float) -> list[float]:
        """The variance to add to each reading, for charts that sum about `spans` readings.

        `history` readings make the baseline. A chart that assumes variance V where the truth is
        T raises exp(exponent * (1 - V / T)) times its budget of false alarms.
        """
        if not self.pairs[0]:
            return [0.0] * len(spans)
        pairs, observed = np.array(self.pairs), np.array(self.observed)
        sampling = np.where(pairs > 0, self.sampling, self.sampling[0])
        anchor = max(self.observed[0], self.sampling[0])
        slow = anchor * _AT_SCALE
        # Each model comes twice: as it is, and with white noise to make up the finest scale.
        white = np.maximum(self.observed[0] - self.sampling[0] - slow[0], 0.0)
        expected = np.concatenate([slow, slow + white], axis=1) + sampling[:, None]
        deviance = pairs @ np.log(expected) + (pairs * observed) @ (1 / expected)
        log_weight = _LOG_PRIOR - deviance / 2
        log_weight -= log_weight.max()
        plausible = log_weight > -exponent - _NEGLIGIBLE
        weight = np.exp(log_weight[plausible])
        weight /= weight.sum()
        added = anchor * _at_spans(spans, history)
        truth = np.concatenate([added, added + white], axis=1)[:, plausible] + self.sampling[0]
        steepness = exponent / truth
        # Newton's method on a convex, falling function, from the left of its root.
        assumed = 1 / ((1 / truth) @ weight)
        for _ in range(_NEWTON_STEPS):
            excess = np.exp(exponent - steepness * assumed[:, None])
            total = excess @ weight
            assumed += np.log(total) * total / ((excess * steepness) @ weight)
        return [max(value - self.sampling[0], 0.0) for value in assumed.tolist()]
