"""How a monitor's events are written."""

from typing import Literal

from pydantic import Field

from monitor.config.base import Duration, Name, Section

MAX_CLASSES = 100


class Fields(Section):
    """Which field of an event holds what. A dotted name reaches into nested JSON."""

    time: Name = "ts"
    score: Name = "score"
    prediction: Name | None = None
    weight: Name | None = None
    id: Name | None = None
    label: Name | None = None
    label_probability: Name | None = None


class EventSchema(Section):
    """The keys of `[[monitor]]` that the decoder and the reference reader need."""

    classes: tuple[Name, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    fields: Fields = Fields()
    segments: tuple[Name, ...] = Field(default=(), max_length=16)
    reference_by: Name | None = None
    weight_kind: Literal["count", "sampling"] | None = None
    score_scale: Literal["probability", "percent", "logit", "log_probability"] = "probability"
    timezone: str = "UTC"
    time_format: str | None = None
    max_future: Duration = 86_400
