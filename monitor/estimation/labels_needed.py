"""How many random labels a window needs for an interval of a given width."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from monitor.estimation.adaptive.evidence import ReferenceModel
from monitor.estimation.adaptive.log_odds import NODES, chances, intercept_for, logit
from monitor.estimation.adaptive.whole import estimate_whole
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import QuantifierSettings
from monitor.quantifiers.sample import Array, Sample
from monitor.windows.pane import Pane, join_samples

_COUNTS_TRIED = 1_000  # evenly spaced in their logarithm, so about 1% apart


def labels_needed(reference: FittedReference, window: Pane, width: float) -> int | None:
    """The uniformly drawn labels that make every class's interval this wide, as a share of 1.

    They are enough by themselves, so however the classifier drifts from one window to the next.
    Under a slow drift fewer do, as windows learn from each other. None if labelling every event
    would not do: the window is too small, or the reviewers err too often.
    """
    if not reference.adaptive:
        default = [QuantifierSettings.with_defaults("auto", "auto", {})]
        settings = replace(reference.settings, quantifiers=default)
        reference = FittedReference(settings, reference.rows, reference.file)
    samples = reference.regrouped(window.samples(), join_samples)
    known = {group: sample for group, sample in samples.items() if group in reference.groups}
    if not known:
        return None
    counts = np.unique(np.geomspace(1, window.records, _COUNTS_TRIED).round())
    volume, name = math.fsum(s.weights.sum() for s in known.values()), reference.adaptive[0]
    rates, variances = np.zeros(1), np.zeros((1, 1))
    for group, sample in known.items():
        rate, variance = _spread(reference.models[name, group], sample, counts / window.records)
        share = sample.weights.sum() / volume
        rates, variances = rates + share * rate, variances + share**2 * variance
    # The interval is nearly symmetric in log-odds, and so is longer for a rare class.
    margins = reference.models[name, group].z * np.sqrt(variances) / (rates * (1 - rates))
    widths = expit(logit(rates) + margins) - expit(logit(rates) - margins)
    enough = counts[widths.max(axis=1) <= width]
    return int(enough[0]) if len(enough) else None


def _spread(model: ReferenceModel, sample: Sample, labelled: Array) -> tuple[Array, Array]:
    """The modelled classes' rates, and their variances if these shares of events have labels."""
    (evidence,) = model.evidence([sample], [{}])
    estimate = estimate_whole(model, evidence, (), ()).estimate
    # The estimate itself may be 0, where any number of labels would seem to do.
    rate = ((estimate.lower + estimate.upper) / 2)[model.modelled]
    slope, reviewers = np.ones(len(rate)), model.reviewers
    intercept = intercept_for(evidence.shares, rate, slope)
    chance = chances(intercept, slope)
    gain = (evidence.shares * chance * (1 - chance)).sum(axis=1)
    of_label = reviewers.information(reviewers.chances(intercept, slope))[:, : len(NODES)]
    information = (evidence.shares * of_label).sum(axis=1)
    unknown = 1 / labelled[:, None] - reviewers.infallible[0]
    return rate, (unknown * gain**2 / information + rate * (1 - rate)) / evidence.size
