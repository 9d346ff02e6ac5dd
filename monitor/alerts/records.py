"""What the rules read, and what they report."""

from dataclasses import dataclass, field

from monitor.quantifiers.sample import FIT_FAILS_BELOW
from monitor.windows.pane import Pane

WHOLE = "all"
"""The segment that holds every event."""
_GONE_STEPS = 10

Series = tuple[str, str]
"""A segment and a class. The class is "" for a rule that has none."""


@dataclass(frozen=True, slots=True)
class Subject:
    """What the rules need to know of their monitor."""

    classes: tuple[str, ...]
    size: int
    step: int
    min_events: int
    confidence: float
    no_fit_check: str | None = None

    @property
    def gone_after(self) -> int:
        """The event time without an estimate after which a segment's alerts end."""
        return self.size + _GONE_STEPS * self.step


@dataclass(slots=True)
class Window:
    """A final window that has an estimate by the first quantifier."""

    fit_pvalue: float | None
    misfit: float | None
    estimates: dict[int, tuple[float, float, float]] = field(default_factory=dict)
    """By class: prevalence, lower, upper."""

    @property
    def fails_fit(self) -> bool:
        return self.fit_pvalue is not None and self.fit_pvalue < FIT_FAILS_BELOW


@dataclass(frozen=True, slots=True)
class Stretch:
    """What has turned final up to `end`, keyed by end time in rising order and then by segment."""

    end: int
    panes: dict[int, dict[str, Pane]]
    windows: dict[int, dict[str, Window]]


@dataclass(frozen=True, slots=True)
class Notice:
    """A rule's alert fires or resolves."""

    series: Series
    at: int
    firing: bool
    message: str
    details: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Alert:
    """One alert, as it is stored and sent."""

    id: str
    monitor: str
    segment: str
    alert: str
    kind: str
    class_name: str
    fired_at: int
    message: str
    details: dict[str, float]
    labels: dict[str, str]
    resolved_at: int | None = None
    resolution: str | None = None
    announced: bool = False
    """Whether receivers were told that it fires, and so must be told when it resolves."""
