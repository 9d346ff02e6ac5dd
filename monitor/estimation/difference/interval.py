"""Intervals for differences, with the p-values that agree with them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from monitor.quantifiers.sample import Array, Estimate

_BISECTIONS = 32
_LARGEST_Z = 37.0  # The p-value of any more is 0 as a float.


class Interval(NamedTuple):
    """Arrays of one shape, whose last axis is the classes."""

    centre: Array
    lower: Array
    upper: Array
    pvalue: Array
    """Two-sided, of no difference."""

    @classmethod
    def around(cls, centre: Array, below: Array, above: Array, z: float) -> "Interval":
        """From margins that are z standard errors of a normal distribution."""
        error = np.where(centre > 0, below, above) / z + 1e-100
        return cls(centre, centre - below, centre + above, 2 * ndtr(-np.abs(centre) / error))

    @classmethod
    def between(cls, these: Estimate, against: Estimate, z: float) -> "Interval":
        """From two estimates whose errors are independent, by Newcombe's squaring and adding."""
        below = np.hypot(these.prevalence - these.lower, against.upper - against.prevalence)
        above = np.hypot(these.upper - these.prevalence, against.prevalence - against.lower)
        return cls.around(these.prevalence - against.prevalence, below, above, z)

    def row(self, index: int) -> "Interval":
        return Interval(*(each[index] for each in self))

    def columns(self, classes: slice) -> "Interval":
        return Interval(*(each[..., classes] for each in self))

    def width(self) -> float:
        """The classes' mean, of the part that a difference of rates can reach."""
        return float((np.minimum(self.upper, 1) - np.maximum(self.lower, -1)).mean())

    def spanning(self, other: "Interval") -> "Interval":
        """One that holds if either does."""
        agree = self.centre * other.centre > 0
        return Interval(
            self.centre,
            np.minimum(self.lower, other.lower),
            np.maximum(self.upper, other.upper),
            np.where(agree, np.maximum(self.pvalue, other.pvalue), 1.0),
        )

    def misses(self, other: "Interval") -> bool:
        """Whether the two have nothing in common, for some class."""
        return bool(((self.lower > other.upper) | (self.upper < other.lower)).any())

    def holds(self, values: Array) -> bool:
        return bool(((self.lower <= values) & (values <= self.upper)).all())


def largest(passes: Callable[[Array], Array], most: Array) -> Array:
    """The largest values up to `most` that pass, by bisection. All smaller ones must pass too."""
    low, step = np.zeros_like(most), most
    for _ in range(_BISECTIONS):
        step = step / 2
        low = low + step * passes(low + step)
    return np.where(passes(most), most, low + step)


def pvalue_of(distance: Array, margin: Callable[[Array], Array]) -> Array:
    """That of an estimate at this distance from 0, given its margin towards 0 for any z."""
    z = largest(lambda z: margin(z) < distance, np.full(distance.shape, _LARGEST_Z))
    return 2 * ndtr(-z)
