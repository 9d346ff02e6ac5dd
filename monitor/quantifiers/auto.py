"""The default quantifier."""

from collections.abc import Sequence

import numpy as np

from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.calibration import fit_calibration
from monitor.quantifiers.sample import Array, Estimate, Reading, Sample
from monitor.quantifiers.unmixing import Unmixing


class Auto(Quantifier):
    """Calibrate the scores, then adjust their mean by the classes' means on the reference."""

    def _fit_scores(self, scores: Array, labels: Array, weights: Array) -> None:
        self.calibration_ = fit_calibration("bcts", scores, labels, weights)
        self.unmixing_ = Unmixing.of(self.calibration_(scores), labels, weights)

    def _prevalence(self, sample: Sample) -> Array:
        rate = np.maximum(self.read_samples([sample])[0].rate, 1e-300)
        return rate / rate.sum()

    def estimate_samples(self, samples: Sequence[Sample], confidence: float) -> list[Estimate]:
        estimates = []
        for sample in samples:
            point = self._prevalence(sample)
            lower, upper = self.unmixing_.bounds(
                sample, self.calibration_(sample.scores), confidence
            )
            estimates.append(Estimate(point, np.minimum(lower, point), np.maximum(upper, point)))
        return estimates

    def read_samples(self, samples: Sequence[Sample]) -> list[Reading]:
        return [self.unmixing_.read(sample, self.calibration_(sample.scores)) for sample in samples]
