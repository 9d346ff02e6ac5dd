"""The API's answers. Class names and docstrings here are public: they are in /openapi.json."""

from datetime import datetime

from pydantic import BaseModel, Field

from monitor.quantifiers.sample import Basis


class HistoryRow(BaseModel):
    """One class's estimate by one quantifier, in one window of one segment."""

    monitor: str
    segment: str
    quantifier: str
    class_name: str = Field(alias="class")
    window_start: datetime
    window_end: datetime
    events: int
    prevalence: float | None = Field(description="Null if there is no estimate: see `note`.")
    lower: float | None
    upper: float | None
    fit_pvalue: float | None = Field(description="Null if no fit check was possible.")
    labels: int = Field(description="The window's labelled events.")
    final: bool = Field(description="The watermark has passed the window's end.")
    naive: float | None = Field(description="The plain share of predicted classes.")
    misfit: float | None = Field(
        description="The share of scores that the reference cannot explain."
    )
    fit_failed: bool | None = Field(
        description="If true, an estimate whose `basis` is `label_shift` may be far off."
    )
    note: str | None = Field(description="Why there is no estimate, or what to know of this one.")
    basis: Basis | None = Field(
        description="Null for `cc` and `pcc`, without an estimate, and in the first release's rows."
    )
    volume: float | None = Field(
        description="The sum of the events' weights. Null in the first release's rows."
    )


class Rows(BaseModel):
    rows: list[HistoryRow]


class HistoryPage(Rows):
    next: str | None = Field(description="Pass it as `cursor`, with the same filters, to go on.")


class Alert(BaseModel):
    monitor: str
    segment: str
    alert: str
    kind: str
    class_name: str = Field(alias="class", description="Empty if the alert is about no class.")
    fired_at: datetime
    resolved_at: datetime | None = Field(description="Null while it fires.")
    id: str
    message: str
    resolution: str | None = Field(description="How it ended.")


class Alerts(BaseModel):
    alerts: list[Alert]
    truncated: bool = Field(description="Older alerts match too: narrow `until`, or raise `limit`.")


class Source(BaseModel):
    name: str
    kind: str | None
    up: bool | None = Field(description="As this process sees it. Null while it starts.")
    error: str | None
    backlog: int | None
    backlog_unit: str | None
    events: int
    rejects: dict[str, int] = Field(description="By reason.")
    duplicates: int
    gaps: int
    last_arrival: datetime | None


class Monitor(BaseModel):
    name: str
    classes: list[str]
    quantifiers: list[str] = Field(description="The first drives the alerts.")
    size_seconds: int
    step_seconds: int
    min_events: int
    confidence: float
    no_fit_check: str | None = Field(description="Why no fit check is possible, if none is.")
    watermark: datetime | None
    first_window_end: datetime | None
    final_window_end: datetime | None = Field(description="Of the newest final window.")
    last_window_end: datetime | None = Field(description="Of the newest window, final or not.")
    firing_alerts: int
    last_evaluation: datetime | None
    evaluation_progress: float | None = Field(description="The share done, while one runs.")
    sources: list[Source]


class Status(BaseModel):
    version: str
    ready: bool
    database_up: bool
    stalled: str | None
    reload_error: str | None
    notifications_waiting: dict[str, int] = Field(description="By receiver.")
    monitors: list[Monitor]


class Scores(BaseModel):
    """A window's scores against the fitted mixture, as shares of the window."""

    window_end: datetime
    part: str | None = Field(description="With `reference_by`, the one value shown: the commonest.")
    bins: list[str]
    observed: list[float]
    by_class: list[list[float]] = Field(description="Per class. Their sum is the fitted mixture.")


class Problem(BaseModel):
    detail: str
