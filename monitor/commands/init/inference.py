"""Infer which field holds what, from names and values. In doubt, ask for an option."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.commands.unused_labels import LABEL_NAMES
from monitor.errors import UserError
from monitor.events.choices import ScoreScale
from monitor.events.columns import as_numbers, is_absent, matching, name_key
from monitor.events.fields.event_times import TimeReader
from monitor.events.fields.labels import label_key
from monitor.events.fields.scores import ScoreReader
from monitor.events.rejects import listed, shown
from monitor.events.schema import MAX_CLASSES, EventSchema
from monitor.times import MICROSECONDS

_TIME_NAMES = ("ts", "timestamp", "@timestamp", "event_time", "time", "datetime", "date")
TIME_LIKE = re.compile(r"time|date|(?:^|[._])(?:ts|at)$")
SCORE_LIKE = re.compile(r"score|prob|logit|confidence|pred|(?:^|\.)(?:p|y_?hat)$")
_ID_LIKE = re.compile(r"(?:^|[._])(?:id|uuid|guid|index|ip|email|user|token|unnamed:_\d+)$")
_EVENT_ID = re.compile(r"(?:^|[._])(?:id|uuid|guid)$|(?:event|message|request|inference)id$")
_NOT_IN_A_CONFIGURATION = re.compile(r"[=\x00-\x1f\x7f-\x9f]|\$\{|.{101}")
# This many values tell a column's type. A few stray ones must not change it, so most will do.
_SAMPLED_VALUES, _MOST = 2_000, 0.9
# Many numbers pass for epoch times. Unless its name says so, a time lies in this range of years.
_YEAR_2000, _YEAR_AHEAD = 946_684_800, 365 * 86_400
# A segment field has a few short values that recur. More or longer ones are ids or free text.
_MAX_SEGMENT_VALUES, _MAX_SEGMENT_LENGTH, _EVENTS_PER_SEGMENT = 50, 60, 10
# A larger number is a time or an id. Whole numbers with this many values may be percentages.
_MAX_SCORE, _MIN_DISTINCT_PERCENTAGES = 1e6, 20
# The share of scores that must be valid on a scale. The later two ask more: logits may fit them.
_VALID_SHARES: dict[ScoreScale, float] = {
    "probability": _MOST,
    "percent": 0.99,
    "log_probability": 0.99,
}


def first_named(columns: Sequence[str], names: Sequence[str]) -> str | None:
    """The first column that has one of these names, also as the end of a dotted one."""
    for name in names:
        nested = [column for column in columns if name_key(column).endswith(f".{name}")]
        if found := matching(columns, name) or nested:
            return found[0]
    return None


def given_column(table: pl.DataFrame, name: str, setting: Setting, what: str) -> str:
    """The column that the user named in an option."""
    if found := matching(table.columns, name):
        return found[0]
    raise UserError(f"{setting}: there is no {shown(name)} in {what}, only {listed(table.columns)}")


def time_field(events: pl.DataFrame, schema: EventSchema, now: float) -> str:
    """The field whose values are times. A usual name breaks a tie."""
    reader = TimeReader(schema)
    time_like = [name for name in events.columns if is_like(TIME_LIKE, name)]

    def holds_times(name: str) -> bool:
        seconds = reader.read(events[name].head(_SAMPLED_VALUES)) // MICROSECONDS
        earliest = 0 if name in time_like else _YEAR_2000
        return bool(((seconds >= earliest) & (seconds < now + _YEAR_AHEAD)).mean() > 0.5)

    valid = [name for name in events.columns if not is_like(_ID_LIKE, name) and holds_times(name)]
    if usual := first_named(valid, _TIME_NAMES):
        return usual
    if suspect := first_named(events.columns, _TIME_NAMES):
        check_times(events[suspect], schema)
    likely = [name for name in valid if name in time_like] or valid
    if not likely:
        for name in time_like:
            check_times(events[name], schema)
    return the_one(likely, "time", "the events", events.columns)


def check_times(column: pl.Series, schema: EventSchema) -> None:
    """Raise UserError, with the reason, if most of the values cannot be read as times."""
    reader, column = TimeReader(schema.with_fields(time=column.name)), column.drop_nulls()
    unread = reader.read(column) < 0
    if len(unread) and unread.mean() > 0.5:
        raise UserError(reader.explain(column, int(unread.argmax())))


def id_fields(events: pl.DataFrame) -> list[str]:
    """The fields that are named like an id, the likeliest to be an event's first."""
    named = [name for name in events.columns if is_like(_EVENT_ID, name) and is_writable(name)]
    return list(dict.fromkeys([*filter(None, [first_named(named, ["id"])]), *named]))


