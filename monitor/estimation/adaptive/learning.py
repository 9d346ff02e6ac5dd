"""The estimate with labels: models of how the label-free readings err, weighed by the labels.

One model is label shift, under which only sampling error remains. In the others the hedged reading
has a bias that drifts, and that may depend on how far the readings have moved.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from monitor.estimation.adaptive.doubt import Aged, Doubt
from monitor.estimation.adaptive.evidence import ReferenceModel
from monitor.estimation.adaptive.hedging import Hedge
from monitor.estimation.adaptive.jumps import find_jumps
from monitor.estimation.adaptive.label_rates import label_rates
from monitor.estimation.adaptive.log_odds import logit
from monitor.estimation.adaptive.regression import drift_kernels, independent, outer, predict
from monitor.quantifiers.sample import Array, Basis, Estimate

P = dict(
    sig=(0.1, 0.3, 0.9, 2.0),
    ell=(5, 25, 125),
    noi=(0.04, 0.15, 0.6),
    b1m=0.0,
    b1s=1.0,
    b2s=0.5,
    b2m=0.0,
    j0=3.0,
    j1=6.0,
    js=0.3,
    p0=0.3,
    unseen=1 / 3,
    tie=0.0,
    sharp=1.0,
    pt=1.0,
    pc=0.5,
    csig=(0.05, 0.2),
    cell=(25,),
    cnoi=(0.04, 0.15, 0.6),
    c2s=0.3,
    med=0,
    pw=1,
    ps=1e-9,
    off=1,
    hl=1,
    norm=0,
    mx=1,
    gam=0.5,
    gt=1,
    lift=0.5,
    ne=0.0,
    ssig=(0.1, 0.5),
    sell=(25,),
    snoi=(0.05, 0.25),
    sc=1.0,
    s2s=0.2,
    temper=1.0,
    ic=0.05,
)
_SEEN_DRIFT_BETA = 0.1


@dataclass(frozen=True, slots=True)
class Learned:
    """What the labels say of a window, and of the labelled spans, for its segments to share."""

    estimate: Estimate
    doubt: float
    """The chance that label shift does not hold."""
    slope: Array
    intercepts: dict[float, Array]
    """By age. With the slope, they calibrate each span's scores."""


