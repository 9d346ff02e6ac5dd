"""A multi-label reference, as one of its classes reads it."""

from functools import partial

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.errors import UserError
from monitor.events.columns import null_column
from monitor.events.fields.labels import UNKNOWN_LABEL
from monitor.events.formats.frames import Table
from monitor.events.formats.tables import errors_naming, place_in, read_table
from monitor.events.multi_label import advise_answer, read_answers
from monitor.events.reference_columns import classes_in, columns_of
from monitor.events.rejects import shown
from monitor.events.schema import CLASS, EventSchema, Fields, ReferenceFields, field_of_class


def _candidates(role: str, fields: Fields, own: ReferenceFields) -> list[str]:
    """The names that the labels or the predictions may go by, the likeliest first."""
    if stated := getattr(own, role):
        return [stated]
    return list(dict.fromkeys(filter(None, [getattr(fields, role), role])))


def _roles(schema: EventSchema) -> list[str]:
    return ["label", "prediction"] if schema.fields.prediction else ["label"]


def answer_columns(schema: EventSchema) -> list[str]:
    """The columns in which a class of a multi-label schema may have its own yes or no."""
    return [
        field_of_class(field, name)
        for role in (_roles(schema) if schema.multi_label else ())
        for field in _candidates(role, schema.fields, schema.reference_fields)
        for name in schema.classes
    ]


def with_class_answers(
    table: pl.DataFrame, schema: EventSchema
) -> tuple[pl.DataFrame, EventSchema]:
    """Adds columns that name one of this class's two classes, and gives a schema that uses them."""
    names = {role: f"{role} of {schema.only_class}" for role in _roles(schema)}
    columns = [_as_classes(table, schema, role).alias(name) for role, name in names.items()]
    own = schema.reference_fields.model_copy(update=names)
    return table.with_columns(columns), schema.model_copy(update={"reference_fields": own})


def _as_classes(table: pl.DataFrame, schema: EventSchema, role: str) -> pl.Series:
    classes, name = schema.whole().classes, schema.classes[1]
    fields = _candidates(role, schema.fields, schema.reference_fields)
    by_own_column = (each for each in fields if field_of_class(each, name) in table)
    field = next(by_own_column, None) or next((each for each in fields if each in table), None)
    if field is None:
        setting = Setting.REFERENCE_LABEL if role == "label" else Setting.REFERENCE_PREDICTION
        example = f'"is_{CLASS}"'
        raise UserError(
            f"there is no column {shown(field_of_class(fields[-1], name))}, only "
            f"{columns_of(table)}: with {Setting.MULTI_LABEL}, each class has a column of 1 and 0. "
            f"If they have other names, {setting.advise(example)} or the like"
        )
    (answers,) = read_answers(partial(_column, table), field, classes, only=name)
    if len(unknown := np.flatnonzero(answers.indexes == UNKNOWN_LABEL)):
        row = int(unknown[0])
        raise UserError(
            f"{place_in(table, row)}: {shown(answers.written[row])} does not say whether "
            f"{shown(name)} holds: {advise_answer(field, classes)}"
        )
    return pl.Series([None, *schema.classes], dtype=pl.String)[answers.indexes + 1]


def _column(table: pl.DataFrame, name: str) -> pl.Series:
    return table[name] if name in table else null_column(table.height)


def multi_label_classes(path: Table, fields: Fields, own: ReferenceFields) -> tuple[str, ...]:
    """Those that have a column of labels, in the columns' order, for commands with no classes."""
    patterns = [field_of_class(field, CLASS) for field in _candidates("label", fields, own)]
    table = read_table(path, ["label", "score"])
    for pattern in patterns:
        if names := [name for name in classes_in(table.columns, pattern) if name != "probability"]:
            return tuple(names)
    with errors_naming(path):
        raise UserError(
            f"there is no column such as {shown(patterns[-1])}, only {columns_of(table)}: "
            f"give each class one, or {Setting.CLASSES.advise()}"
        )
