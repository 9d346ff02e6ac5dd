"""How wide an interval would be on events that score as the reference does."""

import numpy as np

from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import ReferenceRows
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.sample import Array, Sample

MIN_SHARE = 1e-4
"""Keeps a weight above zero on the rows of a class that the events seem to lack."""
_ENDLESS = 1e8  # events, whose own error is nothing beside any reference's


def expected_widths(
    quantifier: Quantifier, rows: ReferenceRows, rates: Array, events: float, confidence: float
) -> Array:
    """Each class's, for so many events with these rates."""
    row_weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    weights = (events * rates / np.bincount(rows.labels, row_weights))[rows.labels] * row_weights
    [estimate] = quantifier.estimate_samples([Sample(rows.scores, weights, weights)], confidence)
    return estimate.upper - estimate.lower


def narrowest_widths(reference: FittedReference, quantifier: str, rates: Array) -> Array:
    """Each class's with endless events, so from the reference's error alone.

    With `reference_by`, the groups are taken to be as common as in the reference.
    """
    rates, squares = rates.clip(MIN_SHARE), np.zeros(len(rates))
    for group in reference.groups:
        own = reference.rows.groups == group
        fitted, rows = reference.quantifier(quantifier, group), reference.rows.where(own)
        widths = expected_widths(
            fitted, rows, rates / rates.sum(), _ENDLESS, reference.settings.confidence
        )
        squares += (own.mean() * widths) ** 2
    return np.sqrt(squares)
