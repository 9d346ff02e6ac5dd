"""A `[[monitor]]` table."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from monitor.alerts.settings import DEFAULT_ALERTS, Alerts, check_alerts
from monitor.config.labels import LabelsConfig
from monitor.config.schedule import build_trigger
from monitor.errors import UserError
from monitor.events.schema import PLACE, EventSchema
from monitor.labels.schema import LabelSchema
from monitor.quantifiers.registry import canonical
from monitor.settings import Duration, LocalPath, Name, PositiveDuration, Section
from monitor.sources.registry import AnySourceConfig
from monitor.sources.settings import check_distinct_positions
from monitor.spelling import check_known
from monitor.store.class_rows import row_name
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

    @property
    def label_schema(self) -> LabelSchema:
        return LabelSchema.of(self, self.labels.fields)

    @property
    def row_name(self) -> str:
        """Its name in the table `monitors`, where each class of a multi-label one has a row."""
        return row_name(self.name, self.class_place)

    @property
    def title(self) -> str:
        """For a log: its name, and the class if it stands for only one."""
        return f"{self.name}, class {self.only_class}" if self.only_class else self.name

    def classes_named(self, name: str | None) -> tuple[Self, ...]:
        """`by_class`, or just that class's. Raises UserError if it is no multi-label class."""
        if name is not None and not self.multi_label:
            raise UserError(f"monitor {self.name!r} is not multi_label, so name no class")
        check_known("class", name, self.classes)
        return tuple(each for each in self.by_class() if name in (None, each.only_class))

    def _for_class(self, name: str) -> Self:
        place = self.classes.index(name)
        rules = (rule.for_class(name, is_first=not place) for rule in self.alerts)
        labels = self.labels.for_class(place, len(self.classes))
        own = {"alerts": tuple(filter(None, rules)), "labels": labels}
        return super()._for_class(name).model_copy(update=own)

    def reading_digest(self) -> str:
        """It changes with any setting that decides how events are read."""
        formats = [source.record_format for source in self.sources if source.record_format]
        return hashlib.sha256(f"{self.whole().json_for_digest()}{formats}".encode()).hexdigest()

    def extra_fields(self) -> tuple[str, ...]:
        return self.labels.show or ()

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
        check_distinct_positions(self.labels.sources)
        names = [source.label for source in self.sources]
        names += map(self.labels.source_label, self.labels.sources)
        refuse_repeats("sources", names)
        if any(len(name) > MAX_SOURCE_LABEL for name in names):
            raise ValueError(
                f"a source's path is over {MAX_SOURCE_LABEL} characters: give it a `name`"
            )
        refuse_repeats("quantifiers", (quantifier.label for quantifier in self.quantifiers))
        check_alerts(self.alerts, self.classes, self.segments, self.window.step)
        return self

    @model_validator(mode="after")
    def _labels_suit_the_events(self) -> Self:
        self.labels.check(self)
        for source in self.sources if self.fields.id == PLACE else ():
            if not source.has_positions:
                raise ValueError(
                    f'fields.id = "{PLACE}": the messages of {source.key} have no lasting place. '
                    "Give each event an id"
                )
        return self

    @model_validator(mode="after")
    def _repeats_can_be_told(self) -> Self:
        for source in self.sources if self.fields.id in (None, PLACE) else ():
            # The first release took the key on a RabbitMQ queue without ids, and only warned.
            is_tolerated = source.kind == "rabbitmq" and not source.has_positions
            if "deduplicate_for" in source.model_fields_set and not is_tolerated:
                raise ValueError(
                    f"deduplicate_for of {source.label} tells repeats by an id that each event "
                    'carries: name its field, as in fields = { id = "message_id" }'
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
