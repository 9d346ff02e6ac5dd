"""What every framer takes and gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from monitor.events.batch import (
    MAX_RECORD_BYTES,
    Chunk,
    FrameChunk,
    Reject,
    TableDialect,
    TextChunk,
)
from monitor.events.reasons import Reason
from monitor.events.rejects import excerpt

CHUNK_BYTES = 4 << 20
_BYTES_PER_ROW = 50


class Ending(IntEnum):
    """What to do with a last record that has no line end."""

    WAIT = 0
    TAKE_IF_WHOLE = 1
    TAKE = 2


@dataclass(frozen=True, slots=True)
class Cursor:
    """How far a file has been read."""

    offset: int = 0
    """Bytes of content; rows of a Parquet file."""
    line: int = 1
    """The number of the line, or array element, at the offset."""
    inside: str = ""
    """Empty between records. Else the framer's note on a record that was handed over already."""


@dataclass(frozen=True, slots=True)
class Piece:
    """The records before a cursor."""

    chunks: Sequence[Chunk]
    cursor: Cursor
    dialect: TableDialect | None = None
    """Set if the rows from the cursor on have another header."""


def size_of(chunk: Chunk) -> int:
    """About how many bytes of text the chunk stands for."""
    if isinstance(chunk, FrameChunk):
        return chunk.frame.height * _BYTES_PER_ROW
    return len(chunk.data) if isinstance(chunk, TextChunk) else 0


def too_long(place: str, record: bytes) -> Reject:
    detail = f"the record is longer than the limit of {MAX_RECORD_BYTES:,} bytes: drop large fields"
    return refuse(Reason.TOO_LONG, place, record, detail)


def refuse(reason: Reason, place: str, record: bytes, detail: str) -> Reject:
    return Reject(reason.value, excerpt(place), excerpt(record), excerpt(detail))
