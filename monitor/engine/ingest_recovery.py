"""What an ingest loop does about a failure: what it reports, how long it waits, when it ends."""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity
from polars.exceptions import PanicException

from monitor.engine.ingest_report import IngestReport
from monitor.errors import StoppedError, UnavailableError, UserError
from monitor.store.database import DatabaseRefusedError, DatabaseUnavailableError
from monitor.store.monitors import ReplacedError
from monitor.store.positions import ConflictError

_Result = TypeVar("_Result")

FAILURES = (Exception, PanicException)  # Polars' panics are no `Exception`.

# Waits double up to these limits. An outage's is short, since a try costs the database nothing.
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS, _OUTAGE_WAIT_SECONDS = 0.2, 10.0, 1.0
_HEARTBEAT_SECONDS = 1.0
_ONCE_RETRY_SECONDS = 60  # A single run outlasts a server's restart, but must not hang a cron job.
_LAST_COMMIT_SECONDS = 2  # After a stop, a commit that takes longer is given up.
_CONFLICT_SECONDS = 20  # Workers that race get a commit through in less.


class Recovery:
    """Serves one loop, on its thread. `keep_alive` is called throughout every wait."""

    def __init__(
        self,
        report: IngestReport,
        stop: threading.Event,
        once: bool,
        keep_alive: Callable[[], None],
    ) -> None:
        self._report = report
        self._stop = stop
        self._once = once
        self._keep_alive = keep_alive
        self._worked_at = 0.0
        self._conflicts_since = math.inf
        self._wait_seconds = _FIRST_WAIT_SECONDS
        self._stop_seen_at = math.inf
        self._reported: BaseException | None = None
        self._from_source: BaseException | None = None

    def retry(self, action: Callable[[], _Result]) -> _Result:
        """Repeat a transaction until it succeeds. Nothing is read meanwhile, to bound memory."""
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._may_pass),
            wait=_wait_after,
            stop=tenacity.stop_after_delay(_ONCE_RETRY_SECONDS if self._once else math.inf),
            sleep=self._wait_to_retry,
            reraise=True,
        ):
            with attempt:
                try:
                    result = action()
                except FAILURES as error:
                    if self._may_pass(error):
                        self._report_failure(error, in_transaction=True)
                    raise
        return result

    def tick(self) -> None:
        """For between the pieces of a long transaction, which what this raises ends for good."""
        self._report.heartbeat()
        if self._stop.is_set():
            self._stop_seen_at = min(self._stop_seen_at, time.monotonic())
            if time.monotonic() - self._stop_seen_at > _LAST_COMMIT_SECONDS:
                raise StoppedError
        try:
            self._keep_alive()
        except FAILURES as error:
            self._from_source = error
            raise

    def note_success(self) -> None:
        """A commit went through, or the source was read to its end."""
        self._worked_at, self._wait_seconds = time.monotonic(), _FIRST_WAIT_SECONDS
        self._conflicts_since = math.inf
        self._report.succeeded()

    def note_failure(self, error: BaseException) -> None:
        """Report the error, or raise it if it ends a single run."""
        if isinstance(error, ConflictError):
            self._conflicts_since = min(self._conflicts_since, time.monotonic())
            if self._once or time.monotonic() - self._conflicts_since < _CONFLICT_SECONDS:
                self._report.conflicted(error)
                self._wait_seconds = _FIRST_WAIT_SECONDS
            else:
                self._report.transaction_failed(UserError(f"every commit conflicts: {error}"))
        elif self._once and not (isinstance(error, UnavailableError) and self._worked_lately()):
            if isinstance(error, UnavailableError | UserError):
                raise type(error)(f"{self._report.where}: {error}") from None
            raise error
        elif error is not self._reported:
            self._report_failure(error, in_transaction=isinstance(error, DatabaseRefusedError))

    def back_off(self) -> None:
        """Not tenacity's: any commit starts the waits afresh, in the middle of an attempt."""
        seconds = self._wait_seconds
        self._wait_seconds = min(2 * seconds, _LONGEST_WAIT_SECONDS)
        self._wait(seconds)

    def _may_pass(self, error: BaseException) -> bool:
        """Whether the same transaction may succeed later, if need be with an operator's help."""
        if error is self._from_source or isinstance(error, StoppedError):
            return False
        if self._once:
            return isinstance(error, DatabaseUnavailableError)
        return isinstance(error, FAILURES) and not isinstance(error, ConflictError | ReplacedError)

    def _report_failure(self, error: BaseException, in_transaction: bool) -> None:
        self._reported = error
        if in_transaction:
            self._report.transaction_failed(error)
        elif isinstance(error, DatabaseUnavailableError):
            self._report.database_failed(error)
        else:
            self._report.source_failed(error)

    def _worked_lately(self) -> bool:
        """A single run waits out a passing fault, but not a source that it never reached."""
        if not self._worked_at and self._report.up:
            self._worked_at = time.monotonic()
        return bool(self._worked_at) and time.monotonic() - self._worked_at < _ONCE_RETRY_SECONDS

    def _wait_to_retry(self, seconds: float) -> None:
        if not self._wait(seconds):
            raise StoppedError

    def _wait(self, seconds: float) -> bool:
        """False if told to stop meanwhile."""
        self._report.heartbeat(seconds)
        beats = math.ceil(seconds / _HEARTBEAT_SECONDS)
        for _ in range(beats):
            if self._stop.wait(seconds / beats):
                return False
            self._keep_alive()
        return True


def _wait_after(state: tenacity.RetryCallState) -> float:
    is_outage = state.outcome and isinstance(state.outcome.exception(), DatabaseUnavailableError)
    longest = _OUTAGE_WAIT_SECONDS if is_outage else _LONGEST_WAIT_SECONDS
    return tenacity.wait_exponential(_FIRST_WAIT_SECONDS, longest)(state)
