"""`monitor.history`."""

import os
import time
from datetime import date, timedelta
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, overload

import polars as pl

from monitor.errors import UserError
from monitor.events.rejects import shown
from monitor.frames.arguments import span_text
from monitor.frames.cells import cell_text
from monitor.frames.remarks import warn
from monitor.frames.results import HISTORY_COLUMNS, Kind, check_kind, of_kind, table_of
from monitor.reports.history import history_rows, why_no_history
from monitor.reports.reader import open_reader
from monitor.store.filter import Filter

_Time = str | date | timedelta | None


@overload
def history(
    config: str | os.PathLike[str] | None = None,
    *,
    monitor: str | None = None,
    segment: str | None = None,
    quantifier: str | None = None,
    class_name: str | int | None = None,
    since: _Time = None,
    until: _Time = None,
    final: bool = False,
    limit: int | None = None,
    kind: Literal["polars"] = "polars",
) -> pl.DataFrame: ...
@overload
def history(
    config: str | os.PathLike[str] | None = None,
    *,
    monitor: str | None = None,
    segment: str | None = None,
    quantifier: str | None = None,
    class_name: str | int | None = None,
    since: _Time = None,
    until: _Time = None,
    final: bool = False,
    limit: int | None = None,
    kind: Kind,
) -> Any: ...
def history(
    config: str | os.PathLike[str] | None = None,
    *,
    monitor: str | None = None,
    segment: str | None = None,
    quantifier: str | None = None,
    class_name: str | int | None = None,
    since: _Time = None,
    until: _Time = None,
    final: bool = False,
    limit: int | None = None,
    kind: Kind = "polars",
) -> Any:
    """The stored estimates, as `prevmon history` gives them. It only reads the database.

    Parameters
    ----------
    config : a path
        By default that in PREVMON_CONFIG, or else config.toml.
    monitor, segment, quantifier, class_name
        Only the rows of this one. A segment is "all", or a name such as "region=eu".
    since, until : a datetime, a date, such text, or a duration before now such as "30d"
        They bound a window's end, inclusively. A time without a zone is in UTC.
    final
        Only the windows that are final.
    limit
        Only so many rows, the newest.
    kind : "pandas" or "polars"
        Of the result.
    """
    check_kind(kind)
    if limit is not None and not (isinstance(limit, Integral) and 1 <= limit < 2**31):
        raise UserError(f"limit is {shown(limit)}: pass a whole number of rows, from 1")
    if not isinstance(config, str | os.PathLike | None):
        raise UserError(f"config is of type {type(config).__name__}: pass a configuration's path")
    path = Path(config or os.environ.get("PREVMON_CONFIG") or "config.toml").expanduser()
    if not os.path.exists(path):
        raise UserError(f"{path}: no such file. Pass the path of the daemon's configuration")
    names = {"monitor": monitor, "segment": segment, "quantifier": quantifier}
    options = {key: cell_text(name) for key, name in (names | {"class_name": class_name}).items()}
    options |= {"since": _time_text("since", since), "until": _time_text("until", until)}
    wanted = Filter.parse(options | {"final_only": final}, time.time())
    with open_reader(path) as reader:
        table = table_of(history_rows(reader, wanted, limit and int(limit)), HISTORY_COLUMNS)
        remarks = [] if table.height else [why_no_history(reader, wanted)]
    warn(remarks)
    return of_kind(table, kind)


def _time_text(argument: str, given: _Time) -> str | None:
    if isinstance(given, date):
        return given.isoformat()
    if isinstance(given, str | timedelta):
        return span_text(argument, given)
    if given is not None:
        raise UserError(
            f'{argument} is {shown(given)}: pass a datetime, or a duration such as "7d"'
        )
    return None
