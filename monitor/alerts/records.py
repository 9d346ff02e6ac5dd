"""What the rules report, and the alerts that are made of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from monitor.windows.segments import ALL

Series = tuple[str, str]  # A segment and a class. The class is "" for a rule that has none.
Details = Mapping[str, float | str]
"""For receivers: numbers, but for `basis` and `cause`. `since` is a time."""


@dataclass(frozen=True, slots=True)
class Notice:
    """A rule's report that the alert of one series fires or resolves."""

    series: Series
    at: int
    firing: bool
    message: str
    details: Details = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Alert:
    """One alert, as it is stored and sent. The outbox holds it as JSON with these names."""

    id: str
    monitor: str
    segment: str
    alert: str  # The rule's label.
    kind: str
    class_name: str
    fired_at: int
    message: str
    details: Details
    labels: dict[str, str]
    resolved_at: int | None = None
    resolution: str | None = None
    announced: bool = False  # Whether receivers were told that it fires, and so await its end.

    @property
    def status(self) -> str:
        return "firing" if self.resolved_at is None else "resolved"

    @property
    def title(self) -> str:
        """As in `mail: change (spam, region=eu)`."""
        about = [part for part in (self.class_name, self.segment) if part and part != ALL]
        return f"{self.monitor}: {self.alert}" + (f" ({', '.join(about)})" if about else "")
