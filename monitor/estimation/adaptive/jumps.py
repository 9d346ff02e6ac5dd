"""Whether a window is its usual self plus more of one class, as in a campaign.

This compares a stream with its own past, so it holds however far that has drifted from the
reference. Both hedging and learning from labels would otherwise pass on only part of a spike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.log_odds import ramp
from monitor.quantifiers.sample import Array

_FEWEST_SPANS = 4  # Fewer say too little of what is usual.
_FEWEST_EVENTS = 20  # A smaller span's histogram is mostly chance.
_PADDING = 0.1  # of the classes' mean histogram, so that no bin is taken to be impossible
# Scores that change more than chance explains also change more at times than they usually do.
_MOST_INFLATION = 3.0
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, slots=True)
class Jumps:
    """For each span: the class that it has most clearly gained."""

    added: Array
    """(spans, classes): the share of the span that is extra events of that class. Others are 0."""
    scores: Array
    """How many standard deviations that is, discounted if the rest of the scores moved too."""

    def rates(self, usual: Array) -> Array:
        """(spans, classes): the usual rates with each span's extra events."""
        return (1 - self.added.sum(axis=1, keepdims=True)) * usual + self.added

    def belief(self, start: float, end: float) -> Array:
        return ramp(self.scores, start, end)[:, None]


@dataclass(frozen=True, slots=True)
class Departures:
    """Histograms, each fitted as a baseline plus one class. The axes are (histogram, class)."""

    added: Array
    information: Array
    """That of one event about `added`."""
    dispersion: Array
    """What is left unexplained, in chi-squared for each event and degree of freedom."""

    @classmethod
    def of(cls, model: ReferenceModel, histograms: Array, baseline: Array) -> "Departures":
        classes = model.check.class_histograms
        variances = baseline + _PADDING * classes.mean(axis=0)
        used = variances > 0
        scales = 1 / np.sqrt(variances[used])
        directions = (classes - baseline)[:, used] * scales
        residuals = (histograms - baseline)[:, used] * scales
        information = (directions**2).sum(axis=1) + 1e-12
        added = residuals @ directions.T / information
        left = (residuals**2).sum(axis=1, keepdims=True) - added**2 * information
        return cls(added, information, np.maximum(left, 0.0) / max(used.sum() - 2, 1))


def find_jumps(model: ReferenceModel, spans: Sequence[Evidence], cautious: bool) -> Jumps:
    """Compare each span with the median of all but the first."""
    sizes = np.array([span.size for span in spans])
    usual = np.arange(1, len(spans))
    usual = usual[sizes[usual] >= _FEWEST_EVENTS]
    if len(usual) < _FEWEST_SPANS:
        return Jumps(np.zeros((len(spans), len(model.classes))), np.zeros(len(spans)))
    histograms = np.array([span.histogram.shares for span in spans])
    baseline = np.median(histograms[usual], axis=0) + 1e-12
    fitted = Departures.of(model, histograms, baseline / baseline.sum())
    # The histograms' noise is known well but is not all of it. The spread of the past `added` is
    # all of it, but from few spans. So the two count alike, or the larger if `cautious`.
    noise = np.maximum(np.median(fitted.dispersion[usual], axis=0), 1 / sizes[:, None])
    spread = _MAD_TO_SD * np.median(np.abs(fitted.added[usual]), axis=0)
    variance = (noise / fitted.information + spread**2) / 2
    if cautious:
        restless = np.median(fitted.dispersion[usual] * sizes[usual, None], axis=0)
        variance = np.maximum(noise / fitted.information, spread**2)
        variance *= np.clip(restless, 1.0, _MOST_INFLATION)
    scores = fitted.added / np.sqrt(variance * np.maximum(fitted.dispersion / noise, 1.0))
    clearest = scores.argmax(axis=1)[:, None] == np.arange(len(model.classes))
    return Jumps(fitted.added.clip(0, 1) * clearest, scores.max(axis=1))
