"""Which of one chunk's records are refused and why, as its fields are read in turn."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.batch import Categorical
from monitor.events.columns import as_text, is_absent, matching, null_column, text_at
from monitor.events.fields.segments import explain_value, is_refused, read_values, trimmed
from monitor.events.fields.weights import read_label_probabilities
from monitor.events.formats.records import Records
from monitor.events.memo import Memo
from monitor.events.packed_text import Column, as_held
from monitor.events.paths.syntax import EVERY, OUTERMOST
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault, listed, shown
from monitor.quantifiers.sample import Array
from monitor.spelling import nearest

_UUID_GROUPS = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"
_MAX_NAMES_SEARCHED = 1_000  # A record may have many keys, and comparing spellings is slow.
_USUAL_NAMES = {
    "time": ("timestamp", "time", "ts", "@timestamp", "datetime", "date", "created_at"),
    "score": ("score", "scores", "probability", "probabilities", "proba", "probs", "prob"),
}


class RowValidator:
    """Keeps each record's first fault. Others with the same rows may share its `memo`."""

    def __init__(self, records: Records, memo: Memo | None = None) -> None:
        self.records, self.memo = records, memo or Memo()
        self.length = len(records.indexes)
        self.valid = np.ones(self.length, dtype=bool)
        self.refused = np.zeros(self.length, dtype=bool)  # A weight of 0 is neither.
        self.faults = list(records.faults)

    def column(self, field: str) -> pl.Series:
        """A field's values, all null if no record has it."""
        column = self.records.columns.get(field)
        return null_column(self.length) if column is None else column

    def held(self, field: str) -> Column:
        """As `column`, but packed text stays packed."""
        columns = self.records.columns
        return as_held(columns, field) if field in columns else null_column(self.length)

    def refuse(self, reason: Reason, rows: Array, explain: Callable[[int], str]) -> None:
        """Refuse those of these rows that have no earlier fault."""
        rows = rows[self.valid[rows]]
        self.valid[rows], self.refused[rows] = False, True
        indexes = self.records.indexes
        fault = Fault(reason, indexes[rows], lambda at: explain(int(indexes.searchsorted(at))))
        self.faults.append(fault)

    def take_faults(self) -> list[Fault]:
        """Hand the faults over: they refer to this object, and a cycle would keep the chunk."""
        faults, self.faults = self.faults, []
        return faults

    def refuse_missing(self, reason: Reason, rows: Array, role: str, field: str) -> Array:
        """Refuse those of these rows that have no value in the field, and return the others."""
        if not len(rows):
            return rows
        absent = is_absent(self.column(field)[rows])
        self.refuse(reason, rows[absent], partial(self.explain_missing, role, field))
        return rows[~absent]

    def explain_missing(self, role: str, field: str, row: int) -> str:
        """That this record has no value for `fields.<role>`, and the likely fix."""
        names = self.records.names(self.records.indexes[row])
        is_around = role == "time" and OUTERMOST + field in names
        if is_around or field in names or (not self.records.exact_names and matching(names, field)):
            return f"{field} has no value"
        setting, likely = Setting.for_field(role), _likely_field(role, field, names)
        fix = setting.advise(shown(likely)) if likely else f"name the right one in {setting}"
        if self.records.items and role in ("score", "prediction"):
            fix = _advise_for_items(setting, field, names) or fix
        if likely and "[0]." in likely and self.records.items is None:
            # Naming the first item alone would drop the others without a word.
            lists, _, inner = likely.rpartition("[0].")
            each = Setting.EACH.advise(shown(f"{lists.replace('[0]', EVERY)}{EVERY}"))
            every = f"{each} and {setting.with_value(shown(inner))}"
            fix = every if role == "time" else f"if each item is an event, {every}; or else {fix}"
        return f"there is no field {shown(field)}, only {listed(names) or 'none'}: {fix}"

    def values(self, field: str) -> Categorical:
        """A segment field, or `reference_by`."""
        coded, rows = self.memo.get(("values", field), lambda: read_values(self.held(field)))
        self.refuse(
            Reason.BAD_SEGMENT, rows, lambda row: explain_value(field, self.column(field), row)
        )
        return coded

    def ids(self, field: str) -> pl.Series:
        """`fields.id` as text."""
        column = self.column(field)
        ids = as_text(column)
        if column.dtype == pl.Binary:  # Parquet keeps a UUID as its 16 bytes
            uuids = column.bin.encode("hex").str.replace(_UUID_GROUPS, "$1-$2-$3-$4-$5")
            is_uuid = (column.bin.size() == 16) & ids.str.contains(r"[^ -~]")
            ids = uuids.zip_with(is_uuid.fill_null(False), ids)
        ids = trimmed(ids).alias("id")
        rows = np.flatnonzero(is_refused(ids))
        self.refuse(Reason.BAD_ID, rows, partial(explain_value, field, ids))
        return ids

    def label_probabilities(self, field: str, labelled: Array) -> Array:
        """Each labelled record's chance of a label. NaN where it gives none."""
        column = self.column(field)
        probabilities, rows = read_label_probabilities(column, labelled)
        self.refuse(
            Reason.BAD_LABEL_PROBABILITY,
            rows,
            lambda row: (
                f"{field} is {shown(text_at(column, row))}: "
                "give the chance that this event had of being labelled, above 0 and at most 1"
            ),
        )
        return probabilities


def _advise_for_items(setting: Setting, field: str, names: Sequence[str]) -> str | None:
    """With `each`, where the score is the item itself or lies around it."""
    if OUTERMOST + field in names:
        beside, whole = (shown(path) for path in (field + EVERY, OUTERMOST + field))
        return f"for a list beside the items, {setting.advise(beside)}; for one value, {whole}"
    return setting.advise(shown(names[0])) if names and names[0].endswith(EVERY) else None


def _likely_field(role: str, field: str, names: Sequence[str]) -> str | None:
    by_last_key = {name.rpartition(".")[2].lower(): name for name in names[:_MAX_NAMES_SEARCHED]}
    usual = (name for name in (field.lower(), *_USUAL_NAMES.get(role, ())) if name in by_last_key)
    alike = (key for key in by_last_key if role in key and role in _USUAL_NAMES)
    key = next(usual, None) or nearest(role, by_last_key) or next(alike, None)
    return by_last_key[key] if key else None
