"""From rows to the frame that a caller gets. Its columns' types never depend on its rows."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from typing import Any, Literal, get_args

import polars as pl

from monitor.errors import UserError
from monitor.spelling import check_known
from monitor.times import MICROSECONDS

Kind = Literal["pandas", "polars"]
Row = Mapping[str, Any]
"""By column. Times are epoch seconds, and other keys are ignored."""

HISTORY_COLUMNS = (
    *("monitor", "segment", "quantifier", "class", "window_start", "window_end", "events"),
    *("prevalence", "lower", "upper", "fit_pvalue", "labels", "final", "naive"),
    *("misfit", "fit_failed", "note", "basis", "volume"),
)
_TIMES = ("window_start", "window_end")
_NULLABLE_BOOLEANS = ("fit_failed", "assumes_alike")
_TEXTS = (
    *("monitor", "segment", "quantifier", "class", "note", "basis"),
    *("finding", "field", "against_segment", "sentence"),
)
_TYPES = {  # Every other column holds floats.
    **dict.fromkeys(_TEXTS, pl.String),
    **dict.fromkeys((*_TIMES, "events", "against_events", "labels"), pl.Int64),
    **dict.fromkeys(("final", *_NULLABLE_BOOLEANS), pl.Boolean),
}
_ROWS_AT_ONCE = 20_000  # As dictionaries, rows take ten times the memory.


def check_kind(kind: Kind) -> Kind:
    """Before the work that it would waste."""
    check_known("kind", str(kind), get_args(Kind))
    if kind == "pandas" and not find_spec("pandas"):
        raise UserError('pandas is not installed: install it, or pass kind="polars"')
    return kind


def table_of(rows: Iterable[Row], columns: Sequence[str]) -> pl.DataFrame:
    schema = {name: _TYPES.get(name, pl.Float64) for name in columns}
    pieces, rest = [pl.DataFrame(schema=schema)], iter(rows)
    while piece := list(islice(rest, _ROWS_AT_ONCE)):
        values = {name: [row[name] for row in piece] for name in columns}
        pieces.append(pl.DataFrame(values, schema))
    times = pl.col(name for name in _TIMES if name in columns) * MICROSECONDS
    return pl.concat(pieces, rechunk=True).with_columns(times.cast(pl.Datetime("us", "UTC")))


def of_kind(table: pl.DataFrame, kind: Kind) -> Any:
    if kind == "polars":
        return table
    from monitor.frames.pandas_frames import as_pandas  # pandas may not be installed.

    return as_pandas(table, _NULLABLE_BOOLEANS)
