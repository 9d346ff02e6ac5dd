"""The baselines, which correct nothing: count the predictions, or average the scores."""

from abc import abstractmethod
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.bins import predicted_classes, predicted_shares
from monitor.quantifiers.sample import Array, Estimate, Reading, Sample


class _Uncorrected(Quantifier):
    """A mean over events. Its interval is for that mean, not for the true rate."""

    @abstractmethod
    def _votes(self, scores: Array) -> Array:
        """What each event adds to each class."""

    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        """The reference only names the classes."""

    def estimate_samples(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        z = NormalDist().inv_cdf(0.5 + confidence / 2)
        return [_wilson(*self._rate_and_size(sample), z) for sample in samples]

    def read_samples(self, samples: Sequence[Sample]) -> list[Reading]:
        readings = []
        for sample in samples:
            rate, size = self._rate_and_size(sample)
            inner = (rate * size + 0.5) / (size + 1)  # no error of zero at a rate of 0 or 1
            error = np.sqrt(inner * (1 - inner) / size)
            readings.append(Reading(rate, error, sample.effective_size))
        return readings

    def _rate_and_size(self, sample: Sample) -> tuple[Array, Array]:
        """The mean vote, and the number of coin tosses whose mean would be as precise."""
        rate, size = self._prevalence(sample), sample.effective_size
        squares = sample.variance_weights @ (self._votes(sample.scores) - rate) ** 2
        variance = squares / sample.weights.sum() ** 2
        # One more event, as far off as can be, keeps equal votes from claiming certainty.
        return rate, size * (size * rate * (1 - rate) + 1) / (size**2 * variance + 1)


class CC(_Uncorrected):
    """Classify and count: the share of events predicted as each class (Forman, 2008).

    >>> CC().fit([0.1, 0.6, 0.4, 0.9], [0, 0, 1, 1]).predict([0.2, 0.3, 0.4, 0.8])
    array([0.75, 0.25])
    """

    def _votes(self, scores: Array) -> Array:
        return np.eye(scores.shape[1])[predicted_classes(scores)]

    def _prevalence(self, sample: Sample) -> Array:
        return predicted_shares(sample.scores, sample.weights)


class PCC(_Uncorrected):
    """Probabilistic classify and count: the mean score (Bella et al., 2010).

    >>> PCC().fit([0.1, 0.6, 0.4, 0.9], [0, 0, 1, 1]).predict([0.2, 0.3, 0.3, 0.8])
    array([0.6, 0.4])
    """

    def _votes(self, scores: Array) -> Array:
        return scores

    def _prevalence(self, sample: Sample) -> Array:
        totals = sample.weights @ sample.scores
        return totals / totals.sum()


def _wilson(rate: Array, size: Array, z: float) -> Estimate:
    pull = z**2 / size
    centre = (rate + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return Estimate(rate, np.clip(centre - reach, 0, rate), np.clip(centre + reach, rate, 1))
