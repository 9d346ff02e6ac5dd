"""When to evaluate: every so often, or by a cron expression in UTC, as Debian's cron reads it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from cronsim import CronSim, CronSimError

from monitor.errors import UserError
from monitor.times import parse_duration

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_SOME_TIME = datetime(2000, 1, 1, tzinfo=UTC)
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


@dataclass(frozen=True, slots=True)
class IntervalTrigger:
    interval: timedelta


@dataclass(frozen=True, slots=True)
class CronTrigger:
    expression: str

    def next_after(self, time: datetime) -> datetime:
        return next(CronSim(self.expression, time))


def build_trigger(schedule: str) -> IntervalTrigger | CronTrigger:
    """Of a duration or a five-field cron expression."""
    fields = _SHORTHANDS.get(schedule.strip().lower(), schedule).lower().split()
    if len(fields) == 5:
        return _cron_trigger(schedule, *fields)
    try:
        seconds = parse_duration(schedule)
    except UserError:
        seconds = 0
    if seconds == 0:
        raise UserError(
            f'{schedule!r} is neither a duration such as "15s" '
            'nor a five-field cron expression such as "*/5 * * * *"'
        )
    return IntervalTrigger(timedelta(seconds=seconds))


def _cron_trigger(
    schedule: str, minute: str, hour: str, day: str, month: str, weekday: str
) -> CronTrigger:
    """Beyond cron, the day may be `last`, and a range of weekdays may wrap, as `fri-mon` does."""
    day, weekday = day.replace("last", "L"), ",".join(map(_unwrapped, weekday.split(",")))
    trigger = CronTrigger(f"{minute} {hour} {day} {month} {weekday}")
    try:
        # With any month, so that a day which is too late for these is not called a bad one.
        CronSim(f"{minute} {hour} {day} * {weekday}", _SOME_TIME)
        CronSim(f"* * * {month} *", _SOME_TIME)
    except (CronSimError, ValueError) as error:
        cause = str(error).lower() if isinstance(error, CronSimError) else "a number is too long"
        raise UserError(f"{schedule!r} is not a cron expression: {cause}") from None
    try:
        trigger.next_after(_SOME_TIME)
    except (CronSimError, StopIteration):
        raise UserError(f"{schedule!r} names a day that never comes") from None
    return trigger


def _unwrapped(term: str) -> str:
    for number, name in enumerate(_WEEKDAYS):
        term = term.replace(name, str(number))
    if found := re.fullmatch(r"([0-7])(/\d+)", term):  # It ends on Saturday, not on Sunday as 7.
        return f"{int(found[1]) % 7}-6{found[2]}"
    found = re.fullmatch(r"([0-7])-([0-7])(?:/([1-9]))?", term)
    if found is None or found[1] <= found[2]:
        return term
    days = range(int(found[1]), int(found[2]) + 8, int(found[3] or 1))
    return ",".join(str(day % 7) for day in days)
