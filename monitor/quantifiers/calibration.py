"""Calibration by scaling log-scores: softmax(slopes * log(score) + biases).

The four kinds are those compared by Alexandari, Kundaje and Shrikumar (ICML 2020).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from monitor.quantifiers.parameters import check_choice
from monitor.quantifiers.sample import Array

# kind: (whether each class has its own slope, whether each has a bias)
_SHAPES = {"ts": (False, False), "bcts": (False, True), "nbvs": (True, False), "vs": (True, True)}
KINDS = tuple(_SHAPES)

# A weak pull towards no change keeps the optimum finite when the classes separate perfectly.
_RIDGE = 1e-3
_MAX_NEWTON_STEPS = 100  # a guard: the search ends when a step gains nothing
_HIGHER_FLOORS = (1e-12, 1e-9, 1e-6, 1e-3)  # few and far apart, since each costs a fit
_CLEAR_GAIN = 2.0  # log-likelihood that one more parameter gains by chance once in twenty times
_FLOOR_RANGE = (1e-15, 0.01)  # from float64's precision near 1 to the step of two-decimal scores


@dataclass(frozen=True)
class Scaling:
    """A fitted calibration. Each row's result is independent of the other rows."""

    slopes: Array
    biases: Array
    floor: float

    def __call__(self, scores: Array) -> Array:
        return np.exp(self.logs(scores))

    def logs(self, scores: Array) -> Array:
        logs = np.log(np.maximum(scores, self.floor))
        return log_softmax(logs * self.slopes + self.biases, axis=1)


def score_floor(scores: Array) -> float:
    """What replaces a score of 0 under a logarithm: half of the least positive score."""
    return float(np.clip(scores[scores > 0].min() / 2, *_FLOOR_RANGE))


def fit_with_floor(kind: str, scores: Array, labels: Array, weights: Array) -> Scaling:
    """`fit_calibration`, with the floor raised if the labels clearly call for it.

    Naive Bayes can give the true class 1e-300, and a few such rows flatten the slope for all.
    """
    plain = fit_calibration(kind, scores, labels, weights)

    def log_likelihood(scaling: Scaling) -> float:
        chosen = scaling.logs(scores)[np.arange(len(labels)), labels]
        return float(weights @ chosen / weights.mean()) + _CLEAR_GAIN * (scaling is plain)

    floors = [floor for floor in _HIGHER_FLOORS if floor > plain.floor]
    raised = [fit_calibration(kind, scores, labels, weights, floor) for floor in floors]
    return max([plain, *raised], key=log_likelihood)


def fit_calibration(
    kind: str, scores: Array, labels: Array, weights: Array, floor: float | None = None
) -> Scaling:
    """The scaling of (n, classes) scores under which the integer labels are likeliest."""
    check_choice("the calibration", kind, KINDS)
    classes = scores.shape[1]
    own_slopes, biased = _SHAPES[kind]
    floor = floor or score_floor(scores)
    logs = np.log(np.maximum(scores, floor))
    weights = weights / weights.mean()
    targets = np.eye(classes)[labels]

    # `expand` maps the free parameters to changes of all slopes, then all biases.
    slopes, biases = np.hsplit(np.eye(2 * classes), 2)
    if not own_slopes:
        slopes = slopes.sum(axis=1, keepdims=True)
    expand = np.hstack([slopes, biases]) if biased else slopes
    unchanged = np.repeat([1.0, 0.0], classes)

    def log_posteriors(free: Array) -> Array:
        full = unchanged + expand @ free
        return log_softmax(logs * full[:classes] + full[classes:], axis=1)

    def loss(free: Array) -> float:
        chosen = log_posteriors(free)[np.arange(len(labels)), labels]
        return float(_RIDGE * free @ free / 2 - weights @ chosen)

    def derivatives(free: Array) -> tuple[Array, Array]:
        posteriors = np.exp(log_posteriors(free))
        errors = posteriors - targets
        gradient = weights @ np.hstack([errors * logs, errors])
        moments = np.hstack([posteriors * logs, posteriors])
        first, zeroth = np.split(weights @ moments, 2)
        second = weights @ (posteriors * logs**2)
        hessian = np.block([[np.diag(second), np.diag(first)], [np.diag(first), np.diag(zeroth)]])
        hessian -= (moments.T * weights) @ moments
        ridge = _RIDGE * np.eye(len(free))
        return expand.T @ gradient + ridge @ free, expand.T @ hessian @ expand + ridge

    # From slopes of 0, where no posterior is saturated, Newton's steps are well scaled.
    start = np.zeros(expand.shape[1])
    start[: slopes.shape[1]] = -1.0
    full = unchanged + expand @ newton_minimum(loss, derivatives, start)
    return Scaling(full[:classes], full[classes:], floor)


def newton_minimum(
    loss: Callable[[Array], float],
    derivatives: Callable[[Array], tuple[Array, Array]],
    start: Array,
) -> Array:
    """The minimum of a strictly convex loss, given its gradient and Hessian."""
    point, value = start, loss(start)
    for _ in range(_MAX_NEWTON_STEPS):
        gradient, hessian = derivatives(point)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-11 * (1 + abs(value)):
            return point - step
        length = 1.0
        while (trial := loss(point - length * step)) > value and length > 1e-10:
            length /= 2
        point, value = point - length * step, trial
    return point
