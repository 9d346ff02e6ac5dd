"""The reference: labelled scores of the classifier, in any form that events may have."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.errors import UserError
from monitor.events import reference_weights
from monitor.events.class_order import infer_classes
from monitor.events.columns import as_mask, is_absent
from monitor.events.fields.labels import NO_LABEL, UNKNOWN_LABEL, class_indexes
from monitor.events.fields.scores import ParsedScores, ScoreReader, one_hot
from monitor.events.fields.segments import explain_value, read_values
from monitor.events.formats.tables import LINE, errors_naming, read_table
from monitor.events.rejects import listed, shown
from monitor.events.schema import EventSchema, Fields, fold
from monitor.quantifiers.sample import Array

MAX_SKIPPED_SHARE = 0.1
"""Of the rows, how many may lack a label or a score. More would no longer be a fair sample."""
_ENOUGH_TO_TELL_THE_SCALE = 10  # Fewer percentages or logits may all lie in 0 to 1 by chance.


@dataclass(frozen=True, slots=True)
class Reference:
    scores: Array  # (n, classes) probabilities. A bare prediction is a score of 1 for its class.
    labels: Array  # (n,) class indexes.
    groups: Array | None = None  # (n,) each row's `reference_by` value, "" where it has none.
    warnings: tuple[str, ...] = ()
    weights: Array | None = None  # (n,) with `reference_weight`: one over each row's chance.
    unused_weight: str | None = None  # Without it: a column that looks like weights.


def read_reference(path: Path | str, schema: EventSchema) -> Reference:
    """Read and validate a reference. A row with a wrong value is an error, never dropped."""
    reader = ScoreReader(schema)
    sources = [schema.fields.prediction] if schema.fields.prediction else list(reader.fields)
    label_names = dict.fromkeys(["label", schema.fields.label or "label"])
    plain = "prediction" if schema.fields.prediction else "score"
    optional = filter(None, [schema.reference_by, schema.reference_weight])
    expected = list(dict.fromkeys([*label_names, *sources, plain, *optional]))
    table = read_table(path, expected, only_expected=True, also=reference_weights.is_about_sampling)
    with errors_naming(path):
        return _from_table(_with_plain_name(table, schema.fields), schema, reader, sources)


def _from_table(
    table: pl.DataFrame, schema: EventSchema, reader: ScoreReader, sources: list[str]
) -> Reference:
    label = _label_column(table, schema.fields)
    if label in sources:
        raise UserError(
            f"{shown(label)} cannot be both the true class and the classifier's output: "
            f"give the true classes a column of their own, and name it in {Setting.LABEL_FIELD}"
        )
    if schema.reference_weight in (label, *sources):
        raise UserError(
            f"{Setting.REFERENCE_WEIGHT} is {shown(schema.reference_weight)}, which holds the "
            "classes or the scores: give the weights a column of their own"
        )
    _check_columns(table, schema, sources)
    if table.is_empty():
        raise UserError("there are no rows below the header")
    table = _without_total(table, label, schema.classes)

    scored = ~np.logical_and.reduce([is_absent(table[name]) for name in sources if name in table])
    if field := schema.fields.prediction:
        predictions = class_indexes(table[field], schema.classes)
        scored = predictions != NO_LABEL
    labels = class_indexes(table[label], schema.classes)
    usable = scored & (labels != NO_LABEL)
    warnings = _skipped(table[LINE].to_numpy(), usable)
    table, labels = table.filter(usable), labels[usable]

    _check_classes(table, label, labels, schema)
    if field:
        _check_classes(table, field, predictions[usable], schema)
        scores = one_hot(predictions[usable], len(schema.classes))
    else:
        scores = _read_scores(table, reader)
    if scores.ndim == 1:
        scores = np.column_stack([1 - scores, scores])
    groups = _read_groups(table, schema.reference_by) if schema.reference_by else None
    weights = unused = None
    if field := schema.reference_weight:
        weights = reference_weights.read_reference_weights(table, field, sources)
        warnings += reference_weights.doubts_about(weights, field)
    elif unused := reference_weights.unused_column(table, schema):
        warnings += (reference_weights.explain_unused(unused),)
    return Reference(scores, labels, groups, warnings, weights, unused)


def _with_plain_name(table: pl.DataFrame, fields: Fields) -> pl.DataFrame:
    """Events may hold the score in `result.prob` where the reference just says `score`."""
    plain, field = "prediction" if fields.prediction else "score", fields.prediction or fields.score
    return table.rename({plain: field}) if field not in table and plain in table else table


def _label_column(table: pl.DataFrame, fields: Fields) -> str:
    # A reference that is cut from the events has their label field, and may have another "label".
    for name in (fields.label, "label"):
        if name and name in table:
            return name
    raise UserError(
        f"there is no column 'label', only {_columns(table)}: "
        "give the column of true classes that name"
    )


def _columns(table: pl.DataFrame) -> str:
    return listed(name for name in table.columns if name != LINE) or "none"


def _check_columns(table: pl.DataFrame, schema: EventSchema, sources: list[str]) -> None:
    for setting in (Setting.REFERENCE_BY, Setting.REFERENCE_WEIGHT):
        if (name := getattr(schema, setting.value)) and name not in table:
            raise UserError(
                f"there is no column {shown(name)} for {setting}, "
                f"only {_columns(table)}: add it, or remove {setting}"
            )
    field, *class_fields = sources
    needed = class_fields[1:] if len(class_fields) == 2 else class_fields
    if field in table or (needed and all(name in table for name in needed)):
        return
    if schema.fields.prediction:
        raise UserError(
            f"there is no column {shown(field)}, only {_columns(table)}: "
            f"the reference needs the same {Setting.PREDICTION_FIELD} as the events"
        )
    lacking = listed(name for name in class_fields if name not in table)
    raise UserError(
        f"there is no column {shown(field)} and no {lacking}, only {_columns(table)}: "
        f"rename the scores, or name their column in {Setting.SCORE_FIELD}"
    )


def _without_total(table: pl.DataFrame, label: str, classes: Sequence[str]) -> pl.DataFrame:
    last = table[label].tail(1)
    is_total = fold(str(last.first())).rstrip(":") in ("total", "grand total", "sum")
    return table[:-1] if is_total and class_indexes(last, classes)[0] < 0 else table


def _skipped(lines: Array, usable: Array) -> tuple[str, ...]:
    skipped = lines[~usable]
    if not len(skipped):
        return ()
    what = (
        f"line {skipped[0]} has"
        if len(skipped) == 1
        else f"{len(skipped):,} of {len(lines):,} rows, the first on line {skipped[0]}, have"
    ) + " no label or no score"
    if len(skipped) > max(MAX_SKIPPED_SHARE * len(lines), 2) or not usable.any():
        raise UserError(
            f"{what}: fill them in, or remove them if what is left is a fair sample of each class"
        )
    return (f"{what}: left out of the reference",)


def _check_classes(table: pl.DataFrame, field: str, indexes: Array, schema: EventSchema) -> None:
    unknown = np.flatnonzero(indexes == UNKNOWN_LABEL)
    if len(unknown):
        row = int(unknown[0])
        others = f" ({len(unknown):,} rows are like this)" if len(unknown) > 1 else ""
        raise UserError(
            f"line {table[LINE][row]}: {field} is {shown(table[field][row])}, not one of the "
            f"classes {listed(schema.classes)}{others}: write the class's name, "
            f"or mend the list in {Setting.CLASSES}"
        )


def _read_scores(table: pl.DataFrame, reader: ScoreReader) -> Array:
    columns = {name: table[name] for name in reader.fields if name in table}
    scores = reader.read(columns, table.height)
    invalid = np.flatnonzero(scores.invalid)
    if not len(invalid):
        marked = any(as_mask(column.str.contains("%")).any() for column in columns.values())
        if not marked and table.height >= _ENOUGH_TO_TELL_THE_SCALE:
            _check_scale_is_needed(scores, reader)
        return scores.values
    row = int(invalid[0])
    # The whole file tells the scale better than one row: 0.4 and -2.5 together are logits.
    problem = reader.explain(columns, scores, row, evidence=scores.numeric)
    others = f" ({len(invalid):,} of {table.height:,} rows are refused)" if len(invalid) > 1 else ""
    raise UserError(f"line {table[LINE][row]}{others}: {problem}")


def _check_scale_is_needed(scores: ParsedScores, reader: ScoreReader) -> None:
    """Probabilities are valid percentages and logits too, so no single row would show this."""
    if "probability" in reader.scales_that_fit(scores.written, scores.single):
        raise UserError(
            f'{Setting.SCORE_SCALE} is "{reader.scale}", but every score here is between 0 and 1: '
            f"write the reference on the events' scale, or remove {Setting.SCORE_SCALE}"
        )


def _read_groups(table: pl.DataFrame, field: str) -> Array:
    coded, refused = read_values(table[field])
    if len(refused):
        row = int(refused[0])
        raise UserError(f"line {table[LINE][row]}: {explain_value(field, table[field], row)}")
    return np.array([*coded.values, ""])[coded.codes]


def reference_classes(path: Path | str, fields: Fields | None = None) -> tuple[str, ...]:
    """The classes in the order of their scores, for commands that have no configuration."""
    fields = fields or Fields()
    table = read_table(path, ["label", "score", "prediction", *fields.named().values()])
    table = _with_plain_name(table, fields)
    with errors_naming(path):
        label = _label_column(table, fields)
        return infer_classes(_without_total(table, label, ()), label, fields)
