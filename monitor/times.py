"""Durations and instants as people write them, and the clock. Inside, all are seconds."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from monitor.errors import UserError

Clock = Callable[[], float]  # Gives epoch seconds, as `time.time` does. Tests replace it.

MICROSECONDS = 1_000_000
_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_NUMBER_AND_UNIT = r"(\d+(?:\.\d+)?)\s*([smhd])\s*"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# A century: anything longer is a typo, and a time that far back is still a valid date.
_LONGEST = 36_500 * _UNITS["d"]


def parse_duration(text: str) -> int:
    """Whole seconds in `90s`, `5m`, `1.5h` or `1d12h`."""
    spelling = text.strip().lower()
    if not re.fullmatch(f"(?:{_NUMBER_AND_UNIT})+", spelling):
        raise UserError(f'{text!r} is not a duration: write a number and s, m, h or d, as in "5m"')
    terms = re.findall(_NUMBER_AND_UNIT, spelling)
    seconds = sum(float(number) * _UNITS[unit] for number, unit in terms)
    if seconds > _LONGEST:
        raise UserError(f"{text!r} is longer than the limit of {format_duration(_LONGEST)}")
    if abs(seconds - round(seconds)) > 1 / MICROSECONDS:
        raise UserError(f"{text!r} is not a whole number of seconds")
    return round(seconds)


def format_duration(seconds: int) -> str:
    """The duration in the largest unit that divides it."""
    unit = next(unit for unit, length in _UNITS.items() if seconds % length == 0)
    return f"{seconds // _UNITS[unit]}{unit}" if seconds else "0s"


def format_time(seconds: float) -> str:
    """RFC 3339 in UTC, to the second."""
    return (_EPOCH + timedelta(seconds=int(seconds))).isoformat().replace("+00:00", "Z")


def parse_time(text: str, now: float) -> int:
    """An ISO 8601 date or time (UTC unless it has a zone), or a duration before `now`."""
    try:
        instant = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        try:
            return int(now) - parse_duration(text)
        except UserError:
            raise UserError(
                f"{text!r} is not a time: write 2026-03-01, 2026-03-01T12:00:00Z, "
                "or a duration before now such as 7d"
            ) from None
    return int(instant.replace(tzinfo=instant.tzinfo or UTC).timestamp())


def parse_range(since: str | None, until: str | None, now: float) -> tuple[int | None, int | None]:
    """`--since` and `--until`, against one reading of the clock."""
    first, last = (None if text is None else parse_time(text, now) for text in (since, until))
    if first is not None and last is not None and first > last:
        raise UserError("since is later than until, so nothing can match: swap them")
    return first, last
