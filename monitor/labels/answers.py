"""What the records of labels say, for a monitor or for each class of a multi-label one."""

from dataclasses import dataclass

import polars as pl

from monitor.events.columns import as_text
from monitor.events.fields.labels import class_indexes
from monitor.events.multi_label import (
    ColumnOf,
    advise_answer,
    read_answers,
    unknown_classes,
)
from monitor.events.rejects import listed, shown
from monitor.events.schema import ASKED_CLASS, EventSchema
from monitor.labels.given import cannot_tell_rows
from monitor.quantifiers.sample import Array


@dataclass(frozen=True, slots=True)
class LabelColumn:
    indexes: Array  # As `class_indexes` gives them.
    cannot_tell: Array
    written: pl.Series


def label_columns(column_of: ColumnOf, field: str, schema: EventSchema) -> list[LabelColumn]:
    """One for each of `schema.by_class()`."""
    whole = schema.whole()
    if whole.multi_label:
        asked = column_of(ASKED_CLASS)
        own = read_answers(column_of, field, whole.classes, asked, schema.only_class)
        read = [(each.indexes, each.written) for each in own]
    else:
        written = as_text(column_of(field))
        read = [(class_indexes(written, schema.classes), written)]
    return [LabelColumn(indexes, cannot_tell_rows(text, indexes), text) for indexes, text in read]


def explain_unknown_answer(
    column_of: ColumnOf, field: str, schema: EventSchema, written: str, row: int
) -> str:
    """Of a multi-label monitor: why this row's label is UNKNOWN_LABEL."""
    classes, asked = schema.whole().classes, as_text(column_of(ASKED_CLASS)[row : row + 1])
    if unknown_classes(asked, classes)[0]:
        return f"{ASKED_CLASS} is {shown(asked[0])}, not one of the classes {listed(classes)}"
    advice = "write yes or no" if asked[0] else advise_answer(field, classes)
    return f"{shown(written)} is no answer: {advice}"
