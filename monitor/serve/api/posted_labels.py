"""The rows of `POST /api/v1/labels`, each as a label or as the reason why it is none."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import polars as pl

from monitor.config.monitor import MonitorConfig
from monitor.errors import UserError
from monitor.events.batch import MessageChunk
from monitor.events.columns import as_json, leads_to, name_key
from monitor.events.fields.event_times import TimeReader
from monitor.events.fields.labels import NO_LABEL, UNKNOWN_LABEL
from monitor.events.fields.segments import MAX_VALUE_CHARACTERS
from monitor.events.fields.weights import MIN_LABEL_PROBABILITY
from monitor.events.multi_label import place_of_class
from monitor.events.rejects import excerpt, listed, shown
from monitor.events.schema import ASKED_CLASS, field_of_class
from monitor.labels.answers import explain_unknown_answer, label_columns
from monitor.labels.given import (
    CANNOT_TELL,
    MAX_REVIEWER_LENGTH,
    WITHDRAWN,
    GivenLabel,
    LabelledEvent,
)
from monitor.labels.records import LabelDecoder
from monitor.reports.reader import check_storable
from monitor.serve.api.json_rows import BrokenLine
from monitor.settings import MAX_NAME_LENGTH
from monitor.times import MICROSECONDS, format_duration

_FLAGS = {"cannot_tell": CANNOT_TELL, "withdraw": WITHDRAWN}
_WITHDRAWING = ("withdraw", "withdrawn")
_SHARED = {"monitor", "reviewer", "probability", "labelled_at"}  # May stand beside `labels`.
_KEYS = {"id", "label", *_FLAGS, *_SHARED}
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SPELLINGS = {"labeled_at": "labelled_at"}
# The later label wins, so one from the future would hold off every correction until then.
_MAX_FUTURE_SECONDS = 3_600
_MAX_IGNORED_KEYS = 20  # Enough to show a misspelling, and a bound on the answer.


@dataclass(frozen=True, slots=True)
class PostedRow:
    """With neither a label nor a problem, the row was left blank."""

    id: str | None
    label: GivenLabel | None = None
    problem: str | None = None


def named_monitor(rows: Sequence[object]) -> str | None:
    """The monitor that the rows name, if they name just one."""
    names = {_loose(_keyed(row), "monitor") for row in rows} - {None}
    return names.pop() if len(names) == 1 else None


def ignored_keys(
    rows: Sequence[object], shared: Mapping[str, object], config: MonitorConfig
) -> list[str]:
    """Other keys are allowed, so that a client can send whole records. A misspelt one must show."""
    keys = {key for row in rows for key in _keyed(row)} - _KEYS
    read = {*config.wanted_fields(), *_own_names(config), *_class_keys(config)}
    keys = {key for key in keys if not leads_to(key, read)}
    keys |= _keyed(shared).keys() - _SHARED
    return [excerpt(key[:MAX_NAME_LENGTH]) for key in sorted(keys)[:_MAX_IGNORED_KEYS]]


def read_labels(
    rows: Sequence[object], shared: Mapping[str, object], config: MonitorConfig, now: int
) -> list[list[PostedRow]]:
    """For each row: what it says, which with `multi_label` is one for each class that it answers.

    `shared` has the values for keys that a row leaves out.
    """
    by_class = [_read(rows, shared, each, now) for each in config.by_class()]
    return [_whole_row(said) for said in zip(*by_class, strict=True)]


def _whole_row(said: Sequence[PostedRow]) -> list[PostedRow]:
    """A row with a fault in any class stores nothing."""
    faults = [each for each in said if each.problem]
    return faults[:1] or [each for each in said if each.label] or [said[0]]


def _class_keys(config: MonitorConfig) -> list[str]:
    whole = config.whole()
    own = (name_key(field_of_class("label", name)) for name in whole.classes)
    return [ASKED_CLASS, *own] if whole.multi_label else []


def _read(
    rows: Sequence[object], shared: Mapping[str, object], config: MonitorConfig, now: int
) -> list[PostedRow]:
    defaults = {key: value for key, value in _keyed(shared).items() if key in _SHARED and value}
    keyed, names = list(map(_keyed, rows)), _own_names(config)
    for own in keyed:
        own |= {key: own[name] for name, key in names.items() if own.get(name) is not None}
        own |= {key: value for key, value in defaults.items() if own.get(key) in (None, "")}
    events = _own_events(rows, config, now)

    @cache
    def column_of(field: str) -> pl.Series:
        key = name_key(field)
        return pl.Series([_whole_text(row.get(key)) for row in keyed], dtype=pl.String)

    (read,) = label_columns(column_of, "label", config)
    class_keys = _class_keys(config)
    times = pl.Series([_loose(row, "labelled_at") for row in keyed], dtype=pl.String)
    clock = TimeReader(config.model_copy(update={"time_format": None}))
    columns = (column.tolist() for column in (read.indexes, read.cannot_tell, clock.read(times)))
    posted: list[PostedRow] = []
    for row, values, index, cannot_tell, instant in zip(rows, keyed, *columns, strict=True):
        event_id = None
        try:
            _check_object(row)
            event_id = _event_id(values)
            _check_monitor(values, config.name)
            if config.only_class:
                values = _of_class(values, class_keys, config, read.written[len(posted)])
                if index == UNKNOWN_LABEL and not (cannot_tell or _withdraws(values)):
                    where = column_of, "label", config, str(values["label"]), len(posted)
                    raise UserError(explain_unknown_answer(*where))
            label, given = _label(values, index, cannot_tell, config.classes), None
            if label is not None:
                reviewer = _CONTROL.sub(" ", _text(values, "reviewer", MAX_REVIEWER_LENGTH))
                labelled_at = _labelled_at(values, instant, now)
                chance, event = _probability(values), events.get(len(posted))
                given = GivenLabel(event_id, label, reviewer, chance, labelled_at, event)
                given = replace(given, class_place=config.class_place)
            posted.append(PostedRow(event_id, given))
        except UserError as error:
            posted.append(PostedRow(event_id, problem=str(error)))
    return posted


def _of_class(
    values: dict[str, object], class_keys: Sequence[str], config: MonitorConfig, written: str | None
) -> dict[str, object]:
    """The row as one class of a multi-label monitor reads it. A flag is for the classes asked."""
    asked, classes = _loose(values, ASKED_CLASS), config.whole().classes
    if values.keys().isdisjoint(["label", *class_keys[1:], *_FLAGS]):
        raise _missing("label", values)
    if not asked:
        return values | {"label": written}
    if (place := place_of_class(asked, classes)) is None:
        raise UserError(f"class is {shown(asked)}, not one of the classes {listed(classes)}")
    return (
        values | {"label": written} | ({} if place == config.class_place else dict.fromkeys(_FLAGS))
    )


def _withdraws(values: Mapping[str, object]) -> bool:
    return name_key(str(values["label"])) in _WITHDRAWING


def _whole_text(value: object) -> str | None:
    """As `_loose`, but a list or an object stays whole, as JSON."""
    if isinstance(value, list | dict):
        return as_json(value).encode(errors="replace").decode()
    return None if value is None else excerpt(str(value))


def _own_names(config: MonitorConfig) -> dict[str, str]:
    """Our keys, by what this monitor's label records call them."""
    named = config.labels.fields.model_dump() | {"id": config.label_schema.id_fields[0]}
    if config.whole().multi_label:
        for name in config.whole().classes:
            named[name_key(field_of_class("label", name))] = field_of_class(named["label"], name)
    return {name_key(name): key for key, name in named.items()}


