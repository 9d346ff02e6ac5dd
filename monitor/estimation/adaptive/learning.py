"""The estimate with labels: models of how the label-free readings err, weighed by the labels.

There are three families. Under label shift only sampling error remains. Under drift the hedged
reading has a bias that changes with time, and with how far the readings have moved. In the third
the scores stay nearly calibrated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from monitor.estimation.adaptive.doubt import Aged, Doubt
from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.hedging import Hedge
from monitor.estimation.adaptive.jumps import Jumps, jumps_since_labels
from monitor.estimation.adaptive.label_rates import LabelRates, label_rates
from monitor.estimation.adaptive.log_odds import logit, median, ramp
from monitor.estimation.adaptive.regression import (
    Prediction,
    as_sum_of_parts,
    drift_kernels,
    independent,
    outer,
    predict,
)
from monitor.quantifiers.sample import Array, Basis, Estimate

# A model is a bias that lasts, one that wanders and each span's own noise: from negligible to
# huge, in log-odds. The last of the biases is a classifier that changed once and then held still.
_BIASES = ((0.07, 0.07), (0.2, 0.2), (0.6, 0.6), (1.4, 1.4), (1.4, 0.1))
_NOISES = (0.04, 0.15, 0.35, 0.7)
_DRIFTING = np.array([(*bias, noise) for bias in _BIASES for noise in _NOISES])
_CALIBRATED = np.array([(bias, bias, noise) for bias in (0.03, 0.1) for noise in _NOISES])
_DRIFT_TIME = 40.0  # window lengths
# Standard deviations of the bias, for each unit of log-odds by which a reading has moved.
_PER_CORRECTION, _PER_SCORE_MOVE = 1.0, 0.5
_TYPICAL_STRETCH = 0.6  # That of a middling classifier, for which the sizes above are meant.

_ODDS_OF_LABEL_SHIFT = 0.25  # for a classifier that explains half of the variance
# A passed fit check says more the more events it saw, so the odds grow with the window.
_TYPICAL_SIZE, _MOST_FOR_SIZE = 2_000, 3.0
_UNSEEN_DRIFT = 1 / 3  # the assumed share of drifts that the fit check cannot see
_SEEN_DRIFT_BETA = 0.1  # under the others, its p-value is taken to be Beta(0.1, 1): mostly tiny
_FROM_OTHER_CLASSES = 0.5  # how much their labels count when a class's models are weighed
_CAUTION = 0.01  # For the interval, the narrow models of the third family count this much.
_RARE_BELOW, _COMMON_FROM = 0.01, 0.1

_JUMP_FROM, _JUMP_AT = 3.0, 4.0  # standard deviations; smaller moves are left to the models
_MOST_JUMP = 0.95  # of the way to 0 or 1
_JUMP_ERROR = 0.2  # of its size, since the added events may not score as the reference's did
_LEAST_CHANGE, _CHANGE_PER_MOVE = 0.3, 0.6  # standard deviations, in log-odds


@dataclass(frozen=True, slots=True)
class Learned:
    """What the labels say of a window, and of the labelled spans, for its segments to share."""

    estimate: Estimate
    chance_of_drift: float
    """The chance that label shift does not hold."""
    reshaped: bool
    """Whether the window's scores have another shape than those of the labelled spans."""
    slope: Array
    intercepts: dict[float, Array]
    """By age. With the slope, they calibrate each span's scores."""
    moments: dict[float, Array]
    """By age, the `Reviewers.moments` by which unequal weights are valued."""
    in_parts: bool = False
    """Whether the window is a period, each of whose parts has its own calibration."""


class Lesson(NamedTuple):
    """What one window learns from."""

    aged: Aged
    """The window, with or without labels, and then the earlier spans that have some.

    A period comes without its labels. Its parts follow with theirs, at negative ages.
    """
    recent: Sequence[Evidence]
    hedge: Hedge
    doubt: Doubt


class _Weighed(NamedTuple):
    """One window's models, before their mixture is read."""

    prediction: Prediction
    weights: Array
    """(2, models, modelled classes): for the estimate, and for its interval."""
    lift: Array
    learned: Callable[[Estimate], Learned]


