"""One segment that misfits while the rest of its field fits: it needs a reference of its own."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from monitor.estimation.adaptive.doubt import summed_histogram
from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.log_odds import NODES
from monitor.quantifiers.fit_check import Histogram
from monitor.quantifiers.sample import FIT_FAILS_BELOW

_CLEARLY_FITS = 10 * FIT_FAILS_BELOW
_RATES = expit(np.linspace(-12, 12, 1_201))


def odd_one_out(model: ReferenceModel, segments: Sequence[Evidence]) -> int | None:
    """The index of the only segment that fails the fit check, if the rest had the power to."""
    limit = FIT_FAILS_BELOW / len(segments)
    failed = [i for i, each in enumerate(segments) if each.fit and each.fit.pvalue < limit]
    if len(failed) != 1 or len(segments) < 2:
        return None
    rest = [each for index, each in enumerate(segments) if index != failed[0]]
    together = summed_histogram(rest, np.array([each.weight for each in rest]))
    if_alike = Histogram(segments[failed[0]].histogram.shares, together.event_share)
    actual, supposed = model.check.check_histograms([together, if_alike])
    if actual and supposed and actual.pvalue > _CLEARLY_FITS and supposed.pvalue < FIT_FAILS_BELOW:
        return failed[0]
    return None


def joined(model: ReferenceModel, segments: Sequence[Evidence]) -> Evidence:
    """These segments as one, with the rates that make their scores likeliest under label shift."""
    weights, sizes = np.array([(each.weight, each.size) for each in segments]).T
    shares = np.average([each.shares for each in segments], axis=0, weights=weights)
    rates = _RATES[(shares @ np.log1p(np.expm1(NODES)[:, None] * _RATES)).argmax(axis=1)]
    return Evidence(
        calibrated=np.average([each.calibrated for each in segments], axis=0, weights=weights),
        fit=None,
        labels={},
        balances={},
        weight=weights.sum(),
        size=weights.sum() ** 2 / (weights**2 / sizes).sum(),
        shift=model.estimate(rates, rates, rates, segments[0].shift.basis),
        histogram=summed_histogram(segments, weights),
        shares=shares,
    )
