"""A data frame in memory, where a file of events or a reference may stand."""

from collections.abc import Iterator, Sequence
from os import PathLike
from typing import Protocol, runtime_checkable

import polars as pl

from monitor.events.batch import FrameChunk
from monitor.events.formats.parquet import PEEKED_ROWS, columns_to_read, rows_per_slice


@runtime_checkable
class Frame(Protocol):
    """Of any library. As text, it is what messages call it. Its rows are numbered from 0."""

    @property
    def columns(self) -> Sequence[str]: ...

    def head(self, rows: int) -> pl.DataFrame:
        """The first rows of every column."""

    def slices(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """These columns, so many rows at a time. A frame without rows gives one empty slice."""


Table = PathLike[str] | str | Frame


def frame_chunks(frame: Frame, fields: Sequence[str]) -> Iterator[FrameChunk]:
    """Every row. As of a Parquet file, only the columns that matter are read."""
    head, start = frame.head(PEEKED_ROWS), 0
    usual, first = (
        [head.columns[at] for at in own] for own in columns_to_read(head.lazy(), fields)
    )
    for rows in frame.slices(first, rows_per_slice(len(first))) if head.height else ():
        places = range(start, start + rows.height)
        yield FrameChunk(str(frame), rows[:, usual] if start else rows, places, "row")
        start = places.stop
