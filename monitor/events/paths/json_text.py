"""Opening JSON that is held as text, a column at a time.

The text is a nested value as Polars prints it, or what a producer put in a string or a cell.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from monitor.events.columns import as_mask, as_text, spread
from monitor.events.formats import json_syntax
from monitor.events.formats.json_parsing import parse_lines
from monitor.events.formats.records import LineIndex

_PADDING = " \t\r\n\x1e\ufeff,"
_BASE64_OF_JSON = r"^(?:e[wy]|W[w-z0-3])[A-Za-z0-9+/]+={0,2}$"  # It begins with `{` or `[`.
_PYTHON_REPR = r"""^[\[{][^"'\\]*'[^"\\]*$"""
_DISGUISED = re.compile(f"{_BASE64_OF_JSON}|{_PYTHON_REPR}|```")
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": "null"}
_CONTROLS = {chr(code): f"\\u{code:04x}" for code in range(32)}
_RAW_CONTROLS = _CONTROLS | dict.fromkeys("\t\r\n", " ")
# Polars prints a nested value without escaping it fully. So while it parses, a backslash or quote
# within a string is one of Unicode's noncharacters, which are set aside for such use.
_BACKSLASH, _QUOTE = "\ufdd0", "\ufdd1"
_HIDDEN = {
    **dict.fromkeys([r"\\", r"\u005c", r"\u005C"], _BACKSLASH),
    **dict.fromkeys([r"\"", r"\u0022"], _QUOTE),
}


def as_json_text(column: pl.Series) -> pl.Series:
    """Each object or list as one line of JSON, not yet validated; null for other values."""
    text = as_text(column).str.strip_chars(_PADDING)
    if (encoded := text.str.contains(_BASE64_OF_JSON)).any():
        decoded = from_base64(text.zip_with(encoded, text.clear(len(text))))
        text = decoded.str.strip_chars(_PADDING).zip_with(encoded.fill_null(False), text)
    if text.str.starts_with("```").any():  # As a language model may wrap its answer.
        text = text.str.replace(r"(?s)^```\w*\s*(.*?)\s*```$", "${1}")
    is_nested = (text.str.starts_with("{") & text.str.ends_with("}")) | (
        text.str.starts_with("[") & text.str.ends_with("]")
    )
    text = text.zip_with(is_nested.fill_null(False), text.clear(len(text)))
    if (is_repr := text.str.contains(_PYTHON_REPR)).any():
        text = _from_python(text).zip_with(is_repr.fill_null(False), text)
    return text.str.replace_many(_RAW_CONTROLS) if text.str.contains(r"[\x00-\x1f]").any() else text


def is_disguised(text: str) -> bool:
    """Whether a text is no JSON as it stands, but may be after `as_json_text`."""
    return _DISGUISED.match(text) is not None


def from_base64(text: pl.Series) -> pl.Series:
    """Null for what is not base64."""
    return as_text(text.str.strip_chars().str.decode("base64", strict=False))


def _from_python(text: pl.Series) -> pl.Series:
    """A dict or list as `str` prints it, which is what pandas writes into a cell."""
    for word, spelled in _PYTHON_WORDS.items():
        text = text.str.replace_all(rf"([:,] |\[){word}\b", f"${{1}}{spelled}")
    return text.str.replace_all("'", '"', literal=True)


def object_members(text: pl.Series, keys: Sequence[str]) -> dict[str, pl.Series]:
    """These members of the objects in `as_json_text`, as text."""
    return _parse(text, "{", dict.fromkeys(keys, pl.String))


def as_list(text: pl.Series) -> pl.Series | None:
    """The lists in `as_json_text`, with their items as text. None if there is none."""
    return _parse(text, "[", {"list": pl.List(pl.String)}).get("list")


def _parse(text: pl.Series, opener: str, types: Mapping[str, Any]) -> dict[str, pl.Series]:
    is_wanted = as_mask(text.str.starts_with(opener))
    if not is_wanted.any():
        return {}
    chosen = text if is_wanted.all() else text.filter(is_wanted)
    before, after = ("", "\n") if opener == "{" else ('{"list":', "}\n")
    joined = chosen.str.join(after + before)
    has_escapes = joined.str.contains("\\", literal=True).item()
    joined = joined.str.replace_many(_HIDDEN) if has_escapes else joined
    lines = LineIndex(f"{before}{joined.item()}{after}".encode())
    columns, parsed, *_ = parse_lines(lines, types, json_syntax.past_limits(lines), nested=False)
    rows = np.flatnonzero(is_wanted)[parsed]
    return {
        key: spread(_restored(column) if has_escapes else column, rows, len(text))
        for key, column in columns.items()
        if column.null_count() < len(column)
    }


def _restored(column: pl.Series) -> pl.Series:
    """Only a nested value can hold a plain quote, and in it the characters are escaped again."""
    text = pl.element() if column.dtype == pl.List else pl.first()
    restored = (
        pl.when(text.str.contains('"', literal=True))
        .then(text.str.replace_many({**_CONTROLS, _BACKSLASH: r"\\", _QUOTE: r"\""}))
        .otherwise(text.str.replace_many({_BACKSLASH: "\\", _QUOTE: '"'}))
    )
    if column.dtype == pl.List:
        return column.list.eval(restored)
    return column.to_frame("text").select(restored).to_series()