def learn(model: ReferenceModel, lessons: Sequence[Lesson]) -> list[Learned]:
    """Each by itself. Together they share their NumPy calls."""
    if not (weighed := [_weigh(model, *lesson) for lesson in lessons]):
        return []
    prediction = Prediction.joined([each.prediction for each in weighed])
    weights, cautious = np.concatenate([each.weights for each in weighed], axis=-1)
    lift = np.concatenate([each.lift for each in weighed])
    sizes = np.repeat([lesson.aged[0][1].size for lesson in lessons], len(weighed[0].lift))
    rate = (prediction.quantiles(weights, [0.5])[0] - lift).clip(0, 1)
    # The models predict the window's own share. The interval is also for the rate behind it.
    sampling_variance, half_event = 1 / (sizes * rate * (1 - rate) + 1), 0.5 / sizes
    tails = [(1 - model.confidence) / 2, (1 + model.confidence) / 2]
    lower, upper = prediction.quantiles(cautious, tails, sampling_variance)
    lower = _skewed(rate, lower - lift) - half_event
    upper = 1 - _skewed(1 - rate, 1 - upper) + half_event
    found = np.reshape([rate, lower, upper], (3, len(lessons), -1)).swapaxes(0, 1)
    return [
        each.learned(model.estimate(own[0], own[1], own[2], Basis.LABELS))
        for each, own in zip(weighed, found, strict=True)
    ]


def _weigh(
    model: ReferenceModel, aged: Aged, recent: Sequence[Evidence], hedge: Hedge, doubt: Doubt
) -> _Weighed:
    ages, spans = np.array([age for age, _ in aged], dtype=float), [span for _, span in aged]
    sizes, modelled = np.array([[span.size] for span in spans]), model.modelled
    shifts = np.array([(s.shift.prevalence, s.shift.lower, s.shift.upper) for s in spans])
    shifted, lowest, highest = shifts[..., modelled].swapaxes(0, 1)
    # From the interval's longer side, since a limit may have cut the other short.
    errors = np.maximum(highest - shifted, shifted - lowest) / model.z
    hedged = _lifted(hedge.rates(spans)[:, modelled], errors * hedge.passed_on[modelled] / 2)
    labelled = label_rates(model, ages, spans, hedged)

    lifted = _lifted(shifted, errors)
    of_shift = _sampling_kernel(model, lifted, errors, sizes)
    jumps = jumps_since_labels(model, spans, recent)
    centres, kernels = _drift_models(model, ages, spans, hedge, hedged, labelled, jumps)
    centres = np.concatenate([logit(lifted).T[None], centres])
    kernels = np.concatenate([of_shift[None], kernels])
    observed = np.flatnonzero([bool(span.labels) for span in spans])
    seen = observed, labelled.log_odds, labelled.variances
    lift, reshaped = (lifted - shifted)[0], jumps.reshaped[0]
    if in_parts := bool(ages.min() < 0):
        shares = (ages < 0) * np.array([span.weight for span in spans]) / spans[0].weight
        centres, kernels = as_sum_of_parts(centres, kernels, *seen, shares)
        # Under label shift the period's own reading counts: its parts' are each cut off at 0.
        lift, reshaped = shares @ lifted - shifted[0], shares @ jumps.reshaped
    prediction = predict(centres, kernels, *seen)
    own = prediction.log_evidence
    others = (own.sum(axis=1, keepdims=True) - own) * min(_FROM_OTHER_CLASSES, 2 / own.shape[1])
    weights = softmax(_log_priors(model, doubt, spans[0].size) + own + others, axis=1)
    # The lift was only for the logarithm's sake. It goes as far as no label has replaced it.
    lift = weights[0, 0] * lift * prediction.variances[0] / kernels[0, :, 0, 0]
    learned = partial(
        Learned,
        chance_of_drift=float(1 - weights[0, 0].mean()),
        reshaped=bool(reshaped > 0.5),
        slope=labelled.slope,
        intercepts=dict(zip(ages.tolist(), labelled.intercepts, strict=True)),
        moments=dict(zip(ages.tolist(), labelled.moments, strict=True)),
        in_parts=in_parts,
    )
    return _Weighed(prediction, weights, lift, learned)


