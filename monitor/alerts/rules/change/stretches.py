"""Cuts a short run of readings at its spikes and steps, so that they are not learnt as noise.

The noise is measured by the median difference of neighbours, which a few jumps cannot move.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.alerts.cycles import MAD_TO_SD
from monitor.alerts.rules.change.baseline import RateReading
from monitor.quantifiers.sample import Array

_JUMP = 4.5  # Standard deviations between neighbours, which noise reaches once in 100,000.
_SAME_LEVEL = 3.0  # Stretches within this many standard deviations are at one level.
# A smaller step is cut out if it has this chi-squared, and leaves noise that is about white.
# Noise that wanders has such steps too, but leaves much more.
_STEP_EVIDENCE = 50.0
_MIN_SEARCHED = 12  # Readings. In fewer, a step cannot be told from noise that wanders.


class Stretch(NamedTuple):
    """Readings at one level, with their mean and its variance."""

    places: range
    rate: float
    variance: float

    def agrees(self, other: "Stretch") -> bool:
        return (self.rate - other.rate) ** 2 <= _SAME_LEVEL**2 * (self.variance + other.variance)


def stretches(readings: Sequence[RateReading]) -> list[Stretch]:
    """In order, and covering every reading. A spike is a stretch of one."""
    _, _, rates, own, sizes = np.array(readings).T
    # As in the charts, a third of the variance is the reading's own, which allows for rare events.
    own = own + (rates - np.median(rates)) ** 2
    usual = np.median(own) + 1 / sizes.sum()
    variances = np.maximum(usual, (2 * usual + own) / 3) / sizes
    jumps = np.abs(np.diff(rates)) / np.sqrt(variances[1:] + variances[:-1])
    spread = max(MAD_TO_SD * np.median(jumps), 1.0) if len(jumps) else 1.0
    variances *= spread**2
    cuts = [0, *(np.flatnonzero(jumps > _JUMP * spread) + 1).tolist(), len(rates)]
    for first, stop in list(pairwise(cuts)):
        cuts += [first + cut for cut in _small_step(rates[first:stop], variances[first:stop])]
    found = []
    for first, stop in pairwise(sorted(set(cuts))):
        weights = 1 / variances[first:stop]
        mean = weights @ rates[first:stop] / weights.sum()
        found.append(Stretch(range(first, stop), float(mean), float(1 / weights.sum())))
    return found


def at_level_of(anchor: Stretch, found: Sequence[Stretch]) -> list[int]:
    """The places of the readings that are at this stretch's level."""
    return [place for stretch in found if stretch.agrees(anchor) for place in stretch.places]


def _small_step(rates: Array, variances: Array) -> tuple[int, ...]:
    """The ends of the part whose mean differs most from the rest, if that is a step."""
    if len(rates) < _MIN_SEARCHED:
        return ()
    weights = 1 / variances
    centred = rates - weights @ rates / weights.sum()
    sums, totals = (np.concatenate([[0.0], np.cumsum(x)]) for x in (weights * centred, weights))
    inside = (totals - totals[:, None]) / totals[-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        gains = (sums - sums[:, None]) ** 2 / (inside * (1 - inside) * totals[-1])
    gains[(inside <= 1e-9) | (inside >= 1 - 1e-9)] = 0.0
    first, stop = divmod(int(gains.argmax()), len(gains))
    left = (weights @ centred**2 - gains[first, stop]) / (len(rates) - 2)
    between = np.mean(np.diff(rates) ** 2 / (variances[1:] + variances[:-1]))
    white = left < between * (1 + _SAME_LEVEL / np.sqrt(len(rates)))
    return (first, stop) if white and gains[first, stop] > _STEP_EVIDENCE else ()
