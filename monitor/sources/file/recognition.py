"""Deciding what a file without a position is: known content, a copy of some, or new.

The rule: a file whose whole content is the beginning of another's is a copy of it. So what is
counted is each content that no other extends, in full, whatever the order they are met in.
"""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

from monitor.errors import UserError
from monitor.events.columns import leads_to
from monitor.events.rejects import listed
from monitor.sources.file.content import (
    ChangedError,
    Content,
    GzipContent,
    Steps,
    compare,
    open_content,
)
from monitor.sources.file.framing import SETTLED_AFTER
from monitor.sources.file.layout import Layout, Opening
from monitor.sources.file.listing import before_rotation, stamp_of
from monitor.sources.file.marks import Likeness, likeness
from monitor.sources.file.piece import Cursor
from monitor.sources.file.position import Position
from monitor.sources.file.quoting import count_fields
from monitor.sources.file.state import Tail
from monitor.sources.file.tracking import Tracked

log = logging.getLogger(__name__)

_MAX_COPIES = 32
_COMPARED_BYTES_PER_SECOND = 20 << 20


def recognise(tail: Tail, file: Tracked, content: Content, lead: str) -> Steps[bool]:
    """False if the content is new. Else the file now holds a position, or is a copy."""
    was_copy_of, file.copy_of = file.copy_of, None
    positions = tail.ledger.positions
    perhaps = None
    for key in sorted(tail.ledger.with_lead(lead), key=lambda key: -positions[key].cursor.offset):
        position = positions[key]
        like = yield from likeness(content, position)
        if like is Likeness.DIFFERENT:
            continue
        held, order = yield from _against_holder(tail, content, key)
        if held and order is None:
            continue
        if like is Likeness.CONTINUES and (order is None or order > 0):
            tail.bind(file, key)
            return True
        length = yield from content.length()
        mark = yield from content.mark(length)
        if mark and (held or mark in (position.copies.get(length), position.marks.get(length))):
            if was_copy_of != key and not file.rotated:
                name = tail.name(file.path)
                log.warning(
                    "%s repeats the beginning of %s, so it is taken for a copy and counted once. "
                    "If its events are different ones, give each an id",
                    name,
                    position.home,
                )
            _note_copy(tail, file, key, length, mark)
            return True
        perhaps = key
    if perhaps and _is_being_written(tail, content):
        file.copy_of = perhaps
        if not content.compressed:
            tail.tracker.due[file] = tail.clock() + SETTLED_AFTER
        return True
    return False


def first_position(tail: Tail, file: Tracked, content: Content, opening: Opening) -> Position:
    layout = opening.layout or _inherited_layout(tail, file, opening)
    time = tail.schema.fields.time
    if layout.dialect and not any(leads_to(name, [time]) for name in layout.dialect.columns):
        # Refused whole rather than row by row, so that it is read once the name is corrected.
        columns = listed(layout.dialect.columns)
        raise UserError(f"it has no column {time!r}: set `fields.time` to one of {columns}")
    seal = content.seal() if layout.framing == "parquet" else ""
    return Position(layout, Cursor(opening.start, opening.line), seal=seal)


def _inherited_layout(tail: Tail, file: Tracked, opening: Opening) -> Layout:
    """A table's writer does not repeat its header after a rotation that it was not told of."""
    family = _family(tail.name(file.home))
    earlier = [one for one in tail.ledger.positions.values() if _family(one.home) == family]
    if earlier:
        layout = max(earlier, key=lambda position: position.modified).layout
        row, dialect = opening.first_record, layout.dialect
        if (
            dialect
            and re.search(rb"\d", row)
            and count_fields(row, dialect) == len(dialect.columns)
        ):
            return layout
    raise UserError(opening.refusal)


def _family(name: str) -> tuple[str, str]:
    """The same for `events.csv`, `events.csv.1` and `events-20260301.csv`."""
    folder, file = os.path.split(name)
    return folder, before_rotation(file.partition(".")[0])


def _against_holder(tail: Tail, content: Content, key: str) -> Steps[tuple[bool, int | None]]:
    """Whether another file holds the position, and if so how this one compares with it."""
    position = tail.ledger.positions[key]
    with _holder(tail, key) as held:
        if held is None:
            return False, None
        order = yield from compare(content, held)
        if (yield from likeness(held, position)) is Likeness.CONTINUES:
            return True, order
    if holder := tail.holders.get(key):
        tail.tracker.changed.add(holder)
        raise ChangedError
    return False, None


@contextmanager
def _holder(tail: Tail, key: str) -> Iterator[Content | None]:
    position = tail.ledger.positions[key]
    if holder := tail.holders.get(key):
        with tail.tracker.opened(holder) as content:
            yield content
        return
    # It may belong to another source, or to a glob that has been narrowed since.
    path = tail.path(position.path)
    stamp = stamp_of(path) if position.gone is None else None
    if stamp is None or stamp.identity in tail.tracker.files:
        yield None
    else:
        with closing(open_content(path)) as content:
            yield content


def _note_copy(tail: Tail, file: Tracked, key: str, length: int, mark: str) -> None:
    """Remembered, so that the copy is still known as one when the original has gone."""
    position = tail.ledger.positions[key]
    copies = {at: value for at, value in position.copies.items() if at != file.copy_length}
    if position.layout.framing != "parquet":
        copies = dict([*copies.items(), (length, mark)][-_MAX_COPIES:])
        tail.ledger.put(key, replace(position, copies=copies))
    file.copy_of, file.copy_length = key, length
    file.not_before = tail.clock() + length // _COMPARED_BYTES_PER_SECOND


def _is_being_written(tail: Tail, content: Content) -> bool:
    if isinstance(content, GzipContent):
        return not content.complete and not content.damage
    return not tail.once and tail.quiet(content) < SETTLED_AFTER
