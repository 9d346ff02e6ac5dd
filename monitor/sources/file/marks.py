"""Marks: digests of a few windows of what was read, by which a content is known again."""

from collections.abc import Mapping
from enum import Enum, auto

from monitor.sources.file.content import ChangedError, Content, Steps
from monitor.sources.file.position import Position

_FIRST_DOUBLING = 6
_RECENT_ENDS = 4


class Likeness(Enum):
    DIFFERENT = auto()
    SHORTER = auto()
    """It ends before the cursor, and agrees with every mark up to there."""
    CONTINUES = auto()


def extend_marks(content: Content, position: Position, end: int) -> Steps[dict[int, str]]:
    """The marks once the cursor is at `end`: at powers of two, and at the latest few cursors."""
    start = max(position.marks, default=0)
    marks = {offset: mark for offset, mark in position.marks.items() if offset <= end}
    doublings = [1 << power for power in range(_FIRST_DOUBLING, end.bit_length())]
    for offset in [*(offset for offset in doublings if offset > start), end]:
        mark = yield from content.mark(offset)
        if mark is None:
            raise ChangedError
        marks[offset] = mark
    for offset in sorted(marks.keys() - doublings)[:-_RECENT_ENDS]:
        del marks[offset]
    return marks


def likeness(content: Content, position: Position) -> Steps[Likeness]:
    if position.seal and position.seal == content.seal():
        return Likeness.CONTINUES
    if position.layout.framing == "parquet":
        return Likeness.DIFFERENT
    return (yield from _against(content, position.marks))


def still_holds(content: Content, position: Position) -> Steps[bool]:
    """Whether an open file is still the one that was read. It goes no further back than needed."""
    if position.seal or not content.compressed:
        return (yield from likeness(content, position)) is Likeness.CONTINUES
    return (yield from ends_alike(content, position))


def ends_alike(content: Content, position: Position) -> Steps[bool]:
    offset = position.cursor.offset
    return (
        offset not in position.marks or (yield from content.mark(offset)) == position.marks[offset]
    )


def _against(content: Content, marks: Mapping[int, str]) -> Steps[Likeness]:
    for offset, expected in sorted(marks.items()):
        mark = yield from content.mark(offset)
        if mark != expected:
            return Likeness.SHORTER if mark is None else Likeness.DIFFERENT
    return Likeness.CONTINUES
