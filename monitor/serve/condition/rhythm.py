"""How a monitor's or a source's events have been arriving, as far as this process has watched."""

from dataclasses import dataclass, replace

_ENOUGH_ARRIVALS = 10  # Fewer say little of what pause is usual.
_UNUSUAL_FACTOR, _SHORTEST_UNUSUAL_SECONDS = 5, 60
_GAINING_FACTOR = 2  # Seconds of event time a second, from which a stream is a backfill.


@dataclass(frozen=True, slots=True)
class Rhythm:
    """It lets the page doubt a busy stream's silence long before the `stale` rule would fire."""

    last_arrival: int | None = None
    front: int | None = None
    arrivals: int = 0  # How often live events were seen to have come.
    longest_pause: int = 0
    gaining: bool = False  # The last arrival moved the front far faster than the clock.

    def after(self, last_arrival: int | None, front: int | None, patience: int) -> "Rhythm":
        """With one more look at the database. A pause beyond `patience` is never usual."""
        if last_arrival == self.last_arrival:
            return self
        seen = replace(self, last_arrival=last_arrival, front=front, gaining=False)
        if last_arrival is None or front is None or self.last_arrival is None or self.front is None:
            return seen
        pause = last_arrival - self.last_arrival
        seen = replace(seen, gaining=front - self.front > _GAINING_FACTOR * pause > 0)
        if pause > patience or last_arrival - front > patience:
            return seen
        longest = max(self.longest_pause, pause)
        return replace(seen, arrivals=self.arrivals + (not seen.gaining), longest_pause=longest)

    @property
    def has_been_live(self) -> bool:
        return self.arrivals >= _ENOUGH_ARRIVALS

    def is_unusual(self, silence: float) -> bool:
        """Whether the events have never paused for nearly that long."""
        limit = max(_UNUSUAL_FACTOR * self.longest_pause, _SHORTEST_UNUSUAL_SECONDS)
        return self.has_been_live and silence > limit
