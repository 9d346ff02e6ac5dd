"""Days, ISO weeks, months and quarters in a time zone. Instants are epoch seconds."""

import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from enum import StrEnum
from zoneinfo import ZoneInfo, available_timezones

from monitor.errors import UserError
from monitor.spelling import check_known, nearest
from monitor.times import parse_time

UTC = ZoneInfo("UTC")

# Far enough inside the years that `datetime` holds for any period to have neighbours.
_YEARS = range(1900, 9000)


class PeriodKind(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"
    QUARTER = "quarter"


_MONTHS = {PeriodKind.MONTH: 1, PeriodKind.QUARTER: 3}


@dataclass(frozen=True, slots=True)
class Period:
    """The instants from `start` up to, but without, `end`."""

    name: str  # 2026-03-30, 2026-W14, 2026-03 or 2026-Q1
    title: str  # for a sentence: 30 March 2026, week 14 of 2026, March 2026 or Q1 2026
    first_day: date
    last_day: date
    start: int
    end: int

    @property
    def days(self) -> str:
        """As in: 30 Mar to 5 Apr."""
        return " to ".join(f"{day.day} {day:%b}" for day in (self.first_day, self.last_day))


@dataclass(frozen=True, slots=True)
class Calendar:
    """The periods of one kind in one zone. Every instant is in exactly one of them."""

    kind: PeriodKind
    zone: ZoneInfo = UTC

    def containing(self, instant: float) -> Period:
        period = self._of_day(datetime.fromtimestamp(instant, self.zone).date())
        # Where clocks go back over midnight, the old date returns after the new one has begun.
        while instant >= period.end:
            period = self._of_day(period.last_day + timedelta(days=1))
        return period

    def before(self, period: Period) -> Period:
        return self.containing(period.start - 1)

    def last_whole(self, instant: float) -> Period:
        """The latest period that has ended by then."""
        return self.before(self.containing(instant))

    def _of_day(self, day: date) -> Period:
        if self.kind is PeriodKind.DAY:
            first, following = day, day + timedelta(days=1)
        elif self.kind is PeriodKind.WEEK:
            first = day - timedelta(days=day.weekday())
            following = first + timedelta(weeks=1)
        else:
            months = _MONTHS[self.kind]
            first = date(day.year, day.month - (day.month - 1) % months, 1)
            following = (first + timedelta(days=31 * months)).replace(day=1)
        start, end = start_of_day(first, self.zone), start_of_day(following, self.zone)
        return Period(*self._names(first), first, following - timedelta(days=1), start, end)

    def _names(self, first: date) -> tuple[str, str]:
        if self.kind is PeriodKind.DAY:
            return first.isoformat(), f"{first.day} {first:%B %Y}"
        if self.kind is PeriodKind.WEEK:
            year, week, _ = first.isocalendar()
            return f"{year}-W{week:02}", f"week {week} of {year}"
        if self.kind is PeriodKind.MONTH:
            return f"{first:%Y-%m}", f"{first:%B %Y}"
        quarter = (first.month + 2) // 3
        return f"{first.year}-Q{quarter}", f"Q{quarter} {first.year}"


def start_of_day(day: date, zone: ZoneInfo) -> int:
    """The first of two midnights, and where clocks skip midnight, the instant at which they do."""
    midnight = datetime.combine(day, time(), zone)
    first, second = (int(midnight.replace(fold=fold).timestamp()) for fold in (0, 1))
    if first <= second:
        return first
    # A skipped time has one reading on each side of the jump.
    around = range(second, first + 1)
    return around[bisect_left(around, day, key=lambda at: datetime.fromtimestamp(at, zone).date())]


def format_local(instant: float, zone: ZoneInfo) -> str:
    """To the minute, for a sentence that names the zone elsewhere: 2026-03-29 14:05."""
    return f"{datetime.fromtimestamp(instant, zone):%Y-%m-%d %H:%M}"


def parse_kind(name: str) -> PeriodKind:
    check_known("period", name.lower(), (kind.value for kind in PeriodKind))
    return PeriodKind(name.lower())


def parse_zone(name: str | None) -> ZoneInfo:
    """An IANA zone, in any case. None is UTC, so that no result depends on the machine."""
    if name is None or name.upper() == "UTC":
        return UTC
    # `localtime` is a file beside the zones on some machines.
    zones = {zone.casefold(): zone for zone in sorted(available_timezones() - {"localtime"})}
    if name.casefold() in zones:
        return ZoneInfo(zones[name.casefold()])
    by_city = {zone.rpartition("/")[2]: zone for zone in zones.values()}
    # The nearest spelling of PST is MST, and that of GMT+02 has the opposite sign: no advice then.
    is_code = re.search(r"\d|^[A-Z]{2,5}$|^\w{1,3}[tT]$", name)
    city = None if is_code else nearest(name.rpartition("/")[2].replace(" ", "_"), by_city)
    advice = f"Did you mean {by_city[city]!r}?" if city else "Name one such as 'Europe/Berlin'."
    raise UserError(f"there is no time zone {name!r}. {advice}")


def parse_local_time(text: str, now: float, zone: ZoneInfo) -> int:
    """As `parse_time`, but a date, or a time without an offset, is that of `zone`."""
    try:
        written = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        return parse_time(text, now)
    if written.year not in _YEARS:
        raise UserError(f"{text!r} is not in the years {_YEARS[0]} to {_YEARS[-1]}")
    if written.tzinfo is not None:
        return int(written.timestamp())
    if written.time() == time():
        return start_of_day(written.date(), zone)
    first, second = (written.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        raise UserError(
            f"clocks in {zone.key} skip or repeat {text!r}: write {first.isoformat()} "
            f"or {second.isoformat()}"
        )
    return int(first.timestamp())


def parse_local_range(
    since: str | None, until: str | None, now: float, zone: ZoneInfo
) -> tuple[int | None, int | None]:
    """`--since` and `--until` in a zone, against one reading of the clock."""
    first, last = (
        None if text is None else parse_local_time(text, now, zone) for text in (since, until)
    )
    if first is not None and last is not None and first > last:
        raise UserError("since is later than until, so nothing can match: swap them")
    return first, last
