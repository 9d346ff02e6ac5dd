"""A Polars frame, eager or lazy, as the readers of events and references take it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl

from monitor.errors import UserError
from monitor.frames.cells import text_column


class PolarsFrame:
    """A `Frame`. Of a lazy one, only the columns that are asked for are collected."""

    def __init__(self, frame: pl.DataFrame | pl.LazyFrame, name: str) -> None:
        self._frame, self._name = frame.lazy(), name
        self._heads: dict[int, pl.DataFrame] = {}  # Each costs a run of the query.
        with self._running():
            self.columns = self._frame.collect_schema().names()

    def __str__(self) -> str:
        return self._name

    def head(self, rows: int) -> pl.DataFrame:
        if rows not in self._heads:
            with self._running():
                self._heads[rows] = _without_objects(self._frame.head(rows).collect())
        return self._heads[rows]

    def slices(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        # In one run, since a query need not give its rows in the same order twice.
        with self._running():
            whole = self._frame.select(pl.nth(list(map(self.columns.index, columns)))).collect()
        for start in range(0, max(whole.height, 1), rows):
            yield _without_objects(whole.slice(start, rows))

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise UserError(f"the query of {self} fails: {cause}") from error


def _without_objects(rows: pl.DataFrame) -> pl.DataFrame:
    objects = [column for column in rows if column.dtype == pl.Object]
    return rows.with_columns(text_column(each.to_list()).alias(each.name) for each in objects)
