"""Scores of simulated classifiers."""

import numpy as np
from scipy.special import softmax

from monitor.quantifiers.registry import METHODS

EVERY_METHOD = list(METHODS)
CORRECTED = [name for name in METHODS if name not in ("cc", "pcc")]


def scores_of(random, labels, classes=2, separation=2.0):
    """(rows, classes) posteriors, calibrated for classes of equal size."""
    features = separation * np.eye(classes)[labels] + random.normal(size=(len(labels), classes))
    return softmax(separation * features, axis=1)


def reference(random, rows_per_class=400, classes=2, separation=2.0):
    labels = np.repeat(np.arange(classes), rows_per_class)
    return scores_of(random, labels, classes, separation), labels


def window(random, shares, events=2_000, separation=2.0):
    return scores_of(random, random.choice(len(shares), events, p=shares), len(shares), separation)


def review_queue(random, shares=(0.98, 0.02), rows=500, separation=2.0):
    """As many flagged rows as others from a stream, and one over each row's chance."""
    labels = random.choice(len(shares), 40 * rows, p=shares)
    scores = scores_of(random, labels, len(shares), separation)
    strata = [np.flatnonzero((scores[:, 0] < 0.5) == flagged) for flagged in (True, False)]
    chosen = np.concatenate([stratum[:rows] for stratum in strata])
    weights = np.repeat([len(stratum) / rows for stratum in strata], rows)
    return scores[chosen], labels[chosen], weights
