"""Following a Redis stream, whose ids tell order but not distance.

The stream counts what was ever added to it, and the cursor what it has passed. Their difference
should be unread, so whatever is missing from it was trimmed or deleted.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from monitor.sources.cursor import Cursor, Extent, Head
from monitor.sources.protocol import Gap

_SEQUENCES = 1 << 64  # The second part of an entry's id has 64 bits.


def offset_of(entry_id: bytes) -> int:
    """`milliseconds-sequence` as one number of the same order."""
    milliseconds, sequence = entry_id.split(b"-")
    return int(milliseconds) * _SEQUENCES + int(sequence)


def id_of(offset: int) -> str:
    return "{}-{}".format(*divmod(offset, _SEQUENCES))


class StreamState(NamedTuple):
    """What XINFO STREAM tells."""

    extent: Extent
    length: int
    added: int | None  # How many entries were ever added. None before Redis 7.

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> "StreamState":
        end = offset_of(info["last-generated-id"]) + 1
        oldest = info.get("first-entry")
        head = Head.of(offset_of(oldest[0]), oldest[1]) if oldest else None
        extent = Extent(head.offset if head else end, end, head)
        return cls(extent, info["length"], info.get("entries-added"))


def realign(cursor: Cursor, state: StreamState, latest: bool) -> None:
    """Begin, or begin again if the stream is not the one that the cursor was following."""
    extent = state.extent
    if cursor.is_new or cursor.is_of_another_log(extent) or extent.end < cursor.offset:
        cursor.align(extent, latest)
        unread = 0 if cursor.offset == extent.end else state.length
        cursor.passed = None if state.added is None else state.added - unread
    cursor.head = cursor.head or extent.head


def advance(
    cursor: Cursor, state: StreamState, got: int, last_id: bytes | None, asked: int
) -> list[Gap]:
    """Move past the `got` entries that came of the `asked`, and give the gaps that show."""
    extent, start = state.extent, cursor.offset
    reached = offset_of(last_id) + 1 if last_id else start
    caught_up = got < asked or reached == extent.end
    cursor.offset = extent.end if caught_up else reached
    if state.added is None:
        overtaken = 1 < start <= extent.first and start < extent.end and cursor.head != extent.head
        overtaken |= not state.length and max(start, 1) < extent.end
        detail = f"{cursor.key} was trimmed past {id_of(start - 1)}: unread entries may be lost"
        return [Gap(detail)] if overtaken else []
    if not caught_up and extent.first < start:
        cursor.passed = None if cursor.passed is None else cursor.passed + got
        return []
    # Now the unread entries that remain are known: those just read, or else the whole stream.
    present = got if caught_up else state.length
    lost = 0 if cursor.passed is None else state.added - cursor.passed - present
    cursor.passed = state.added - present + got
    if lost > 0:
        detail = f"{cursor.key}: {lost} entries were trimmed or deleted before they were read"
        return [Gap(detail, lost)]
    if lost < 0:
        return [Gap(f"{cursor.key} was created again or restored: what was unread before is lost")]
    return []
