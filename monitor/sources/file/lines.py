"""Cutting JSON Lines and delimited text into chunks of whole records."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import orjson

from monitor.events.batch import MAX_RECORD_BYTES, Chunk, TableDialect, TextChunk
from monitor.events.reasons import Reason
from monitor.sources.file import piece
from monitor.sources.file.content import Content, Steps
from monitor.sources.file.joined import reordered_header
from monitor.sources.file.piece import Cursor, Ending, Piece, refuse, too_long
from monitor.sources.file.quoting import RegularRows, count_fields, regularise

log = logging.getLogger(__name__)

_OVERLONG = "overlong"
_TAKEN = "taken"
"""The line was handed over before its line end came."""
_MOST_LINES = 200_000
"""In a chunk. The decoder's memory grows with the lines, however short they are."""
_MOST_EXAMPLES = 20
_UNCLOSED = "a quote opens a field and is not closed: double the quotes inside a field"
_LF, _CR = 10, 13


def frame_lines(
    content: Content, origin: str, cursor: Cursor, dialect: TableDialect | None, ending: Ending
) -> Iterator[Piece | None]:
    """Pieces up to the present end of the content, and None as a pause in long work."""
    size = piece.CHUNK_BYTES
    while True:
        raw = yield from content.read(cursor.offset, size)
        at_end = len(raw) < size
        if raw.startswith(b"\n") and (yield from _follows_return(content, cursor.offset)):
            cursor = Cursor(cursor.offset + 1, cursor.line)
            yield Piece((), cursor)
            continue
        data = unify_line_ends(raw, at_end)
        header = dialect and reordered_header(data, dialect)
        if cursor.inside:
            found = _finish_line(data, origin, cursor, dialect)
        elif header and header[0]:
            found = _cut(data[: header[0]], origin, cursor, dialect, Ending.TAKE)
        elif header:
            dialect = header[2]
            found = Piece((), Cursor(cursor.offset + header[1], cursor.line + 1), dialect)
        else:
            found = _cut(data, origin, cursor, dialect, ending if at_end else Ending.WAIT)
        if found:
            cursor, size = found.cursor, piece.CHUNK_BYTES
            yield found
        elif at_end:
            return
        else:
            size *= 2


def _follows_return(content: Content, offset: int) -> Steps[bool]:
    return offset > 0 and (yield from content.read(offset - 1, 1)) == b"\r"


def unify_line_ends(data: bytes, at_end: bool) -> bytes:
    """Each lone CR becomes an LF, so that offsets stay as they are."""
    if b"\r" not in data:
        return data
    codes = np.frombuffer(data, np.uint8)
    returns = np.flatnonzero(codes == _CR)
    if not at_end and data.endswith(b"\r"):
        returns = returns[:-1]
    lone = returns[codes[np.minimum(returns + 1, len(codes) - 1)] != _LF]
    if not len(lone):
        return data
    codes = codes.copy()
    codes[lone] = _LF
    return codes.tobytes()


def _finish_line(
    data: bytes, origin: str, cursor: Cursor, dialect: TableDialect | None
) -> Piece | None:
    """Pass over the rest of a line that was counted or refused already."""
    end = data.find(b"\n")
    if cursor.inside == _TAKEN:
        rest = (data if end < 0 else data[:end]).strip()
        if _is_whole(rest, dialect) if dialect else rest.startswith(b"{"):
            return Piece((), Cursor(cursor.offset, cursor.line))  # Appended without a line end.
        if end < 0 and len(data) <= MAX_RECORD_BYTES:
            return None
        if rest:
            log.warning(
                "%s:%d grew after it was read as the file's last line. It is not read again.",
                origin,
                cursor.line,
            )
    if end >= 0:
        return Piece((), Cursor(cursor.offset + end + 1, cursor.line + 1))
    return Piece((), Cursor(cursor.offset + len(data), cursor.line, _OVERLONG)) if data else None


def _cut(
    data: bytes, origin: str, cursor: Cursor, dialect: TableDialect | None, ending: Ending
) -> Piece | None:
    is_line_end = np.frombuffer(data, np.uint8) == _LF
    lines = int(np.count_nonzero(is_line_end))
    if lines > _MOST_LINES and not data.isspace():
        data = data[: np.flatnonzero(is_line_end)[_MOST_LINES - 1] + 1]
        lines, ending = _MOST_LINES, Ending.WAIT
    end, overlong_follows = _end_of_lines(data)
    if overlong_follows and not end:
        reject = too_long(f"{origin}:{cursor.line}", data)
        return Piece((reject,), Cursor(cursor.offset + MAX_RECORD_BYTES, cursor.line, _OVERLONG))

    rows = None
    if ending and end < len(data) and not overlong_follows:
        rows = _rows(data + b"\n", dialect, ending)
        is_wanted = ending is Ending.TAKE or _is_whole(rows.data[rows.last_start :], dialect)
        rows = rows if is_wanted and rows.end > len(data) else None
    rows = rows or _rows(data[:end], dialect, Ending.TAKE if overlong_follows else ending)
    if not rows.end:
        return None
    chunks: list[Chunk] = []
    if not rows.data.isspace():
        chunks.append(TextChunk(origin, cursor.line, rows.data, dialect))
    for rank, (index, text) in enumerate(rows.unclosed[:_MOST_EXAMPLES]):
        reject = refuse(Reason.MALFORMED, f"{origin}:{cursor.line + index}", text, _UNCLOSED)
        unshown = 0 if rank else max(0, len(rows.unclosed) - _MOST_EXAMPLES)
        chunks.append(replace(reject, count=1 + unshown))
    offset = cursor.offset + min(rows.end, len(data))
    line = cursor.line + lines - data.count(b"\n", rows.end)
    return Piece(chunks, Cursor(offset, line, _TAKEN if rows.end > len(data) else ""))


def _rows(lines: bytes, dialect: TableDialect | None, ending: Ending) -> RegularRows:
    if dialect and dialect.quote.encode() in lines:
        return regularise(lines, dialect, ending)
    return RegularRows(lines, len(lines), lines.rfind(b"\n", 0, -1) + 1, [])


def _end_of_lines(data: bytes) -> tuple[int, bool]:
    """The end of the whole lines before any overlong one, found in a few long strides."""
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
