"""A window's histogram of scores beside the nearest mixture of the reference's classes."""

from dataclasses import dataclass

import numpy as np
import scipy

from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.sample import Array
from monitor.quantifiers.simplex import NNLS_STEPS
from monitor.windows.pane import Pane

# A bin's variance is about its share of the window. Adding this much of its share of the
# reference keeps a bin that is empty in the window from outweighing all the others.
_REFERENCE_WEIGHT = 0.1
_LEAST_VARIANCE = 1e-9  # for a bin that is empty in both


@dataclass(frozen=True, slots=True)
class ScoreMixture:
    """Two histograms over the same bins, both as shares of the window."""

    group: str | None
    """With `reference_by`, the commonest value. Each group has its own bins, so one is shown."""
    bins: list[str]
    observed: Array
    by_class: Array  # (classes, bins). Its sum over the classes is the mixture.


def nearest_mixture(reference: FittedReference, window: Pane) -> ScoreMixture | None:
    """None if the window has no estimate.

    The classes are mixed at the rates that fit best, not at a quantifier's estimate: that of an
    uncorrected quantifier would make a good fit look bad.
    """
    grouped = reference.by_group(window)
    if not grouped.samples:
        return None
    _, group = max(zip(grouped.weights, grouped.samples, strict=True))
    check, ones = reference.groups[group].fit_check, np.ones(len(reference.settings.classes))
    bins, observed, by_class = check.histograms(grouped.samples[group], ones)
    rates = _nearest_rates(observed, by_class)
    return ScoreMixture(group or None, bins, observed, rates[:, None] * by_class)


def _nearest_rates(observed: Array, by_class: Array) -> Array:
    """Non-negative least squares, with each bin weighted by the inverse of its variance."""
    scale = 1 / np.sqrt(observed + _REFERENCE_WEIGHT * by_class.mean(axis=0) + _LEAST_VARIANCE)
    rates, _ = scipy.optimize.nnls(
        (by_class * scale).T, observed * scale, maxiter=NNLS_STEPS * len(by_class)
    )
    return rates / (rates.sum() or 1.0)
