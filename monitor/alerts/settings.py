"""`[[monitor.alert]]`: the rules that raise alerts."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Annotated, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from monitor.settings import Duration, Name, PositiveDuration, Section
from monitor.times import format_duration

MAX_RULES = 100
MAX_SEASON_STEPS = 10_080
MAX_LEARNING_STEPS = 10_000
MIN_LEARNING_STEPS = 10
_RESERVED_LABELS = ("alertname", "monitor", "segment", "alert", "kind", "class")


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _share(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("a share lies between 0 and 1: write 0.05 for 5%")
    return value


Names = Annotated[tuple[Name, ...], BeforeValidator(_listed), Field(min_length=1)]
"""One name or a list of them."""
Share = Annotated[float, Field(strict=True), AfterValidator(_share)]
_Segment = Annotated[str, StringConstraints(min_length=1, max_length=400)]
_Segments = Annotated[tuple[_Segment, ...], BeforeValidator(_listed), Field(min_length=1)]
_LabelName = Annotated[str, StringConstraints(pattern=r"^[a-zA-Z][a-zA-Z0-9_]*$", max_length=100)]


class Labelled(Section):
    """A table that is known by its name, or else by its kind."""

    kind: str
    name: Name | None = None

    @property
    def label(self) -> str:
        return self.name or self.kind


_Table = TypeVar("_Table", bound=Labelled)


def with_distinct_labels(tables: tuple[_Table, ...]) -> tuple[_Table, ...]:
    """Number the unnamed tables of one kind (`slack`, `slack_2`); refuse a name used twice."""
    names = [table.name for table in tables if table.name]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise ValueError(f"the name {repeated!r} is used twice: give each its own")
    taken, distinct = set(names), []
    for table in tables:
        if table.name is None:
            label, number = table.kind, 1
            while label in taken:
                number += 1
                label = f"{table.kind}_{number}"
            taken.add(label)
            table = table.model_copy(update={"name": label}) if number > 1 else table
        distinct.append(table)
    return tuple(distinct)


class _Rule(Labelled):
    labels: dict[_LabelName, Name] = Field(default={}, max_length=20)
    """Sent with each notification, for the receiver to route by."""

    @field_validator("labels")
    @classmethod
    def _leave_own_labels(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in _RESERVED_LABELS:
            if name in labels:
                raise ValueError(f"prevmon sets the label {name!r} itself: choose another name")
        return labels


class _SegmentRule(_Rule):
    segments: _Segments | None = Field(None, validation_alias=AliasChoices("segments", "segment"))
    """`all`, one segment such as `region=eu`, or a field such as `region` for all its values."""

    def covers(self, segment: str) -> bool:
        return self.segments is None or any(
            segment in (wanted, f"{wanted}:overflow")
            or ("=" not in wanted and segment.startswith(f"{wanted}="))
            for wanted in self.segments
        )


class _RateRule(_SegmentRule):
    classes: Names | None = Field(None, validation_alias=AliasChoices("class", "classes"))

    def watched(self, classes: Sequence[str]) -> list[int]:
        """The indexes of the classes watched. Two classes mirror each other, so one is enough."""
        if self.classes is None:
            return [1] if len(classes) == 2 else list(range(len(classes)))
        return [index for index, name in enumerate(classes) if name in self.classes]


class ChangeConfig(_RateRule):
    """The rate has moved."""

    kind: Literal["change"] = "change"
    false_alarm_every: PositiveDuration = 365 * 86_400
    min_change: float = Field(0.1, ge=0, le=1000, strict=True)
    direction: Literal["both", "up", "down"] = "both"
    season: PositiveDuration | None = None
    detector: Literal["cusum", "adwin", "page_hinkley", "kswin"] = "cusum"
    warm_up: PositiveDuration | None = None
    settle: PositiveDuration | None = None


class ThresholdConfig(_RateRule):
    """The rate is above or below a level."""

    kind: Literal["threshold"] = "threshold"
    above: Share | None = None
    below: Share | None = None
    by: Literal["estimate", "interval"] = "estimate"
    duration: Duration = Field(0, alias="for")

    @model_validator(mode="after")
    def _has_a_level(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("a threshold needs `above` or `below`, as in above = 0.05")
        if self.above == 1 or self.below == 0:
            raise ValueError("no rate is above 1 or below 0: write 0.01 for 1%")
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError("with both, the rule fires outside the band: make `below` the smaller")
        return self


class MisfitConfig(_SegmentRule):
    """The fit check fails, lastingly and by enough to matter."""

    kind: Literal["misfit"] = "misfit"
    min_misfit: Share = 0.05
    duration: Duration | None = Field(None, alias="for")


class StaleConfig(_SegmentRule):
    """Events have stopped arriving. Without `segments`, only the whole stream is watched."""

    kind: Literal["stale"] = "stale"
    duration: PositiveDuration | None = Field(None, alias="for")


class RejectsConfig(_Rule):
    """Too large a share of what arrives is refused."""

    kind: Literal["rejects"] = "rejects"
    above: Annotated[Share, Field(lt=1)] = 0.05
    over: PositiveDuration = 900
    min_rejects: int = Field(10, ge=1, strict=True)


AlertConfig = Annotated[
    ChangeConfig | ThresholdConfig | MisfitConfig | StaleConfig | RejectsConfig,
    Field(discriminator="kind"),
]
Alerts = Annotated[
    tuple[AlertConfig, ...], Field(max_length=MAX_RULES), AfterValidator(with_distinct_labels)
]
DEFAULT_ALERTS: tuple[AlertConfig, ...] = (
    ChangeConfig(),
    MisfitConfig(),
    StaleConfig(),
    RejectsConfig(),
)


def check_alerts(
    rules: Sequence[AlertConfig], classes: Sequence[str], segment_fields: Sequence[str], step: int
) -> None:
    """Raise ValueError for a rule that does not suit its monitor."""
    for rule in rules:
        try:
            if isinstance(rule, _RateRule):
                _check_classes(rule.classes or (), classes)
            if isinstance(rule, _SegmentRule):
                _check_segments(rule.segments or (), segment_fields)
            if isinstance(rule, ChangeConfig):
                _check_spans(rule, step)
        except ValueError as error:
            raise ValueError(f"alert {rule.label!r}: {error}") from None


def _check_classes(wanted: Sequence[str], classes: Sequence[str]) -> None:
    for name in wanted:
        if name not in classes:
            nearest = get_close_matches(name, classes, n=1)
            hint = f"did you mean {nearest[0]!r}?" if nearest else f"use {', '.join(classes)}"
            raise ValueError(f"class {name!r} is not one of the monitor's: {hint}")


def _check_segments(wanted: Sequence[str], fields: Sequence[str]) -> None:
    for name in wanted:
        if name != "all" and not any(
            name in (field, f"{field}:overflow") or name.startswith(f"{field}=") for field in fields
        ):
            choices = ['"all"', *(f'"{field}", "{field}=VALUE"' for field in fields)]
            raise ValueError(f"the monitor has no segment {name!r}: use {', '.join(choices)}")


def _check_spans(rule: ChangeConfig, step: int) -> None:
    steps = f"window steps of {format_duration(step)}"
    if rule.season is not None and (
        rule.season % step or not 2 <= rule.season // step <= MAX_SEASON_STEPS
    ):
        raise ValueError(f"season must be a whole number, 2 to {MAX_SEASON_STEPS}, of {steps}")
    for key, span in (("warm_up", rule.warm_up), ("settle", rule.settle)):
        if span is not None and not MIN_LEARNING_STEPS <= span // step <= MAX_LEARNING_STEPS:
            raise ValueError(
                f"{key} must span {MIN_LEARNING_STEPS} to {MAX_LEARNING_STEPS} {steps}"
            )
    if "false_alarm_every" in rule.model_fields_set and rule.false_alarm_every < 10 * step:
        raise ValueError(f"false_alarm_every must span at least 10 {steps}")
