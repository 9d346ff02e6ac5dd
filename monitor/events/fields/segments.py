"""Text columns as codes, for segments and `reference_by`."""

import numpy as np
import polars as pl

from monitor.events.batch import Categorical
from monitor.events.columns import as_mask, as_text, text_at
from monitor.events.packed_text import Column, PackedText, unpacked
from monitor.events.rejects import shown
from monitor.quantifiers.sample import Array

# Ample for a name or an id. A longer value is free text, which would bloat every metric label.
MAX_VALUE_CHARACTERS = 200
_FIRST_ROWS, _FEW_VALUES = 4_096, 32


def to_categorical(text: pl.Series) -> Categorical:
    """Codes in order of first appearance; -1 for null."""
    if text.null_count() == len(text):
        return Categorical(np.full(len(text), -1, dtype=np.intp), [])
    # Few values, as is usual, all show at the start, and then one pass is enough.
    values = _distinct(text.head(_FIRST_ROWS))
    codes = _codes(text, values) if 0 < len(values) <= _FEW_VALUES else None
    if codes is None or codes.null_count() > text.null_count():
        values = _distinct(text)
        codes = _codes(text, values)
    if codes.has_nulls():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return Categorical(codes.to_numpy().astype(np.intp), values.to_list())


def _distinct(text: pl.Series) -> pl.Series:
    return (text.drop_nulls() if text.has_nulls() else text).unique(maintain_order=True)


def _codes(text: pl.Series, values: pl.Series) -> pl.Series:
    """Null for what is not among the values."""
    return text.cast(pl.Enum(values), strict=False).to_physical()


def read_values(column: Column) -> tuple[Categorical, Array]:
    """A column's values without the spaces around them, and the rows whose value is refused."""
    coded = _coded(column)
    if all(map(_is_plain, coded.values)):  # a shortcut: see benchmarks/segment_values.py
        return coded, np.empty(0, dtype=np.intp)
    tidy = trimmed(pl.Series(coded.values, dtype=pl.String))
    refused = is_refused(tidy)
    merged = to_categorical(tidy.scatter(np.flatnonzero(refused), None))
    return (
        Categorical(np.append(merged.codes, -1)[coded.codes], merged.values),
        np.flatnonzero(np.append(refused, False)[coded.codes]),
    )


def _coded(column: Column) -> Categorical:
    if not (isinstance(column, PackedText) and (distinct := column.distinct())):
        return to_categorical(as_text(unpacked(column)))
    firsts, codes = distinct
    values = column[firsts].to_list()
    if None in values:
        null = values.index(None)
        codes = np.where(codes == null, -1, codes - (codes > null))
    return Categorical(codes, [value for value in values if value is not None])


def _is_plain(value: str) -> bool:
    return 0 < len(value) <= MAX_VALUE_CHARACTERS and value == value.strip() and "\0" not in value


def trimmed(text: pl.Series) -> pl.Series:
    """Without the spaces around each value, and null where nothing is left."""
    return text.str.strip_chars().replace("", None)


def is_refused(text: pl.Series) -> Array:
    """Where a value is too long, or could not be stored or exported as it is."""
    too_long = text.str.len_chars() > MAX_VALUE_CHARACTERS
    return as_mask(too_long | text.str.contains("\0", literal=True))


def explain_value(field: str, column: pl.Series, row: int) -> str:
    """Why `is_refused` holds."""
    value = text_at(column, row)
    if "\0" in value:
        return f"{field} is {shown(value)}, which holds a NUL or is not valid Unicode: write UTF-8"
    return f"{field} has {len(value):,} characters, past the limit of {MAX_VALUE_CHARACTERS}"


def compact(coded: Categorical) -> Categorical:
    """Only the values in use, in order of first appearance, so that a reject names no segment."""
    codes = coded.codes
    first = np.full(len(coded.values) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    used = np.flatnonzero(first[:-1] < len(codes))
    used = used[first[used].argsort()]
    renumbered = np.full(len(first), -1)
    renumbered[used] = np.arange(len(used))
    return Categorical(renumbered[codes], [coded.values[index] for index in used.tolist()])
