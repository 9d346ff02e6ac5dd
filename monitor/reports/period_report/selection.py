"""What a report is asked for, and which periods of a monitor that comes to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from monitor.engine.periods import PeriodReader
from monitor.engine.periods.extent import is_nearly_final
from monitor.errors import UserError
from monitor.reports.calendar import (
    Calendar,
    Period,
    PeriodKind,
    parse_kind,
    parse_local_range,
    parse_zone,
)
from monitor.store.filter import Filter
from monitor.times import format_duration, format_time

MAX_PERIODS = 4_000  # more than ten years of days

_SHORTEST_DAYS = {
    PeriodKind.DAY: 1,
    PeriodKind.WEEK: 7,
    PeriodKind.MONTH: 28,
    PeriodKind.QUARTER: 90,
}


@dataclass(frozen=True, slots=True)
class ReportRequest:
    calendar: Calendar
    wanted: Filter
    now: float
    limit: int | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any], now: float) -> Self:
        """From the options of the command or the request."""
        calendar = Calendar(parse_kind(options["period"]), parse_zone(options["timezone"]))
        since, until = parse_local_range(options["since"], options["until"], now, calendar.zone)
        names = Filter.parse({**options, "since": None, "until": None}, now)
        return cls(calendar, replace(names, since=since, until=until), now, options["limit"])


@dataclass(frozen=True, slots=True)
class Coverage:
    """The time in which a monitor has had events, whether or not their panes are still there."""

    first: int
    last: int
    """Strays do not count for these two."""
    earliest: int
    latest: int
    """All four are middles of panes, since a pane goes to the period that has most of it."""
    step: int
    watermark: int | None

    @classmethod
    def of(cls, parts: list[PeriodReader]) -> Self | None:
        if not (lives := [part.lifetime for part in parts if part.lifetime]):
            return None
        step, marks = parts[0].step, [part.watermark for part in parts]
        watermark = None if None in marks else min(mark for mark in marks if mark is not None)

        def middles(spans: list[tuple[int, int]]) -> tuple[int, int]:
            starts, ends = zip(*spans, strict=True)
            return min(starts) + (step - 1) // 2, max(ends) - step + (step - 1) // 2

        bulk, whole = middles([e.bulk for e in lives]), middles([e.whole for e in lives])
        return cls(*bulk, *whole, step, watermark)

    def is_final(self, period: Period) -> bool:
        """Whether the watermark has passed the period's last pane."""
        return self.watermark is not None and self._edge(period.end) <= self.watermark

    def is_over(self, period: Period, now: float) -> bool:
        """Whether it is final, or has ended and lacks only a sliver of that."""
        edges = self._edge(period.start), self._edge(period.end)
        nearly = period.end <= now and is_nearly_final(*edges, self.watermark)
        return nearly or self.is_final(period)

    def describe(self, monitor: str) -> str:
        start, end = (time - time % self.step for time in (self.first, self.last + self.step))
        return f"The events of {monitor!r} run from {format_time(start)} to {format_time(end)}."

    def _edge(self, time: int) -> int:
        return (time + self.step // 2) // self.step * self.step


def select_periods(
    request: ReportRequest, monitor: str, coverage: Coverage, newest: int | None
) -> tuple[list[Period], bool]:
    """All of them or only the `newest`, oldest first, and whether that left any out."""
    kind = request.calendar.kind
    if coverage.step > _SHORTEST_DAYS[kind] * 86_400:
        raise UserError(
            f"{monitor!r} stores its events in steps of {format_duration(coverage.step)}, which "
            f"is more than a {kind}: choose a longer period, or another monitor"
        )
    most = min(newest or MAX_PERIODS + 1, MAX_PERIODS + 1)
    found = list(islice(_newest_first(request, coverage), most + 1))
    if len(found[:most]) > MAX_PERIODS:
        raise UserError(
            f"that is more than the limit of {MAX_PERIODS:,} {kind}s: set `since` and `until`, "
            f"or choose a longer period. {coverage.describe(monitor)}"
        )
    return found[:most][::-1], len(found) > most


def has_stopped(request: ReportRequest, coverage: Coverage) -> bool:
    """Whether the report would run up to now, but a whole period has passed without events."""
    latest = request.calendar.last_whole(request.now)
    return request.wanted.until is None and latest.start > coverage.last


def left_out(
    request: ReportRequest, monitor: str, coverage: Coverage, periods: list[Period]
) -> list[str]:
    """Remarks, if a reader may expect periods that have no rows."""
    wanted, kind, events = request.wanted, request.calendar.kind, coverage.describe(monitor)
    first, last = map(request.calendar.containing, (coverage.first, coverage.last))
    early = wanted.since is None and coverage.earliest < first.start
    late = wanted.until is None and coverage.latest >= last.end
    outermost = [coverage.earliest] * early + [coverage.latest] * late
    remarks = [
        f"A few stray events, as far off as {format_time(time - time % coverage.step)}, "
        "are left out."
        for time in outermost
    ]
    if not periods:
        return [f"No {'final ' * wanted.final_only}{kind} matches. {events}", *remarks]
    sides = []
    if wanted.since is not None and wanted.since < first.start <= periods[0].start < first.end:
        sides.append("before")
    if has_stopped(request, coverage):
        sides.append("after")
    if sides:
        none = "no others" if remarks else "none"
        remarks.append(
            f"{events} The {kind}s {' and '.join(sides)} that have {none}, and are left out."
        )
    return remarks


def _newest_first(request: ReportRequest, coverage: Coverage) -> Iterator[Period]:
    """Only `since` leads back to strays, and only `until` past the last event, up to now."""
    since, until = request.wanted.since, request.wanted.until
    first = coverage.first if since is None else max(since, coverage.earliest)
    last = coverage.last
    if until is not None:
        last = min(until if until == since else until - 1, max(last, int(request.now)))
    period = request.calendar.containing(last)
    while period.end > first:
        if coverage.is_final(period) or not request.wanted.final_only:
            yield period
        period = request.calendar.before(period)