def _own_events(
    rows: Sequence[object], config: MonitorConfig, now: int
) -> dict[int, LabelledEvent]:
    """By index, the events of the rows that have their own time and scores."""
    outermost = config.fields.time.partition(".")[0], config.fields.time
    bodies = {
        index: as_json(row).encode(errors="replace")
        for index, row in enumerate(rows)
        if isinstance(row, dict) and not row.keys().isdisjoint(outermost)
    }
    if not bodies:
        return {}
    indexes = list(bodies)
    chunk = MessageChunk("", list(bodies.values()), indexes)
    events = LabelDecoder(config.label_schema).own_events(chunk, now)
    return {indexes[at]: event for at, event in events.items()}


def _keyed(row: object) -> dict[str, object]:
    """The row with its keys spelt as ours are."""
    if not isinstance(row, Mapping):
        return {}
    keys = (key if key in _KEYS else name_key(key) for key in row)
    return {_SPELLINGS.get(key, key): value for key, value in zip(keys, row.values(), strict=True)}


def _loose(values: Mapping[str, object], key: str) -> str | None:
    """A value as text that a column can hold, whatever is wrong with it."""
    return None if values.get(key) is None else excerpt(str(values[key]))


def _text(values: Mapping[str, object], key: str, limit: int) -> str:
    value = values.get(key)
    if value is None:
        return ""
    if not isinstance(value, str):
        raise UserError(f"{key} must be a text or a number")
    if len(text := value.strip()) > limit:
        raise UserError(f"{key} has {len(text):,} characters, past the limit of {limit}")
    check_storable(text)
    return text


