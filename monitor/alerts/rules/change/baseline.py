"""The level that a rate is compared with, and how a cycle moves it."""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

from pydantic import Field

from monitor.alerts.detectors.charts import Deviation

LEVEL_MEMORY = 500  # Readings. Drift much slower than this is learnt, and not reported.
_LEAST_VARIANCE_RATIO = 0.25  # At a cycle's low point, the classifier's own errors remain.
_RECURRING = 1.5  # A cycle's own error returns in every cycle, so it counts for more than noise.


class RateReading(NamedTuple):
    """One class's rate in the panes of [start, end), which hold `size` effective events."""

    start: int
    end: int
    rate: float
    event_variance: float  # The variance of one event's contribution to the rate.
    size: float


class Offset(NamedTuple):
    """How far a cycle takes one reading from the level. Anywhere in [low, high] is expected."""

    low: float = 0.0
    high: float = 0.0
    swing_down: float = 0.0
    swing_up: float = 0.0
    """How much further the rate may be, as the cycle is known only block by block."""
    inverse_size: float = 0.0  # One over the number of events that it was learnt from.
    inverse_count: float = 0.0  # One over the number of readings.


NO_CYCLE = Offset()


@dataclass(slots=True)
class Level:
    """A weighted mean of readings, with what its variance needs."""

    rate: float
    event_variance: Annotated[float, Field(alias="unit")]
    inverse_size: float  # One over the effective number of events behind `rate`.
    inverse_count: float = 1.0  # One over the effective number of readings behind `rate`.

    @classmethod
    def of(cls, reading: RateReading) -> Self:
        return cls(reading.rate, reading.event_variance, 1 / reading.size)

    @property
    def smoothed_variance(self) -> float:
        """With one imagined event, which keeps it above zero for a class not yet seen."""
        return self.event_variance + self.inverse_size

    def allowance_of(self, log_odds: float, size: float) -> float:
        """For noise of this standard deviation. No rate is taken as nearer 0 than its error."""
        error = min(math.sqrt(self.smoothed_variance / size), 0.5)
        rate = min(max(self.rate, error), 1 - error)
        return (log_odds * rate * (1 - rate)) ** 2 / self.smoothed_variance

    def learn(self, reading: RateReading, allowance: float) -> None:
        own = self.inverse_size + allowance * self.inverse_count
        share = max(own / (own + 1 / reading.size + allowance), 1 / LEVEL_MEMORY)
        rest = (1 - share) ** 2
        self.rate += share * (reading.rate - self.rate)
        self.event_variance = (1 - share) * self.event_variance + share * reading.event_variance
        self.inverse_size = rest * self.inverse_size + share * share / reading.size
        self.inverse_count = rest * self.inverse_count + share * share

    def compare(self, reading: RateReading, offset: Offset) -> Deviation:
        rate, size = reading.rate, reading.size
        expected, ratio = self.rate, 1.0
        if offset is not NO_CYCLE:
            low, high = offset.low + offset.swing_down, offset.high + offset.swing_up
            expected += min(max(rate - self.rate, low), high)
            ratio = self._variance_ratio(offset)
        usual = self.smoothed_variance * ratio
        own = reading.event_variance + (rate - expected) ** 2
        sampling = usual * (1 / size + self.inverse_size + _RECURRING * offset.inverse_size)
        # Overdispersion may grow with the rate, but need not shrink with it.
        scale = usual * max(1, 1 / ratio)
        scale *= 1 + self.inverse_count + _RECURRING * offset.inverse_count
        return Deviation(reading.start, rate, expected, size, sampling, (own - usual) / size, scale)

    def without_cycle(self, reading: RateReading, offset: Offset) -> RateReading:
        """The reading that, with no cycle, would be as many standard deviations from the level."""
        if offset is NO_CYCLE:
            return reading
        away, ratio = reading.rate - self.rate, self._variance_ratio(offset)
        away -= min(max(away, offset.low), offset.high)
        scale = max(ratio, 1) * (1 + offset.inverse_count)
        rate = self.rate + away / math.sqrt(scale)
        size = scale / ratio / (1 / reading.size + offset.inverse_size)
        return RateReading(reading.start, reading.end, rate, reading.event_variance / ratio, size)

    def _variance_ratio(self, offset: Offset) -> float:
        """Of an event at this point of the cycle, to one at the level. The binomial part moves."""
        level = min(max(self.rate, 0.0), 1.0)
        rate = min(max(level + (offset.low + offset.high) / 2, 0.0), 1.0)
        added = rate * (1 - rate) - level * (1 - level)
        return max(1 + added / self.smoothed_variance, _LEAST_VARIANCE_RATIO)
