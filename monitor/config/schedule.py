"""When to evaluate: every so often, or by a cron expression in UTC."""

import re
from datetime import UTC, datetime
from typing import Any

from monitor.errors import UserError
from monitor.times import parse_duration

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def build_trigger(schedule: str) -> Any:
    """The APScheduler trigger for a duration or a five-field cron expression."""
    from apscheduler.triggers.interval import IntervalTrigger

    fields = _SHORTHANDS.get(schedule.strip().lower(), schedule).split()
    if len(fields) == 5:
        try:
            trigger = _cron_trigger(*fields)
        except ValueError as error:
            raise UserError(f"{schedule!r} is not a cron expression: {error}") from None
        if trigger.get_next_fire_time(None, datetime(2000, 1, 1, tzinfo=UTC)) is None:
            raise UserError(f"{schedule!r} names a day that never comes")
        return trigger
    try:
        seconds = parse_duration(schedule)
    except UserError:
        seconds = 0
    if seconds == 0:
        raise UserError(
            f'{schedule!r} is neither a duration such as "15s" '
            'nor a five-field cron expression such as "*/5 * * * *"'
        )
    return IntervalTrigger(seconds=seconds, timezone="UTC")


def _cron_trigger(minute: str, hour: str, day: str, month: str, weekday: str) -> Any:
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    def trigger(**days: str) -> Any:
        return CronTrigger(minute=minute, hour=hour, month=month, timezone="UTC", **days)

    names = _weekday_names(weekday)
    if day.startswith("*") or weekday.startswith("*"):
        return trigger(day=day, day_of_week=names)
    # Given both, cron runs when either matches.
    return OrTrigger([trigger(day=day), trigger(day_of_week=names)])


def _weekday_names(field: str) -> str:
    """Spell the days out, because APScheduler counts from Monday and cron from Sunday."""
    for number, name in enumerate(_WEEKDAYS):
        field = field.lower().replace(name, str(number))
    days: set[int] = set()
    for term in field.replace("*", "0-6").split(","):
        match = re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", term)
        if match is None:
            raise ValueError("weekdays are 0 to 7 or sun to sat")
        first = int(match[1])
        last = int(match[2] or (6 if match[3] else first))
        days.update(range(first, last + 1 + (7 if last < first else 0), int(match[3] or 1)))
    return ",".join(sorted({_WEEKDAYS[day % 7] for day in days}))