def _check_object(row: object) -> None:
    if isinstance(row, BrokenLine):
        raise UserError(row.why)
    if not isinstance(row, dict):
        raise UserError('each row must be an object, as in {"id": "a1", "label": "spam"}')


def _check_monitor(values: Mapping[str, object], name: str) -> None:
    if (other := _text(values, "monitor", MAX_NAME_LENGTH)) not in ("", name):
        raise UserError(f"this row is for monitor {other!r}, and the request for {name!r}")


def _missing(key: str, values: Mapping[str, object]) -> UserError:
    if key in values:
        return UserError(f"{key} has no value")
    return UserError(f"there is no key {key!r}, only {listed(values) or 'none'}")


def _event_id(values: Mapping[str, object]) -> str:
    if event_id := _text(values, "id", MAX_VALUE_CHARACTERS):
        return event_id
    raise _missing("id", values)


def _label(
    values: Mapping[str, object], index: int, cannot_tell: bool, classes: Sequence[str]
) -> int | None:
    """None for a blank. A class's name wins over our words, so each word is also a flag."""
    for flag in _FLAGS:
        if not isinstance(values.get(flag), bool | None):
            raise UserError(f"{flag} must be true or false")
    said = {code for flag, code in _FLAGS.items() if values.get(flag)}
    if cannot_tell:
        said.add(CANNOT_TELL)
    elif index == UNKNOWN_LABEL:
        if not _withdraws(values):
            raise UserError(
                f"{shown(values['label'])} is no class: write one of {listed(classes)}, "
                "or 'cannot tell' or 'withdraw'"
            )
        said.add(WITHDRAWN)
    elif index != NO_LABEL:
        said.add(index)
    if len(said) > 1:
        raise UserError("give only one of label, cannot_tell and withdraw")
    if not said and "label" not in values:
        raise _missing("label", values)
    return said.pop() if said else None


def _probability(values: Mapping[str, object]) -> float | None:
    if not (text := _text(values, "probability", MAX_VALUE_CHARACTERS)):
        return None
    try:
        probability = float(text)
    except ValueError:
        probability = math.nan
    if not MIN_LABEL_PROBABILITY <= probability <= 1:
        raise UserError(
            f"probability is {shown(text)}: give the event's chance of being labelled, "
            "above 0 and at most 1"
        )
    return probability


def _labelled_at(values: Mapping[str, object], instant: int, now: int) -> int | None:
    if not (text := _text(values, "labelled_at", MAX_VALUE_CHARACTERS)):
        return None
    if instant < 0:
        raise UserError(
            f"labelled_at is {shown(text)}: write it as 2026-03-01T12:00:00Z or an epoch number"
        )
    if instant > (now + _MAX_FUTURE_SECONDS) * MICROSECONDS:
        raise UserError(
            f"labelled_at is {shown(text)}, over {format_duration(_MAX_FUTURE_SECONDS)} ahead "
            "of the daemon's clock: check its time zone, or leave it out"
        )
    return instant
