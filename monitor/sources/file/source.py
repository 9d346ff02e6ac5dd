"""The file source: the files that a glob names, followed as they grow, rotate and appear."""

import logging
import time

from cachetools import FIFOCache

from monitor.clock import Clock
from monitor.events.decoder import event_fields
from monitor.events.formats import framing
from monitor.events.formats.streams import Pausable
from monitor.events.schema import EventSchema
from monitor.sources.file.listing import Listing
from monitor.sources.file.position import PositionLedger
from monitor.sources.file.rounds import RoundRunner
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.file.state import TailState
from monitor.sources.file.tracking import FileTracker
from monitor.sources.file.whole import no_match, probe_files
from monitor.sources.protocol import Probe, Read, RoundEnd, Source, StoredPositions

log = logging.getLogger(__name__)

_READ_SECONDS = 0.5  # A read has to return within about a second.
_CHUNKS_PER_READ = 200  # A chunk has a fixed cost to decode, however small its file.
_REMEMBERED_PROBLEMS = 10_000  # Bounds memory where unreadable files keep coming.


class FileSource(Source[FileSourceConfig]):
    """Reads the files that a glob names. docs/files.md says what is counted once, and how."""

    backlog_unit = "bytes"

    def __init__(
        self, config: FileSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        self._reported: FIFOCache[str, str] = FIFOCache(_REMEMBERED_PROBLEMS)
        self._rounds: RoundRunner | None = None
        self._steps: Pausable[None] | None = None

    def open(self, stored: StoredPositions, once: bool) -> None:
        self.close()
        config = self._config
        listing, ledger = Listing(config.folder, config.path), PositionLedger(stored)
        if not listing.paths() and not listing.errors:
            known = (config.path_of(one.original_path) for one in ledger.positions.values())
            if once and not any(map(listing.covers, known)):
                raise no_match(config)
            log.warning("%s: no file matches %s at present", self._monitor_name, config.path)
        fields = event_fields(self._schema)
        tail = TailState(config, fields, self._clock, once, ledger, FileTracker(listing))
        self._rounds = RoundRunner(tail, self._reported)

    def begin_round(self) -> None:
        rounds = self._opened()
        rounds.begin()
        self._steps = rounds.run()

    def read(self) -> Read | RoundEnd:
        rounds, deadline = self._opened(), time.monotonic() + _READ_SECONDS
        tail = rounds.tail
        for _ in self._steps or ():
            is_full = tail.size >= framing.CHUNK_BYTES // 2 or len(tail.chunks) >= _CHUNKS_PER_READ
            if is_full or time.monotonic() > deadline:
                break
        else:
            self._steps = None
        read = Read(tail.chunks, tail.ledger.take_moves(), tail.gaps)
        tail.chunks, tail.gaps, tail.size = [], [], 0
        if self._steps or read.chunks or read.moves or read.gaps:
            return read
        return RoundEnd() if rounds.finished else RoundEnd(finished=())

    def backlog(self) -> int | None:
        if self._rounds is None:
            return None
        return sum(file.unread for file in self._rounds.tail.tracker.changed)

    def probe(self) -> Probe:
        return probe_files(self._config, self._schema)

    def close(self) -> None:
        steps, rounds, self._steps, self._rounds = self._steps, self._rounds, None, None
        if steps:
            steps.close()
        if rounds:
            rounds.tail.tracker.release()

    def _opened(self) -> RoundRunner:
        if self._rounds is None:
            raise RuntimeError("the source is not open")
        return self._rounds
