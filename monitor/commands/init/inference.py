"""Which field holds what, told from names and values. Where it is in doubt, it is asked for."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from monitor.errors import UserError
from monitor.events.choices import ScoreScale
from monitor.events.columns import as_numbers, is_absent, matching, name_key
from monitor.events.fields.event_times import TimeReader
from monitor.events.fields.labels import class_indexes, label_key
from monitor.events.fields.scores import ScoreReader
from monitor.events.rejects import listed, shown
from monitor.events.schema import MAX_CLASSES, EventSchema
from monitor.times import MICROSECONDS

_TIME_NAMES = ("ts", "timestamp", "@timestamp", "event_time", "time", "datetime", "date")
LABEL_NAMES = ("label", "true_label", "y_true", "ground_truth", "truth", "actual", "target", "y")
_TIME_LIKE = re.compile(r"time|date|(?:^|[._])(?:ts|at)$")
_SCORE_LIKE = re.compile(r"score|prob|logit|confidence|pred|(?:^|\.)(?:p|y_?hat)$")
_ID_LIKE = re.compile(r"(?:^|[._])(?:id|uuid|guid|index|ip|email|user|token|unnamed:_\d+)$")
_MOST = 0.9
_YEAR = 365 * 86_400
_YEAR_2000 = 946_684_800
_MAX_SEGMENT_VALUES = 50
_MAX_SEGMENT_LENGTH = 60
_EVENTS_PER_SEGMENT = 10


def named(columns: Sequence[str], names: Sequence[str]) -> str | None:
    """The first column that has one of these names, also as the end of a dotted one."""
    for name in names:
        nested = [column for column in columns if name_key(column).endswith(f".{name}")]
        if found := matching(columns, name) or nested:
            return found[0]
    return None


def stated(table: pl.DataFrame, name: str, option: str, what: str) -> str:
    if found := matching(table.columns, name):
        return found[0]
    raise UserError(f"{option}: there is no {shown(name)} in {what}, only {listed(table.columns)}")


def time_field(events: pl.DataFrame, schema: EventSchema, now: float) -> str:
    reader = TimeReader(schema)

    def holds_times(name: str) -> bool:
        seconds = reader.read(events[name].head(2_000)) // MICROSECONDS
        earliest = 0 if _TIME_LIKE.search(name_key(name)) else _YEAR_2000
        return bool(((seconds >= earliest) & (seconds < now + _YEAR)).mean() > 0.5)

    valid = [name for name in events.columns if not _is_id(name) and holds_times(name)]
    if usual := named(valid, _TIME_NAMES):
        return usual
    if suspect := named(events.columns, _TIME_NAMES):
        check_times(events[suspect], schema)
    likely = [name for name in valid if _TIME_LIKE.search(name_key(name))] or valid
    for name in events.columns if not likely else ():
        if _TIME_LIKE.search(name_key(name)):
            check_times(events[name], schema)
    return _the_one(likely, "time", "the events", events.columns)


def check_times(column: pl.Series, schema: EventSchema) -> None:
    fields = schema.fields.model_copy(update={"time": column.name})
    reader, column = TimeReader(schema.model_copy(update={"fields": fields})), column.drop_nulls()
    times = reader.read(column)
    if len(times) and (times < 0).mean() > 0.5:
        problem = reader.explain(column, int(np.argmax(times < 0)))
        raise UserError(re.sub(r"set time_format(?: =)?", "pass --time-format", problem))


def label_field(reference: pl.DataFrame) -> str:
    if usual := named(reference.columns, LABEL_NAMES):
        return usual
    few = [
        column.name
        for column in reference
        if 2 <= column.n_unique() <= min(MAX_CLASSES, len(column) // 2)
        and not _SCORE_LIKE.search(name_key(column.name))
        and not _is_fractional(column)
    ]
    return _the_one(few, "label", "the reference", reference.columns)


def score_field(
    table: pl.DataFrame, labels: pl.Series, what: str, prefer: Collection[str]
) -> tuple[str, str]:
    """The role, `score` or `prediction`, and its field. `prefer` are the other file's fields."""
    if found := matching(table.columns, "score"):
        return role_of(table[found[0]], labels), found[0]
    keys = {name_key(f"p_{name}") for name in labels.drop_nulls().unique()}
    per_class = [name for name in table.columns if name_key(name).startswith("p_")]
    if len(per_class) > 1 or keys.intersection(map(name_key, per_class)):
        return "score", "score"
    vectors = [column.name for column in table if _is_vector(column)]
    members = tuple(f"{name}." for name in vectors)
    scores = vectors + [
        column.name
        for column in table
        if _is_fractional(column) and not column.name.startswith(members)
    ]
    predictions = [column.name for column in table if role_of(column, labels) == "prediction"]
    for role, names in (("score", scores), ("prediction", predictions)):
        shared = [name for name in names if matching(prefer, name)]
        for narrowed in (_score_like(shared), _score_like(names), shared):
            if narrowed:
                return role, _the_one(narrowed, "score", what, table.columns)
    role, names = ("score", scores) if scores else ("prediction", predictions)
    return role, _the_one(names, "score", what, table.columns)


