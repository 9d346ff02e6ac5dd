"""A count of the windows on which each quantifier failed."""

import logging
from collections import Counter

from monitor.errors import UserError
from monitor.logs import Throttle

log = logging.getLogger(__name__)


class Failures:
    """Counts failures for the metrics, and logs each quantifier's now and then."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._throttle = Throttle()

    def record(self, name: str, note: str, error: Exception) -> None:
        self.counts[name] += 1
        if self._throttle.allows(name):
            log.error("%s", note, exc_info=None if isinstance(error, UserError) else error)
