"""Cutting a stream of any format into chunks of whole records."""

from collections.abc import Callable, Iterator, Sequence

from monitor.errors import UserError
from monitor.events.batch import Chunk, StatedFormat
from monitor.events.formats import framing
from monitor.events.formats.arrays import cut_array
from monitor.events.formats.detection import Layout, detect
from monitor.events.formats.framing import Framed, LastRecord, StreamCursor
from monitor.events.formats.lines import cut_lines, unify_line_ends
from monitor.events.formats.parquet import check_footer, frame_parquet
from monitor.events.formats.prefixed import cut_prefixed
from monitor.events.formats.streams import ByteStream, run_to_end

_GUESSED_RECORD_BYTES, _LEAST_CHUNK_BYTES = 100, 16 << 10


def frame(
    stream: ByteStream,
    origin: str,
    layout: Layout,
    cursor: StreamCursor,
    last: LastRecord,
    fields: Sequence[str],
    most_records: Callable[[], int | None] = lambda: None,
) -> Iterator[Framed | None]:
    """The records from the cursor to the present end. None is a pause in long work.

    `most_records` is asked before each chunk, and may keep it to about that many.
    """
    origin = origin.encode(errors="replace").decode()
    if layout.framing == "parquet":
        yield from frame_parquet(stream, origin, cursor, fields, most_records)
        return
    is_array, dialect = layout.framing == "array", layout.dialect
    # The scan of an array takes many times the size of its data in memory.
    usual = max(framing.CHUNK_BYTES // 4, 1) if is_array else framing.CHUNK_BYTES

    def first_size(record_bytes: int) -> int:
        records = most_records()
        return min(usual, max(records * record_bytes, _LEAST_CHUNK_BYTES)) if records else usual

    size = first_size(_GUESSED_RECORD_BYTES)
    while True:
        data = yield from stream.read(cursor.offset, size)
        at_end = len(data) < size
        last_here = last if at_end else LastRecord.WAIT
        may_be_half_a_crlf = cursor.offset > 0 and data.startswith(b"\n")
        if is_array:
            framed = cut_array(data, origin, cursor, last_here)
        elif may_be_half_a_crlf and (yield from stream.read(cursor.offset - 1, 1)) == b"\r":
            framed = Framed((), StreamCursor(cursor.offset + 1, cursor.line))
        elif layout.framing == "prefixed":
            framed = cut_prefixed(unify_line_ends(data, at_end), origin, cursor, last_here)
        else:
            framed = cut_lines(unify_line_ends(data, at_end), origin, cursor, dialect, last_here)
        if framed:
            records = max(framed.cursor.line - cursor.line, 1)
            record_bytes = (framed.cursor.offset - cursor.offset) // records
            cursor, dialect = framed.cursor, framed.dialect or dialect
            yield framed
            size = first_size(record_bytes)
        elif at_end:
            return
        else:
            size *= 2


def read_chunks(
    stream: ByteStream,
    origin: str,
    fields: Sequence[str] = (),
    stated: StatedFormat | None = None,
    last: LastRecord = LastRecord.TAKE,
    also: Sequence[str] = (),
) -> Iterator[Chunk]:
    """Every record of a stream. Raises UserError, without the origin, where it cannot go on.

    Parquet's columns in `also` are kept too. Unlike `fields`, they do not help to find a header.
    """
    start = run_to_end(detect(stream, origin, fields, stated))
    if start and start.prefix:
        if start.layout is None:
            raise UserError(start.refusal)
        if start.layout.framing == "parquet":
            check_footer(stream)
        for framed in frame(stream, origin, start.layout, start.cursor, last, [*fields, *also]):
            yield from framed.chunks if framed else ()
    stream.check_intact(must_be_complete=last is LastRecord.TAKE)