def role_of(column: pl.Series, labels: pl.Series) -> str:
    classes = {label_key(name) for name in labels.drop_nulls().unique()}
    values = column.drop_nulls().head(1_000)
    is_class = [label_key(value) in classes for value in values]
    return "prediction" if is_class and np.mean(is_class) > 0.999 else "score"


def score_scale(table: pl.DataFrame, schema: EventSchema) -> ScoreScale:
    """The first scale on which the scores are valid. A few stray rows do not change it."""
    reader = ScoreReader(schema)
    found = {field: matching(table.columns, field) for field in reader.fields}
    columns = {field: table[names[0]] for field, names in found.items() if names}
    scores = reader.read(columns, table.height)
    written = np.where(scores.single, scores.written[:, -1], scores.written.sum(axis=1))
    given = ~np.isnan(written)
    needs: dict[ScoreScale, float] = {
        "probability": _MOST,
        "percent": 0.99,
        "log_probability": 0.99,
    }
    for scale, share in needs.items():
        values = reader.probabilities(scores.written[given], scores.single[given], scale)
        if not given.any() or (~np.isnan(values)).mean() >= share:
            return scale
    # Only a negative number rules out probabilities that do not sum to 1, which are refused.
    return "logit" if (scores.written < 0).any() else "probability"


def segment_fields(
    events: pl.DataFrame, classes: Sequence[str], taken: Collection[str]
) -> dict[str, int]:
    """The fields that have a few short, recurring values, and how many. Fewest first."""
    found = {}
    for column in events:
        values = column.drop_nulls()
        distinct = values.unique()
        if (
            2 <= len(distinct) <= min(_MAX_SEGMENT_VALUES, len(values) // _EVENTS_PER_SEGMENT)
            and len(values) > len(column) // 2
            and not matching(taken, column.name)
            and not _SCORE_LIKE.search(name_key(column.name))
            and not _TIME_LIKE.search(name_key(column.name))
            and not re.search(r"[=\x00-\x1f]|\$\{|.{101}", column.name)
            and not distinct.str.contains(rf"^[\[{{]|(?s).{{{_MAX_SEGMENT_LENGTH}}}").any()
            and not _is_fractional(distinct)
            and not holds_classes(distinct, classes, by_name=True)
        ):
            found[column.name] = len(distinct)
    return dict(sorted(found.items(), key=lambda item: item[1]))


def holds_classes(column: pl.Series, classes: Sequence[str], by_name: bool = False) -> bool:
    values = column.filter(~is_absent(column)).unique()
    if by_name:
        return {label_key(value) for value in values} <= set(map(label_key, classes))
    return bool(len(values) and (class_indexes(values, classes) >= 0).all())


def is_numeric(column: pl.Series) -> bool:
    numbers = as_numbers(column.drop_nulls().head(2_000))
    return bool(len(numbers) and np.isfinite(numbers).mean() >= _MOST)


def _is_id(name: str) -> bool:
    return _ID_LIKE.search(name_key(name)) is not None


def _is_fractional(column: pl.Series) -> bool:
    if not is_numeric(column):
        return False
    numbers = as_numbers(column.drop_nulls().head(2_000))
    numbers = numbers[np.isfinite(numbers)]
    is_whole = (numbers == numbers.round()).all()
    is_percent = _SCORE_LIKE.search(name_key(column.name)) and len(np.unique(numbers)) > 20
    return bool(np.abs(numbers).max() < 1e6 and (is_percent or not is_whole))


def _is_vector(column: pl.Series) -> bool:
    number = r"[-+\d.eE]+"
    pattern = (
        rf'^\s*(?:\[(?:[\s,]*{number}){{2,}}\s*\]|\{{(?:[\s,]*"[^"]*"\s*:\s*{number}){{2,}}\s*\}})'
    )
    values = column.drop_nulls().head(200)
    has_fractions = values.str.contains(r"\d\.\d").any()
    return bool(has_fractions and values.str.contains(pattern).sum() >= _MOST * len(values))


def _score_like(names: Sequence[str]) -> list[str]:
    return [name for name in names if _SCORE_LIKE.search(name_key(name))]


def _the_one(found: Sequence[str], role: str, what: str, fields: Sequence[str]) -> str:
    if len(found) == 1:
        return found[0]
    if found:
        raise UserError(f"in {what}, any of {listed(found)} may be the {role}: pass --{role}")
    among = f" among {listed(fields)}" if fields else ""
    raise UserError(f"in {what}, no field{among} looks like the {role}: pass --{role}")
