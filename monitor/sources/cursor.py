"""A position in a numbered log, and where to go on when the log has changed under it."""

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from monitor.events.batch import Chunk
from monitor.sources.protocol import Gap, Move, Read

_RECREATED = (
    "was deleted and created again: it is read from its start, "
    "and whatever was unread in the old one is lost"
)
_ROLLED_BACK = (
    "ends before the stored position, as after a restore or a failover: "
    "reading goes on from its end, and whatever was unread before is lost"
)


class Head(NamedTuple):
    """The oldest message of a log. Another message at its offset means another log."""

    offset: int
    digest: int

    @classmethod
    def of(cls, offset: int, *content: object) -> "Head":
        return cls(offset, zlib.crc32(repr(content).encode()))


class Extent(NamedTuple):
    """What a log holds now: the offsets from `first` up to, but without, `end`."""

    first: int
    end: int
    head: Head | None


class Cursor:
    """How far a log has been read. `take_read` brings the stored position up to it."""

    def __init__(self, key: str, positions: Mapping[str, str]) -> None:
        self.key = key
        self._stored = positions.get(key)
        state = json.loads(self._stored) if self._stored else {}
        self.offset: int = state.get("next", 0)  # The first offset that has not been read.
        self.head = Head(*state["head"]) if "head" in state else None
        """The first head ever seen. It is kept after it expires: a new log starts there again."""
        self.passed: int | None = state.get("passed")
        """How many entries came before `offset`, where offsets do not tell."""
        self.epoch: int | None = state.get("epoch")
        """Kafka's leader epoch of the entry just before `offset`, by which it sees a truncation."""
        self.matched: int | None = state.get("matched")
        """The digest of a filter, such as NATS's subject, once some entry has passed it."""
        self.gaps: list[Gap] = []

    @property
    def is_new(self) -> bool:
        return self._stored is None

    def take_read(self, chunks: Sequence[Chunk] = ()) -> Read:
        """The chunks, with the move and the gaps since the last call. It must be committed."""
        state = {"next": self.offset, "head": self.head, "passed": self.passed}
        state |= {"epoch": self.epoch, "matched": self.matched}
        text = json.dumps({name: value for name, value in state.items() if value is not None})
        old, self._stored = self._stored, text
        gaps, self.gaps = self.gaps, []
        return Read(chunks, [] if old == text else [Move(self.key, old, text)], gaps)

    def is_of_another_log(self, extent: Extent) -> bool:
        """Whether the log was made anew. A wrong yes would count twice, so this needs evidence."""
        now, before = extent.head, self.head
        if now and before and now.offset == before.offset:
            return now.digest != before.digest
        return extent.end < self.offset and not (now and before and now.offset > before.offset)

    def align(self, extent: Extent, latest: bool = False, counted: bool = True) -> None:
        """Move into the extent, and note any gap. A new cursor starts at the end if `latest`."""
        before = self.offset
        if self.is_new:
            self.offset = extent.end if latest else extent.first
        elif self.is_of_another_log(extent):
            self.gaps.append(Gap(f"{self.key} {_RECREATED}"))
            self.offset, self.head, self.epoch = extent.first, None, None
        elif extent.end < self.offset:
            self.gaps.append(Gap(f"{self.key} {_ROLLED_BACK}"))
            self.offset = extent.end
        elif self.offset < extent.first:
            self.note_expired(self.offset, extent.first, counted)
            self.offset = extent.first
        self.head = self.head or extent.head
        if self.offset != before:
            self.epoch = None

    def note_expired(self, start: int, end: int, counted: bool = True) -> None:
        """`counted` is False if these offsets need not all have held messages for this source."""
        detail = f"the broker dropped offsets {start} to {end - 1} before they were read"
        self.gaps.append(Gap(f"{self.key}: {detail}", end - start if counted else None))
