"""The keyword arguments of `estimate` and `compare`, checked as the configuration's keys are."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypedDict, cast

from monitor.advice import named_as_arguments
from monitor.config.estimates import (
    DEFAULT_CONFIDENCE,
    DEFAULT_MAX_SEGMENTS,
    Confidence,
    MaxSegments,
    QuantifierConfig,
    WindowConfig,
    refuse_repeats,
)
from monitor.errors import UserError
from monitor.estimation.recipe import QuantifierSettings
from monitor.events.choices import ScoreScale, WeightKind
from monitor.events.rejects import shown
from monitor.frames.cells import cell_text, column_name
from monitor.settings import Name, Section
from monitor.spelling import check_known, suggestion
from monitor.validation import validated

Column = str | int
"""A column's name. A dotted one reaches into structs, dicts and JSON."""
Columns = Column | Sequence[Column] | None
Segments = Column | Sequence[Column | Sequence[Column]] | None
Span = str | timedelta
"""A length of time, such as "90s", "5m", "1h" or "7d"."""


class Settings(TypedDict, total=False):
    """What `estimate` and `compare` share. Most are keys of `[[monitor]]`."""

    classes: Iterable[Any] | None
    multi_label: bool
    fields: Mapping[str, Column]
    reference_fields: Mapping[str, Column]
    reference_by: Column | None
    reference_weight: Column | None
    weight_kind: WeightKind | None
    score_scale: ScoreScale
    top_scores: int | None
    each: str | None
    where: Mapping[str, Any]
    timezone: str
    time_format: str | None
    max_future: Span
    quantifiers: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]
    confidence: float
    labels: Mapping[str, Mapping[Any, float]]
    max_segments: int
    name: str
    rejects: str


_OTHER_NAMES = {
    "quantifier": "quantifiers",
    "method": "quantifiers",
    "methods": "quantifiers",
    "size": "window",
    "freq": "window",
}
_ROLES = ("time", "score", "prediction", "weight", "label", "id")
_EXAMPLES = {
    "fields": '{"score": "p"}',
    "reference_fields": '{"label": "truth"}',
    "where": '{"metric": "toxicity"}',
    "labels": '{"error_rates": {"spam": 0.05}}',
}


class _Others(Section):
    """The settings that have no bearing on how the events are read."""

    name: Name = "events"
    confidence: Confidence = DEFAULT_CONFIDENCE
    max_segments: MaxSegments = DEFAULT_MAX_SEGMENTS
    rejects: str = "warn"


@dataclass(frozen=True, slots=True)
class Arguments:
    keys: dict[str, Any]
    """Those of an `EventSchema`, not yet checked: its classes may have to be read first."""
    quantifiers: list[QuantifierSettings]
    error_rates: Any
    name: str
    confidence: float
    max_segments: int
    raises_rejects: bool


def naming_segments(by: Columns, segments: Segments) -> AbstractContextManager[None]:
    """Messages within it name arguments, and for the key `segments` those that gave it."""
    given = [name for name, own in (("by", by), ("segments", segments)) if own is not None]
    return named_as_arguments(segments=" or ".join(given) or "by")


def parse_arguments(
    settings: Settings, by: Columns, segments: Segments, own: Iterable[str]
) -> Arguments:
    """`own` are the function's other arguments, for advice. None means a setting's default."""
    _refuse_unknown(settings, ("by", "segments", "kind", *own))
    keys = {
        key: value for key, value in cast(dict[str, Any], settings).items() if value is not None
    }
    for key in keys.keys() & _EXAMPLES.keys():
        if not isinstance(keys[key], Mapping):
            raise UserError(f"{key} must be a dict, as in {key}={_EXAMPLES[key]}")
    others = validated(_Others, {key: keys.pop(key) for key in _Others.model_fields if key in keys})
    check_known("value of rejects", others.rejects, ("warn", "raise"))
    quantifiers = _quantifiers(keys.pop("quantifiers", "auto"))
    error_rates = _error_rates(keys.pop("labels", {}), quantifiers)

    for key in keys.keys() & {"fields", "reference_fields"}:
        keys[key] = {role: _name(name) for role, name in keys[key].items() if name is not None}
    for key in keys.keys() & {"reference_by", "reference_weight"}:
        keys[key] = _name(keys[key])
    if "classes" in keys:
        if isinstance(keys["classes"], set | frozenset) or not is_list(keys["classes"]):
            raise UserError('classes must be a list, in order, as in classes=["ham", "spam"]')
        keys["classes"] = list(map(cell_text, keys["classes"]))
    if "where" in keys:
        keys["where"] = {_name(name): _wanted(value) for name, value in keys["where"].items()}
    if "max_future" in keys:
        keys["max_future"] = span_text("max_future", keys["max_future"])
    if "timezone" in keys:
        keys["timezone"] = str(keys["timezone"])  # That of a ZoneInfo is its name.
    keys["segments"] = _segments(by, segments)
    return Arguments(
        keys,
        quantifiers,
        error_rates,
        others.name,
        others.confidence,
        others.max_segments,
        others.rejects == "raise",
    )


