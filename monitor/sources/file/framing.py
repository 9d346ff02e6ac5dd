"""One way in to every framer, and when a last record without a line end is taken."""

from collections.abc import Iterator

from monitor.events.schema import EventSchema
from monitor.sources.file.arrays import frame_array
from monitor.sources.file.content import Content
from monitor.sources.file.layout import Layout
from monitor.sources.file.lines import frame_lines
from monitor.sources.file.parquet import frame_parquet
from monitor.sources.file.piece import Cursor, Ending, Piece

SETTLED_AFTER = 2
"""Seconds without a write after which a file no longer looks as if it is being copied."""
_ROW_WHOLE_AFTER = 3_600
"""A row cut within its last field looks whole, and a buffered writer can leave it so for long."""
_ABANDONED_AFTER = 86_400


def frame(
    content: Content,
    name: str,
    layout: Layout,
    cursor: Cursor,
    ending: Ending,
    schema: EventSchema | None,
) -> Iterator[Piece | None]:
    """Pieces from the cursor to the present end, and None as a pause in long work."""
    origin = name.encode(errors="replace").decode()
    if layout.framing == "parquet":
        return frame_parquet(content, origin, cursor, schema)
    if layout.framing == "array":
        return frame_array(content, origin, cursor, ending)
    return frame_lines(content, origin, cursor, layout.dialect, ending)


def ending_for(quiet: float, once: bool, doubtful: bool) -> tuple[Ending, float | None]:
    """The ending for a file last written `quiet` seconds ago, and the wait until the next one.

    `doubtful` is for a table that its writer may still have open.
    """
    whole_after = _ROW_WHOLE_AFTER if doubtful else SETTLED_AFTER
    if quiet >= _ABANDONED_AFTER:
        return Ending.TAKE, None
    if once or quiet >= whole_after:
        return Ending.TAKE_IF_WHOLE, _ABANDONED_AFTER - quiet
    return Ending.WAIT, whole_after - quiet
