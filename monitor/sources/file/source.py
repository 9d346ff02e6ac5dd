"""The file source: the files that a glob names, followed as they grow, rotate and appear."""

import logging
import os
import time
from collections.abc import Generator, Iterator

from monitor.clock import Clock
from monitor.errors import UserError
from monitor.events.batch import Chunk, Reject
from monitor.events.schema import EventSchema
from monitor.sources.file import piece
from monitor.sources.file.content import ChangedError
from monitor.sources.file.listing import Listing, stamp_of
from monitor.sources.file.piece import Ending
from monitor.sources.file.position import Ledger
from monitor.sources.file.rounds import Rounds, unreadable
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.file.state import Tail, shown_path
from monitor.sources.file.tracking import Tracker
from monitor.sources.file.whole import matching_files, read_file
from monitor.sources.protocol import Probe, Read, RoundEnd, Source, StoredPositions

log = logging.getLogger(__name__)

_READ_SECONDS = 0.5
_CHUNKS_PER_READ = 200
_PROBED_FILES = 200
_PROBED_BYTES = 10 << 20


class FileSource(Source[FileSourceConfig]):
    """See `Source` for the contract, and docs/files.md for what is counted once and how."""

    backlog_unit = "bytes"

    def __init__(
        self, config: FileSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        self._reported: dict[str, str] = {}
        self._rounds: Rounds | None = None
        self._steps: Generator[None, None, None] | None = None

    def open(self, stored: StoredPositions, once: bool) -> None:
        self.close()
        config = self._config
        listing, ledger = Listing(config.folder, config.path), Ledger(stored)
        if not listing.paths() and not listing.errors:
            homes = (os.path.join(config.folder, one.home) for one in ledger.positions.values())
            if once and not any(map(listing.covers, homes)):
                raise _no_match(config)
            log.warning("%s: no file matches %s at present", self._monitor_name, config.path)
        tail = Tail(config, self._schema, self._clock, once, ledger, Tracker(listing))
        self._rounds = Rounds(tail, self._reported)

    def begin_round(self) -> None:
        rounds = self._opened()
        rounds.begin()
        self._steps = rounds.run()

    def read(self) -> Read | RoundEnd:
        rounds, deadline = self._opened(), time.monotonic() + _READ_SECONDS
        tail = rounds.tail
        for _ in self._steps or ():
            is_full = tail.size >= piece.CHUNK_BYTES // 2 or len(tail.chunks) >= _CHUNKS_PER_READ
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

    def _opened(self) -> Rounds:
        if self._rounds is None:
            raise RuntimeError("the source is not open")
        return self._rounds


def _no_match(config: FileSourceConfig) -> UserError:
    is_absolute = os.path.isabs(os.path.expanduser(config.path))
    where = "" if is_absolute else f" in {config.folder}"
    return UserError(f"no file matches {config.path!r}{where}: correct the path")


def probe_files(config: FileSourceConfig, schema: EventSchema | None) -> Probe:
    """The first chunk of each of the newest files. Without a schema, every column is kept."""
    paths = matching_files(config.folder, config.path)
    stamps = {path: stamp for path in paths if (stamp := stamp_of(path))}
    if not stamps:
        raise _no_match(config)
    chunks: list[Chunk] = []
    for path in sorted(stamps, key=lambda path: -stamps[path].modified)[:_PROBED_FILES]:
        name = shown_path(config, path)
        try:
            for chunk in read_file(path, name, schema, config.format, Ending.TAKE_IF_WHOLE):
                chunks.append(chunk)
                if not isinstance(chunk, Reject):
                    break
        except (UserError, OSError, ChangedError) as error:
            chunks.append(unreadable(name, error))
        if sum(map(piece.size_of, chunks)) > _PROBED_BYTES:
            break
    files = "1 file" if len(stamps) == 1 else f"{len(stamps):,} files"
    return Probe(f"{files}, {sum(stamp.size for stamp in stamps.values()):,} bytes", chunks)


def read_files(
    path_or_glob: str | os.PathLike[str], schema: EventSchema | None, seen: set[str] | None = None
) -> Iterator[Chunk]:
    """Every record of every file named. A file that cannot be read to its end is a UserError.

    Files in `seen` are passed over, and the others are added to it.
    """
    seen = set() if seen is None else seen
    written = os.fspath(path_or_glob)
    paths = matching_files(os.getcwd(), written)
    if not paths:
        if os.path.exists(written) and not os.path.isdir(written):
            raise UserError(f"{written} is a pipe or a device: save the events to a file first")
        raise UserError(f"no file matches {written!r}")
    for path in sorted(set(paths) - seen):
        seen.add(path)
        name = path if os.path.isabs(os.path.expanduser(written)) else os.path.relpath(path)
        try:
            yield from read_file(path, name, schema)
        except OSError as error:
            raise UserError(f"cannot read {name}: {error.strerror}") from None
        except (UserError, ChangedError) as error:
            raise UserError(f"{name}: {error}") from None
