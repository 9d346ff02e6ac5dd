"""The ingest loop of one source: read, decode, commit, acknowledge.

It recovers from every failure in one way: drop what is not committed and open the source again
at the stored positions. Only a commit is repeated in place, since it may have been applied.
"""

import logging
import math
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from typing import Generic, TypeVar

import tenacity
from polars.exceptions import PanicException

from monitor.engine.ingest_report import IngestReport
from monitor.engine.pending import PendingCommit
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UnavailableError, UserError
from monitor.events.batch import Chunk
from monitor.sources.protocol import Read, RoundEnd, Source
from monitor.sources.settings import SourceConfig
from monitor.store import monitors, positions
from monitor.store.database import DatabaseUnavailableError
from monitor.store.monitors import MonitorState
from monitor.store.positions import ConflictError
from monitor.times import Clock

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")
_Batch = TypeVar("_Batch")
_Pending = TypeVar("_Pending", bound=PendingCommit)

# The pause between rounds, which bounds both the delay of new events and the cost of idling.
_ROUND_SECONDS = 0.5
_COMMIT_SECONDS = 1.0  # A commit rewrites every pane it touches, so events gather for this long.
_READS_AHEAD = 3  # Enough to keep the decoding threads busy while this one fills panes.
# Waits double up to these limits. The database's is short because the source needs heartbeats.
_FIRST_WAIT_SECONDS, _SOURCE_WAIT_SECONDS, _DATABASE_WAIT_SECONDS = 0.2, 10.0, 1.0
_ONCE_RETRY_SECONDS = 60  # A single run outlasts a server's restart, but must not hang a cron job.


