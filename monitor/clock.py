"""The time of day, guarded against a machine's clock that jumps.

While the time is in doubt it is a range. Whatever deletes or gives up takes its `earliest`, and
whatever refuses a record for lying in the future takes its `latest`.
"""

import logging
import math
import threading
import time
from dataclasses import dataclass
from functools import partial

from monitor.times import Clock, format_time

log = logging.getLogger(__name__)

TOLERANCE = 30  # Seconds. Clocks that differ by less agree, and a smaller step is followed.
PROBATION = 600  # A new time is believed once it has held this long. NTP mends a clock sooner.
SHORT_PAUSE = 3600  # After a longer one since the last run, the time is on probation.
LONGEST_PAUSE = 35 * 86_400  # Between the runs of a monthly job. A longer one may be a jump.

# Unlike `time.monotonic`, Linux's goes on while the machine is suspended.
_uptime: Clock = time.monotonic
if hasattr(time, "CLOCK_BOOTTIME"):
    _uptime = partial(time.clock_gettime, time.CLOCK_BOOTTIME)


@dataclass(frozen=True, slots=True)
class Reading:
    now: float  # The best guess.
    earliest: float
    latest: float
    doubt: str | None = None  # Why an operator should look at the clock.
    unproven: float = 0.0  # The pause since the last run, if it is usual but on probation.

    @property
    def proven(self) -> float:
        """What retention goes by: a pause that is usual for a job may still be a jump."""
        return self.earliest - self.unproven


@dataclass(frozen=True, slots=True)
class LastSeen:
    """What a process leaves in the database for the next one."""

    trusted: int
    doubted: int | None = None  # The first reading of a clock that did not fit `trusted`.


@dataclass(frozen=True, slots=True)
class _Claim:
    """A time that is on probation. An offset is a clock's reading less the uptime."""

    offset: float
    until: float  # An uptime.


class GuardedClock:
    """Follows `wall` while that keeps pace with `uptime`, and goes on by `uptime` after a step."""

    def __init__(self, wall: Clock = time.time, uptime: Clock = _uptime) -> None:
        self._wall, self._uptime = wall, uptime
        self._lock = threading.Lock()
        self._offset = wall() - uptime()
        self._highest = -math.inf  # Of the offsets that were given up for an earlier time.
        self._step: _Claim | None = None  # The wall clock, while it is not followed.
        self._stored: _Claim | None = None  # The last run's time, while ours does not fit it.
        self._doubted_at: int | None = None
        self._usual_pause = math.inf
        self._server: float | None = None

    def __call__(self) -> float:
        return self.read().now

    def read(self) -> Reading:
        with self._lock:
            uptime = self._uptime()
            self._follow(self._wall() - uptime, uptime)
            known, last = [self._offset], self._stored.offset if self._stored else self._offset
            if not self._is_usual(self._offset - last):
                known.append(last)
            if self._server_disagrees(self._offset):
                known.append(self._server or 0)
            highest = max(*known, self._highest, self._step.offset if self._step else -math.inf)
            now, earliest, latest = uptime + self._offset, uptime + min(known), uptime + highest
            return Reading(now, earliest, latest, self._doubt(uptime), max(min(known) - last, 0))

    def resume(self, last: LastSeen, usual_pause: float) -> None:
        """Doubt a time that is before the last run's, or more than `usual_pause` after it."""
        with self._lock:
            uptime, trusted, self._usual_pause = self._uptime(), last.trusted, usual_pause
            now = uptime + self._offset
            if self._fits(now - trusted):
                return
            # A server's clock that is a likelier sequel is the better guess.
            server = self._server if self._server_disagrees(self._offset) else None
            is_odd = not self._is_usual(now - trusted)
            if is_odd and server is not None and self._is_nearer(server, trusted - uptime):
                self._offset, now = server, uptime + server
            self._doubted_at = int(now)
            if last.doubted is not None and last.doubted <= now and not self._fits(now - trusted):
                if last.doubted + PROBATION <= now:
                    trusted = last.doubted
                else:
                    self._doubted_at = last.doubted
            if not self._fits(now - trusted):
                self._stored = _Claim(trusted - uptime, uptime + self._doubted_at + PROBATION - now)

    def compare(self, server_time: float) -> None:
        """A database server's time. It can only cast doubt, since it may be this machine's."""
        with self._lock:
            self._server = server_time - self._uptime()

    def last_seen(self) -> LastSeen:
        now = self()
        with self._lock:
            if self._stored is None:
                return LastSeen(int(now))
            return LastSeen(int(now - self._offset + self._stored.offset), self._doubted_at)

    def _follow(self, wall: float, uptime: float) -> None:
        if abs(wall - self._offset) <= TOLERANCE:
            self._offset, self._step = wall, None
        elif self._stored and self._is_nearer(wall, self._stored.offset):
            # It was wrong when this process started. The new time too may not fit the last run's.
            self._offset, self._step, self._doubted_at = wall, None, int(uptime + wall)
            last = self._stored.offset
            self._stored = None if self._fits(wall - last) else _Claim(last, uptime + PROBATION)
        elif self._step is None or abs(wall - self._step.offset) > TOLERANCE:
            self._step = _Claim(wall, uptime + PROBATION)
        elif uptime >= self._step.until and not self._server_objects(wall):
            log.warning("the clock has kept its new time, which is believed from now on")
            self._highest = max(self._highest, self._offset)
            self._offset, self._step = wall, None
        if self._stored and uptime >= self._stored.until:
            self._highest, self._stored = max(self._highest, self._stored.offset), None

    @staticmethod
    def _fits(pause: float) -> bool:
        return -TOLERANCE <= pause <= SHORT_PAUSE

    def _is_usual(self, pause: float) -> bool:
        return -TOLERANCE <= pause <= self._usual_pause

    def _is_nearer(self, offset: float, last: float) -> bool:
        """Whether it is a likelier sequel to the last run's time than the present guess."""
        pause, guessed = offset - last, self._offset - last
        return pause >= -TOLERANCE and (guessed < 0 or pause < guessed)

    def _server_disagrees(self, offset: float) -> bool:
        return self._server is not None and abs(self._server - offset) > TOLERANCE

    def _server_objects(self, wall: float) -> bool:
        return self._server_disagrees(wall) and not self._server_disagrees(self._offset)

    def _doubt(self, uptime: float) -> str | None:
        other = None
        if self._step:
            other = "this machine's clock has jumped to", self._step.offset
        elif self._stored and not 0 <= self._offset - self._stored.offset <= LONGEST_PAUSE:
            other = "the last run's clock had come to", self._stored.offset
        elif self._server_disagrees(self._offset):
            other = "the database server's clock says", self._server or 0
        if other is None:
            return None
        now, then = format_time(uptime + self._offset), format_time(uptime + other[1])
        return f"the time is taken to be {now}, but {other[0]} {then}"


def read_clock(clock: Clock) -> Reading:
    """A clock that is not guarded is taken at its word."""
    if isinstance(clock, GuardedClock):
        return clock.read()
    now = clock()
    return Reading(now, now, now)
