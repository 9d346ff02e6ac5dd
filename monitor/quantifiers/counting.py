"""The baselines, which correct nothing: count the predictions, or average the scores."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.bins import mean_scores, predicted_classes, predicted_shares
from monitor.quantifiers.sample import Array, Estimate, Reading, Sample
from monitor.quantifiers.unmixing import Voting


class _Uncorrected(Quantifier):
    """A mean over events. Its interval is for that mean, not for the true rate."""

    @abstractmethod
    def _votes(self, scores: Array) -> Array:
        """What each event adds to each class."""

    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        """The reference only names the classes."""

    def estimate_samples(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        z = ndtri(0.5 + confidence / 2)
        return [_wilson_interval(*self._rate_and_size(sample), z) for sample in samples]

    def read_samples(self, samples: Sequence[Sample]) -> list[Reading]:
        readings = []
        for sample in samples:
            rate, size = self._rate_and_size(sample)
            smoothed = (rate * size + 0.5) / (size + 1)  # so a rate of 0 or 1 has an error
            error = np.sqrt(smoothed * (1 - smoothed) / size)
            readings.append(Reading(rate, error, sample.effective_size))
        return readings

    def voting(self, class_weights: Array) -> Voting:
        return Voting(self._votes, None)

    def _rate_and_size(self, sample: Sample) -> tuple[Array, Array]:
        """The mean vote, and the number of coin tosses whose mean would be as precise."""
        rate, size = self._prevalence(sample), sample.effective_size
        squares = sample.variance_weights @ (self._votes(sample.scores) - rate) ** 2
        variance = squares / sample.weights.sum() ** 2
        if sample.exposure:  # The most viewed items might have voted as any others do.
            spread = sample.weights @ (self._votes(sample.scores) - rate) ** 2
            variance = np.maximum(variance, spread / sample.weights.sum() / size)
        # The ones stand for an extra, extreme event, so that identical votes give a finite size.
        return rate, size * (size * rate * (1 - rate) + 1) / (size**2 * variance + 1)


class CC(_Uncorrected):
    """Classify and count: the share of events predicted as each class, with no correction.

    Forman, "Quantifying Counts and Costs via Classification" (2008).

    >>> fitted = CC().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.375, 0.625])
    """

    def _votes(self, scores: Array) -> Array:
        return np.eye(scores.shape[1])[predicted_classes(scores)]

    def _prevalence(self, sample: Sample) -> Array:
        return predicted_shares(sample.scores, sample.weights)


class PCC(_Uncorrected):
    """Probabilistic classify and count: each class's mean score, with no correction.

    Bella et al., "Quantification via Probability Estimators" (2010).

    >>> fitted = PCC().fit([0.1, 0.6, 0.6, 0.9], ["ham", "ham", "spam", "spam"])
    >>> fitted.predict([0.1] * 3 + [0.6] * 4 + [0.9])
    array([0.55, 0.45])
    """

    def _votes(self, scores: Array) -> Array:
        return scores

    def _prevalence(self, sample: Sample) -> Array:
        return mean_scores(sample.scores, sample.weights)


def _wilson_interval(rate: Array, size: Array, z: float) -> Estimate:
    pull = z**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    half_width = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    lower, upper = centre - half_width, centre + half_width
    return Estimate(rate, lower.clip(0, rate), upper.clip(rate, 1), basis=None)
