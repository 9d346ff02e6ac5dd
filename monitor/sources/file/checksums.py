"""Checksums of a few stretches of what was read, by which a content is known again."""

from enum import Enum, auto

from monitor.events.formats.streams import Pausable
from monitor.sources.file.content import Content, FileChangedError
from monitor.sources.file.position import FilePosition

_FIRST_POWER = 6  # 64 bytes, about one record.
_RECENT_CURSORS = 4  # A copy that was made a few reads ago still ends on a checksum.


class ContentMatch(Enum):
    """How a content compares with the checksums of a position."""

    DIFFERENT = auto()
    SHORTER = auto()
    """It ends before the cursor, and agrees with every checksum up to there."""
    CONTINUES = auto()
    """It agrees with them all, so it can be read on from the cursor."""


def checksums_up_to(content: Content, position: FilePosition, end: int) -> Pausable[dict[int, str]]:
    """The checksums once the cursor is at `end`: at powers of two, and at the latest cursors."""
    start = max(position.checksums, default=0)
    checksums = {offset: value for offset, value in position.checksums.items() if offset <= end}
    powers = [1 << power for power in range(_FIRST_POWER, end.bit_length())]
    for offset in [*(offset for offset in powers if offset > start), end]:
        checksum = yield from content.checksum(offset)
        if checksum is None:
            raise FileChangedError
        checksums[offset] = checksum
    for offset in sorted(checksums.keys() - powers)[:-_RECENT_CURSORS]:
        del checksums[offset]
    return checksums


def match_content(content: Content, position: FilePosition) -> Pausable[ContentMatch]:
    if position.file_checksum and position.file_checksum == content.file_checksum():
        return ContentMatch.CONTINUES
    if position.layout.framing == "parquet":
        return ContentMatch.DIFFERENT
    for offset, expected in sorted(position.checksums.items()):
        checksum = yield from content.checksum(offset)
        if checksum != expected:
            return ContentMatch.SHORTER if checksum is None else ContentMatch.DIFFERENT
    return ContentMatch.CONTINUES


def is_same_content(content: Content, position: FilePosition) -> Pausable[bool]:
    """Whether a file is still the one that was read. A growing gzip file is not unpacked anew."""
    if content.gzip and not position.file_checksum:
        return (yield from matches_at_cursor(content, position))
    return (yield from match_content(content, position)) is ContentMatch.CONTINUES


def matches_at_cursor(content: Content, position: FilePosition) -> Pausable[bool]:
    expected = position.checksums.get(position.cursor.offset)
    return expected is None or (yield from content.checksum(position.cursor.offset)) == expected
