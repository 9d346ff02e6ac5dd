"""Bins, predictions and means of scores, the same from a pane as from its raw scores."""

import numpy as np

from monitor.quantifiers.sample import Array

NUDGE = 2e-9  # A score this little above a bin's edge counts as on it: the rest is rounding error.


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
    if scores.shape[1] == 2:  # faster than argmax: benchmarks/method_speed.py
        second = min((scores[:, 1] > 0.5 + NUDGE) @ weights / weights.sum(), 1.0)
        return np.array([1 - second, second])
    totals = np.bincount(scores.argmax(axis=1), weights, scores.shape[1])
    return totals / totals.sum()


def mean_scores(scores: Array, weights: Array) -> Array:
    """The weighted mean of each class's score."""
    totals = weights @ scores
    return totals / totals.sum()
