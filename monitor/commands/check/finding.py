"""One line of the report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Finding:
    """What was found about a subject, such as the database or a monitor's reference."""

    subject: str
    status: Literal["ok", "warning", "error"]
    message: str
    monitor: str | None = None