def id_field(events: pl.DataFrame, identity: Sequence[str]) -> str | None:
    """A field that every event has, and whose value recurs only with the same `identity`."""
    for name in id_fields(events.drop(identity)):
        ids = events[name]
        if not ids.has_nulls() and ids.n_unique() == events.select(name, *identity).n_unique():
            return name
    return None


def is_writable(name: str) -> bool:
    """Whether a field's name can stand in a configuration."""
    return not _NOT_IN_A_CONFIGURATION.search(name)


def label_field(reference: pl.DataFrame) -> str:
    """The column of true classes: one with a usual name, or the only one with few values."""
    if usual := first_named(reference.columns, LABEL_NAMES):
        return usual
    few = [
        column.name
        for column in reference
        if 2 <= column.n_unique() <= min(MAX_CLASSES, len(column) // 2)
        and not (is_like(SCORE_LIKE, column.name) or is_fractional(column))
    ]
    return the_one(few, "label", "the reference", reference.columns)


def score_scale(table: pl.DataFrame, schema: EventSchema) -> ScoreScale:
    """The first scale on which the scores are valid. A few stray rows do not change it."""
    reader = ScoreReader(schema)
    found = {field: matching(table.columns, field) for field in reader.fields}
    columns = {field: table[names[0]] for field, names in found.items() if names}
    scores = reader.read(columns, table.height)
    given = scores.written.usable
    for scale, share in _VALID_SHARES.items():
        values = reader.probabilities(scores.written.where(given), scale)
        if not given.any() or (~np.isnan(values)).mean() >= share:
            return scale
    # Only a negative number rules out probabilities that do not sum to 1, which are refused.
    return "logit" if (scores.written.numbers < 0).any() else "probability"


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
            and not (is_like(SCORE_LIKE, column.name) or is_like(TIME_LIKE, column.name))
            and is_writable(column.name)
            and not distinct.str.contains(rf"^[\[{{]|(?s).{{{_MAX_SEGMENT_LENGTH}}}").any()
            and not is_fractional(distinct)
            and not _are_class_names(distinct, classes)
        ):
            found[column.name] = len(distinct)
    return dict(sorted(found.items(), key=lambda item: item[1]))


def is_numeric(column: pl.Series) -> bool:
    """Whether most of a text column's values are numbers."""
    numbers = as_numbers(column.drop_nulls().head(_SAMPLED_VALUES))
    return bool(len(numbers) and np.isfinite(numbers).mean() >= _MOST)


def is_like(pattern: re.Pattern[str], name: str) -> bool:
    return pattern.search(name_key(name)) is not None


def _are_class_names(values: pl.Series, classes: Sequence[str]) -> bool:
    return set(map(label_key, values.filter(~is_absent(values)))) <= set(map(label_key, classes))


def is_fractional(column: pl.Series) -> bool:
    if not is_numeric(column):
        return False
    numbers = as_numbers(column.drop_nulls().head(_SAMPLED_VALUES))
    numbers = numbers[np.isfinite(numbers)]
    is_varied = len(np.unique(numbers)) > _MIN_DISTINCT_PERCENTAGES
    is_percent = is_varied and is_like(SCORE_LIKE, column.name)
    return bool(np.abs(numbers).max() < _MAX_SCORE and (is_percent or (numbers % 1).any()))


def the_one(found: Sequence[str], role: str, what: str, fields: Sequence[str]) -> str:
    if len(found) == 1:
        return found[0]
    fix = Setting.for_field(role).advise()
    if found:
        raise UserError(f"in {what}, any of {listed(found)} may be the {role}: {fix}")
    among = f" among {listed(fields)}" if fields else ""
    raise UserError(f"in {what}, no field{among} looks like the {role}: {fix}")
