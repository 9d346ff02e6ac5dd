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
        if self.pvalue >= FIT_FAILS_BELOW:
            return 0.0
        surprise = -np.log(max(self.pvalue, _LEAST_PVALUE))
        return float(ramp(surprise, -np.log(FIT_FAILS_BELOW), -np.log(_CERTAIN_BELOW)))


def own_doubt(span: Evidence) -> Doubt:
    """That of one span's own fit check."""
    return Doubt() if span.fit is None else Doubt(span.fit.pvalue, span.fit.misfit)


def pooled_doubts(model: ReferenceModel, runs: Sequence[Aged]) -> list[Doubt]:
    """Two tests of each run: a lasting drift shows in its sum, and a changing one in each span."""
    doubts, sums = [Doubt()] * len(runs), {}
    for at, spans in enumerate(runs):
        fits = [span.fit for _, span in spans if span.fit is not None]
        if len(fits) < 2:
            doubts[at] = Doubt(fits[0].pvalue, fits[0].misfit) if fits else Doubt()
            continue
        weights = _DISCOUNT ** np.array([age for age, _ in spans])
        sizes = np.array([span.size for _, span in spans])
        pvalues, misfits = np.array([(fit.pvalue, fit.misfit) for fit in fits]).T
        events = sizes[:, None] * np.array([span.shift.prevalence for _, span in spans])
        of_each = _combined_pvalue(pvalues, weights, (events / (events + model.sizes)).max(axis=1))
        doubts[at] = Doubt(of_each, float(np.sqrt(misfits**2 @ weights / weights.sum())))
        sums[at] = summed_histogram([span for _, span in spans], weights * sizes)
    of_sums = filter(None, model.check.check_histograms(list(sums.values())))
    for at, of_sum in zip(sums, of_sums, strict=True):
        pvalue, misfit = (
            min(doubts[at].pvalue, of_sum.pvalue),
            max(doubts[at].misfit, of_sum.misfit),
        )
        doubts[at] = Doubt(min(2 * pvalue, 1.0), misfit)
    return doubts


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