def learn(model: ReferenceModel, aged: Aged, hedge: Hedge, doubt: Doubt) -> Learned:
    """`aged` is the window, with or without labels, and then the earlier spans that have some."""
    ages, spans = np.array([age for age, _ in aged], dtype=float), [span for _, span in aged]
    sizes, kept = np.array([[span.size] for span in spans]), model.modelled
    errors = np.array([model.standard_errors(span.shift) for span in spans])[:, kept]
    shifted = np.array([span.shift.prevalence for span in spans])[:, kept]
    hedged = lifted(
        hedge.rates(spans)[:, kept],
        P["lift"] * errors * (1 - P["hl"] * hedge.level * (1 - model.strength[kept])),
    )
    calibrated = logit(np.array([span.calibrated for span in spans])[:, kept])
    labelled = label_rates(model, ages, spans, hedged)

    # Label shift.
    centre = lifted(shifted, errors)
    shift_kernel = _sampling_kernel(model, centre, errors, sizes)

    # Drift.
    jumps = find_jumps(model, spans, slice(1, None), P["mx"])
    belief = jumps.belief(P["j0"], P["j1"])
    usual = np.median(labelled.smoothed, axis=0)
    added = jumps.added[:, kept]
    jumped = (1 - jumps.added.sum(axis=1, keepdims=True)) * usual + added
    jump = belief * (logit(jumped) - logit(usual))

    def steady(x):
        return x + belief * (np.median(x, axis=0) - x)

    h, m = steady(logit(hedged)), steady(calibrated)
    f1, f2 = h - m, m - logit(model.prior[kept])
    if P["ne"]:
        nv = (
            np.minimum(errors / (hedged * (1 - hedged)), 2.0) ** 2
            * (1 - hedge.level * (1 - model.strength[kept])) ** 2
        )
        f1 = f1 / (1 + nv / P["ne"] ** 2)
        h = m + f1
    drift_centre = h + P["b1m"] * f1 + P["b2m"] * f2 + jump
    common = outer(P["b1s"] * f1) + outer(P["b2s"] * f2) + outer(P["js"] * jump)
    common += independent(
        labelled.chance_variances
        + (P["js"] * jump) ** 2
        + belief * (1 - belief) * (logit(jumped) - logit(usual)) ** 2
    )
    stretch = labelled.chance_variances * sizes * labelled.smoothed * (1 - labelled.smoothed)
    if not P["gt"]:
        stretch = np.ones_like(stretch) * (1 - model.strength[kept])
    SC = outer((stretch / 0.6) ** P["gam"])
    drifts = np.array(list(product(P["sig"], P["ell"], P["noi"])))
    kernels = np.concatenate([shift_kernel[None], drift_kernels(ages, drifts) * SC + common])
    centres = np.array([logit(centre).T, *[drift_centre.T] * len(drifts)])
    mc = steady(
        logit(np.array([span.calibrated for span in spans]) + P["off"] * hedge.offset)[
            :, kept
        ].clip(-9, 9)
    )
    cal = np.array(list(product(P["csig"], P["cell"], P["cnoi"])))
    extra = (
        outer(P["js"] * jump)
        + independent(
            labelled.chance_variances
            + (P["js"] * jump) ** 2
            + belief * (1 - belief) * (logit(jumped) - logit(usual)) ** 2
        )
        + outer(P["c2s"] * f2)
    )
    kernels = np.concatenate([kernels, drift_kernels(ages, cal) * SC + extra])
    centres = np.concatenate([centres, [(mc + jump).T] * len(cal)])
    st = np.array(list(product(P["ssig"], P["sell"], P["snoi"])))
    kernels = np.concatenate(
        [
            kernels,
            drift_kernels(ages, st)
            + extra
            + P["sc"] ** 2
            + outer(P["s2s"] * (m - np.median(m, axis=0))),
        ]
    )
    centres = np.concatenate([centres, [(np.median(h, axis=0) + jump).T] * len(st)])
    pc = P["pc"] * (1 - model.strength.mean()) ** P["pw"]
    ps = P["ps"] * (1 - model.strength.mean()) ** P["pw"]
    observed = np.flatnonzero([bool(span.labels) for span in spans])
    prediction = predict(centres, kernels, observed, labelled.log_odds, labelled.variances)

    seen = _SEEN_DRIFT_BETA * max(doubt.pvalue, 1e-12) ** (_SEEN_DRIFT_BETA - 1)
    odds = P["p0"] / (1 - P["p0"]) / (P["unseen"] + (1 - P["unseen"]) * seen)
    prior = np.log(
        [
            odds,
            *[(1 - pc - ps) / len(drifts)] * len(drifts),
            *[pc / len(cal)] * len(cal),
            *[ps / len(st)] * len(st),
        ]
    )[:, None]
    evidence = prediction.log_evidence
    evidence = evidence + P["tie"] * (evidence.sum(axis=1, keepdims=True) - evidence)
    weights = softmax(prior + evidence, axis=0)
    # The lift was only for the logarithm's sake. It goes as far as no label has replaced it.
    unlift = (centre - shifted)[0] * prediction.variances[0] / shift_kernel[:, 0, 0]
    pw = weights.copy()
    pw[0] *= P["pt"]
    pw /= pw.sum(axis=0)
    a, b = pw[0] ** P["sharp"], (1 - pw[0]) ** P["sharp"]
    pw[1:] *= b / (a + b) / np.maximum(1 - pw[0], 1e-300)
    pw[0] = a / (a + b)
    rate = prediction.rate(pw) - pw[0] * unlift
    pr = prior.copy()
    pr[1 + len(drifts) :] += np.log(P["ic"])
    weights = softmax(pr + P["temper"] * evidence, axis=0)
    lower, upper = prediction.bounds(weights, model.confidence)
    if P["med"]:
        rate = prediction.bounds(pw, 0.0)[0] - pw[0] * unlift
    if P["norm"] and len(rate) > 1:
        wv = (upper - lower) ** 2
        rate = rate + (1 - rate.sum()) * wv / wv.sum()
    half_event = 0.5 / sizes[0]
    estimate = model.estimate(rate, lower - half_event, upper + half_event, Basis.LABELS)
    intercepts = dict(zip(ages.tolist(), labelled.intercepts, strict=True))
    return Learned(estimate, float(1 - pw[0].mean()), labelled.slope, intercepts)


def lifted(rates: Array, errors: Array) -> Array:
    """Rates moved off 0 and 1 by up to half their error: the log-odds say little so near."""
    errors = np.minimum(errors, 0.5)
    own, rest = (rate + np.hypot(rate, errors) + 1e-9 for rate in (rates, 1 - rates))
    return own / (own + rest)


def _sampling_kernel(model: ReferenceModel, rates: Array, errors: Array, sizes: Array) -> Array:
    """The error of label shift's log-odds. The part that is the reference's is in every span."""
    rows = model.sizes[model.modelled]
    parts = np.array(
        [rates * 0 + 1 / sizes, rates**2 / rows, (1 - rates) ** 2 / (model.sizes.sum() - rows)]
    )
    total = np.minimum(errors / (rates * (1 - rates)), 2.0) ** 2
    own, of_class, of_rest = total * parts / parts.sum(axis=0)
    return independent(own + 1e-9) + outer(np.sqrt(of_class)) + outer(np.sqrt(of_rest))
