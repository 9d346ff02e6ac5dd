"""A self-starting, two-sided CUSUM (Page, 1954) at three scales, with its limit set by a budget.

Each chart sums `tilt * deviation - tilt**2 * variance / 2`, a log-likelihood ratio for normal
readings. The variance takes a third of its sampling part from the reading's own events and the
rest from the baseline. That keeps the exponential of the sum a supermartingale however skewed the
events are (Delyon's inequality), so the same limit serves a rate of 0.1%.
"""

import math
from dataclasses import dataclass, field

from monitor.alerts.baseline import Run

SHIFTS = (1.0, 2.0, 5.0)
"""The step, in standard errors, that each chart finds soonest."""
SPANS = (18, 6, 2)
"""About how many readings a false alarm of each chart takes."""
_BUDGET_SHARES = (0.65, 0.3, 0.05)
# With limit h a chart raises at most about this times exp(-h) alarms a reading (Siegmund).
_ALARM_FACTORS = (0.125, 0.16, 0.1)
_OFFSETS = tuple(
    math.log(factor / share) for factor, share in zip(_ALARM_FACTORS, _BUDGET_SHARES, strict=True)
)
_MAX_TILT_PER_EVENT = 1.2  # Beyond it, the variance of a rare event outweighs its evidence.
_FADE = 0.875


@dataclass(slots=True)
class Comparison:
    """One reading against its baseline."""

    start: int
    rate: float
    expected: float
    size: float
    sampling: float
    """The variance of `rate - expected` from sampling, if nothing has changed."""
    surprise: float
    """The reading's own sampling variance, less what the baseline predicts for it."""
    wobble_scale: float
    """What turns a wobble allowance into a variance of `rate - expected`."""

    def variance(self, allowance: float) -> float:
        return self.sampling + allowance * self.wobble_scale


@dataclass(slots=True)
class Cusum:
    """Chart 2i looks up, and chart 2i + 1 down, for a step of `SHIFTS[i]`."""

    sums: list[float] = field(default_factory=lambda: [0.0 for _ in SHIFTS * 2])
    runs: list[Run | None] = field(default_factory=lambda: [None for _ in SHIFTS * 2])

    def update(self, seen: Comparison, allowances: list[float], rarity: float) -> list[Run]:
        """Add a reading, and return the runs past their limit, of the fastest chart first.

        Each direction raises a false alarm about once in exp(`rarity`) readings.
        """
        sums, runs, crossed = self.sums, self.runs, []
        deviation = seen.rate - seen.expected
        steepest = _MAX_TILT_PER_EVENT * seen.size
        for scale, shift in enumerate(SHIFTS):
            variance = seen.sampling + allowances[scale] * seen.wobble_scale
            tilt = min(shift / math.sqrt(variance), steepest)
            cost = tilt * tilt * (variance + seen.surprise / 3) / 2
            gain = tilt * deviation
            for chart, step in ((2 * scale, gain - cost), (2 * scale + 1, -gain - cost)):
                total = sums[chart] + step
                if total <= 0:
                    sums[chart], runs[chart] = 0.0, None
                    continue
                run = runs[chart] = runs[chart] or Run(seen.start)
                limit = rarity + _OFFSETS[scale]
                if sums[chart] >= limit:
                    # A real move that was too small to report must not hide a larger one.
                    run.fade(_FADE)
                run.add(seen.expected, seen.rate, seen.size, 1 / (variance + max(seen.surprise, 0)))
                sums[chart] = min(total, limit)
                if total >= limit:
                    crossed.append(run)
        return crossed[::-1]

    def strongest(self, at_least: float = 0.0) -> Run | None:
        """The run with the most evidence, if it has this much."""
        evidence = max(self.sums)
        return self.runs[self.sums.index(evidence)] if evidence >= at_least else None
