"""What can keep a monitor from being live, and the phrases that say so."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, StrEnum

_UNITS = {"year": 31_557_600, "month": 2_629_800, "day": 86_400, "hour": 3_600, "minute": 60}


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Kind(Enum):
    """By severity, and causes before their effects: the first that holds is the one for a badge.

    Each has its severity, its label, and whether the newest estimate may be out of date for it.
    """

    DATABASE_AWAY = Severity.ERROR, "Database away", True
    STALLED = Severity.ERROR, "Stalled", True
    EVALUATION_FAILING = Severity.ERROR, "Failing", True
    SOURCE_DOWN = Severity.ERROR, "Source down", True
    ALL_REFUSED = Severity.ERROR, "All refused", True
    STOPPED = Severity.ERROR, "Stopped", True
    NO_FILE = Severity.WARNING, "No file", False
    NO_PROGRESS = Severity.WARNING, "No progress", True
    SEGMENT_STOPPED = Severity.WARNING, "Segment stopped", True
    QUIET = Severity.WARNING, "Quiet", True
    SOURCE_QUIET = Severity.WARNING, "Source quiet", False
    OLD_DATA = Severity.WARNING, "Old data", True
    WATERMARK_HELD = Severity.WARNING, "Held back", True
    WATERMARK_AHEAD = Severity.WARNING, "In the future", False
    MANY_REFUSED = Severity.WARNING, "Many refused", False
    EVENTS_LOST = Severity.WARNING, "Events lost", False
    NO_ESTIMATE = Severity.WARNING, "No estimate", False
    LABEL_SOURCE_DOWN = Severity.WARNING, "Labels down", False
    CLOCK_IN_DOUBT = Severity.WARNING, "Clock in doubt", False
    RELOAD_REFUSED = Severity.WARNING, "Reload refused", False
    NOTIFICATIONS_STUCK = Severity.WARNING, "Not notifying", False
    CATCHING_UP = Severity.INFO, "Catching up", True
    STARTING = Severity.INFO, "Starting", False
    WAITING = Severity.INFO, "No events yet", False

    def __init__(self, severity: Severity, label: str, outdates: bool) -> None:
        self.severity, self.label, self.outdates = severity, label, outdates

    @property
    def key(self) -> str:
        """Its name in the API and the metrics."""
        return self.name.lower()


@dataclass(frozen=True, slots=True)
class Problem:
    kind: Kind
    title: str
    detail: str
    source: str | None = None  # The one that it is about, if any.


def in_order(problems: list[Problem]) -> list[Problem]:
    """The worst first."""
    kinds = list(Kind)
    return sorted(problems, key=lambda problem: kinds.index(problem.kind))


def roughly(seconds: float) -> str:
    """A length of time in the largest unit of which it has two."""
    for unit, length in _UNITS.items():
        if seconds >= 2 * length:
            return f"{int(seconds // length)} {unit}s"
    return "1 second" if seconds < 2 else f"{int(seconds)} seconds"


def moment(seconds: float) -> str:
    """A time as the page writes it."""
    at = datetime.fromtimestamp(seconds, UTC)
    return f"{at.day} {at:%b %Y, %H:%M} UTC"


def sentence(text: str, may_begin_with_a_name: bool = False) -> str:
    """A message of the log, as a sentence."""
    text = text if may_begin_with_a_name else text[:1].upper() + text[1:]
    return text if text.endswith((".", "?")) else f"{text}."
