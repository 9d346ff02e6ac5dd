"""The level that a rate is compared with: one, or one for each step of a season."""

from dataclasses import dataclass


@dataclass(slots=True)
class Level:
    """A weighted mean of readings, with what its variance needs."""

    generation: int
    """Levels of an earlier generation are void, so a whole season is discarded in one move."""
    rate: float
    unit: float
    """The variance of one event's contribution to a reading."""
    inverse_size: float
    """One over the effective number of events behind `rate`."""
    inverse_count: float = 1.0
    """One over the effective number of readings behind `rate`."""

    def learn(self, rate: float, unit: float, size: float, wobble: float, memory: int) -> None:
        own = self.inverse_size + wobble * self.inverse_count
        share = max(own / (own + 1 / size + wobble), 1 / memory)
        rest = (1 - share) ** 2
        self.rate += share * (rate - self.rate)
        self.unit = (1 - share) * self.unit + share * unit
        self.inverse_size = rest * self.inverse_size + share * share / size
        self.inverse_count = rest * self.inverse_count + share * share


@dataclass(slots=True)
class Run:
    """The readings since a chart left zero, weighted by their precision."""

    start: int
    readings: int = 0
    weight: float = 0.0
    expected_sum: float = 0.0
    rate_sum: float = 0.0
    size_sum: float = 0.0

    def add(self, expected: float, rate: float, size: float, weight: float) -> None:
        self.readings += 1
        self.weight += weight
        self.expected_sum += weight * expected
        self.rate_sum += weight * rate
        self.size_sum += weight * size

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

    @property
    def events_moved(self) -> float:
        """About how many events of each reading the shift accounts for."""
        return abs(self.shift) * self.size_sum / self.weight
