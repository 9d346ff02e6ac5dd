"""Reading a Parquet file in slices of rows."""

import os
from collections.abc import Iterator

import polars as pl

from monitor.errors import UserError
from monitor.events.batch import FrameChunk
from monitor.events.decoder import wants
from monitor.events.schema import EventSchema
from monitor.sources.file.content import Content
from monitor.sources.file.piece import Cursor, Piece

_CELLS_PER_SLICE = 1 << 20
_LEAST_ROWS = 1_000


def has_footer(content: Content) -> bool:
    """The footer is written last, and nothing can be read without it."""
    size = os.fstat(content.descriptor).st_size
    return size >= 12 and os.pread(content.descriptor, 4, size - 4) == b"PAR1"


def count_rows(content: Content) -> int:
    try:
        return int(_scan(content).select(pl.len()).collect().item())
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _damaged(error) from None


def frame_parquet(
    content: Content, origin: str, cursor: Cursor, schema: EventSchema | None
) -> Iterator[Piece]:
    """Only the columns that may hold a wanted field are read."""
    total = count_rows(content)
    try:
        table = _scan(content)
        names = table.collect_schema().names()
        columns = [name for name in names if schema is None or wants(schema, name)] or names
        length = max(_CELLS_PER_SLICE // max(len(columns), 4), _LEAST_ROWS)
        for start in range(cursor.offset, total, length):
            frame = table.select(pl.nth([names.index(name) for name in columns]))
            rows = frame.slice(start, length).collect()
            end = start + rows.height
            yield Piece(
                (FrameChunk(origin, rows, range(start + 1, end + 1)),), Cursor(end, end + 1)
            )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise _damaged(error) from None


def _scan(content: Content) -> pl.LazyFrame:
    # By descriptor, so that a rename cannot put another file behind the name in mid-read.
    return pl.scan_parquet(f"/dev/fd/{content.descriptor}", glob=False, hive_partitioning=False)


def _damaged(error: BaseException) -> UserError:
    cause = str(error).partition("\n")[0]
    return UserError(f"it is a damaged Parquet file ({cause}): export it again")
