"""Passing over the records that `where` does not ask for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.columns import as_mask, as_text
from monitor.events.formats.records import Records
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault, listed, shown
from monitor.events.schema import Wanted
from monitor.quantifiers.sample import Array

Conditions = Mapping[str, Sequence[Wanted]]

_SHOWN_VALUES = 6


def select(records: Records, conditions: Conditions, is_log: bool) -> Records:
    """The records in which every field has one of its values. The others are counted.

    In a log, a line of plain text is passed over too. One with a brace may be a broken event,
    and stays a reject.
    """
    keep, why = np.ones(len(records.indexes), dtype=bool), ""
    for field, values in conditions.items():
        column = records.columns.get(field)
        matches = np.zeros_like(keep) if column is None else _is_among(column, values)
        if keep.any() and not (keep & matches).any():
            why = _explain(records, field, keep)
        keep &= matches
    faults = [_without_plain_text(records, f) if is_log else f for f in records.faults]
    plain = sum(len(f.rows) for f in records.faults) - sum(len(f.rows) for f in faults)
    chosen = records if keep.all() else records.only(keep)
    return replace(chosen, faults=faults, skipped=int((~keep).sum()) + plain, why_skipped=why)


def explain_no_match(skipped: int, why: str) -> str:
    """For when no record at all has been selected."""
    return f"{Setting.WHERE} matches none of {skipped:,} records" + (f": {why}" if why else "")


def _is_among(column: pl.Series, values: Sequence[Wanted]) -> Array:
    """Text matches exactly. A number or a truth value matches however a table spells it."""
    text = as_text(column).str.strip_chars()
    matches = text.is_in([value.strip() for value in values if isinstance(value, str)])
    for value in values:
        if isinstance(value, bool):
            word = str(value).lower()
            matches |= text.str.to_lowercase().is_in([word, word[0], str(int(value))])
        elif isinstance(value, int):  # Not as floats, which cannot tell long ids apart.
            matches |= text.str.contains(rf"^{value}(?:[.,]0*)?$")
        elif isinstance(value, float):
            matches |= text.str.replace(",", ".").cast(pl.Float64, strict=False) == value
    return as_mask(matches)


def _explain(records: Records, field: str, candidates: Array) -> str:
    column = records.columns.get(field)
    if column is not None:
        values = as_text(column.filter(candidates)).drop_nulls().unique(maintain_order=True)
        if len(values):
            return f"{field} is {listed(values.head(_SHOWN_VALUES))}"
    names = records.names(records.indexes[candidates.argmax()])
    return f"there is no value in {shown(field)}; the fields are {listed(names)}"


def _without_plain_text(records: Records, fault: Fault) -> Fault:
    if fault.reason != Reason.MALFORMED:
        return fault
    texts = map(records.text, fault.rows.tolist())
    broken = [isinstance(text, str) or b"{" in text or b"}" in text for text in texts]
    return replace(fault, rows=fault.rows[np.array(broken, dtype=bool)])
