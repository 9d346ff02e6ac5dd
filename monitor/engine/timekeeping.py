"""Keeps a process's clock and the database informed of each other."""

import logging

from monitor.clock import LONGEST_PAUSE, PROBATION, SHORT_PAUSE, GuardedClock
from monitor.store import clock as stored_clock
from monitor.store import positions
from monitor.store.database import Database
from monitor.times import format_duration

log = logging.getLogger(__name__)


def check_clock(clock: GuardedClock, database: Database, once: bool) -> None:
    """Against the server's clock and the last run's, before anything is done by it."""
    with database.read() as connection:
        if (server_time := stored_clock.server_time(connection)) is not None:
            clock.compare(server_time)
        last = stored_clock.last_seen(connection)
    if last is not None:
        # A daemon outlasts a probation, so doubting its clock after any real outage costs nothing.
        clock.resume(last, LONGEST_PAUSE if once else SHORT_PAUSE)


def start_clock(clock: GuardedClock, database: Database, once: bool) -> None:
    """Check the clock of a run, and leave its time for the next."""
    check_clock(clock, database, once)
    keep_time(clock, database)
    if once and (doubt := clock.read().doubt):
        log.warning(
            "%s. Nothing expires by a time in doubt, and windows may stay open. A run at least "
            "%s from now settles it, if the clocks then agree",
            doubt,
            format_duration(PROBATION),
        )


def keep_time(clock: GuardedClock, database: Database) -> None:
    """Compare with the server's clock, and leave the time for the next start."""
    with database.write() as connection:
        if (server_time := stored_clock.server_time(connection)) is not None:
            clock.compare(server_time)
        stored_clock.write(connection, clock.last_seen())
        positions.forget_writers(connection, int(clock.read().earliest))
