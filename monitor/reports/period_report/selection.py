"""What a report is asked for, and which periods of a monitor that comes to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Self

from monitor.engine.periods import PeriodReader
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
    """Both are middles of panes, since a pane goes to the period that has most of it."""
    step: int
    watermark: int | None

    @classmethod
    def of(cls, parts: list[PeriodReader], window_ends: list[int]) -> Self | None:
        """`window_ends` are the first and the last of the history, which outlives the panes."""
        step, starts = parts[0].step, []
        for first, end in filter(None, (part.stored for part in parts)):
            starts += [first, end - step]
        if window_ends:
            # The first window ends with the first pane. Sliding ones go on after the last.
            starts += [end - step for end in (window_ends[:1] if starts else window_ends)]
        if not starts:
            return None
        middle, marks = (step - 1) // 2, [part.watermark for part in parts]
        watermark = None if None in marks else min(mark for mark in marks if mark is not None)
        return cls(min(starts) + middle, max(starts) + middle, step, watermark)

    def is_final(self, period: Period) -> bool:
        """Whether the watermark has passed the period's last pane."""
        end = (period.end + self.step // 2) // self.step * self.step
        return self.watermark is not None and end <= self.watermark

    def describe(self, monitor: str) -> str:
        start, end = (time - time % self.step for time in (self.first, self.last + self.step))
        return f"The events of {monitor!r} run from {format_time(start)} to {format_time(end)}."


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
    """A remark, if a reader may expect periods that have no rows."""
    wanted, kind, events = request.wanted, request.calendar.kind, coverage.describe(monitor)
    if not periods:
        return [f"No {'final ' * wanted.final_only}{kind} matches. {events}"]
    first, sides = request.calendar.containing(coverage.first), []
    if wanted.since is not None and wanted.since < first.start:
        sides.append("before")
    if has_stopped(request, coverage):
        sides.append("after")
    if not sides:
        return []
    return [f"{events} The {kind}s {' and '.join(sides)} that have none, and are left out."]


def _newest_first(request: ReportRequest, coverage: Coverage) -> Iterator[Period]:
    """None is before the first event. Only `until` leads past the last, and at most up to now."""
    since, until = request.wanted.since, request.wanted.until
    first = coverage.first if since is None else max(since, coverage.first)
    last = coverage.last
    if until is not None:
        last = min(until if until == since else until - 1, max(last, int(request.now)))
    period = request.calendar.containing(last)
    while period.end > first:
        if coverage.is_final(period) or not request.wanted.final_only:
            yield period
        period = request.calendar.before(period)
