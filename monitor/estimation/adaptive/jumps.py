"""Whether a window is its usual self plus more of one class, as in a campaign.

This compares a stream with its own past, so it holds however far that has drifted from the
reference. Both hedging and learning from labels would otherwise pass on only part of a spike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.log_odds import median, ramp
from monitor.quantifiers.sample import Array

_FEWEST_SPANS = 4  # Fewer say too little of what is usual.
_FEWEST_EVENTS = 20  # A smaller span's histogram is mostly chance.
_PADDING = 0.02  # of the classes' mean histogram, so that no bin is taken to be impossible
# Scores that change more than chance explains also change more at times than they usually do.
_MOST_INFLATION = 3.0
_RESHAPED_FROM, _RESHAPED_AT = 4.0, 8.0  # times the usual dispersion
_BEYOND_CHANCE = 1.5, 4.0  # times the variance that chance explains
_SKEWED_BELOW = 150  # events; a smaller span's counts stray far more often than a normal would
_MAD_TO_SD = 1.4826


@dataclass(frozen=True, slots=True)
class Jumps:
    """For each span: the class that it has most clearly gained, or lost."""

    added: Array
    """(spans, classes): the share of the span that is extra events of that class. Others are 0."""
    scores: Array
    """How many standard deviations that is, discounted if the rest of the scores moved too."""
    reshaped: Array
    """From 0 to 1: how clearly its scores have changed in a way that no class explains."""

    @classmethod
    def of(cls, fitted: "Departures", variance: Array, noise: Array, falls: bool) -> "Jumps":
        """`variance` is that of `added` in an ordinary span, and `noise` its dispersion.

        With `falls`, a span may also have lost events of a class.
        """
        scores = fitted.added / np.sqrt(variance * np.maximum(fitted.dispersion / noise, 1.0))
        scores = np.abs(scores) if falls else scores
        clearest = scores.argmax(axis=1)[:, None] == np.arange(scores.shape[1])
        reshaped = ramp((fitted.mixed_dispersion / noise).min(axis=1), _RESHAPED_FROM, _RESHAPED_AT)
        return cls(fitted.added.clip(-1.0 * falls, 1) * clearest, scores.max(axis=1), reshaped)

    @classmethod
    def none(cls, spans: int, classes: int) -> "Jumps":
        return cls(np.zeros((spans, classes)), np.zeros(spans), np.zeros(spans))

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
    mixed_dispersion: Array
    """The same, allowing for the noise that the added events bring to their bins."""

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
        gains = added[..., None] * directions
        left = (residuals[:, None] - gains) ** 2 / max(used.sum() - 2, 1)
        mixed = left / np.maximum(1 + gains * scales, 1.0)
        return cls(added, information, left.sum(axis=-1), mixed.sum(axis=-1))


def jumps_in_recent(model: ReferenceModel, spans: Sequence[Evidence]) -> Jumps:
    """Compare each span with the median of all but the first."""
    usual = _large(spans[1:])
    if len(usual) < _FEWEST_SPANS:
        return Jumps.none(len(spans), len(model.classes))
    past, fitted = (_departures(model, each, usual) for each in (usual, spans))
    noise = np.maximum(median(past.dispersion), 1 / _sizes(spans))
    # The histograms' noise is known well but is not all of it. The spread of the past `added` is
    # all of it, but from few spans. So the two count alike.
    variance = (noise / fitted.information + _spread(past) ** 2) / 2
    return Jumps.of(fitted, variance, noise, falls=False)


def jumps_since_labels(
    model: ReferenceModel, spans: Sequence[Evidence], recent: Sequence[Evidence]
) -> Jumps:
    """As `jumps_in_recent`, but stricter, and with falls.

    If few spans have labels, the `recent` ones show how much the scores usually vary.
    """
    if not (labelled := _large([span for span in spans[1:] if span.labels])):
        return Jumps.none(len(spans), len(model.classes))
    fitted = _departures(model, spans, labelled)
    usual = labelled if len(labelled) >= _FEWEST_SPANS else _large(recent)
    noise = 1 / _sizes(spans) + 1 / _sizes(labelled).sum()
    if len(usual) < _FEWEST_SPANS:
        # Nothing shows what is usual, so only a jump that leaves the shape alone is believed.
        jumps = Jumps.of(fitted, _MOST_INFLATION * noise / fitted.information, noise, falls=True)
        return replace(jumps, scores=jumps.scores * (jumps.reshaped == 0))
    past = _departures(model, usual, usual)
    noise = np.maximum(median(past.dispersion), noise)
    inflation = median(past.dispersion * _sizes(usual)).clip(1.0, _MOST_INFLATION)
    by_chance = noise / fitted.information
    variance = inflation * np.maximum(by_chance, _spread(past) ** 2)
    # A few spans' spread is itself noisy. Near what chance explains, it is taken to be just that.
    variance = by_chance + (variance - by_chance) * ramp(variance / by_chance, *_BEYOND_CHANCE)
    variance *= 1 + _SKEWED_BELOW / _sizes(spans)
    return Jumps.of(fitted, variance, noise, falls=True)


def _large(spans: Sequence[Evidence]) -> list[Evidence]:
    return [span for span in spans if span.size >= _FEWEST_EVENTS]


def _sizes(spans: Sequence[Evidence]) -> Array:
    return np.array([[span.size] for span in spans])


def _departures(
    model: ReferenceModel, spans: Sequence[Evidence], usual: Sequence[Evidence]
) -> Departures:
    baseline = median(np.array([span.histogram.shares for span in usual])) + 1e-12
    histograms = np.array([span.histogram.shares for span in spans])
    return Departures.of(model, histograms, baseline / baseline.sum())


def _spread(past: Departures) -> Array:
    return _MAD_TO_SD * median(np.abs(past.added))
