"""The level that a rate is compared with: one, or one for each step of a season."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from monitor.alerts.detectors.charts import Deviation

LEVEL_MEMORY = 500  # Readings. Drift much slower than this is learnt, and not reported.
_SEASON_MEMORY = 8  # Cycles: a step of the season is seen only once in each.
# A step of the season speaks for its own variance once it has seen about this many rare events.
_SEASON_EVENTS = 20


@dataclass(slots=True)
class RateReading:
    """One class's rate in the panes of [start, end), which hold `size` effective events."""

    start: int
    end: int
    rate: float
    event_variance: float  # The variance of one event's contribution to the rate.
    size: float


@dataclass(slots=True)
class Level:
    """A weighted mean of readings, with what its variance needs."""

    generation: int  # Earlier generations are ignored, which discards a whole season at once.
    rate: float
    event_variance: Annotated[float, Field(alias="unit")]
    inverse_size: float  # One over the effective number of events behind `rate`.
    inverse_count: float = 1.0  # One over the effective number of readings behind `rate`.

    @property
    def smoothed_variance(self) -> float:
        """With one imagined event, which keeps it above zero for a class not yet seen."""
        return self.event_variance + self.inverse_size


def _learnt(
    level: Level | None, generation: int, reading: RateReading, allowance: float, memory: int
) -> Level:
    """The level with the reading added, or a new one if there is none of this generation."""
    if level is None or level.generation != generation:
        return Level(generation, reading.rate, reading.event_variance, 1 / reading.size)
    own = level.inverse_size + allowance * level.inverse_count
    share = max(own / (own + 1 / reading.size + allowance), 1 / memory)
    rest = (1 - share) ** 2
    level.rate += share * (reading.rate - level.rate)
    level.event_variance = (1 - share) * level.event_variance + share * reading.event_variance
    level.inverse_size = rest * level.inverse_size + share * share / reading.size
    level.inverse_count = rest * level.inverse_count + share * share
    return level


class Baseline:
    """Learns an overall level and, in a season of several `slots`, the level of each.

    `season` has two places for each slot: for the level in force and for its successor.
    `touched` names those that changed, since a week of them is too much to store at every pane.
    """

    def __init__(self, step: int, slots: int) -> None:
        self._step, self._slots = step, slots
        self.season: dict[int, Level] = {}
        self.touched: set[int] = set()

    def compare(self, overall: Level, reading: RateReading) -> Deviation | None:
        """None in the first cycle of a season, which has nothing to be compared with."""
        level, usual = overall, overall.smoothed_variance
        if self._slots > 1:
            seasonal = self.season.get(self._place(reading, overall.generation))
            if seasonal is None or seasonal.generation != overall.generation:
                return None
            level, trust = seasonal, 1 / (1 + _SEASON_EVENTS * seasonal.inverse_size / usual)
            usual = trust * level.event_variance + (1 - trust) * overall.event_variance
            usual += overall.inverse_size
        rate, size = reading.rate, reading.size
        own = reading.event_variance + (rate - level.rate) ** 2
        sampling = usual * (1 / size + level.inverse_size)
        excess, scale = (own - usual) / size, usual * (1 + level.inverse_count)
        return Deviation(reading.start, rate, level.rate, size, sampling, excess, scale)

    def learn(
        self, overall: Level | None, generation: int, reading: RateReading, allowance: float
    ) -> Level:
        """Returns the overall level, which the first reading of a generation creates."""
        if self._slots > 1:
            place = self._place(reading, generation)
            seasonal = self.season.get(place)
            self.season[place] = _learnt(seasonal, generation, reading, allowance, _SEASON_MEMORY)
            self.touched.add(place)
        return _learnt(overall, generation, reading, allowance, LEVEL_MEMORY)

    def _place(self, reading: RateReading, generation: int) -> int:
        slot = (reading.start + reading.end - 1) // 2 // self._step % self._slots
        return 2 * slot + generation % 2
