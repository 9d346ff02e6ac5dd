"""Self-starting, two-sided CUSUM charts (Page, 1954) at three scales, with limits set by a budget.

Each chart sums `tilt * deviation - tilt**2 * variance / 2`, a log-likelihood ratio for normal
readings. The variance takes a third of its sampling part from the reading's own events and the
rest from the baseline. That keeps the exponential of the sum a supermartingale however skewed the
events are (Delyon's inequality), so the same limit serves a rate of 0.1%.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

SHIFTS = (1.0, 2.0, 5.0)  # The step, in standard errors, that each chart finds soonest.
_BUDGET_SHARES = (0.65, 0.3, 0.05)  # A higher limit delays a small step most, so it gets the most.
# With limit h a chart raises at most about this times exp(-h) alarms a reading (Siegmund).
_ALARM_FACTORS = (0.125, 0.16, 0.1)
_SPARE = 0.2  # Of the log run length: left for the false alarms of a level that is still young.
_OFFSETS = tuple(
    math.log(factor / share) + _SPARE
    for factor, share in zip(_ALARM_FACTORS, _BUDGET_SHARES, strict=True)
)
_MAX_TILT_PER_EVENT = 1.2  # Beyond it, the variance of a rare event outweighs its evidence.
# At its limit a chart remembers about 8 readings, so that an unreported move hides no larger one.
_FADE = 0.875
_OVERSHOOT = 1.2  # Readings: a sum passes its limit by a part of its last step.
SOON = 20  # Readings: about the mean delay of the slowest chart for its own step.


@dataclass(slots=True)
class Deviation:
    """One reading of `size` events, against the rate that its baseline expects."""

    start: int
    rate: float
    expected: float
    size: float
    sampling_variance: float  # Of `rate - expected`, if nothing has changed.
    excess_variance: float  # Its own sampling variance, less what the baseline predicts for it.
    allowance_scale: float
    """What turns an allowance for overdispersion into a variance of `rate - expected`."""

    def variance(self, allowance: float) -> float:
        return self.sampling_variance + allowance * self.allowance_scale

    def distance(self, allowance: float) -> float:
        """From what was expected, in standard deviations."""
        variance = self.variance(allowance) + max(self.excess_variance, 0) / 3
        return (self.rate - self.expected) / math.sqrt(variance)


def spans(log_run_length: float) -> tuple[int, ...]:
    """About how many readings a false alarm of each chart takes: 18, 6 and 2 at one in 10,000."""
    limits = (max(log_run_length + offset, 0.0) for offset in _OFFSETS)
    return tuple(
        round(2 * limit / shift**2 + _OVERSHOOT)
        for limit, shift in zip(limits, SHIFTS, strict=True)
    )


def smallest_step(usual: Deviation, allowances: list[float], log_run_length: float) -> float:
    """The smallest lasting step that takes some chart to its limit in `SOON` readings."""
    steps = []
    for shift, allowance, offset in zip(SHIFTS, allowances, _OFFSETS, strict=True):
        variance = usual.variance(allowance)
        tilt = min(shift / math.sqrt(variance), _MAX_TILT_PER_EVENT * usual.size)
        steps.append(tilt * variance / 2 + max(log_run_length + offset, 0.0) / SOON / tilt)
    return min(steps)


@dataclass(slots=True)
class Excursion:
    """The readings since a chart left zero, as sums that are weighted by precision."""

    start: int
    readings: int = 0
    weight: float = 0.0
    expected_sum: float = 0.0
    rate_sum: float = 0.0
    size_sum: float = 0.0

    def add(self, seen: Deviation, variance: float) -> None:
        weight = 1 / (variance + max(seen.excess_variance, 0))
        self.readings += 1
        self.weight += weight
        self.expected_sum += weight * seen.expected
        self.rate_sum += weight * seen.rate
        self.size_sum += weight * seen.size

    def fade(self, keep: float) -> None:
        self.weight *= keep
        self.expected_sum *= keep
        self.rate_sum *= keep
        self.size_sum *= keep

    @property
    def before(self) -> float:
        return self.expected_sum / self.weight

    @property
    def after(self) -> float:
        return self.rate_sum / self.weight

    @property
    def shift(self) -> float:
        return (self.rate_sum - self.expected_sum) / self.weight


@dataclass(slots=True)
class CusumCharts:
    """Chart 2i looks up, and chart 2i + 1 down, for a step of `SHIFTS[i]`."""

    sums: list[float] = field(default_factory=lambda: [0.0 for _ in SHIFTS * 2])
    excursions: Annotated[list[Excursion | None], Field(alias="runs")] = field(
        default_factory=lambda: [None for _ in SHIFTS * 2]
    )

    def update(
        self, seen: Deviation, allowances: list[float], log_run_length: float
    ) -> list[Excursion]:
        """Add a reading, and return the excursions past their limit, the fastest chart's first."""
        sums, excursions, crossed = self.sums, self.excursions, []
        steepest = _MAX_TILT_PER_EVENT * seen.size
        for scale, shift in enumerate(SHIFTS):
            variance = seen.variance(allowances[scale])
            tilt = min(shift / math.sqrt(variance), steepest)
            cost = tilt * tilt * (variance + seen.excess_variance / 3) / 2
            gain = tilt * (seen.rate - seen.expected)
            for chart, step in ((2 * scale, gain - cost), (2 * scale + 1, -gain - cost)):
                total = sums[chart] + step
                if total <= 0:
                    sums[chart], excursions[chart] = 0.0, None
                    continue
                excursion = excursions[chart] = excursions[chart] or Excursion(seen.start)
                limit = log_run_length + _OFFSETS[scale]
                if sums[chart] >= limit:
                    excursion.fade(_FADE)
                excursion.add(seen, variance)
                sums[chart] = min(total, limit)
                if total >= limit:
                    crossed.append(excursion)
        return crossed[::-1]

    def strongest(self, at_least: float = 0.0) -> Excursion | None:
        """The excursion with the most evidence, if it has this much."""
        evidence = max(self.sums)
        return self.excursions[self.sums.index(evidence)] if evidence >= at_least else None
