"""A position in a numbered log, and where to go on when the log has changed under it."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from monitor.sources.protocol import Gap, Move


class Head(NamedTuple):
    """The oldest message of a log. Another message at its offset means another log."""

    offset: int
    digest: int

    @classmethod
    def of(cls, offset: int, *content: object) -> "Head":
        return cls(offset, zlib.crc32(repr(content).encode()))


@dataclass(frozen=True, slots=True)
class Extent:
    """What a log holds now: the offsets from `first` up to, but without, `end`."""

    first: int
    end: int
    head: Head | None


class Cursor:
    """How far a log has been read. `moves` brings the stored position up to it."""

    def __init__(self, key: str, positions: Mapping[str, str]) -> None:
        self.key = key
        self._stored = positions.get(key)
        state = json.loads(self._stored) if self._stored else {}
        self.offset: int = state.get("next", 0)
        """The first offset that has not been read."""
        self.head = Head(*state["head"]) if "head" in state else None
        """The first head ever seen. It is kept after it expires: a new log starts there again."""
        self.passed: int | None = state.get("passed")
        """How many entries came before `offset`, where offsets do not tell."""

    @property
    def is_new(self) -> bool:
        return self._stored is None

    def moves(self) -> list[Move]:
        """The change since the last call, which must be committed."""
        state = {"next": self.offset, "head": self.head, "passed": self.passed}
        text = json.dumps({name: value for name, value in state.items() if value is not None})
        old, self._stored = self._stored, text
        return [] if old == text else [Move(self.key, old, text)]

    def is_of_another_log(self, extent: Extent) -> bool:
        """Whether the log was made anew. A wrong yes would count twice, so this needs evidence."""
        now, before = extent.head, self.head
        if now and before and now.offset == before.offset:
            return now.digest != before.digest
        return extent.end < self.offset and not (now and before and now.offset > before.offset)

    def align(self, extent: Extent, latest: bool = False, counted: bool = True) -> list[Gap]:
        """Move into the extent, and give the gaps that this passes over.

        A new cursor starts at the end if `latest`. `counted` is False if a gap's size is unknown,
        because an offset need not have held a message for this source.
        """
        gaps = []
        if self.is_new:
            self.offset = extent.end if latest else extent.first
        elif self.is_of_another_log(extent):
            gaps.append(recreated(self.key))
            self.offset, self.head = extent.first, None
        elif extent.end < self.offset:
            gaps.append(rolled_back(self.key))
            self.offset = extent.end
        elif self.offset < extent.first:
            gaps.append(expired(self.key, self.offset, extent.first, counted))
            self.offset = extent.first
        self.head = self.head or extent.head
        return gaps


def expired(key: str, start: int, end: int, counted: bool = True) -> Gap:
    detail = f"{key}: the broker dropped offsets {start} to {end - 1} before they were read"
    return Gap(detail, end - start if counted else None)


def recreated(key: str) -> Gap:
    return Gap(
        f"{key} was deleted and created again: it is read from its start, "
        "and whatever was unread in the old one is lost"
    )


def rolled_back(key: str) -> Gap:
    return Gap(
        f"{key} ends before the stored position, as after a restore or a failover: "
        "reading goes on from its end, and whatever was unread before is lost"
    )
