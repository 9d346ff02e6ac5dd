"""Cutting JSON Lines and delimited text into chunks of whole records."""

import logging
from dataclasses import replace

import numpy as np
import orjson

from monitor.events.batch import MAX_RECORD_BYTES, Chunk, Reject, TableDialect, TextChunk
from monitor.events.formats.byte_masks import ByteMask
from monitor.events.formats.framing import TOO_LONG, Framed, LastRecord, StreamCursor
from monitor.events.formats.later_headers import find_later_header
from monitor.events.formats.quoting import count_fields, strict_rows
from monitor.events.reasons import Reason
from monitor.events.rejects import excerpt

log = logging.getLogger(__name__)

# The values of `StreamCursor.mid_record`, which are stored.
_OVERLONG = "overlong"  # The line was refused for its length, and its end is yet to be found.
_TAKEN = "taken"  # The line was handed over before its line end came.

_MAX_LINES_PER_CHUNK = 200_000  # The decoder's memory grows with the lines, however short they are.
_WORTH_A_MASK_BYTES = 32 << 10  # In less, Python counts line ends faster than NumPy.
_MAX_UNCLOSED_EXAMPLES = 20  # Enough to show the pattern. The others are only counted.
_UNCLOSED = "a quote opens a field and is not closed: double the quotes inside a field"


def cut_lines(
    data: bytes, origin: str, cursor: StreamCursor, dialect: TableDialect | None, last: LastRecord
) -> Framed | None:
    """The first whole records: a table's rows, or JSON Lines. None if there is none yet."""
    if not data:
        return None
    if cursor.mid_record:
        return _skip_rest_of_line(data, origin, cursor, dialect)
    header = dialect and find_later_header(data, dialect)
    if not header:
        return _cut(data, origin, cursor, dialect, last)
    if header.start:
        return _cut(data[: header.start], origin, cursor, dialect, LastRecord.TAKE)
    return Framed((), StreamCursor(cursor.offset + header.end, cursor.line + 1), header.dialect)


def unify_line_ends(data: bytes, at_end: bool) -> bytes:
    """Each lone CR becomes an LF. A CRLF is left, so that offsets stay as they are."""
    if b"\r" not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(codes == ord("\r"))
    if not at_end and data.endswith(b"\r"):
        returns = returns[:-1]
    lone = returns[codes[np.minimum(returns + 1, len(codes) - 1)] != ord("\n")]
    if not len(lone):
        return data
    codes = codes.copy()
    codes[lone] = ord("\n")
    return codes.tobytes()


def _skip_rest_of_line(
    data: bytes, origin: str, cursor: StreamCursor, dialect: TableDialect | None
) -> Framed | None:
    """Pass over the rest of a line that was counted or refused already."""
    offset, line, end = cursor.offset, cursor.line, data.find(b"\n")
    if cursor.mid_record == _TAKEN:
        rest = (data if end < 0 else data[:end]).strip()
        if _is_whole(rest, dialect) if dialect else rest.startswith(b"{"):
            return Framed((), StreamCursor(offset, line))  # A record appended without a line end.
        if end < 0 and len(data) <= MAX_RECORD_BYTES:
            return None
        if rest:
            message = "%s:%d grew after it was read as the file's last line. It is not read again."
            log.warning(message, origin, line)
    if end >= 0:
        return Framed((), StreamCursor(offset + end + 1, line + 1))
    return Framed((), StreamCursor(offset + len(data), line, _OVERLONG))


def _cut(
    data: bytes, origin: str, cursor: StreamCursor, dialect: TableDialect | None, last: LastRecord
) -> Framed | None:
    """The whole records at the start of the data, or None if there is none yet."""
    line_ends = None
    if len(data) >= _WORTH_A_MASK_BYTES:
        line_ends = ByteMask.of(np.frombuffer(data, np.uint8), "\n")
    lines = line_ends.total if line_ends else data.count(b"\n")
    if line_ends and lines > _MAX_LINES_PER_CHUNK and not data.isspace():
        data = data[: line_ends.positions()[_MAX_LINES_PER_CHUNK - 1] + 1]
        lines, last = _MAX_LINES_PER_CHUNK, LastRecord.WAIT
    end, overlong_follows = _end_of_lines(data)
    if overlong_follows and not end:
        reject = _reject(origin, cursor.line, Reason.TOO_LONG, data, TOO_LONG)
        after = StreamCursor(cursor.offset + MAX_RECORD_BYTES, cursor.line, _OVERLONG)
        return Framed([reject], after)

    rows = None
    if last is not LastRecord.WAIT and end < len(data) and not overlong_follows:
        rows = strict_rows(data + b"\n", dialect, last)
        is_wanted = last is LastRecord.TAKE or _is_whole(rows.data[rows.last_start :], dialect)
        rows = rows if is_wanted and rows.end > len(data) else None
    rows = rows or strict_rows(data[:end], dialect, LastRecord.TAKE if overlong_follows else last)
    if not rows.end:
        return None
    chunks: list[Chunk] = []
    if not rows.data.isspace():
        known = line_ends if line_ends and line_ends.is_of(rows.data) else None
        chunks.append(TextChunk(origin, cursor.line, rows.data, dialect, line_ends=known))
    unshown = len(rows.unclosed[_MAX_UNCLOSED_EXAMPLES:])
    for rank, (index, text) in enumerate(rows.unclosed[:_MAX_UNCLOSED_EXAMPLES]):
        reject = _reject(origin, cursor.line + index, Reason.MALFORMED, text, _UNCLOSED)
        chunks.append(reject if rank else replace(reject, count=1 + unshown))
    offset = cursor.offset + min(rows.end, len(data))
    line = cursor.line + lines - data.count(b"\n", rows.end)
    return Framed(chunks, StreamCursor(offset, line, _TAKEN if rows.end > len(data) else ""))


def _reject(origin: str, line: int, reason: Reason, record: bytes, detail: str) -> Reject:
    return Reject(reason.value, excerpt(f"{origin}:{line}"), excerpt(record), detail, line=line)


def _end_of_lines(data: bytes) -> tuple[int, bool]:
    """The end of the whole lines before any overlong one, and whether an overlong one follows."""
    end = 0
    while (found := data.rfind(b"\n", end, end + MAX_RECORD_BYTES + 1)) >= 0:
        end = found + 1
    return end, len(data) - end > MAX_RECORD_BYTES


def _is_whole(record: bytes, dialect: TableDialect | None) -> bool:
    """Whether more bytes are unlikely to belong to this record."""
    if not record.strip():
        return False
    if dialect:
        return count_fields(record, dialect) >= len(dialect.columns)
    if not record.lstrip().startswith(b"{"):
        return True
    try:
        orjson.loads(record)
    except orjson.JSONDecodeError:
        return False
    return True