class IngestLoop(ABC, Generic[_Batch, _Pending]):
    """Reads one source into the database. One thread calls `run`, and `decoders` work beside it."""

    def __init__(
        self,
        monitor: RegisteredMonitor,
        config: SourceConfig,
        decoders: Executor,
        stop: threading.Event,
        clock: Clock,
        once: bool,
    ) -> None:
        self.monitor = monitor
        self.config = config
        self._decoders = decoders
        self._stop = stop
        self._clock = clock
        self._once, self._is_open = once, False
        self.label, self.source = self._prepare()
        self.report = IngestReport(monitor.config.name, self.label)
        self._writer, self._commits = uuid.uuid4().hex, 0
        self._decoding: deque[tuple[Read, list[Future[_Batch]]]] = deque()
        self._pending = self._new_pending()
        self._committed_at = self._worked_at = 0.0
        self._retry_seconds = _FIRST_WAIT_SECONDS
        self._last_end: RoundEnd | None = None

    @abstractmethod
    def _prepare(self) -> tuple[str, Source]:
        """Set up what `_decode` needs. Returns the source's name in logs and counts, and itself."""

    @abstractmethod
    def _decode(self, chunk: Chunk, now: float, state: MonitorState) -> _Batch:
        """Called on the decoders' threads."""

    @abstractmethod
    def _add(self, batch: _Batch, state: MonitorState) -> None:
        """Add it to the pending commit."""

    @abstractmethod
    def _new_pending(self) -> _Pending: ...

    def _commit_round(self, state: MonitorState, end: RoundEnd) -> None:
        """Commit at the end of a round."""
        self._commit()

    def _committed(self, pending: _Pending) -> None:
        """Called after each commit that changed something."""

    def run(self) -> None:
        """Read until told to stop or, with `once`, until the present end."""
        while not self._stop.is_set():
            try:
                self.open()
                while self.read_round() and not self._once:
                    if self._stop.wait(_ROUND_SECONDS):
                        break
                return
            except ConflictError as conflict:
                log.info("%s: %s; resuming from the database", self.report.where, conflict)
                self._retry_seconds = _FIRST_WAIT_SECONDS
            except (Exception, PanicException) as error:
                self._note_failure(error)
            finally:
                self._is_open = False
                self.source.close()
            self._back_off()

    def open(self) -> None:
        """Forget what was not committed, and resume from the stored positions."""
        self._decoding.clear()
        self._pending = self._new_pending()
        # Also while the source is down, so that the database's health stays known.
        self._state()
        self.report.database_reached()
        self.source.open(self._stored_positions, self._once)
        self._is_open = True

    def read_round(self) -> bool:
        """Read and commit all that the source holds now. False if told to stop before its end."""
        # Taken before the ends are noted: every stream that reaches its end has seen this time.
        state = self._retry_database(self._state)
        self._committed_at = time.monotonic()
        self.source.begin_round()
        while not self._stop.is_set():
            read = self.source.read()
            self.report.source_reached(self.source.backlog())
            self.report.heartbeat()
            if isinstance(read, RoundEnd):
                self._last_end = read
                self._flush(state, read)
                self.report.rounds += 1
                return True
            now = self._clock()
            batches = [self._decoders.submit(self._decode, c, now, state) for c in read.chunks]
            self._decoding.append((read, batches))
            self._collect(state, _READS_AHEAD)
            if not (read.chunks or read.moves):
                self._flush(state)
            elif self._pending.is_full or time.monotonic() - self._committed_at >= _COMMIT_SECONDS:
                self._commit()
        self._flush(state)
        return False

    def finish(self) -> None:
        """Move the watermark over all that was read. Call it once every source is at its end."""
        if self._last_end is not None:
            self._flush(self._retry_database(self._state), self._last_end)

    def _flush(self, state: MonitorState, end: RoundEnd | None = None) -> None:
        """Commit all that was read."""
        self._collect(state, 0)
        if end is None:
            self._commit()
        else:
            self._commit_round(state, end)
            self._note_success()

    def _collect(self, state: MonitorState, leave: int) -> None:
        """Add all but the newest `leave` reads to the pending commit, once they are decoded."""
        while len(self._decoding) > leave:
            read, batches = self._decoding.popleft()
            for future in batches:
                self._add(future.result(), state)
            for gap in read.gaps:
                self.report.warn(f"gap: {gap.detail}")
            self._pending.add_read(read)

    def _commit(self) -> None:
        pending, self._pending = self._pending, self._new_pending()
        if pending.has_changes:
            self._commits += 1
            self._retry_database(lambda: pending.commit(self._writer, self._commits, self._clock()))
            self._committed(pending)
            self._note_success()
        if pending.receipts:
            self.source.acknowledge(pending.receipts)
        self._committed_at = time.monotonic()

    def _retry_database(self, action: Callable[[], _Result]) -> _Result:
        """Wait out a database outage. Nothing is read meanwhile, so that memory stays bounded."""
        patience = _ONCE_RETRY_SECONDS if self._once else math.inf
        for attempt in tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(DatabaseUnavailableError),
            wait=tenacity.wait_exponential(_FIRST_WAIT_SECONDS, _DATABASE_WAIT_SECONDS),
            stop=tenacity.stop_after_delay(patience),
            sleep=self._wait_for_database,
            reraise=True,
        ):
            with attempt:
                try:
                    result = action()
                except DatabaseUnavailableError as error:
                    self.report.database_failed(error)
                    raise
        self.report.database_reached()
        return result

    def _wait_for_database(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise DatabaseUnavailableError(self.report.database_error)
        self.report.heartbeat()
        if self._is_open:  # `finish` waits for the database after the source has closed.
            self.source.keep_alive()

    def _note_failure(self, error: BaseException) -> None:
        """Report the error, or raise it if it ends a single run."""
        expected = isinstance(error, UnavailableError | UserError)
        if self._once and not (isinstance(error, UnavailableError) and self._worked_lately()):
            if expected:
                raise type(error)(f"{self.report.where}: {error}") from None
            raise error
        if isinstance(error, DatabaseUnavailableError):
            self.report.database_failed(error)
        else:
            self.report.source_failed(error, expected)

    def _worked_lately(self) -> bool:
        """A single run waits out a passing fault, but not a source that it never reached."""
        if not self._worked_at and self.report.up:
            self._worked_at = time.monotonic()
        return bool(self._worked_at) and time.monotonic() - self._worked_at < _ONCE_RETRY_SECONDS

    def _note_success(self) -> None:
        self._worked_at, self._retry_seconds = time.monotonic(), _FIRST_WAIT_SECONDS

    def _back_off(self) -> None:
        """Not tenacity's: any commit starts the waits afresh, in the middle of an attempt."""
        self.report.heartbeat(self._retry_seconds)
        self._stop.wait(self._retry_seconds)
        self._retry_seconds = min(2 * self._retry_seconds, _SOURCE_WAIT_SECONDS)

    def _state(self) -> MonitorState:
        with self.monitor.database.read() as connection:
            return monitors.state(connection, self.monitor.id)

    def _stored_positions(self) -> Mapping[str, str]:
        with self.monitor.database.read() as connection:
            return positions.load(connection, self.monitor.id)
