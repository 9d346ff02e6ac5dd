"""Keep a source's events from being stored while their scores seem to be misread."""

import logging
import time

from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UserError
from monitor.events.form_watch import FEW_EVENTS, FormWatch
from monitor.store import counts

log = logging.getLogger(__name__)

# A source may give no more until a commit, as Kafka does in a rebalance. Failing reads it afresh,
# and shows in the metrics that nothing is being stored.
_LONGEST_WAIT_SECONDS = 60.0


class FormGate:
    """Asked before every commit. What is not committed stays at its source, so nothing is lost."""

    def __init__(self, monitor: RegisteredMonitor, source: str) -> None:
        self._monitor, self._source = monitor, source
        self._said: set[str] = set()
        self._waits_since: float | None = None
        self._is_first_commit = False
        self.watch = self._new_watch(known=False)

    def reopen(self) -> None:
        """Forget the events that will be read again. A refusal lasts until a restart or reload."""
        self._check()
        with self._monitor.database.read() as connection:
            stored = counts.totals(connection, self._monitor.id).get(self._source)
        self._is_first_commit = not (stored and stored.events)
        self.watch = self._new_watch(known=bool(stored and stored.events >= FEW_EVENTS))

    def allows_commit(self, can_wait: bool) -> bool:
        """False if the next events must show what these mean. Raises UserError to stop reading."""
        self._check()
        watch = self.watch
        if doubt := watch.doubt:
            since = self._waits_since = self._waits_since or time.monotonic()
            if can_wait and time.monotonic() - since <= _LONGEST_WAIT_SECONDS:
                self._say(logging.WARNING, f"the first events wait for more: {doubt}")
                return False
            # The same events may be decoded again, and must not count as more evidence.
            self.watch, self._waits_since = self._new_watch(known=False), None
            # Only one record ever gets the benefit of the doubt, or a slow stream would get by.
            if not self._is_first_commit or watch.conclude():
                raise UserError(f"nothing was stored: {doubt}")
        self._waits_since, self._is_first_commit = None, False
        for way in list(watch.codes.values()):
            self._say(logging.INFO, way)
        if watch.warning:
            self._say(logging.WARNING, watch.warning)
        return True

    def _check(self) -> None:
        if self.watch.refusal:
            raise UserError(f"reading has stopped, and no event is lost: {self.watch.refusal}")

    def _new_watch(self, known: bool) -> FormWatch:
        rows = self._monitor.reference.rows
        return FormWatch(self._monitor.config, rows.scores, rows.labels, known)

    def _say(self, level: int, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s, source %s: %s", self._monitor.config.name, self._source, message)
