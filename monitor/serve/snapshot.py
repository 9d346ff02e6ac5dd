"""What the server shows. Nothing here changes once it is made, so any thread may read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Row = Mapping[str, Any]
"""A row of history or an alert, by column name, with times in epoch seconds."""


@dataclass(frozen=True, slots=True)
class SourceCounts:
    """What the database has counted of one source, over all workers and restarts."""

    label: str
    events: int = 0
    rejects: Mapping[str, int] = field(default_factory=dict)
    """By reason."""
    duplicates: int = 0
    gaps: int = 0
    last_arrival: int | None = None


@dataclass(frozen=True, slots=True)
class MonitorSnapshot:
    """One monitor as the database had it after the last evaluation."""

    name: str
    classes: Sequence[str]
    quantifiers: Sequence[str]
    size: int
    step: int
    min_events: int
    confidence: float
    no_fit_check: str | None = None
    """Why no fit check is possible, if none is."""
    watermark: int | None = None
    first_window_end: int | None = None
    last_window_end: int | None = None
    """Of the newest window, final or not."""
    current: Sequence[Row] = ()
    """The history rows of the newest final window."""
    firing: Sequence[Row] = ()
    watched: Sequence[tuple[str, str, str, str]] = ()
    """The segment, name, kind and class of alerts that are known not to fire unless in `firing`."""
    sources: Sequence[SourceCounts] = ()


@dataclass(frozen=True, slots=True)
class Snapshot:
    """All that a scrape needs of the database."""

    monitors: Sequence[MonitorSnapshot] = ()
    waiting: Mapping[str, int] = field(default_factory=dict)
    """Notifications not yet delivered, by receiver."""
    metrics: bytes = b""
    """The above in Prometheus's text format, rendered once rather than for each scrape."""


@dataclass(frozen=True, slots=True)
class SourceHealth:
    """One configured source, as this process sees it."""

    label: str
    kind: str
    up: bool
    backlog: int | None = None
    unit: str = "bytes"
    """Of the backlog: `bytes` or `messages`."""
    error: str | None = None
    """Why it is down. Shown on the page, so it holds no secret."""


@dataclass(frozen=True, slots=True)
class MonitorHealth:
    """One monitor's ingest and evaluation in this process."""

    name: str
    sources: Sequence[SourceHealth] = ()
    evaluation_seconds: float | None = None
    """How long the last evaluation took."""
    last_success: float | None = None
    """When an evaluation last ended well, or found that another worker was evaluating."""
    evaluation_failures: int = 0
    quantifier_failures: Mapping[str, int] = field(default_factory=dict)
    """By quantifier name, since the process started."""
    progress: float | None = None
    """The share of the due windows that a running evaluation has done. None between runs."""


@dataclass(frozen=True, slots=True)
class Health:
    """What only this process knows. Made anew for each request, without the database."""

    ready: bool = False
    """Start-up is over and the process is not stopping."""
    database_up: bool = True
    monitors: Sequence[MonitorHealth] = ()
    stalled: str | None = None
    """What has stopped making progress, if anything has. It fails `/healthz`."""
    reload_error: str | None = None
    """Why the last reload was refused, until one succeeds."""
