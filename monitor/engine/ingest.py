"""The ingest loop of one source: read, decode, summarise, commit, acknowledge.

It recovers from every failure in one way: drop what is not committed and open the source again
at the stored positions. Only a commit is repeated in place, since it may have been applied.
"""

import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from typing import TypeVar

from polars.exceptions import PanicException

from monitor.clock import Clock
from monitor.engine.ingest_report import IngestReport
from monitor.engine.pending import PendingCommit, active_segments
from monitor.engine.redelivery import without_redeliveries
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UnavailableError, UserError
from monitor.events.batch import Batch
from monitor.events.decoder import Decoder
from monitor.sources.protocol import Read, RoundEnd, Source
from monitor.sources.settings import SourceConfig
from monitor.store import monitors, positions
from monitor.store.database import DatabaseUnavailableError
from monitor.store.monitors import MonitorState
from monitor.store.positions import ConflictError
from monitor.windows.admission import Admission

log = logging.getLogger(__name__)

Result = TypeVar("Result")

ROUND_SECONDS = 0.5
COMMIT_SECONDS = 1.0
ONCE_PATIENCE_SECONDS = 60
_READS_AHEAD = 3
_PENDING_BYTES = 48 << 20
_PENDING_PANES = 20_000
_ADMISSION_SECONDS = 600
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.2, 10.0