def _drift_models(
    model: ReferenceModel,
    ages: Array,
    spans: Sequence[Evidence],
    hedge: Hedge,
    hedged: Array,
    labelled: LabelRates,
    jumps: Jumps,
) -> tuple[Array, Array]:
    """The prior means and covariances of the spans' log-odds, in the second and third family.

    A span that has jumped is an ordinary span plus the added events. A flat history cannot show
    how much of a move in the scores is real, so the models would pass on only part of it.
    """
    modelled = model.modelled
    earlier = [index for index, span in enumerate(spans) if index and span.labels] or [0]
    belief = jumps.belief(_JUMP_FROM, _JUMP_AT)
    usual = median(labelled.smoothed[earlier])
    added = jumps.added.sum(axis=1, keepdims=True)
    rise = jumps.added[:, modelled] - added * usual
    rise = rise.clip(-_MOST_JUMP * usual, _MOST_JUMP * (1 - usual))
    jumped = logit(usual + belief * rise)
    spread = 1 / (2 + 2 * np.cosh(jumped))  # p(1 - p)
    # How much of an error in the usual rate's log-odds is left after the jump.
    follows = np.minimum((1 - belief * added) * usual * (1 - usual) / spread, 1.0)

    def ordinary(rates: Array) -> Array:
        log_odds = logit(rates)
        return log_odds + belief * (median(log_odds[earlier]) - log_odds)

    means = np.array([span.calibrated for span in spans])[:, modelled]
    drifting, plain = ordinary(hedged), ordinary(means)
    calibrated = ordinary((means + hedge.offset[modelled]).clip(1e-4, 1 - 1e-4))
    centres = [jumped + follows * (each - logit(usual)) for each in (drifting, calibrated)]

    scale = outer(np.sqrt(labelled.stretch / _TYPICAL_STRETCH))
    moved = outer(_PER_SCORE_MOVE * (plain - logit(model.prior[modelled])))
    corrected = outer(_PER_CORRECTION * (drifting - plain))
    kernels = np.concatenate(
        [
            drift_kernels(ages, _DRIFTING, _DRIFT_TIME) * scale + moved + corrected,
            drift_kernels(ages, _CALIBRATED, _DRIFT_TIME) * scale + moved,
        ]
    )
    error = np.clip(_JUMP_ERROR * belief * rise / spread, -1, 1)
    undecided = belief * (1 - belief) * (logit(usual + rise) - logit(usual)) ** 2
    own = independent(labelled.chance_variances + error**2 + undecided)
    # After a change of shape the old bias may no longer apply, and the rate may not have moved.
    moves = np.abs(centres[0] - median(centres[0][earlier]))
    changed = outer(jumps.reshaped[:, None] * (_LEAST_CHANGE + _CHANGE_PER_MOVE * moves))
    repeats = len(_DRIFTING), len(_CALIBRATED)
    centres_by_model = np.repeat([each.T for each in centres], repeats, axis=0)
    return centres_by_model, kernels * outer(follows) + outer(error) + own + changed


def _log_priors(model: ReferenceModel, doubt: Doubt, size: float) -> Array:
    """(2, models, 1): for the estimate, and for its interval.

    The stronger the classifier, the less a drift can harm label shift. The weaker it is, the more
    its scores depend on the circumstances and not on the class, so that they stay calibrated.
    """
    strength = model.strength.mean()
    seen = _SEEN_DRIFT_BETA * max(doubt.pvalue, 1e-12) ** (_SEEN_DRIFT_BETA - 1)
    shift = _ODDS_OF_LABEL_SHIFT * strength / (1 - strength)
    shift *= min(size / _TYPICAL_SIZE, _MOST_FOR_SIZE)
    shift /= _UNSEEN_DRIFT + (1 - _UNSEEN_DRIFT) * seen
    drifting = np.full(len(_DRIFTING), strength / len(_DRIFTING))
    quiet = 1 / _CALIBRATED[:, -1]
    calibrated = (1 - strength) * quiet / quiet.sum()
    cautious = np.full(len(_CALIBRATED), _CAUTION * (1 - strength) / len(_CALIBRATED))
    return np.log([[shift, *drifting, *calibrated], [shift, *drifting, *cautious]])[..., None]


def _skewed(rate: Array, lower: Array) -> Array:
    """A rare class's lower bound, moved from the log scale to the square root's, as for a count.

    Labels without a positive cannot rule out 0, but a normal error in log-odds always does.
    """
    distance = np.log(np.maximum(rate, 1e-12) / np.maximum(lower, 1e-12))
    move = np.minimum(rate * np.maximum(1 - distance / 2, 0.0) ** 2 - lower, 0.0)
    return lower + move * (1 - ramp(rate, _RARE_BELOW, _COMMON_FROM))


def _lifted(rates: Array, errors: Array) -> Array:
    """Rates moved off 0 and 1 by up to half their error: the log-odds say little so near."""
    errors = np.minimum(errors, 0.5)
    own, rest = (rate + np.hypot(rate, errors) + 1e-9 for rate in (rates, 1 - rates))
    return own / (own + rest)


def _sampling_kernel(model: ReferenceModel, rates: Array, errors: Array, sizes: Array) -> Array:
    """The error of label shift's log-odds. The part that is the reference's is in every span."""
    rows, spread = model.sizes[model.modelled], rates * (1 - rates)
    of_rest = (1 - rates) ** 2 / (model.sizes.sum() - rows)
    parts = np.array(np.broadcast_arrays(1 / sizes, rates**2 / rows, of_rest))
    own, of_class, of_rest = np.minimum(errors / spread, 2.0) ** 2 * parts / parts.sum(axis=0)
    # `errors` include the chance by which a span's share differs from its rate.
    own = np.maximum(own - 1 / (sizes * spread), own * (1 - model.strength[model.modelled]) / 2)
    return independent(own + 1e-9) + outer(np.sqrt(of_class)) + outer(np.sqrt(of_rest))
