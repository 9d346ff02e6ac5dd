"""Bursts: single readings far from both their neighbours, as when one event is sent 100 times."""

import math
from dataclasses import dataclass

_OUTLIER = 4.0  # Standard deviations. Normal noise goes so far once in 16,000 readings.
_STANDS_OUT = 3.0  # How far beyond its neighbours a burst is, and from where one is suspected.
_MEMORY = 2000  # Readings, so that a weekly burst in hourly panes stays usual.
_USUAL_FROM = 2.5  # Bursts remembered: the third shows a habit.
_HEADROOM = 2.0  # A reading up to this many times the largest burst may be another.


@dataclass(slots=True)
class Bursts:
    """Counts them, and tells which readings to set aside. Distances are in standard deviations."""

    count: float = 0.0
    readings: float = 0.0
    highest: float = 0.0
    lowest: float = 0.0
    previous: float = 0.0
    earlier: float = 0.0  # The distance before `previous`.
    streak: int = 0  # How many readings in a row, up to `previous`, could be bursts.

    def add(self, distance: float) -> None:
        """Take the next reading, which shows whether the one before it was a burst."""
        keep, peak, side = 1 - 1 / _MEMORY, abs(self.previous), math.copysign(1, self.previous)
        self.count, self.readings = self.count * keep, self.readings * keep + 1
        self.highest, self.lowest = self.highest * keep, self.lowest * keep
        if peak > _OUTLIER and peak - max(side * self.earlier, side * distance) > _STANDS_OUT:
            self.count += 1
            self.highest = max(self.highest, self.previous)
            self.lowest = min(self.lowest, self.previous)
        same_side = distance * self.previous > 0
        self.streak = self.streak * same_side + 1 if abs(distance) > _STANDS_OUT else 0
        self.earlier, self.previous = self.previous, distance

    @property
    def is_lone(self) -> bool:
        """Whether the latest reading is an outlier, and the one before it was not."""
        return abs(self.previous) > _OUTLIER and abs(self.earlier) <= _STANDS_OUT

    def explains(self, log_run_length: float) -> bool:
        """Whether usual bursts give a streak like the latest more often than the budget allows."""
        if self.count < _USUAL_FROM or not self.streak:
            return False
        within = _HEADROOM * self.lowest <= self.previous <= _HEADROOM * self.highest
        return within and self.streak * math.log(self.readings / self.count) < log_run_length
