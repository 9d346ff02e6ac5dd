"""The verdicts on one chunk's records, as its fields are read in turn."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl

from monitor.events.batch import Categorical
from monitor.events.columns import as_text, is_absent, nothing
from monitor.events.fields.segments import explain_value, is_refused, read_values, trimmed
from monitor.events.fields.wanted import explain_missing
from monitor.events.formats.records import Records
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault
from monitor.quantifiers.sample import Array

_UUID_GROUPS = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"


class RowValidator:
    """Keeps each record's first fault."""

    def __init__(self, records: Records) -> None:
        self.records = records
        self.length = len(records.indexes)
        self.valid = np.ones(self.length, dtype=bool)
        self.faults = list(records.faults)

    def column(self, field: str) -> pl.Series:
        """A field's values, all null if no record has it."""
        column = self.records.columns.get(field)
        return nothing(self.length) if column is None else column

    def refuse(self, reason: Reason, rows: Array, explain: Callable[[int], str]) -> None:
        """Refuse those of these rows that have no earlier fault."""
        rows = rows[self.valid[rows]]
        self.valid[rows] = False
        indexes = self.records.indexes
        self.faults.append(
            Fault(reason, indexes[rows], lambda index: explain(int(indexes.searchsorted(index))))
        )

    def take_faults(self) -> list[Fault]:
        """Hand the faults over: they refer to this object, and a cycle would keep the chunk."""
        faults, self.faults = self.faults, []
        return faults

    def refuse_missing(self, reason: Reason, rows: Array, role: str, field: str) -> Array:
        """Refuse those of these rows that have no value in the field, and return the others."""
        if not len(rows):
            return rows
        absent = is_absent(self.column(field).gather(rows))
        self.refuse(reason, rows[absent], partial(self.explain_missing, role, field))
        return rows[~absent]

    def explain_missing(self, role: str, field: str, row: int) -> str:
        """That this record has no value for `fields.<role>`."""
        names = self.records.names(self.records.indexes[row])
        return explain_missing(role, field, names, self.records.exact_names)

    def values(self, field: str) -> Categorical:
        """A segment field, or `reference_by`."""
        column = self.column(field)
        coded, rows = read_values(column)
        self.refuse(Reason.BAD_SEGMENT, rows, partial(explain_value, field, column))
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
