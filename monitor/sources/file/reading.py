"""Reading a file on from its position."""

import logging
import os
from dataclasses import replace

from monitor.errors import UserError
from monitor.sources.file import piece
from monitor.sources.file.content import ChangedError, Content, GzipContent, Steps, digest
from monitor.sources.file.framing import frame
from monitor.sources.file.layout import Opening
from monitor.sources.file.marks import ends_alike, extend_marks
from monitor.sources.file.parquet import count_rows
from monitor.sources.file.piece import Piece
from monitor.sources.file.position import Position
from monitor.sources.file.state import Tail
from monitor.sources.file.tracking import Tracked
from monitor.sources.protocol import Gap

log = logging.getLogger(__name__)

_GLIMPSE = 4096


def read_on(
    tail: Tail,
    file: Tracked,
    content: Content,
    key: str,
    position: Position,
    opening: Opening | None = None,
) -> Steps[None]:
    """To the end that was noted. A new file has an `opening`, and is stored once past a record."""
    position = tail.located(position, file)
    is_parquet = position.layout.framing == "parquet"
    if is_parquet:
        is_done = bool(position.cursor.offset) and not position.unread
    else:
        is_done = bool(position.seal) and position.seal == content.seal()
        position = position if is_done else replace(position, seal="")
    if is_done:
        tail.ledger.put(key, position)
        return

    name, start = tail.name(file.path), position.cursor
    is_skipped = tail.skipping and opening is not None
    rows = count_rows(content) if is_parquet else 0
    ending, wait = tail.ending(file, content, position.layout)
    for found in frame(content, name, position.layout, start, ending, tail.schema):
        if found:
            position = yield from _advance(content, position, found, file.stamp.size, rows)
            if opening and not (yield from _still_opens_with(content, opening)):
                raise ChangedError
            opening, file.unread = None, position.unread
            if not is_skipped:
                _hand_over(tail, file, key, position, found)
        yield
        if found and not position.unread and _is_outrun(file, content):
            tail.tracker.due[file], wait = 0, None
            break

    if not is_parquet:
        position = yield from _conclude(tail, name, content, position)
        if position.unread and wait is not None:
            tail.tracker.due[file] = tail.clock() + wait
    if key in tail.ledger.positions or position.cursor != start:
        tail.ledger.put(key, position)
        if file.key is None:
            tail.bind(file, key)


def _conclude(tail: Tail, name: str, content: Content, position: Position) -> Steps[Position]:
    """Note and report what lies past the last record."""
    rest = yield from content.read(position.cursor.offset, _GLIMPSE)
    is_array = position.layout.framing == "array"
    unfinished = (
        bool(rest.strip(b" \t\r\n,[]" if is_array else None)) and not position.cursor.inside
    )
    is_cut_short = isinstance(content, GzipContent) and not content.complete
    unit = "element" if is_array else "line"
    last = f"{unit} {position.cursor.line - 1:,}"
    if content.damage:
        problem = f"it is a damaged gzip file ({content.damage})"
        if not position.marks:
            raise UserError(f"{problem}: restore it")
        tail.gaps.append(Gap(f"{name}: {problem}. What follows {last} is lost"))
        return replace(position, seal=content.seal(), unread=0)
    if tail.once and (unfinished or is_cut_short):
        what = "its compressed data" if is_cut_short else "a record"
        log.warning(
            "%s: it ends in the middle of %s. What follows %s is read once it is whole",
            *(name, what, last),
        )
    if content.compressed and not unfinished and not is_cut_short:
        position = replace(position, seal=content.seal())
    return replace(position, unread=len(rest) if unfinished else 0)


def _still_opens_with(content: Content, opening: Opening) -> Steps[bool]:
    """A new position has no mark yet by which a truncation before its first read would show."""
    if content.compressed or not opening.lead_length:
        return True
    return digest((yield from content.read(0, opening.lead_length))) == opening.lead


def _is_outrun(file: Tracked, content: Content) -> bool:
    """What a fast writer has added since the round began belongs to the next round."""
    ahead = os.fstat(content.descriptor).st_size - file.stamp.size
    return not content.compressed and ahead > piece.CHUNK_BYTES


def _advance(
    content: Content, position: Position, found: Piece, size: int, rows: int
) -> Steps[Position]:
    end = found.cursor.offset
    if position.layout.framing == "parquet":
        if content.seal() != position.seal:
            raise ChangedError
        return replace(position, cursor=found.cursor, unread=-(size * (end - rows) // rows))
    marks = yield from extend_marks(content, position, end)
    # Checked after the read, so that a truncation before or during it cannot go unseen.
    if not (yield from ends_alike(content, position)):
        raise ChangedError
    unread = max(0, size - content.stored_offset(end))
    if found.dialect:
        position = replace(position, layout=replace(position.layout, dialect=found.dialect))
    return replace(position, cursor=found.cursor, marks=marks, unread=unread)


def _hand_over(tail: Tail, file: Tracked, key: str, position: Position, found: Piece) -> None:
    tail.ledger.put(key, position)
    if file.key is None:
        tail.bind(file, key)
    tail.chunks += found.chunks
    tail.size += sum(map(piece.size_of, found.chunks))
