"""Between pandas and Polars, a column at a time. Their own conversions need pyarrow."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from monitor.errors import UserError
from monitor.events.columns import leads_to, matching
from monitor.events.rejects import shown
from monitor.frames.cells import column_name, text_column
from monitor.quantifiers.sample import Array

_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


class PandasFrame:
    """A `Frame`. The named levels of its index are columns too, unless a column has the name.

    If no column is `time_field`, an index of times stands for it, whatever its name.
    """

    def __init__(self, frame: pd.DataFrame, name: str, time_field: str | None) -> None:
        self._name, self._length = name, len(frame)
        names = list(map(column_name, frame.columns))
        for repeated, count in Counter(names).items():
            if count > 1:
                raise UserError(f"{name}: {count} columns are called {shown(repeated)}: keep one")
        self._columns = {own: frame.iloc[:, at].array for at, own in enumerate(names)}
        levels = [frame.index.get_level_values(at) for at in range(frame.index.nlevels)]
        for level in (level for level in levels if level.name is not None):
            self._columns.setdefault(column_name(level.name), level.array)
        times = [level.array for level in levels if _holds_times(level)]
        if time_field is None:
            return
        if len(times) == 1 and not any(leads_to(own, [time_field]) for own in self._columns):
            self._columns[time_field] = times[0]
        for own in matching(self._columns, time_field):
            if isinstance(self._columns[own].dtype, pd.PeriodDtype):
                self._columns[own] = self._columns[own].to_timestamp()

    def __str__(self) -> str:
        return self._name

    @property
    def columns(self) -> list[str]:
        return list(self._columns)

    def head(self, rows: int) -> pl.DataFrame:
        return next(self.slices(self.columns, rows))

    def slices(self, columns: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        for start in range(0, max(self._length, 1), rows):
            own = slice(start, start + rows)
            yield pl.DataFrame({name: _as_polars(self._columns[name][own]) for name in columns})


def _holds_times(index: pd.Index) -> bool:
    return index.dtype.kind == "M" or index.inferred_type in ("datetime", "date", "period")


def _as_polars(array: Any) -> pl.Series:
    """From one of pandas' extension arrays. Whatever pandas calls missing becomes null."""
    if isinstance(array, pd.Categorical):
        used = array.remove_unused_categories()
        codes = pl.Series(used.codes.astype(np.int64)).replace(-1, None)
        return _as_polars(used.categories.array).gather(codes)
    if isinstance(array, pd.arrays.ArrowExtensionArray):  # So pyarrow is there.
        try:
            return pl.Series(array.__arrow_array__())
        except pl.exceptions.ComputeError:  # Polars lacks some types, such as a zone of +05:30.
            return text_column(array.to_numpy(object, na_value=None))
    if isinstance(array, _MASKED):
        filled = _from_numpy(array.to_numpy(array.dtype.numpy_dtype, na_value=0))
        return filled.scatter(np.flatnonzero(array.isna()), None)
    if isinstance(array.dtype, pd.DatetimeTZDtype):
        instants = _from_numpy(np.asarray(array.tz_convert(None))).dt.replace_time_zone("UTC")
        return instants.dt.convert_time_zone(getattr(array.tz, "key", None) or "UTC")
    values = np.asarray(array)
    if values.dtype.kind in "biufMm":
        return _from_numpy(values)
    cells = values.astype(object)
    cells[array.isna()] = None
    if pd.api.types.infer_dtype(cells) == "string":  # A shortcut, for most columns of objects.
        with suppress(UnicodeError):
            return pl.Series(cells.tolist(), dtype=pl.String)
    return text_column(cells)


def _from_numpy(values: Array) -> pl.Series:
    kind = values.dtype.newbyteorder("=")
    if kind.kind in "Mm" and np.datetime_data(kind)[0] == "s":  # Polars has no seconds.
        kind = np.dtype(f"{kind.kind}8[ms]")
    elif kind.kind == "f" and kind.itemsize not in (4, 8):
        kind = np.dtype(float)
    return pl.Series(values.astype(kind), nan_to_null=True)  # A copy, which is ours to change.


def as_pandas(result: pl.DataFrame, nullable: Collection[str]) -> pd.DataFrame:
    """A column's type does not depend on its values. Only `nullable` booleans may be null."""
    columns = {}
    for column in result:
        if column.dtype == pl.String:
            columns[column.name] = pd.Series(column.to_list(), dtype="string")
        elif column.dtype == pl.Datetime:
            columns[column.name] = pd.Series(column.to_numpy()).dt.tz_localize("UTC")
        elif column.name in nullable:
            columns[column.name] = pd.Series(column.to_list(), dtype="boolean")
        else:
            columns[column.name] = pd.Series(column.to_numpy(writable=True))
    return pd.DataFrame(columns)
