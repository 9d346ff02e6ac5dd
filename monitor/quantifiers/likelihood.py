"""The mixture of known classes under which a window's events are likeliest."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from monitor.quantifiers.sample import Array
from monitor.quantifiers.simplex import line_minimum, pair, quadratic_minimum

FLOOR = 1e-30  # added to likelihoods, so that no event is impossible
_SETTLED = 0.05  # within this relative change, the log-likelihood is close to quadratic

Iterates = Iterator[tuple[Array, bool]]
"""Each new point, and whether the step's length can be trusted to bound the distance left."""


def maximise(
    likelihoods: Array,
    weights: Array,
    start: Array,
    converged: Callable[[Array, Array], bool],
    max_steps: int,
) -> Array:
    """The p that maximises `weights @ log(likelihoods @ p)`, for positive likelihoods.

    This is EM's fixed point. But EM crawls when a class is rare or the classes overlap, and then a
    short step says nothing of the distance left. So only the first step is EM's; Newton's follow.
    """
    shares = weights / weights.sum()
    point = start * ((shares / (likelihoods @ start)) @ likelihoods)
    point /= point.sum()
    newton = _two_classes if len(start) == 2 else _many_classes
    for step, settled in islice(newton(likelihoods, shares, point), max_steps - 1):
        previous, point = point, step
        if converged(point, previous) and settled:
            break
    return point


def gradients(likelihoods: Array, prevalence: Array) -> Array:
    """Each event's gradient of the log-likelihood. Times the prevalences, its posteriors."""
    return likelihoods / (likelihoods @ prevalence)[:, None]


def _two_classes(likelihoods: Array, shares: Array, start: Array) -> Iterates:
    """Newton's steps inside a bracket. A fast path: see benchmarks/method_speed.py."""
    first, second = likelihoods[:, 0], likelihoods[:, 1]
    gaps = second - first
    if max(gaps.max(), -gaps.min()) < 1e-12:
        return
    for end, rise in ((0.0, shares @ (gaps / first)), (1.0, -(shares @ (gaps / second)))):
        if rise <= 0:
            yield pair(end), True
            return
    low, high, rate = 0.0, 1.0, min(max(float(start[1]), 1e-12), 1 - 1e-12)
    while True:
        terms = gaps / (likelihoods @ pair(rate))
        slope = float(shares @ terms)
        step = slope / float(shares @ np.square(terms, out=terms))
        low, high = (rate, high) if slope > 0 else (low, rate)
        settled = abs(step) < _SETTLED * min(rate, 1 - rate)
        if low < rate + step < high or abs(step) < 1e-15:
            rate += step
        else:
            # The step left the bracket. Bisect, but nearer to 0 or 1, where a rare class lies.
            share = 0.1 if low == 0 else 0.9 if high == 1 else 0.5
            rate, settled = low + share * (high - low), False
        rate = min(max(rate, 0.0), 1.0)
        yield pair(rate), settled


def _many_classes(likelihoods: Array, shares: Array, point: Array) -> Iterates:
    """Newton's steps on the simplex, with a line search until they settle."""
    roots = np.sqrt(shares)
    while True:
        densities = likelihoods @ point
        scaled = likelihoods * (roots / densities)[:, None]
        goal = quadratic_minimum(point, -(roots @ scaled), scaled.T @ scaled)
        at_goal = likelihoods @ goal
        # A class near zero can take steps that are tiny and yet double it.
        settled = np.abs(at_goal / densities - 1).max() < _SETTLED
        length = 1.0 if settled else _best_between(densities, at_goal, shares)
        point = (1 - length) * point + length * goal
        yield point, settled


def _best_between(first: Array, second: Array, shares: Array) -> float:
    direction = shares * (first - second)
    return line_minimum(lambda t: direction @ (1 / ((1 - t) * first + t * second)), precision=1e-3)
