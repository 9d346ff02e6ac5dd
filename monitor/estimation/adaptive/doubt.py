"""How strongly the fit check, pooled over a window and those before it, contradicts label shift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.log_odds import ramp
from monitor.quantifiers.fit_check import Histogram
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Array

Aged = Sequence[tuple[float, Evidence]]
"""Spans, newest first, each with how many window lengths before the window's end it ends."""

_DISCOUNT = 0.95  # for each window length, so that a mended classifier is trusted again
_CERTAIN_BELOW = FIT_FAILS_BELOW / 100
_LEAST_PVALUE = 1e-300


@dataclass(frozen=True, slots=True)
class Doubt:
    pvalue: float = 1.0
    misfit: float = 0.0
    """The share of the scores that no mix of the classes explains, in a typical span."""

    @property
    def level(self) -> float:
        """0 until the check fails, and 1 once chance is out of the question."""
        surprise = -np.log(max(self.pvalue, _LEAST_PVALUE))
        return float(ramp(surprise, -np.log(FIT_FAILS_BELOW), -np.log(_CERTAIN_BELOW)))


def pooled_doubt(model: ReferenceModel, spans: Aged) -> Doubt:
    """Two tests: a lasting drift shows in the spans' sum, and a changing one in each span."""
    fits = [span.fit for _, span in spans if span.fit is not None]
    if len(fits) < 2:
        return Doubt(fits[0].pvalue, fits[0].misfit) if fits else Doubt()
    weights = _DISCOUNT ** np.array([age for age, _ in spans])
    sizes = np.array([span.size for _, span in spans])
    pvalues, misfits = np.array([(fit.pvalue, fit.misfit) for fit in fits]).T
    rates = np.array([span.shift.prevalence for _, span in spans])
    events = sizes[:, None] * rates
    of_each = _combined_pvalue(pvalues, weights, (events / (events + model.sizes)).max(axis=1))
    summed = summed_histogram([span for _, span in spans], weights * sizes)
    (of_sum,) = filter(None, model.check.check_histograms([summed]))
    typical = float(np.sqrt(np.average(misfits**2, weights=weights)))
    return Doubt(min(2 * min(of_each, of_sum.pvalue), 1.0), max(typical, of_sum.misfit))


def _combined_pvalue(pvalues: Array, weights: Array, shared: Array) -> float:
    """Fisher's method, with Brown's correction: `shared` of each test's error is the reference's.

    Without it, one slightly unlucky reference would fail a long enough run of windows.
    """
    statistic = -2 * weights @ np.log(np.maximum(pvalues, _LEAST_PVALUE))
    common = weights * shared
    scale = (weights @ weights + common.sum() ** 2 - common @ common) / weights.sum()
    return float(chdtrc(2 * weights.sum() / scale, statistic / scale))


def summed_histogram(spans: Sequence[Evidence], weights: Array) -> Histogram:
    """The histogram of all these spans' events, with each span given that weight in all."""
    shares, units = map(np.array, zip(*(span.histogram for span in spans), strict=True))
    weights = weights / weights.sum()
    padded = shares + units  # so that an empty bin has a unit too
    return Histogram(weights @ shares, weights**2 @ (units * padded) / (weights @ padded))
