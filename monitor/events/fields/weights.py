"""Weights, and the probabilities with which events were chosen for labelling."""

import re

import numpy as np
import polars as pl

from monitor.events.columns import as_mask, as_numbers, is_absent, text_at
from monitor.events.rejects import shown
from monitor.quantifiers.sample import Array

# Wide enough for any real count or sampling rate, and sums of squared weights stay finite.
MIN_WEIGHT, MAX_WEIGHT = 0.001, 1e9
MIN_LABEL_PROBABILITY = 1e-9

MARKED = r"^[1-9][0-9]{0,2}[%s][0-9]{3}$"
GROUPED = r"^[1-9][0-9]{0,2}(?:(?:[\s'][0-9]{3})+|(?:,[0-9]{3})+(?:\.[0-9]+)?)$"


def read_weights(column: pl.Series, counts: bool, separator: str | None) -> Array:
    """Weights within the limits, zeros, and NaN for the rest. `separator` is a table's."""
    if column.dtype == pl.String and column.str.contains(r"[,\s']|\.[0-9]{3}$").any():
        weights = _from_text(column.str.strip_chars(), counts, separator)
    else:
        weights = as_numbers(column)
    weights[(weights != 0) & ((weights < MIN_WEIGHT) | (weights > MAX_WEIGHT))] = np.nan
    return weights


def _from_text(text: pl.Series, counts: bool, separator: str | None) -> Array:
    """1,500 and 1.500 may be one and a half or fifteen hundred: only the usual sense is read."""
    grouped = as_mask(text.str.contains(GROUPED))
    comma = as_mask(text.str.contains(MARKED % ","))
    if counts:
        doubtful = comma & (separator != ",")
        if separator not in (",", None):
            doubtful |= as_mask(text.str.contains(MARKED % "."))
    else:
        doubtful = comma & (separator != ";")
        grouped &= ~comma
    weights = as_numbers(text.str.replace_all(r"[,\s']", "").zip_with(pl.Series(grouped), text))
    weights[doubtful] = np.nan
    return weights


def explain_weight(field: str, column: pl.Series, row: int) -> str:
    """Why a weight that is there is refused."""
    value = text_at(column, row).strip()
    if re.search(MARKED % ".,", value):
        return (
            f"{field} is {shown(value)}, where the mark may be for decimals or for thousands: "
            "write no thousands mark, or another number of decimals"
        )
    return f"{field} is {shown(value)}, not a number from {MIN_WEIGHT} to {MAX_WEIGHT:,.0f}"


def read_label_probabilities(column: pl.Series, labelled: Array) -> tuple[Array, Array]:
    """NaN where none is given or there is no label; and the rows where one is not valid."""
    probabilities = as_numbers(column)
    usable = labelled & (probabilities >= MIN_LABEL_PROBABILITY) & (probabilities <= 1)
    probabilities[~usable] = np.nan
    rows = np.flatnonzero(labelled & ~usable)
    return probabilities, rows[~is_absent(column.gather(rows))]
