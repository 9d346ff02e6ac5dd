"""A reference whose rows were sampled with unequal chances, as from a review queue.

Each row is one draw, and its weight is one over its chance. Only the weights' ratios matter.
"""

import numpy as np

from monitor.quantifiers.sample import Array

# Two classes' weights count as alike until more neighbouring rows than this say otherwise.
_PAIRS_ASSUMED_ALIKE = 4


def scaled(weights: Array) -> Array:
    """The same ratios, adding up to the number of unweighted rows that they are worth (Kish's)."""
    weights = weights / weights.max()
    return weights * (weights.sum() / (weights @ weights))


def mean_draws(places: Array, weights: Array, draws: Array) -> Array:
    """For each place's rows as one: the weight of a draw that keeps the variance of their sum."""
    return np.bincount(places, weights * draws) / np.maximum(np.bincount(places, weights), 1e-300)


def class_sizes(labels: Array, weights: Array, classes: int = 0) -> Array:
    """How many unweighted rows each class is worth, for a statistic unrelated to the weights."""
    weights = weights / weights.max()
    squares = np.bincount(labels, weights**2, classes)
    return np.bincount(labels, weights, classes) ** 2 / np.maximum(squares, 1e-300)


def by_score_alone(scores: Array, labels: Array, weights: Array) -> Array:
    """The weights, less any factor that is due to the class. Ratios within a class stay.

    A row's result is then the weight that a row of any class would have at its score. That tells
    how much a class may be hiding where few rows were drawn and none of them is of that class.
    """
    classes = scores.shape[1]
    place = (scores.max(axis=1), scores.argmax(axis=1))
    order = np.lexsort((weights, labels, *place))
    # Rows with one score are shuffled, so that the classes meet there as often as anywhere.
    order = order[np.random.default_rng(0).permutation(len(order))]
    order = order[np.lexsort([key[order] for key in place])]
    own, logs = labels[order], np.log(weights[order])
    pairs = np.minimum(own[:-1], own[1:]) * classes + np.maximum(own[:-1], own[1:])
    gaps = np.diff(logs) * np.sign(np.diff(own))
    pairs, gaps = pairs[own[:-1] != own[1:]], gaps[own[:-1] != own[1:]]
    # Least squares on the median gap between neighbouring rows, for each two classes that meet.
    system, targets = 1e-6 * np.eye(classes), np.zeros(classes)
    for pair in np.unique(pairs):
        seen, both = gaps[pairs == pair], list(divmod(pair, classes))
        gap = np.median(np.append(seen, np.zeros(_PAIRS_ASSUMED_ALIKE)))
        system[np.ix_(both, both)] += len(seen) * np.array([[1, -1], [-1, 1]])
        targets[both] += len(seen) * np.array([-gap, gap])
    return scaled(weights / np.exp(np.linalg.solve(system, targets))[labels])
