"""The ingest loop of one source: read, decode, commit, acknowledge.

A commit that fails is repeated in place. From any other failure the loop recovers by dropping what
is not committed, and opening the source again at the stored positions. Where the broker counts
deliveries, the source stays open instead, and the loop decodes the same records again.
"""

import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from monitor.engine.backlog_turns import BacklogTurn, has_backlog
from monitor.engine.ingest_recovery import FAILURES, Recovery
from monitor.engine.ingest_report import IngestReport
from monitor.engine.pending import PendingCommit
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import StoppedError
from monitor.events.batch import Chunk
from monitor.sources.protocol import Read, RoundEnd, Source
from monitor.sources.settings import SourceConfig
from monitor.store import monitors, positions
from monitor.store.monitors import MonitorState, ReplacedError
from monitor.times import Clock

_Result = TypeVar("_Result")
_Batch = TypeVar("_Batch")
_Pending = TypeVar("_Pending", bound=PendingCommit)

# The pause between rounds, which bounds both the delay of new events and the cost of idling.
_ROUND_SECONDS = 0.5
_COMMIT_SECONDS = 1.0  # A commit rewrites every pane it touches, so events gather for this long.
# Or this many times as long as the last commit waited for other workers. A commit's cost does not
# grow with its events, so those who queue for a monitor then still spend their time on reading.
_READING_PER_WAIT, _LONGEST_COMMIT_SECONDS = 8, 10.0
READS_AHEAD = 2  # Enough to keep the decoding threads busy while this one fills panes.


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
        self._decoding: deque[tuple[Read, list[Callable[[], _Batch]]]] = deque()
        self._held: list[Read] = []  # The uncommitted reads of a source that limits redelivery.
        self._pending = self._new_pending()
        self._committed_at, self._commit_seconds = 0.0, _COMMIT_SECONDS
        self._recovery = Recovery(self.report, stop, once, self._keep_alive)
        self._last_end: RoundEnd | None = None
        self._turn = BacklogTurn()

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

    def _trial_commit(self, state: MonitorState) -> _Pending:
        """One that writes to the tables that real ones do. It is rolled back."""
        return self._new_pending()

    def _forget_uncommitted(self) -> None:
        """Called before the same records are decoded again."""
        self._decoding.clear()
        self._pending = self._new_pending()

    def _commit_round(self, state: MonitorState, end: RoundEnd) -> None:
        """Commit at the end of a round."""
        self._commit()

    def _committed(self, pending: _Pending) -> None:
        """Called after each commit that changed something."""

    def _pause(self, seconds: float) -> float:
        """How long to wait between two rounds, given the usual time."""
        return seconds

    @property
    def _reads_ahead(self) -> int:
        return READS_AHEAD

    @property
    def _seconds_between_commits(self) -> float:
        return self._commit_seconds

    @property
    def _is_full(self) -> bool:
        return self._pending.is_full

    def run(self) -> None:
        """Read until told to stop or, with `once`, until the present end."""
        has_failed = False
        try:
            while not self._stop.is_set():
                try:
                    if has_failed:
                        self._recovery.back_off()
                    self._follow()
                    return
                except StoppedError:
                    return  # What is not committed will be read again.
                except FAILURES as error:
                    if not self.source.limits_redelivery or isinstance(error, ReplacedError):
                        self._close()
                    self._recovery.note_failure(error)
                    has_failed = True
        finally:
            self._close()

    def open(self) -> None:
        """Forget what was not committed, and resume from the stored positions."""
        self._held.clear()
        self._forget_uncommitted()
        # Also while the source is down, so that the database's health stays known.
        state = self._state()
        self.report.database_reached()
        if not self.config.has_positions:  # Taking a record that cannot be stored may destroy it.
            trial = self._trial_commit(state)
            trial.is_trial = True
            self._store(trial)
        self._is_open = True  # Already, since one that is half open has something to release.
        with self._closing_on_failure():
            self.source.open(self._stored_positions, self._once)

    def read_round(self) -> bool:
        """Read and commit all that the source holds now. False if told to stop before its end."""
        # Taken before the ends are noted: every stream that reaches its end has seen this time.
        state = self._retry_database(self._state)
        self._committed_at = time.monotonic()
        with self._closing_on_failure():
            self.source.begin_round()
        self.report.source_misses(self.source.missing())
        try:
            return self._read_to_the_end(state)
        finally:
            self._turn.leave()

    def _read_to_the_end(self, state: MonitorState) -> bool:
        while self._await_turn(state):
            with self._closing_on_failure():
                read = self.source.read()
            self.report.source_reached(self.source.backlog())
            self.report.heartbeat()
            if isinstance(read, RoundEnd):
                self._last_end = read
                self._flush(state, read)
                self.report.rounds += 1
                return True
            if self.source.limits_redelivery and read != Read():
                self._held.append(read)
            self._begin_decoding(read, state)
            self._collect(state, self._reads_ahead)
            if not (read.chunks or read.moves):
                self._flush(state)
            elif time.monotonic() - self._committed_at >= self._seconds_between_commits:
                self._commit()
        self._flush(state)
        return False

    def _await_turn(self, state: MonitorState) -> bool:
        """Files with a backlog are read a few at a time. False if told to stop."""

        def goes_on() -> bool:
            self.report.heartbeat()
            return not self._stop.is_set()

        if self._turn.is_over:
            self._flush(state)
            self._turn.leave()
        if not self._turn.is_held and has_backlog(self.source):
            self.report.source_reached(self.source.backlog())
            self._turn.wait(goes_on)
            self._committed_at = time.monotonic()
        return goes_on()

    def finish(self) -> None:
        """Move the watermark over all that was read. Call it once every source is at its end."""
        if self._last_end is not None:
            with suppress(StoppedError):
                self._flush(self._retry_database(self._state), self._last_end)

    def _follow(self) -> None:
        if self._stop.is_set():
            return
        if self._is_open:
            self._redo_held_reads()
        else:
            self.open()
        while self.read_round() and not self._once:
            if self._stop.wait(self._pause(_ROUND_SECONDS)):
                return

    def _redo_held_reads(self) -> None:
        self._forget_uncommitted()
        state = self._retry_database(self._state)
        for read in self._held:
            self._begin_decoding(read, state)
        self._flush(state)

    def _begin_decoding(self, read: Read, state: MonitorState) -> None:
        self._decoding.append((read, self._decodings(read, state)))

    def _decodings(self, read: Read, state: MonitorState) -> list[Callable[[], _Batch]]:
        """For each chunk, a call that waits for its batch."""
        return [self._decoding_of(chunk, state) for chunk in read.chunks]

    def _decoding_of(self, chunk: Chunk, state: MonitorState) -> Callable[[], _Batch]:
        return self._decoders.submit(self._decode, chunk, self._clock(), state).result

    def _flush(self, state: MonitorState, end: RoundEnd | None = None) -> None:
        """Commit all that was read."""
        self._collect(state, 0)
        if end is None:
            self._commit()
        else:
            self._commit_round(state, end)
            self._recovery.note_success()

    def _collect(self, state: MonitorState, leave: int) -> None:
        """Add all but the newest `leave` reads to the pending commit, once they are decoded."""
        while len(self._decoding) > leave:
            read, batches = self._decoding.popleft()
            for batch in batches:
                self._add(batch(), state)
            for gap in read.gaps:
                self.report.warn(f"gap: {gap.detail}")
            self._pending.add_read(read)
            if self._is_full:
                self._commit()

    def _commit(self) -> None:
        pending, self._pending = self._pending, self._new_pending()
        if pending.has_changes:
            self._recovery.tick()
            pending.tick = self._recovery.tick
            self._store(pending)
            patience = min(_READING_PER_WAIT * pending.lock_wait, _LONGEST_COMMIT_SECONDS)
            self._commit_seconds = max(_COMMIT_SECONDS, patience)
            self._committed(pending)
            self._recovery.note_success()
        self._held = [read for read, _ in self._decoding] if self._held else []
        if pending.receipts:
            with self._closing_on_failure():
                self.source.acknowledge(pending.receipts)
        self._committed_at = time.monotonic()

    def _store(self, pending: _Pending) -> None:
        self._commits += 1
        self._retry_database(lambda: pending.commit(self._writer, self._commits, self._clock()))

    def _keep_alive(self) -> None:
        if self._is_open:  # `finish` waits for the database after the source has closed.
            with self._closing_on_failure():
                self.source.keep_alive()

    @contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        """For calls to the source: after a failure of its own it must be opened again."""
        try:
            yield
        except FAILURES:
            self._close()
            raise

    def _close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.source.close()

    def _retry_database(self, action: Callable[[], _Result]) -> _Result:
        result = self._recovery.retry(action)
        self.report.database_reached()
        return result

    def _state(self) -> MonitorState:
        with self.monitor.database.read() as connection:
            return monitors.state(connection, self.monitor.id)

    def _stored_positions(self) -> Mapping[str, str]:
        with self.monitor.database.read() as connection:
            return positions.load(connection, self.monitor.id)
