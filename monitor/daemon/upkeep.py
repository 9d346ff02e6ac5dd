"""The daemon's chores between evaluations: keeping time with the database, and fresh counters."""

import logging
import threading
from collections.abc import Callable

from monitor.clock import GuardedClock
from monitor.engine.timekeeping import keep_time
from monitor.errors import UnavailableError, UserError
from monitor.logs import Throttle
from monitor.store.database import Database
from monitor.store.monitors import ReplacedError

log = logging.getLogger(__name__)

_SECONDS = 10  # Less than the usual interval between scrapes.
_RETRY_SECONDS = 1


class Upkeep:
    """Its write also finds a database that has turned read-only while no events arrive."""

    def __init__(
        self, database: Database, clock: GuardedClock, publish: Callable[[], None]
    ) -> None:
        self._database, self._clock, self._publish = database, clock, publish
        self._throttle = Throttle()
        self.database_up = True
        self.replaced = False  # Whether a monitor that this process runs is no longer stored.

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(_SECONDS if self.database_up else _RETRY_SECONDS):
            self.run_once()

    def run_once(self) -> None:
        try:
            keep_time(self._clock, self._database)
            self.database_up = True
            self._publish()
        except ReplacedError:
            self.replaced = True  # Ingest says so in the log.
        except (UnavailableError, UserError) as error:
            if self.database_up:
                log.error("%s", error)
            self.database_up = False
        except Exception:
            if self._throttle.allows("failure"):
                log.exception("the metrics could not be renewed")
