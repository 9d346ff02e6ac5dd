"""A `[[monitor]]` table."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from monitor.alerts.settings import DEFAULT_ALERTS, Alerts, check_alerts
from monitor.config.schedule import build_trigger
from monitor.events.schema import EventSchema
from monitor.quantifiers.registry import canonical
from monitor.settings import Duration, LocalPath, Name, PositiveDuration, Section
from monitor.sources.registry import AnySourceConfig
from monitor.sources.settings import check_distinct_positions
from monitor.spelling import suggestion
from monitor.times import format_duration

DEFAULT_CONFIDENCE = 0.95
DEFAULT_MIN_EVENTS = 30  # With fewer events, an interval spans too much of [0, 1] to say anything.
# These two bound the memory and the time of an evaluation.
MAX_PANES_PER_WINDOW = 50_000
MAX_SEGMENTS = 100_000
MAX_SOURCE_LABEL = 255  # The width of the database's column.


def refuse_repeats(what: str, names: Iterable[str]) -> None:
    """Names tell series apart, so two things of a kind cannot share one."""
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {what} are called {name!r}: give each its own `name`")


class WindowConfig(Section):
    size: PositiveDuration
    step: PositiveDuration
    lateness: Duration = 60
    min_events: int = Field(default=DEFAULT_MIN_EVENTS, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _step_defaults_to_size(cls, table: Any) -> Any:
        if isinstance(table, dict):
            return {"step": table.get("size", "1s"), **table}
        return table

    @model_validator(mode="after")
    def _whole_panes(self) -> Self:
        size, step = format_duration(self.size), format_duration(self.step)
        if self.size % self.step:
            raise ValueError(f"size ({size}) must be a whole multiple of step ({step})")
        if self.size // self.step > MAX_PANES_PER_WINDOW:
            raise ValueError(
                f"a size of {size} with a step of {step} is {self.size // self.step:,} panes, "
                f"and the limit is {MAX_PANES_PER_WINDOW:,}: use a longer step"
            )
        return self


class QuantifierConfig(Section):
    """Keys other than `name` and `method` are the parameters of the method's class."""

    model_config = ConfigDict(extra="allow")

    method: str = "auto"
    name: Name | None = None

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        canonical(method)
        return method.strip().lower()

    @property
    def label(self) -> str:
        return self.name or self.method

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class RetentionConfig(Section):
    """How far behind the watermark each is kept. None is forever."""

    panes: PositiveDuration | None = None
    estimates: PositiveDuration | None = None


class LabelsConfig(Section):
    error_rates: dict[Name, Annotated[float, Field(ge=0, lt=0.5)]] = Field(default_factory=dict)
    """By true class: the share of its events that reviewers give another label."""


class MonitorConfig(EventSchema):
    name: Name
    reference: LocalPath
    window: WindowConfig
    sources: tuple[AnySourceConfig, ...] = Field(alias="source", min_length=1)
    quantifiers: tuple[QuantifierConfig, ...] = Field(
        default=(QuantifierConfig(),), alias="quantifier", min_length=1
    )
    alerts: Alerts = Field(default=DEFAULT_ALERTS, alias="alert")
    max_segments: int = Field(default=1000, ge=1, le=MAX_SEGMENTS)
    schedule: str = "15s"
    confidence: float = Field(default=DEFAULT_CONFIDENCE, ge=0.5, lt=1)
    retention: RetentionConfig = RetentionConfig()
    labels: LabelsConfig = LabelsConfig()

    @field_validator("retention", mode="before")
    @classmethod
    def _a_lone_duration_is_for_panes(cls, written: Any) -> Any:
        return written if isinstance(written, dict | RetentionConfig) else {"panes": written}

    @field_validator("schedule")
    @classmethod
    def _valid_schedule(cls, schedule: str) -> str:
        build_trigger(schedule)
        return schedule

    @model_validator(mode="after")
    def _tables_agree(self) -> Self:
        check_distinct_positions(self.sources)
        refuse_repeats("sources", (source.label for source in self.sources))
        if any(len(source.label) > MAX_SOURCE_LABEL for source in self.sources):
            raise ValueError(
                f"a source's path is over {MAX_SOURCE_LABEL} characters: give it a `name`"
            )
        refuse_repeats("quantifiers", (quantifier.label for quantifier in self.quantifiers))
        check_alerts(self.alerts, self.classes, self.segments, self.window.step)
        return self

    @model_validator(mode="after")
    def _error_rates_name_classes(self) -> Self:
        for name in self.labels.error_rates:
            if name not in self.classes:
                hint = suggestion(name, self.classes)
                raise ValueError(
                    f"labels.error_rates: class {name!r} is not one of the monitor's: {hint}"
                )
        return self

    @model_validator(mode="after")
    def _retention_covers_a_window(self) -> Self:
        for key, kept in self.retention:
            if kept is not None and kept < self.window.size:
                raise ValueError(
                    f"retention of {key} ({format_duration(kept)}) must be at least "
                    f"window.size ({format_duration(self.window.size)})"
                )
        return self
