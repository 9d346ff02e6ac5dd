"""Cutting scores into bins in step with the grid, so that a pane and its raw scores agree."""

import numpy as np

from monitor.quantifiers.sample import Array

NUDGE = 2e-9
"""A score, or a grid cell's mean, this little above an edge is on it but for rounding."""


def bin_of(scores: Array, bins: int) -> Array:
    """Each score's index among equal, right-closed bins of [0, 1]."""
    scaled = scores - NUDGE
    scaled *= bins
    return scaled.astype(np.intp)  # truncation puts a score of 0 in the first bin


def predicted_classes(scores: Array) -> Array:
    """The class with the highest score in each row; the first of them in a tie."""
    if scores.shape[1] == 2:
        return (scores[:, 1] > 0.5 + NUDGE).astype(np.intp)
    return scores.argmax(axis=1)


def predicted_shares(scores: Array, weights: Array) -> Array:
    """The weighted share of each predicted class."""
    if scores.shape[1] == 2:
        second = min((scores[:, 1] > 0.5 + NUDGE) @ weights / weights.sum(), 1.0)
        return np.array([1 - second, second])
    totals = np.bincount(scores.argmax(axis=1), weights, scores.shape[1])
    return totals / totals.sum()
