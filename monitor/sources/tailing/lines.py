"""Cutting JSON Lines and delimited text into chunks of whole records."""

import logging
from collections.abc import Iterator

import numpy as np
import orjson

from monitor.events.batch import MAX_RECORD_BYTES, Chunk, Lines, TableDialect
from monitor.events.reasons import Reason
from monitor.sources.tailing import piece
from monitor.sources.tailing.content import Content, Steps
from monitor.sources.tailing.piece import Cursor, Ending, Piece, refuse, too_long
from monitor.sources.tailing.quoting import count_fields, regularise

log = logging.getLogger(__name__)

_OVERLONG = "overlong"
_TAKEN = "taken"
"""The line was handed over before its line end came."""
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
        if cursor.inside:
            found = _finish_line(data, origin, cursor, dialect)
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
    end, overlong_follows = _end_of_lines(data)
    if overlong_follows and not end:
        reject = too_long(f"{origin}:{cursor.line}", data)
        return Piece((reject,), Cursor(cursor.offset + MAX_RECORD_BYTES, cursor.line, _OVERLONG))
    unfinished = end < len(data) and not overlong_follows
    if dialect is None or dialect.quote.encode() not in data:
        if unfinished and ending and (ending is Ending.TAKE or _is_whole(data[end:], dialect)):
            return _piece(data + b"\n", [], origin, cursor, dialect, len(data), _TAKEN)
        return _piece(data[:end], [], origin, cursor, dialect, end) if end else None

    if unfinished and ending:
        rows = regularise(data + b"\n", dialect, ending)
        last = rows.data[rows.last_start :]
        if rows.end > len(data) and (ending is Ending.TAKE or _is_whole(last, dialect)):
            return _piece(rows.data, rows.unclosed, origin, cursor, dialect, len(data), _TAKEN)
    rows = regularise(data[:end], dialect, Ending.TAKE if overlong_follows else ending)
    return _piece(rows.data, rows.unclosed, origin, cursor, dialect, rows.end) if rows.end else None


def _end_of_lines(data: bytes) -> tuple[int, bool]:
    """The end of the whole lines before any overlong one, found in a few long strides."""
    end = 0
    while (found := data.rfind(b"\n", end, end + MAX_RECORD_BYTES + 1)) >= 0:
        end = found + 1
    return end, len(data) - end > MAX_RECORD_BYTES


def _piece(
    data: bytes,
    unclosed: list[tuple[int, bytes]],
    origin: str,
    cursor: Cursor,
    dialect: TableDialect | None,
    consumed: int,
    inside: str = "",
) -> Piece:
    chunks: list[Chunk] = [Lines(origin, cursor.line, data, dialect)]
    detail = "a quote opens a field and is not closed: double the quotes inside a field"
    chunks += [
        refuse(Reason.MALFORMED, f"{origin}:{cursor.line + index}", text, detail)
        for index, text in unclosed
    ]
    lines = int(np.count_nonzero(np.frombuffer(data, np.uint8) == _LF)) - bool(inside)
    return Piece(chunks, Cursor(cursor.offset + consumed, cursor.line + lines, inside))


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
