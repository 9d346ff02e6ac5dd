"""What a command or a request asks for. The same object goes from there to the SQL statement."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from monitor.errors import UserError
from monitor.times import parse_duration, parse_range


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Which rows of the history, the alerts or the rejects are wanted. The defaults match all.

    `since` and `until` are inclusive, in epoch seconds. They bound a window's end, the time in
    which an alert was firing, or a reject's arrival.
    """

    monitor: str | None = None
    since: int | None = None
    until: int | None = None

    # For history and alerts.
    segment: str | None = None
    class_name: str | None = None

    # For history.
    quantifier: str | None = None
    final_only: bool = False
    every: int | None = None  # Only the windows that end on a multiple of this many seconds.

    # For alerts.
    alert: str | None = None
    kind: str | None = None
    firing_only: bool = False

    # For rejects.
    source: str | None = None
    reason: str | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any], now: float) -> Self:
        """From those options of a command or a request that have a field's name. Times are text."""
        given = {field.name: options[field.name] for field in fields(cls) if field.name in options}
        given["since"], given["until"] = parse_range(given["since"], given["until"], now)
        if given.get("every") is not None:
            given["every"] = parse_duration(given["every"])
            if not given["every"]:
                raise UserError("every must be at least 1s: leave it out for all windows")
        return cls(**given)