def parse_window(
    window: Any, step: Span | None, min_events: int | None, settings: Settings
) -> WindowConfig | None:
    """`window` is a size, or a dict with the keys of the configuration's table."""
    given = {"step": step, "min_events": min_events}
    given = {key: value for key, value in given.items() if value is not None}
    if window is None:
        for key in [*given, *settings.keys() & {"max_segments"}]:
            raise UserError(f'{key} goes with a window: pass one too, as in window="1d"')
        return None
    table = dict(window) if isinstance(window, Mapping) else {"size": window}
    for key in given.keys() & table.keys():
        raise UserError(f"{key} is given twice, as an argument and in window: remove one")
    table |= given
    for key in table.keys() & {"size", "step", "lateness"}:
        table[key] = span_text("window" if key == "size" else key, table[key])
    return validated(WindowConfig, table, under=["window"])


def span_text(argument: str, span: object) -> str:
    """A duration as the configuration has it."""
    if isinstance(span, timedelta) and span >= timedelta(0):
        return f"{span.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if not isinstance(span, str):
        raise UserError(
            f'{argument} is {shown(span)}: pass a duration such as "1d", or a timedelta'
        )
    if re.search(r"\d\s*M\b", span):  # pandas means months by it, and the configuration minutes.
        raise UserError(f'{argument} is {span!r}: write minutes as in "5m", and a month as "30d"')
    return re.sub(r"(?<=\d)\s*min\b", "m", span)  # As pandas has minutes.


def as_list(given: Any) -> list[Any]:
    """Of none, one or several."""
    return list(given) if is_list(given) else [] if given is None else [given]


def is_list(value: object) -> bool:
    """Or a tuple, an array, a series and the like."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _segments(by: Columns, segments: Segments) -> list[list[Any]]:
    """The crossing of `by`, and then its crossing with each of `segments`."""
    groups = as_list(by)
    if len(groups) == 1 and isinstance(groups[0], list):
        groups = groups[0]
    if any(isinstance(each, list) for each in groups):
        raise UserError("by crosses its columns, so it takes a plain list: pass this as segments")
    entries = [groups] * bool(groups) + [[*groups, *as_list(each)] for each in as_list(segments)]
    return [list(map(_name, columns)) for columns in entries]


def _refuse_unknown(settings: Settings, own: Iterable[str]) -> None:
    known = [*Settings.__annotations__, *own]
    for key in (key for key in settings if key not in known):
        hint = f"did you mean {_OTHER_NAMES[key]!r}?" if _OTHER_NAMES.get(key) in known else None
        if key in ("window", "step", "min_events"):
            hint = "to compare spans of time, pass as by a column that names each event's span"
        if (role := re.sub("_(field|col|column)$", "", key)) in _ROLES:
            hint = f'name the column as in fields={{"{role}": ...}}'
        raise UserError(f"there is no argument {key!r}: {hint or suggestion(key, known)}")


def _name(name: Any) -> Any:
    """What cannot be a column's name is left for the schema to refuse."""
    return name if is_list(name) and not isinstance(name, tuple) else column_name(name)


def _wanted(value: Any) -> Any:
    """NumPy's numbers as Python's."""
    if is_list(value):
        return list(map(_wanted, value))
    return value.item() if hasattr(value, "item") else value


def _quantifiers(given: Any) -> list[QuantifierSettings]:
    quantifiers = []
    example = 'as in quantifiers=["auto", {"method": "emq", "calib_function": "bcts"}]'
    for index, each in enumerate(given if is_list(given) else [given]):
        if not isinstance(each, str | Mapping):
            raise UserError(f"quantifiers[{index}] must be a method's name or a dict, {example}")
        try:
            table = validated(
                QuantifierConfig, {"method": each} if isinstance(each, str) else {**each}
            )
            checked = QuantifierSettings.with_defaults(table.label, table.method, table.parameters)
        except UserError as error:
            raise UserError(f"quantifiers[{index}]: {error}") from None
        quantifiers.append(checked)
    if not quantifiers:
        raise UserError(f"quantifiers is empty: name at least one, {example}")
    try:
        refuse_repeats("quantifiers", (each.name for each in quantifiers))
    except ValueError as error:
        raise UserError(str(error)) from None
    return quantifiers


def _error_rates(labels: Mapping[str, Any], quantifiers: list[QuantifierSettings]) -> Any:
    """The only key of `[monitor.labels]` that bears on labels which come on the events."""
    rates = labels.get("error_rates", {})
    if labels.keys() - {"error_rates"} or not isinstance(rates, Mapping):
        raise UserError(
            f"labels takes only error rates, as in labels={_EXAMPLES['labels']}. Name a column of "
            'true classes as in fields={"label": "truth"}'
        )
    if rates and not any(each.adapts for each in quantifiers):
        raise UserError('labels: no quantifier here would use the error rates: add "auto"')
    return {cell_text(name): rate for name, rate in rates.items()}
