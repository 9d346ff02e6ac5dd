"""What each span's labels say of its rate: log-odds with a variance.

The labels recalibrate the scores, and the rate is the mean recalibrated score of all the span's
events. That is far more precise than the labels' own share, as the scores explain much of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.label_counts import effective_counts
from monitor.estimation.adaptive.log_odds import intercept_for, logit, mean_chance
from monitor.estimation.adaptive.reviewers import Reviewers
from monitor.quantifiers.sample import Array

# A broad prior on the intercepts, in log-odds. It only decides where each span's likelihood is
# linearised: a span with few labels is taken to be like its neighbours.
_LASTING_SD, _WANDERING_SD, _PASSING_SD = 1.5, 1.0, 0.5
_WANDER_TIME = 10.0  # window lengths
_SLOPE_SD = 0.3
_LEAST_SLOPE = 0.1
_STEPS, _LONGEST_STEP, _CLOSE_ENOUGH = 20, 2.0, 0.01
_LEAST_UNKNOWN = 1e-4  # of a span's variance is left when every event has a label
# This share of a class's events is taken to score like any event, so that labels on high scores
# alone cannot make the rate certain.
_UNSCORED_SHARE = 0.02
_LEAST_RATE = 1e-7


@dataclass(frozen=True, slots=True)
class LabelRates:
    """The axes are (span, modelled class). A span without labels has a huge variance."""

    log_odds: Array
    variances: Array
    smoothed: Array
    """Each span's rate under the broad prior, which borrows from the other spans."""
    stretch: Array
    """How far its log-odds move for each unit of intercept. The stronger the scores, the less."""
    chance_variances: Array
    """In log-odds: how far chance alone moves a span's share, given its scores."""
    intercepts: Array
    slope: Array
    moments: Array
    """Each span's `Reviewers.moments`, by which unequal weights are valued."""


def label_rates(
    model: ReferenceModel,
    ages: Array,
    spans: Sequence[Evidence],
    expected: Array,
) -> LabelRates:
    """Fit an intercept for each span, starting from the `expected` rates, and a slope for all."""
    shares = np.array([span.shares for span in spans])
    labels, reviewers = [span.labels.values() for span in spans], model.reviewers
    sizes = np.array([[span.size] for span in spans])
    slope = np.ones(shares.shape[1])
    intercepts = intercept_for(shares, expected, slope)
    moments = _label_moments(model, shares, intercepts, slope)
    trials, positives = effective_counts(labels, moments)
    intercepts, slope = _fit(reviewers, ages, trials, positives, intercepts, slope)
    # What unequal weights are worth depends on the calibration, so the fit has changed it.
    moments = _label_moments(model, shares, intercepts, slope)
    if any(own.squares is not None for sources in labels for own in sources):
        trials, positives = effective_counts(labels, moments)

    chance = reviewers.chances(intercepts, slope)
    scores, information = reviewers.derivatives(trials, positives, chance)
    score, information = scores.sum(axis=-1), information.sum(axis=-1) + 1e-12
    rates, gain = mean_chance(shares, intercepts, slope)
    spread = np.maximum(rates * (1 - rates), 1e-12)
    stretch = np.maximum(gain / spread, 1e-6)
    unknown = np.maximum(1 - reviewers.known_share(trials, sizes), _LEAST_UNKNOWN)
    return LabelRates(
        logit(rates) + stretch * score / information,
        unknown * stretch**2 / information,
        rates,
        stretch,
        stretch / spread / sizes,
        intercepts,
        slope,
        moments,
    )


def _label_moments(model: ReferenceModel, shares: Array, intercepts: Array, slope: Array) -> Array:
    """Those of one label in each span, if some of a class's events score like any."""
    chance = model.reviewers.chances(intercepts, slope)  # Each kind's cells repeat the nodes.
    rates = (shares * chance[..., : shares.shape[-1]]).sum(axis=-1, keepdims=True)
    rates = rates.clip(_LEAST_RATE, 1 - _LEAST_RATE)
    return model.reviewers.moments(chance + _UNSCORED_SHARE * (rates - chance))


def _fit(
    reviewers: Reviewers,
    ages: Array,
    trials: Array,
    positives: Array,
    intercepts: Array,
    slope: Array,
) -> tuple[Array, Array]:
    """The posterior mode by Fisher scoring. The slope turns about the node that says most."""
    spans, diagonal = len(ages), np.arange(len(ages))
    drifting = _WANDERING_SD**2 * np.exp(-np.abs(ages - ages[:, None]) / _WANDER_TIME)
    precision = np.zeros((spans + 1, spans + 1))
    precision[:-1, :-1] = np.linalg.inv(_LASTING_SD**2 + drifting + _PASSING_SD**2 * np.eye(spans))
    precision[-1, -1] = 1 / _SLOPE_SD**2
    by_cell = (trials * reviewers.information(reviewers.chances(intercepts, slope))).sum(axis=0)
    centre = (by_cell @ reviewers.nodes) / (by_cell.sum(axis=1) + 1e-12)
    centred = reviewers.nodes - centre[:, None]
    change, gradient = np.zeros((2, len(slope), spans + 1))

    def changed() -> tuple[Array, Array]:
        return intercepts + change[:, :-1].T - change[:, -1] * centre, slope + change[:, -1]

    for _ in range(_STEPS):
        chance = reviewers.chances(*changed())
        scores, information = reviewers.derivatives(trials, positives, chance)
        gradient[:, :-1], gradient[:, -1] = (
            scores.sum(axis=2).T,
            (scores * centred).sum(axis=(0, 2)),
        )
        hessian, tilted = precision[None].repeat(len(slope), axis=0), information * centred
        hessian[:, diagonal, diagonal] += information.sum(axis=2).T
        hessian[:, -1, :-1] = hessian[:, :-1, -1] = tilted.sum(axis=2).T
        hessian[:, -1, -1] += (tilted * centred).sum(axis=(0, 2))
        step = np.linalg.solve(hessian, (gradient - change @ precision)[..., None])[..., 0]
        longest = np.abs(step).max(axis=1, keepdims=True)
        change += step * _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)
        change[:, -1] = np.maximum(change[:, -1], _LEAST_SLOPE - slope)
        if longest.max() < _CLOSE_ENOUGH:
            break
    return changed()
