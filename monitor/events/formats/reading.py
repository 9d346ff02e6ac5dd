"""Cutting a stream of any format into chunks of whole records."""

from collections.abc import Iterator, Sequence

from monitor.errors import UserError
from monitor.events.batch import Chunk, StatedFormat
from monitor.events.formats.arrays import frame_array
from monitor.events.formats.detection import Layout, detect
from monitor.events.formats.framing import Framed, LastRecord, StreamCursor
from monitor.events.formats.lines import frame_lines
from monitor.events.formats.parquet import check_footer, frame_parquet
from monitor.events.formats.streams import ByteStream, run_to_end


def frame(
    stream: ByteStream,
    origin: str,
    layout: Layout,
    cursor: StreamCursor,
    last: LastRecord,
    fields: Sequence[str],
) -> Iterator[Framed | None]:
    """The records from the cursor to the present end. None is a pause in long work."""
    origin = origin.encode(errors="replace").decode()
    if layout.framing == "parquet":
        return frame_parquet(stream, origin, cursor, fields)
    if layout.framing == "array":
        return frame_array(stream, origin, cursor, last)
    return frame_lines(stream, origin, cursor, layout.dialect, last)


def read_chunks(
    stream: ByteStream,
    origin: str,
    fields: Sequence[str] = (),
    stated: StatedFormat | None = None,
    last: LastRecord = LastRecord.TAKE,
) -> Iterator[Chunk]:
    """Every record of a stream. Raises UserError, without the origin, where it cannot go on."""
    start = run_to_end(detect(stream, origin, fields, stated))
    if start and start.prefix:
        if start.layout is None:
            raise UserError(start.refusal)
        if start.layout.framing == "parquet":
            check_footer(stream)
        for framed in frame(stream, origin, start.layout, start.cursor, last, fields):
            yield from framed.chunks if framed else ()
    stream.check_intact(must_be_complete=last is LastRecord.TAKE)
