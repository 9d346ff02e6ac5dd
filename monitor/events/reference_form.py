"""Refuse a reference whose scores plainly mean something else than they are read as."""

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.errors import UserError
from monitor.events.fields.labels import class_indexes
from monitor.events.fields.scores import lone_probabilities
from monitor.events.formats.tables import LINE, place_in
from monitor.events.rejects import shown
from monitor.events.schema import EventSchema
from monitor.events.score_classes import (
    LEAST_HIGH_SHARE,
    RARE,
    Confidences,
    contradictions,
    list_order,
    naming_fields,
    tells_classes_apart,
)
from monitor.quantifiers.sample import Array

_ENOUGH_ROWS = 5  # of the first class
_SURE = 0.9  # A mean that no ordinary score has among the rows that are given the other class.


def score_class_in(table: pl.DataFrame, taken: str, schema: EventSchema) -> str | None:
    """The column, other than `taken`, that plainly gives the class of each score."""
    score, classes = schema.fields.score, schema.classes
    if score not in table or table.is_empty():
        return None
    others = [column for column in table if column.name not in (taken, score, LINE)]
    lone = lone_probabilities(table[score], schema)
    if (~np.isnan(lone)).mean() < LEAST_HIGH_SHARE:
        orders = ((each.name, list_order(each, table[score], classes)) for each in others)
        return next((name for name, order in orders if order and len(order.at_odds)), None)
    if schema.multi_label:
        return None
    if len(classes) > 2:
        has_all = any(set(names) <= set(table.columns) for names in schema.class_field_sets())
        return None if has_all else next(iter(naming_fields(others, classes)), None)
    if (lone >= 0.5).mean() < LEAST_HIGH_SHARE:
        return None
    for name, named in naming_fields(others, classes).items():
        counts = Confidences(lone, named)
        is_ordinary = counts.first_sum < _SURE * counts.first and tells_classes_apart(lone, named)
        if counts.first >= _ENOUGH_ROWS and counts.are_winners(name) and not is_ordinary:
            return name
    return None


def check_form(table: pl.DataFrame, label: str, schema: EventSchema, events: EventSchema) -> None:
    """`schema` has the reference's own columns, and `events` the events' fields."""
    fields = schema.fields
    if schema.fixed_score_class or fields.score not in table:
        return
    second = f'"@{schema.classes[1]}"'
    if not fields.score_class and (name := score_class_in(table, label, schema)):
        fix = Setting.REFERENCE_SCORE_CLASS.advise(f'"{name}"')
        raise UserError(
            f"{shown(name)} gives the class that each {shown(fields.score)} is for: {fix}"
        )
    if len(schema.classes) > 2 or schema.multi_label or events.reference_fields.score_class:
        return
    lone = lone_probabilities(table[fields.score], schema)
    named = class_indexes(table[fields.score_class or label], schema.classes)
    counts = Confidences(lone, named)
    if counts.first < _ENOUGH_ROWS:
        return
    if fields.score_class:
        if (lone[named == 0] < 0.5).mean() > LEAST_HIGH_SHARE:
            raise UserError(
                f"{shown(fields.score)} is low where {shown(fields.score_class)} is "
                f"{shown(schema.classes[0])}, so here it does not look like the score of that "
                f"class: {Setting.REFERENCE_SCORE_CLASS.advise(second)} if it is always the "
                f"second class's, or else {shown(fields.score_class)}"
            )
    elif events.fields.score_class and not events.fixed_score_class and counts.are_winners(label):
        raise UserError(
            f"{shown(fields.score)} is high for both classes, like the confidence in a predicted "
            "class, and such a reference needs two columns of classes: name the true one in "
            f"{Setting.REFERENCE_LABEL}, and the predicted one in {Setting.REFERENCE_SCORE_CLASS}"
        )
    elif f"p_{schema.classes[1]}" in table:
        _check_class_fields(table, schema, lone)


def _check_class_fields(table: pl.DataFrame, schema: EventSchema, lone: Array) -> None:
    if len(rows := contradictions(table.to_dict(), lone, schema)) > table.height * RARE:
        fix = Setting.REFERENCE_SCORE.advise('"p_{class}"')
        second = Setting.REFERENCE_SCORE_CLASS.advise(f'"@{schema.classes[1]}"')
        raise UserError(
            f"{place_in(table, int(rows[0]))}: {schema.fields.score} contradicts "
            f"p_{schema.classes[1]}: {fix} to read the fields of the classes, "
            f"or {second} to read the score"
        )
