"""How much an audit can learn from an event: the doubt about its class."""

from collections.abc import Callable

import numpy as np

from monitor.estimation.recipe import ReferenceRows
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.sample import Array

Calibration = Callable[[Array], Array]
"""From (rows, classes) scores to each class's chance, were all classes equally common."""


def audit_calibration(rows: ReferenceRows) -> Calibration:
    """One calibration for all the reference's groups. A wrong one costs precision, not bias."""
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    auto = Auto().fit(rows.scores, rows.labels, sample_weight=weights, weight_kind="sampling")
    return auto.model_.posteriors
