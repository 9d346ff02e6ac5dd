"""When a schedule is next due. A step of the clock can neither delay that nor repeat it."""

import math
import time
from datetime import UTC, datetime

from monitor.config.schedule import IntervalTrigger, build_trigger
from monitor.times import Clock


class Timetable:
    """Waits by `time.monotonic`. Runs that were missed become one."""

    def __init__(self, schedule: str, clock: Clock) -> None:
        self._trigger, self._clock = build_trigger(schedule), clock
        self._due = time.monotonic()
        self._due_by_clock = math.inf
        self.advance()

    def seconds_late(self) -> float:
        """For how long a run has been due. Negative until it is."""
        # A cron time also comes by a correction of the clock, or during a suspension.
        if self._clock() >= self._due_by_clock:
            self._due, self._due_by_clock = min(self._due, time.monotonic()), math.inf
        return time.monotonic() - self._due

    def advance(self) -> None:
        """Go on to the first time after now."""
        now = time.monotonic()
        if isinstance(self._trigger, IntervalTrigger):
            seconds = self._trigger.interval.total_seconds()
            self._due += ((now - self._due) // seconds + 1) * seconds
            return
        time_of_day = self._clock()
        # The two clocks drift apart, so this run may have begun just before its minute.
        after = datetime.fromtimestamp(time_of_day + 1, UTC)
        self._due_by_clock = self._trigger.next_after(after).timestamp()
        self._due = now + self._due_by_clock - time_of_day
