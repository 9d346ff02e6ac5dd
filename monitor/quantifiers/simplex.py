"""Minimising convex functions of the prevalences, which are not negative and sum to 1."""

from collections.abc import Callable

import numpy as np
import scipy

from monitor.quantifiers.sample import Array

_RIDGE = 1e-11  # keeps the system solvable when two classes look the same
_NO_EFFECT = 1e-12  # a slope or a difference this small is rounding error
_COLLINEAR = 1e-14  # the squared sine of an angle that rounding alone could make
NNLS_STEPS = 30  # for each class: ten times SciPy's default, since it raises if they run out


def pair(second: float) -> Array:
    """Two classes' prevalences, from that of the second."""
    return np.array([1.0 - second, second])


def line_minimum(slope: Callable[[float], float], precision: float = 1e-12) -> float:
    """Where in [0, 1] a convex function with this derivative is least, to a relative precision."""
    if slope(0.0) >= 0:
        return 0.0
    if slope(1.0) <= 0:
        return 1.0
    return float(scipy.optimize.brentq(slope, 0.0, 1.0, xtol=1e-14, rtol=precision, maxiter=500))


def non_negative_fits(columns: Array, targets: Array) -> Array:
    """(systems, classes): least squares, from (systems, classes, rows) and (systems, rows)."""
    if (classes := columns.shape[1]) > 2:
        systems, steps = zip(columns, targets, strict=True), NNLS_STEPS * classes
        return np.array([scipy.optimize.nnls(a.T, b, maxiter=steps)[0] for a, b in systems])
    # Two columns have a closed form: all systems at once, and without the slow import.
    squares = (columns**2).sum(axis=-1) + 1e-300
    products = (columns * targets[:, None]).sum(axis=-1)
    cross = (columns[:, :1] * columns[:, 1:]).sum(axis=-1)
    alone = products / squares
    left = squares - cross**2 / squares[:, ::-1]  # of each column, once the other is taken out
    both = (products - cross * alone[:, ::-1]) / np.where(left > _COLLINEAR * squares, left, np.inf)
    if (inside := both.min(axis=1, keepdims=True) > 0).all():
        return both
    alone = np.maximum(alone, 0.0)
    better = (alone * products).argmax(axis=1)[:, None] == np.arange(2)
    return np.where(inside, both, alone * better)


def quadratic_minimum(start: Array, gradient: Array, hessian: Array) -> Array:
    """The minimum of the quadratic with these derivatives at `start`, by an active set.

    In directions in which the quadratic is flat, it stays at `start`.
    """
    classes = len(start)
    scale = 1 / np.sqrt(np.maximum(hessian.diagonal(), 1e-12 * hessian.max() + 1e-300))
    # Scaled to a unit diagonal, since a rare class can have a curvature far above the others'.
    system = np.zeros((classes + 1, classes + 1))
    system[:-1, :-1] = hessian * scale * scale[:, None] + _RIDGE * np.eye(classes)
    system[-1, :-1] = system[:-1, -1] = scale / scale.max()
    point, free = start.copy(), np.append(start > 0, True)
    for _ in range(5 * classes):
        slopes = np.append(gradient * scale + system[:-1, :-1] @ ((point - start) / scale), 0.0)
        solution = np.zeros(classes + 1)
        solution[free] = np.linalg.solve(system[np.ix_(free, free)], -slopes[free])
        step = solution[:-1] * scale
        if (crossing := np.flatnonzero(point + step < 0)).size:
            lengths = point[crossing] / -step[crossing]
            point = np.maximum(point + lengths.min() * step, 0)
            point[crossing[lengths.argmin()]] = 0
            free[crossing[lengths.argmin()]] = False
            continue
        point += step
        multipliers = np.where(free, 0.0, slopes + system @ solution)
        if multipliers.min() >= -_NO_EFFECT:
            break
        free[multipliers.argmin()] = True
    return point / point.sum()


def least_absolute(matrix: Array, target: Array, costs: Array, start: Array) -> Array:
    """The p that minimises `costs @ abs(matrix @ p - target)`; `start` if every p does."""
    informative = (np.abs(matrix[:, 1:] - matrix[:, :1]).max(axis=1) > _NO_EFFECT) & (costs > 0)
    if not informative.any():
        return start.copy()
    matrix, target, costs = matrix[informative], target[informative], costs[informative]
    if len(start) == 2:  # exact, and faster than linprog: benchmarks/method_speed.py
        gaps = matrix[:, 1] - matrix[:, 0]
        median = weighted_median((target - matrix[:, 0]) / gaps, costs * abs(gaps))
        return pair(min(max(median, 0.0), 1.0))
    # The dual programme has one constraint per class, and the prevalences are its multipliers.
    costs = costs / costs.max()
    result = scipy.optimize.linprog(
        np.append(target, -1.0),
        A_ub=np.column_stack([-matrix.T, np.ones(len(start))]),
        b_ub=np.zeros(len(start)),
        bounds=np.column_stack([np.append(-costs, -np.inf), np.append(costs, np.inf)]),
        options={"presolve": False},
    )
    if not result.success:
        raise ArithmeticError(f"the L1 distance could not be minimised: {result.message}")
    shares = np.maximum(-result.ineqlin.marginals, 0)
    return shares / shares.sum()


def weighted_median(values: Array, weights: Array) -> float:
    """The median; the mean of two values if the weight splits evenly between them."""
    order = np.argsort(values)  # faster than np.quantile: see `ms` in benchmarks/method_speed.py
    totals = np.cumsum(weights[order])
    middle = np.searchsorted(totals, totals[-1] / 2 * np.array([1 - 1e-10, 1 + 1e-10]))
    return float(values[order[middle]].sum() / 2)
