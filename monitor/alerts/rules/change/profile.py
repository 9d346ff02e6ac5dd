"""The shape of a cycle, fitted to a rate's history so that spikes and steps do not enter it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.alerts.cycles import MAD_TO_SD, by_cycle, column_medians, running_level
from monitor.quantifiers.sample import Array

_OUTLIER = 3.0  # Standard deviations from its slot's median, at which a block is clipped.
_MIN_LEVEL_BLOCKS = 9  # A median of fewer would follow the noise.
_POLISHES = 2  # Rounds of median polish. A third changes next to nothing.
SAME_SCALE = 0.1  # A cycle that is this much too large or small leaves the level nearly right.
_POWERS = 0.0, 0.25, 0.5, 0.75, 1.0
_RAREST = 1e-4
_MOST_SCALING = 5.0  # Near a rate of 0, a little bias in the readings changes the ratio at will.


class Profile(NamedTuple):
    """By slot. The last slot is that of the history's last block."""

    offsets: Array
    """From the level, with a mean of 0."""
    below: Array
    above: Array
    """How far off an offset may be: where cycles disagree, or the latest two have both left it."""
    sizes: Array
    counts: Array
    """The events and the blocks behind each offset."""
    level: float
    """The latest level, for which the offsets hold."""


def scaling(level: float, other: float) -> float:
    """What a cycle in proportion to the rarer side grows by, from one level to the other."""
    first, second = (max(min(rate, 1 - rate), _RAREST) for rate in (level, other))
    return min(max(second / first, 1 / _MOST_SCALING), _MOST_SCALING)


def fit_profile(rates: Array, sizes: Array, slots: int) -> Profile:
    """`rates` are of consecutive blocks, with NaN for the empty ones. At least one is not."""
    level = np.zeros(len(rates))
    for _ in range(_POLISHES):
        medians = column_medians(by_cycle(rates - level, slots))
        cycle = _repeated(medians - np.nanmean(medians), len(rates))
        level = running_level(rates - cycle, max(slots, _MIN_LEVEL_BLOCKS))
    latest = float(level[~np.isnan(level)][-1])
    # A cycle may keep its size when the level moves, or grow with it. The best fit decides.
    rarer = np.minimum(level, 1 - level).clip(_RAREST) / max(min(latest, 1 - latest), _RAREST)
    growth, scales = rarer.clip(1 / _MOST_SCALING, _MOST_SCALING), np.ones(len(rates))
    if np.nanmax(np.abs(growth - 1)) > SAME_SCALE:
        scales = min(
            (growth**power for power in _POWERS), key=partial(_misfit, rates - level, slots)
        )
    table = by_cycle((rates - level) / scales, slots)

    medians, counts = column_medians(table), (~np.isnan(table)).sum(axis=0)
    most = _OUTLIER * MAD_TO_SD * _typical(np.abs(np.diff(table, axis=0))) / 2**0.5
    offsets = medians + np.nansum((table - medians).clip(-most, most), axis=0) / counts.clip(1)
    slack = np.nan_to_num(column_medians(np.abs(table - medians)))
    slack[slack <= most / 2] = 0.0
    latest_two = np.nan_to_num(table[-2:] - offsets)
    below, above = (np.maximum(slack, _shared(side * latest_two, most)) for side in (-1, 1))
    totals, seen = np.nansum(by_cycle(sizes, slots), axis=0), np.flatnonzero(counts)
    offsets = np.interp(np.arange(slots), seen, offsets[seen], period=slots)
    totals[counts == 0] = totals[seen].min()
    centre = float(offsets.mean())
    return Profile(offsets - centre, below, above, totals, counts.clip(1), latest + centre)


def _shared(departures: Array, most: float) -> Array:
    """Their mean, where both of two cycles are at least half way to being outliers."""
    return np.where(departures.min(axis=0) > most / 2, departures.mean(axis=0), 0.0)


def _repeated(cycle: Array, length: int) -> Array:
    """Over this many blocks, ending with its last slot."""
    return cycle[np.arange(-length, 0) % len(cycle)]


def _misfit(departures: Array, slots: int, scales: Array) -> float:
    cycle = _repeated(column_medians(by_cycle(departures / scales, slots)), len(scales))
    return float(np.nansum(np.abs(departures - scales * cycle)))


def _typical(differences: Array) -> float:
    """From one cycle to the next, so that a change of the cycle's shape counts only once."""
    known = differences[~np.isnan(differences)]
    return float(np.median(known)) if len(known) else 0.0
