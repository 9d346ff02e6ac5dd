"""Any Python value as the text that a file would have for it."""

from collections.abc import Iterable
from datetime import date
from enum import Enum

import numpy as np
import orjson
import polars as pl

from monitor.events.columns import utf8_or_nul

_JSON_OPTIONS = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


def cell_text(value: object) -> str | None:
    """None for None and NaN. 7.0 is "7", True is "true", and a list or a dict is JSON."""
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        return utf8_or_nul(value.encode(errors="surrogatepass"))
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, list | tuple | dict | set | frozenset | np.ndarray):
        try:
            return orjson.dumps(value, default=_plain, option=_JSON_OPTIONS).decode()
        except orjson.JSONEncodeError:
            return ascii(value)  # It is refused, by this text, if the column is read.
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, bytes):
        return utf8_or_nul(value)
    return None if value is None else str(value)


def text_column(values: Iterable[object]) -> pl.Series:
    """Each value is read by itself, so that its neighbours never decide its meaning."""
    return pl.Series([cell_text(value) for value in values], dtype=pl.String)


def column_name(name: object) -> str:
    """The levels of a name are joined by dots, like the steps of a path."""
    if isinstance(name, tuple):
        return ".".join(filter(None, map(column_name, name)))
    return cell_text(name) or ""


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