class Ingest:
    """One thread calls `run`; chunks are decoded on the executor meanwhile."""

    def __init__(
        self,
        monitor: RegisteredMonitor,
        config: SourceConfig,
        source: Source,
        decoders: Executor,
        stop: threading.Event,
        clock: Clock,
        once: bool,
    ) -> None:
        self.monitor = monitor
        self.config = config
        self.source = source
        self.report = IngestReport(monitor.config.name, config.label)
        self._decoder = Decoder(monitor.config)
        self._decoders = decoders
        self._stop = stop
        self._clock = clock
        self._once = once
        self._deduplicates = config.id_horizon > 0 and monitor.config.fields.id is not None
        self._writer, self._commits = uuid.uuid4().hex, 0
        self._decoding: deque[tuple[Read, list[Future[Batch]]]] = deque()
        self._pending = self._new_pending()
        self._admission: Admission | None = None
        self._admitted_at = self._committed_at = self._worked_at = 0.0
        self._retry_seconds = _FIRST_RETRY_SECONDS
        self._last_end: RoundEnd | None = None
        self._marked: object = None

    def run(self) -> None:
        """Until told to stop or, with `once`, until the present end."""
        if not self.config.has_positions and not self._deduplicates:
            log.warning(
                "%s: events are counted at least once. Set fields.id to remove redeliveries",
                self.report.where,
            )
        while not self._stop.is_set():
            try:
                self.open()
                while self.read_round() and not self._once and not self._stop.wait(ROUND_SECONDS):
                    pass
                return
            except ConflictError as conflict:
                log.info("%s: %s; resuming from the database", self.report.where, conflict)
                self._retry_seconds = _FIRST_RETRY_SECONDS
            except (Exception, PanicException) as error:
                self._note_failure(error)
            finally:
                self.source.close()
            self._back_off()

    def open(self) -> None:
        """Forget what was not committed, and resume from the stored positions."""
        self._decoding.clear()
        self._pending, self._admission, self._marked = self._new_pending(), None, None
        # Also while the source is down, so that the database's health stays known.
        self._state()
        self.report.database_reached()
        self.source.open(self._stored_positions, self._once)

    def read_round(self) -> bool:
        """Read and commit all that the source holds now. False if told to stop before its end."""
        # Taken before the ends are noted: every stream that reaches its end has seen this time.
        state = self._patiently(self._state)
        self._committed_at = time.monotonic()
        self.source.begin_round()
        while not self._stop.is_set():
            read = self.source.read()
            self.report.source_reached(self.source.backlog())
            self.report.beat()
            if isinstance(read, RoundEnd):
                self._last_end = read
                self._flush(state, read)
                self.report.rounds += 1
                return True
            now = self._clock()
            decode, earliest = self._decoder.decode, state.earliest_event
            batches = [self._decoders.submit(decode, c, now, earliest) for c in read.chunks]
            self._decoding.append((read, batches))
            self._settle(state, _READS_AHEAD)
            if not (read.chunks or read.moves):
                self._flush(state)
            elif self._commit_is_due():
                self._commit()
        self._flush(state)
        return False

    def finish(self) -> None:
        """After every source has reached its end: all the events that there are have been read."""
        if self._last_end is not None:
            self._flush(self._patiently(self._state), self._last_end)

    def _flush(self, state: MonitorState, end: RoundEnd | None = None) -> None:
        self._settle(state, 0)
        mark, marked = state.newest_event, self._marked
        if end is not None and mark is not None:
            # While the clock caps the watermark, each pane that it lets close needs a commit.
            window = self.monitor.config.window
            capped_at = (min(mark, int(self._clock())) - window.lateness) // window.step
            marked = (mark, capped_at, tuple(end.streams), tuple(end.finished))
            if marked != self._marked:
                self._pending.finished = (end, mark)
        self._commit()
        self._marked = marked
        if end is not None:
            self._worked()

    def _settle(self, state: MonitorState, leave: int) -> None:
        """Add decoded reads to what is pending, in the order that they were read."""
        while len(self._decoding) > leave:
            read, batches = self._decoding.popleft()
            for future in batches:
                batch = future.result()
                self.report.decoded(batch)
                if self._deduplicates:
                    batch = without_redeliveries(batch, self._pending)
                admission = self._current_admission(state)
                self._pending.add_batch(batch, admission)
                if admission.overflowed:
                    self.report.overflowed(self.monitor.config.max_segments)
            for gap in read.gaps:
                self.report.gap(gap)
            self._pending.add_read(read)

    def _commit_is_due(self) -> bool:
        accumulator = self._pending.accumulator
        return (
            time.monotonic() - self._committed_at >= COMMIT_SECONDS
            or accumulator.size + self._pending.candidates.size >= _PENDING_BYTES
            or accumulator.pane_count >= _PENDING_PANES
        )

    def _commit(self) -> None:
        pending, self._pending = self._pending, self._new_pending()
        if pending.has_changes:
            self._commits += 1
            self._patiently(lambda: pending.commit(self._writer, self._commits, self._clock()))
            self._worked()
        if pending.receipts:
            self.source.acknowledge(pending.receipts)
        self._committed_at = time.monotonic()

    def _patiently(self, action: Callable[[], Result]) -> Result:
        """Wait for the database, reading nothing meanwhile, so that memory stays bounded."""
        began, delay = time.monotonic(), _FIRST_RETRY_SECONDS
        while True:
            try:
                result = action()
            except DatabaseUnavailableError as error:
                self.report.database_failed(error)
                gives_up = self._once and time.monotonic() - began > ONCE_PATIENCE_SECONDS
                if gives_up or self._stop.wait(delay):
                    raise
                delay = min(2 * delay, 1.0)
                self.report.beat()
                self.source.keep_alive()
            else:
                self.report.database_reached()
                return result

    def _note_failure(self, error: BaseException) -> None:
        # A single run waits out a passing fault, but not a source that it never reached.
        passing = isinstance(error, UnavailableError) and (self._worked_at > 0 or self.report.up)
        self._worked_at = self._worked_at or (time.monotonic() if passing else 0.0)
        if self._once and not (
            passing and time.monotonic() - self._worked_at < ONCE_PATIENCE_SECONDS
        ):
            if isinstance(error, UnavailableError | UserError):
                raise type(error)(f"{self.report.where}: {error}") from None
            raise error
        if isinstance(error, DatabaseUnavailableError):
            self.report.database_failed(error)
        else:
            self.report.source_failed(error, isinstance(error, UnavailableError | UserError))

    def _worked(self) -> None:
        self._worked_at, self._retry_seconds = time.monotonic(), _FIRST_RETRY_SECONDS

    def _back_off(self) -> None:
        self.report.beat(self._retry_seconds)
        self._stop.wait(self._retry_seconds)
        self._retry_seconds = min(2 * self._retry_seconds, _LAST_RETRY_SECONDS)

    def _current_admission(self, state: MonitorState) -> Admission:
        """Renewed now and then, to learn of places that silent segments have given up."""
        if self._admission is None or time.monotonic() - self._admitted_at > _ADMISSION_SECONDS:
            with self.monitor.database.read() as connection:
                known = active_segments(connection, self.monitor, state)
            limit, referenced = self.monitor.config.max_segments, self.monitor.reference.groups
            self._admission = Admission(limit, known, referenced)
            self._admitted_at = time.monotonic()
        return self._admission

    def _new_pending(self) -> PendingCommit:
        return PendingCommit(self.monitor, self.config.label, id_horizon=self.config.id_horizon)

    def _state(self) -> MonitorState:
        with self.monitor.database.read() as connection:
            return monitors.state(connection, self.monitor.id)

    def _stored_positions(self) -> Mapping[str, str]:
        with self.monitor.database.read() as connection:
            return positions.load(connection, self.monitor.id)
