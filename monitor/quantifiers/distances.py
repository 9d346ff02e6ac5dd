"""Distances between a mixture's features and a window's, and the mixture that minimises each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monitor.quantifiers.sample import Array
from monitor.quantifiers.simplex import least_absolute, line_minimum, pair, quadratic_minimum

_TINY = 1e-20  # keeps the derivatives finite in an empty bin
_MAX_NEWTON_STEPS = 100  # a guard: the search ends when it stops moving
_LEAST_VARIANCE = 1e-3  # keeps a feature that is nearly constant from dominating


@dataclass(frozen=True)
class Smooth:
    """A smooth distance, given by its derivatives in the mixture's feature m, for a target t."""

    slope: Callable[[Array, Array], Array]
    curvature: Callable[[Array, Array], Array]

    def nearest(self, matrix: Array, target: Array, costs: Array, start: Array) -> Array:
        """The p that brings `matrix @ p` nearest to the target; `start` if all are as near."""
        used = matrix.any(axis=1)
        matrix, target, costs = matrix[used], target[used], costs[used]

        def best_between(first: Array, second: Array) -> float:
            direction = costs * (second - first)
            return line_minimum(
                lambda t: direction @ self.slope((1 - t) * first + t * second, target)
            )

        if len(start) == 2:
            flat = np.abs(matrix[:, 1] - matrix[:, 0]).max(initial=0) < 1e-12
            return start.copy() if flat else pair(best_between(matrix[:, 0], matrix[:, 1]))
        point = start
        for _ in range(_MAX_NEWTON_STEPS):
            mixture = matrix @ point
            gradient = (costs * self.slope(mixture, target)) @ matrix
            hessian = (matrix.T * (costs * self.curvature(mixture, target))) @ matrix
            goal = quadratic_minimum(point, gradient, hessian)
            if (np.abs(goal - point) <= 1e-7 * point + 1e-15).all():
                return goal
            length = best_between(mixture, matrix @ goal)
            if length == 0:
                break
            point = (1 - length) * point + length * goal
        return point / point.sum()

    def emphasis(self, mixture: Array) -> Array:
        """How much each feature counts in the estimate when the window is near this mixture."""
        return self.curvature(mixture, mixture)


class Absolute:
    """The L1 distance."""

    nearest = staticmethod(least_absolute)

    def emphasis(self, mixture: Array) -> Array:
        # Under L1, a feature counts in inverse proportion to its standard deviation.
        return 1 / np.sqrt(mixture * np.abs(1 - mixture) + _LEAST_VARIANCE)


Distance = Smooth | Absolute


def _l2_slope(m: Array, t: Array) -> Array:
    return m - t


def _l2_curvature(m: Array, t: Array) -> Array:
    return np.ones_like(m)


def _hellinger_slope(m: Array, t: Array) -> Array:
    """The derivative in m of (√m - √t)²."""
    return 1 - np.sqrt(t / (m + _TINY))


def _hellinger_curvature(m: Array, t: Array) -> Array:
    return np.sqrt(t / (m + _TINY)) / (2 * (m + _TINY))


def _topsoe_slope(m: Array, t: Array) -> Array:
    """The derivative in m of m log(2m / (m + t)) + t log(2t / (m + t))."""
    return np.log(2 * (m + _TINY) / (m + t + _TINY))


def _topsoe_curvature(m: Array, t: Array) -> Array:
    return t / ((m + _TINY) * (m + t + _TINY))


DISTANCES: dict[str, Distance] = {
    "l1": Absolute(),
    "l2": Smooth(_l2_slope, _l2_curvature),
    "hellinger": Smooth(_hellinger_slope, _hellinger_curvature),
    "topsoe": Smooth(_topsoe_slope, _topsoe_curvature),
}
