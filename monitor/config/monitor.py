"""A `[[monitor]]` table."""

import hashlib
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from monitor.alerts.settings import DEFAULT_ALERTS, Alerts, check_alerts
from monitor.config.estimates import (
    DEFAULT_CONFIDENCE,
    DEFAULT_MAX_SEGMENTS,
    Confidence,
    MaxSegments,
    QuantifierConfig,
    WindowConfig,
    refuse_repeats,
)
from monitor.config.labels import LabelsConfig
from monitor.config.schedule import build_trigger
from monitor.errors import UserError
from monitor.events.schema import PLACE, EventSchema
from monitor.labels.schema import LabelSchema
from monitor.settings import LocalPath, Name, PositiveDuration, Section
from monitor.sources.registry import AnySourceConfig
from monitor.sources.settings import check_distinct_positions
from monitor.spelling import check_known
from monitor.store.class_rows import row_name
from monitor.times import format_duration

MAX_SOURCE_LABEL = 255  # The width of the database's column.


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
    max_segments: MaxSegments = DEFAULT_MAX_SEGMENTS
    schedule: str = "15s"
    confidence: Confidence = DEFAULT_CONFIDENCE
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
