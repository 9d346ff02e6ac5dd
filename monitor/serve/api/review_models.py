"""The parameters and answers of the routes for reviewers. They are in /openapi.json."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from monitor.settings import MAX_NAME_LENGTH

MAX_EVENTS = 1_000  # With their shown fields, which an answer holds in memory.
_MONITOR = "It may be left out where only one monitor fits."


class _Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=MAX_NAME_LENGTH)

    monitor: str | None = Field(None, description=_MONITOR)


class AuditParameters(_Parameters):
    class_name: str | None = Field(
        None,
        alias="class",
        description="With `multi_label`: the class to ask about. By default, the first for which "
        "events wait.",
    )
    limit: int = Field(100, ge=0, le=MAX_EVENTS)
    holder: str | None = Field(
        None,
        min_length=1,
        description="Any name. The events are held for it, so that other holders get others. "
        "It needs the write token.",
    )


class LabelParameters(_Parameters):
    reviewer: str | None = Field(None, description="For the rows that name none.")


class AuditEvent(BaseModel):
    """An event that waits for a label. Its score is never given."""

    id: str
    time: datetime
    probability: float | None = Field(
        description="Its chance of being drawn. Null for a holder, since it hints at the score."
    )
    fields: dict[str, str] | None = Field(description="Those of `labels.show`. See `withheld`.")
    link: str | None = Field(description="From `labels.link`. See `withheld`.")


class AuditProgress(BaseModel):
    waiting: int = Field(description="Drawn events without an answer, held or not.")
    labelled: int = Field(description="Drawn events with a label.")
    cannot_tell: int


class Audit(BaseModel):
    monitor: str
    monitors: list[str] = Field(description="Every monitor that has a standing audit.")
    classes: list[str] = Field(description="The answers. With `multi_label`, for no and for yes.")
    class_name: str | None = Field(
        serialization_alias="class",
        description="With `multi_label`: the class that all this is for. Post it with each label.",
    )
    waiting_by_class: dict[str, int] = Field(description="Empty without `multi_label`.")
    budget: int | None = Field(description="Null without a standing audit.")
    every_seconds: int | None
    quantifier: str | None = Field(description="The first that learns from labels, if any does.")
    now: datetime = Field(description="The daemon's clock, for `labelled_at`.")
    progress: AuditProgress
    events: list[AuditEvent] = Field(description="In random order within each draw: keep to it.")
    withheld: str | None = Field(description="Why `fields` and `link` are null, if they are.")


class LabelProblem(BaseModel):
    row: int = Field(description="From 1. Empty lines are not counted.")
    id: str | None
    detail: str


class LabelReceipt(BaseModel):
    """What became of the rows. Each is in one count, or with `multi_label` each answer is."""

    monitor: str
    new: int = 0
    corrected: int = 0
    unchanged: int = 0
    withdrawn: int = 0
    outdated: int = Field(0, description="A later label is stored.")
    unmatched: int = Field(0, description="Stored, to wait for their events.")
    blank: int = Field(0, description="Skipped for an empty label. An earlier label stays.")
    refused: int = 0
    problems: list[LabelProblem] = Field(description="One for each refused row.")
    ignored_keys: list[str] = Field(description="The rows' keys that mean nothing here.")
