"""Whether the classifier errs alike on two sides, and how far off their difference is if not."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from monitor.estimation.adaptive.hedging import HIDDEN_DRIFT
from monitor.estimation.difference.from_scores import Votes
from monitor.estimation.difference.interval import Interval
from monitor.estimation.difference.sides import Pair, Side
from monitor.estimation.fitted_reference import FittedReference, ReferenceGroup
from monitor.quantifiers.fit_check import Histogram
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Array, Basis

_REFITS = 2
_Z_AT_95 = 1.96
_LEAST_SIGNAL = 1e-4  # A class that is estimated at 0 still has a margin.


@dataclass(frozen=True, slots=True)
class Unlike:
    """How two sides' scores differ beyond what a change in the rates explains."""

    pvalue: float = 1.0
    misfit: float = 0.0
    """The share of one side's scores that would have to move, beyond what chance explains."""


def unlike_scores(
    reference: FittedReference, pairs: Sequence[Pair], votes: Sequence[Votes]
) -> list[Unlike]:
    """For each pair, over the reference groups that both sides have."""
    found: list[list[tuple[float, float]]] = [[] for _ in pairs]
    for name, group in reference.groups.items():
        shared = [i for i, pair in enumerate(pairs) if all(name in side.samples for side in pair)]
        if group.fit_check.impossible or not shared:
            continue
        bins = np.array([[_histogram(side, name, group) for side in pairs[i]] for i in shared])
        rates = np.array([votes[i].rates[votes[i].groups.index(name)] for i in shared])
        tested = _test(group, bins[:, :, 0], bins[:, :, 1], (rates[:, 0] - rates[:, 1]).clip(-1, 1))
        for index, pvalue, misfit in zip(shared, *tested, strict=True):
            found[index].append((pvalue, misfit * min(side.shares[name] for side in pairs[index])))
    return [
        Unlike(min(len(own) * min(own)[0], 1.0), sum(m for _, m in own)) if own else Unlike()
        for own in found
    ]


def _histogram(side: Side, name: str, group: ReferenceGroup) -> Histogram:
    known = (
        own.histogram for key, own in side.events.assessment.evidence.items() if key[1] == name
    )
    return next(known, None) or group.fit_check.histogram(side.samples[name])


def _test(group: ReferenceGroup, shares: Array, units: Array, moves: Array) -> tuple[Array, Array]:
    """Whether the difference of two histograms is a combination of the classes' own.

    Unlike the fit check, it loses no power to a small reference while the rates are alike.
    `shares` and `units` are (pairs, sides, bins), and `moves` is a first guess at the combination.
    """
    classes, sizes = group.fit_check.class_histograms, group.class_sizes[:, None]
    change, unit = shares[:, 0] - shares[:, 1], units.sum(axis=1)
    pooled = (shares * units[:, ::-1]).sum(axis=1) / unit
    # One event and one row more in each bin, so that nearly empty bins cannot fail the test.
    of_events = unit * (np.maximum(pooled, shares.mean(axis=1)) + unit)
    for _ in range(_REFITS):
        variances = of_events + moves**2 @ ((classes + 1 / sizes) / sizes)
        weighted = classes / variances[:, None]
        inverse = np.linalg.pinv(weighted @ classes.T, hermitian=True)
        moves = (inverse @ weighted @ change[..., None])[..., 0].clip(-1, 1)
    residuals = change - moves @ classes
    variances = np.maximum(variances, of_events + moves**2 @ ((classes + 1 / sizes) / sizes))
    statistic = (residuals**2 / variances).sum(axis=1) + 1e-300
    freedom = np.maximum((shares.sum(axis=1) + classes.sum(axis=0) > 0).sum(axis=1) - len(sizes), 1)
    beyond_chance = np.sqrt(np.maximum(1 - freedom / statistic, 0.0))
    return chdtrc(freedom, statistic), np.abs(residuals).sum(axis=1) / 2 * beyond_chance


def misfits_reference(pair: Pair) -> bool:
    """Whether the scores of either side contradict label shift."""
    fits = [side.events.assessment.fit for side in pair]
    failed = any(fit is not None and fit.pvalue < FIT_FAILS_BELOW for fit in fits)
    return failed or any(side.estimate.basis is Basis.HEDGED for side in pair)


def hedged(
    shifted: Interval,
    apart: Interval,
    pair: Pair,
    votes: Votes,
    unlike: Unlike,
    modelled: slice,
    z: float,
) -> Interval:
    """Label shift's interval, moved out to span the other readings of scores that have drifted.

    Those are that the scores are still calibrated, so that only part of their move is the rate's,
    and the difference of the sides' own estimates, whose intervals `apart` combines.
    """
    rates = (pair[0].estimate.prevalence + pair[1].estimate.prevalence) / 2
    noise = (votes.shares.mean(axis=1) @ (rates @ votes.variances))[modelled]
    signal = (rates * (1 - rates))[modelled]
    strength = (signal + _LEAST_SIGNAL) / (signal + _LEAST_SIGNAL + noise)
    # A drift that both sides share cancels, so only that between them counts.
    drift = HIDDEN_DRIFT * unlike.misfit * np.sqrt(noise) * z / _Z_AT_95
    if all(side.estimate.basis is Basis.HEDGED for side in pair):
        drift = np.minimum(drift, (apart.upper - apart.lower) / 2)  # They allow for it already.
    below = np.hypot(strength * (shifted.centre - shifted.lower), drift)
    above = np.hypot(strength * (shifted.upper - shifted.centre), drift)
    for centre in (strength * shifted.centre, apart.centre):
        shifted = shifted.spanning(Interval.around(centre, below, above, z))
    return shifted
