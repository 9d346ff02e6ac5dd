"""Text columns as codes, for segments and `reference_by`."""

import numpy as np
import polars as pl

from monitor.events.batch import Coded
from monitor.events.columns import as_text, holds, text_at
from monitor.events.rejects import shown
from monitor.quantifiers.sample import Array

MAX_VALUE_CHARACTERS = 200


def code(text: pl.Series) -> Coded:
    """Codes in order of first appearance; -1 for null."""
    values = text.drop_nulls().unique(maintain_order=True)
    return Coded(_codes(text, values), values.to_list())


def _codes(text: pl.Series, values: pl.Series) -> Array:
    if values.is_empty():
        return np.full(len(text), -1, dtype=np.intp)
    return text.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()


def read_values(column: pl.Series) -> tuple[Coded, Array]:
    """A column's values without the spaces around them, and the rows whose value is refused."""
    text = as_text(column)
    values = text.drop_nulls().unique(maintain_order=True)
    codes = _codes(text, values)
    tidy = trimmed(values)
    refused = is_refused(tidy)
    if not refused.any() and tidy.equals(values):
        return Coded(codes, values.to_list()), np.empty(0, dtype=np.intp)
    merged = code(tidy.scatter(np.flatnonzero(refused), None))
    return (
        Coded(np.append(merged.codes, -1)[codes], merged.values),
        np.flatnonzero(np.append(refused, False)[codes]),
    )


def trimmed(text: pl.Series) -> pl.Series:
    """Without the spaces around each value, and null where nothing is left."""
    return text.str.strip_chars().replace("", None)


def is_refused(text: pl.Series) -> Array:
    """Where a value is too long, or could not be stored or exported as it is."""
    too_long = text.str.len_chars() > MAX_VALUE_CHARACTERS
    return holds(too_long | text.str.contains("\0", literal=True))


def explain_value(field: str, column: pl.Series, row: int) -> str:
    """Why `is_refused` holds."""
    value = text_at(column, row)
    if "\0" in value:
        return f"{field} is {shown(value)}, which holds a NUL or is not valid Unicode: write UTF-8"
    return f"{field} has {len(value):,} characters, past the limit of {MAX_VALUE_CHARACTERS}"


def compact(coded: Coded) -> Coded:
    """Only the values in use, in order of first appearance, so that a reject names no segment."""
    codes = coded.codes
    first = np.full(len(coded.values) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    used = np.flatnonzero(first[:-1] < len(codes))
    used = used[first[used].argsort()]
    renumbered = np.full(len(first), -1)
    renumbered[used] = np.arange(len(used))
    return Coded(renumbered[codes], [coded.values[index] for index in used.tolist()])
