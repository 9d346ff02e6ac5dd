"""The API's answers. Class names and docstrings here are public: they are in /openapi.json."""

from datetime import datetime

from pydantic import BaseModel, Field

from monitor.quantifiers.sample import Basis
from monitor.reports.rules import RuleState
from monitor.serve.condition.problems import Severity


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


class Rule(BaseModel):
    """What one rule could see in one segment and class, at its last evaluation."""

    monitor: str
    segment: str
    alert: str
    kind: str
    class_name: str = Field(alias="class", description="Empty if the rule is about no class.")
    state: RuleState = Field(description="`unknown` until the rule has been evaluated.")
    smallest_move: float | None = Field(
        description="The smallest lasting move of the rate that would fire it: 0.02 is two points. "
        "Null unless it is watching a rate."
    )
    warming_up: bool | None = Field(description="Null if the state is unknown.")
    blind: str | None = Field(description="Why it cannot fire now, also while it is warming up.")
    season_seconds: int | None = Field(description="The longest cycle that it allows for.")


class Rules(BaseModel):
    rules: list[Rule]


class Labels(BaseModel):
    """What has become of the labels that were given by id. Those on events are not among them."""

    audited: int = Field(description="In use, for events that an audit drew.")
    joined: int = Field(description="In use, for other events.")
    model_labelled: int = Field(description="How many of those two kinds a model gave.")
    cannot_tell: int
    waiting: int = Field(description="Events that an audit drew, and that have no answer yet.")
    unmatched: int = Field(description="No event with their id has been read yet.")
    unmatched_ids: list[str] = Field(description="A few of those.")
    expired: int = Field(description="Unmatched for too long, and now rejects.")
    immature: int = Field(description="Held back by `complete_after`.")
    on_event: int = Field(description="Not used, since their events came with labels.")


class Source(BaseModel):
    name: str
    kind: str | None
    up: bool | None = Field(description="As this process sees it. Null while it starts.")
    error: str | None
    backlog: int | None
    backlog_unit: str | None
    events: int
    labels: int = Field(description="The records that a source of labels has given.")
    rejects: dict[str, int] = Field(description="By reason.")
    duplicates: int
    skipped: int = Field(description="The records that `where` passed over.")
    gaps: int
    last_arrival: datetime | None = Field(description="Of an event.")
    missing: str | None = Field(description="Why there is nothing to read: no file matches.")
    quiet: bool = Field(description="It has given no event for longer than a live stream may.")


class MonitorProblem(BaseModel):
    """Something that keeps a monitor from being live."""

    kind: str = Field(description="Such as `stopped` or `source_down`. Releases may add kinds.")
    severity: Severity = Field(description="`info` needs no action, as while catching up.")
    label: str = Field(description="A word or two, for a badge.")
    title: str
    detail: str
    source: str | None = Field(description="The name of the source that it is about.")
    outdates: bool = Field(description="Whether the newest estimate may be out of date for it.")


class MonitorProblems(BaseModel):
    problems: list[MonitorProblem] = Field(description="The worst first.")


class ClassStatus(BaseModel):
    """What differs between the classes of a multi-label monitor."""

    no_fit_check: str | None
    labels: Labels


class Monitor(BaseModel):
    name: str
    classes: list[str]
    multi_label: bool = Field(description="Whether the classes do not exclude each other.")
    by_class: dict[str, ClassStatus] = Field(description="Empty without `multi_label`.")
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
    label_sources: list[Source]
    has_ids: bool = Field(description="Whether `fields.id` is set, as an audit needs.")
    labels: Labels
    live: bool = Field(description="It has no problem: events arrive, count and are evaluated.")
    problems: list[MonitorProblem] = Field(description="The worst first, with the daemon's own.")


class Status(BaseModel):
    version: str
    ready: bool
    database_up: bool
    stalled: str | None
    failing: str | None = Field(description="What is tried in vain, other than for an outage.")
    clock_doubt: str | None = Field(description="Why the clock is not taken at its word.")
    reload_error: str | None
    notifications_waiting: dict[str, int] = Field(description="By receiver.")
    monitors: list[Monitor]
    now: datetime = Field(description="By the daemon's clock.")
    problems: list[MonitorProblem] = Field(description="Those that concern every monitor.")


class Scores(BaseModel):
    """A window's scores against the fitted mixture, as shares of the window."""

    window_end: datetime
    part: str | None = Field(description="With `reference_by`, the one value shown: the commonest.")
    bins: list[str]
    observed: list[float]
    by_class: list[list[float]] = Field(description="Per class. Their sum is the fitted mixture.")


class Problem(BaseModel):
    detail: str
