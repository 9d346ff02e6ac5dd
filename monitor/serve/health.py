"""What this process knows of itself. The daemon makes it anew for each request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class SourceHealth:
    label: str
    kind: str
    up: bool
    backlog: int | None = None
    unit: str = "bytes"  # Of the backlog: `bytes` or `messages`.
    error: str | None = None  # Why it is down. Shown on the page, so it holds no secret.
    # These two count from the start of the process, or its last reload.
    late_events: int = 0  # Those whose pane was final.
    early_events: int = 0  # Those that were ahead of the clock.
    missing: str | None = None  # Why it has nothing to read although it is up: no file matches.


@dataclass(frozen=True, slots=True)
class MonitorHealth:
    """One monitor's ingest and evaluation in this process."""

    name: str
    sources: Sequence[SourceHealth] = ()
    evaluation_seconds: float | None = None  # How long the last evaluation took.
    last_success: float | None = None
    """When an evaluation last ended well, or found that another worker was evaluating."""
    evaluation_failures: int = 0
    quantifier_failures: Mapping[str, int] = field(default_factory=dict)
    """By quantifier name, since the process started."""
    progress: float | None = None
    """The share of the due windows that a running evaluation has done. None between runs."""
    keeps_failing: bool = False  # Its evaluation, other than for an outage.
    seconds_without_progress: float = 0.0  # Of the stage that has waited longest.


@dataclass(frozen=True, slots=True)
class Health:
    """The whole process. Making it does not need the database."""

    ready: bool = False  # Start-up is over and the process is not stopping.
    database_up: bool = True
    monitors: Sequence[MonitorHealth] = ()
    stalled: str | None = None  # What has stopped making progress. It fails `/healthz`.
    reload_error: str | None = None  # Why the last reload was refused, until one succeeds.
    failing: str | None = None  # What is tried in vain. It fails `/healthz`, but not the watchdog.
    clock_doubt: str | None = None  # Why the machine's clock is not taken at its word.

    def of(self, name: str) -> MonitorHealth:
        """One monitor's. It is empty while the daemon starts or reloads."""
        return next((each for each in self.monitors if each.name == name), MonitorHealth(name))
