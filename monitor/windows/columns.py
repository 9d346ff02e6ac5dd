"""What a tally's columns hold, and how real numbers become integers that add exactly.

In order: the records; their weight, unless it is 1; their squared weight, for sampling weights;
and the weighted sum of each coordinate of their position, a number from 0 to 1. A real number is
cut into limbs of 28 bits that are summed apart, which is exact for 2**35 records in one cell.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from monitor.quantifiers.sample import Array

# A position is stored as a whole number of these steps.
POSITION_STEPS = 1 << 16
_LIMB = float(1 << 28)
_WEIGHT_UNITS = _LIMB ** np.arange(-1, 2)
_SQUARE_UNITS = _LIMB ** np.arange(-2, 3)
_LIGHTEST, _HEAVIEST = 1 / _LIMB, _LIMB**2


class Weighting(IntEnum):
    """What a record's weight means. The values are stored."""

    NONE = 0
    COUNT = 1
    SAMPLING = 2


@dataclass(frozen=True, slots=True)
class RealSums:
    """A tally's columns as real numbers, one entry per key."""

    records: Array
    weights: Array
    variance_weights: Array
    positions: Array
    """(coordinates, keys): weighted means."""


def round_weights(weights: Array) -> Array:
    """The nearest weights that limbs hold exactly."""
    return np.rint(np.clip(weights, _LIGHTEST, _HEAVIEST) * _LIMB) / _LIMB


def to_columns(weighting: Weighting, weights: Array | None, steps: Array) -> Array:
    """One entry per record, from rounded weights and (coordinates, n) whole position steps."""
    if weights is None:
        columns = np.empty((1 + len(steps), steps.shape[1]), dtype=np.int64)
        columns[0] = 1
        columns[1:] = steps
        return columns
    limbs = [np.ones((1, len(weights)), dtype=np.int64), _to_limbs(weights, _WEIGHT_UNITS)]
    if weighting is Weighting.SAMPLING:
        limbs.append(_to_limbs(weights * weights, _SQUARE_UNITS))
    limbs += [_to_limbs(weights * (row / POSITION_STEPS), _WEIGHT_UNITS) for row in steps]
    return np.concatenate(limbs)


def weights_of(weighting: Weighting, sums: Array) -> Array:
    """The summed weight of each key."""
    if weighting is Weighting.NONE:
        return sums[0].astype(np.float64)
    return _from_limbs(sums[1:], _WEIGHT_UNITS)


def from_columns(weighting: Weighting, sums: Array) -> RealSums:
    """The inverse of `to_columns`, for sums of its entries."""
    weights = weights_of(weighting, sums)
    if weighting is Weighting.NONE:
        return RealSums(sums[0], weights, weights, sums[1:] / (weights * POSITION_STEPS))
    rest, squares = sums[1 + len(_WEIGHT_UNITS) :], weights
    if weighting is Weighting.SAMPLING:
        rest, squares = rest[len(_SQUARE_UNITS) :], _from_limbs(rest, _SQUARE_UNITS)
    by_limb = rest.reshape(-1, len(_WEIGHT_UNITS), rest.shape[1]).swapaxes(0, 1)
    return RealSums(sums[0], weights, squares, _from_limbs(by_limb, _WEIGHT_UNITS) / weights)


def _to_limbs(values: Array, units: Array) -> Array:
    limbs = np.zeros((len(units), len(values)), dtype=np.int64)
    largest = values.max()
    for index in range(len(units) - 1, 0, -1):
        if units[index] <= largest:
            whole = np.floor(values / units[index])
            limbs[index] = whole
            values = values - whole * units[index]
    limbs[0] = np.rint(values / units[0])
    return limbs


def _from_limbs(limbs: Array, units: Array) -> Array:
    values = limbs[0] * units[0]
    for index in range(1, len(units)):
        values += limbs[index] * units[index]
    return values
