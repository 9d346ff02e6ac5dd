"""From what a person asked for to the two spans of time that a comparison reads."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

from monitor.errors import UserError
from monitor.reports.calendar import (
    Calendar,
    Period,
    PeriodKind,
    format_local,
    parse_kind,
    parse_local_time,
    parse_zone,
    start_of_day,
)
from monitor.times import format_time

# Sparse events may stop this part of a period before its end, and it still counts as whole.
_QUIET_END = 0.02

Bounds = tuple[int | None, int | None]
_OPEN: Bounds = None, None


@dataclass(frozen=True, slots=True)
class Span:
    """The instants from `start` up to, but without, `end`."""

    start: int
    end: int
    title: str | None = None  # That of a calendar period.

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end

    def name(self, zone: ZoneInfo) -> str:
        """For a sentence, after "in"."""
        if self.title:
            return self.title
        first, last = (datetime.fromtimestamp(at, zone).date() for at in (self.start, self.end - 1))
        if not _is_whole_days(self.start, self.end, zone):
            edges = format_local(self.start, zone), format_local(self.end, zone)
            return f"the span {edges[0]} to {edges[1]}"
        return f"the day of {first}" if first == last else f"the days {first} to {last}"

    def __str__(self) -> str:
        return f"{format_time(self.start)} to {format_time(self.end)}"


@dataclass(frozen=True, slots=True)
class WantedSpans:
    """The options that say when. Those that are left out depend on a monitor's events."""

    own: Bounds
    against: Bounds
    kind: PeriodKind | None
    zone: ZoneInfo
    now: int

    @classmethod
    def parse(
        cls,
        own: tuple[str | None, str | None],
        against: tuple[str | None, str | None],
        period: str | None,
        timezone: str | None,
        now: float,
    ) -> Self:
        """`own` and `against` are the texts of a since and an until."""
        zone, kind = parse_zone(timezone), None if period is None else parse_kind(period)
        bounds = []
        for side, texts in (("", own), ("the other side's ", against)):
            since, until = (None if t is None else parse_local_time(t, now, zone) for t in texts)
            if since is not None and until is not None and since >= until:
                raise UserError(
                    f"{side}since must be earlier than until, which the span leaves out"
                )
            if kind and None not in (since, until):
                raise UserError(
                    f"a {kind} is chosen by since, which lies in it, or by until, by which it has "
                    "ended: give only one of them, or leave out the period"
                )
            bounds.append((since, until))
        return cls(bounds[0], bounds[1], kind, zone, int(now))

    @property
    def is_all_history(self) -> bool:
        """Whether nothing says when."""
        return self.kind is None and self.own == self.against == _OPEN

    def resolve(
        self, stored: tuple[int, int], of_segments: bool, final: bool = False
    ) -> tuple[Span, Span, list[str]]:
        """The two spans for events in the `stored` range, and remarks on how they were chosen.

        Two segments share a span, unless the other side has its own. `final` says that the range
        ends at the watermark.
        """
        shared = of_segments and self.against == _OPEN
        events = "final events" if final else "events"
        if self.is_all_history and not shared:
            return replace(self, kind=PeriodKind.WEEK).resolve(stored, of_segments, final)
        if self.kind is not None:
            return self._periods(Calendar(self.kind, self.zone), stored, shared, events)
        (since, until), remarks = self.own, []
        if since is None and not shared:
            raise UserError("give since, which is where the span begins, or a period such as week")
        if since is None:
            since = stored[0] if until is None else min(stored[0], until - 1)
        if until is None:
            until = stored[1] if since < stored[1] else max(self.now, since + 1)
            if not shared and stored[1] == until < self.now - _QUIET_END * (until - since):
                remarks.append(f"The span ends where the {events} do, at {format_time(until)}.")
        span = Span(since, until)
        return span, span if shared else self._other(span), remarks

    def _other(self, span: Span) -> Span:
        """By default it is as long as `span`, and ends where that begins."""
        since, until = self.against
        if since is not None:
            return Span(since, self._moved(since, span, 1) if until is None else until)
        until = span.start if until is None else until
        return Span(self._moved(until, span, -1), until)

    def _moved(self, instant: int, span: Span, way: int) -> int:
        """By the span's length: in days where it has whole ones, as clocks change."""
        zone = self.zone
        try:
            moved = instant + way * (span.end - span.start)
            datetime.fromtimestamp(moved, zone)
            if _is_whole_days(span.start, span.end, zone) and _is_whole_days(
                instant, instant, zone
            ):
                day, first, last = (
                    datetime.fromtimestamp(at, zone).date()
                    for at in (instant, span.start, span.end)
                )
                return start_of_day(day + way * (last - first), zone)
        except (ValueError, OverflowError):
            raise UserError(f"the span {span} is too long to have another beside it") from None
        return moved

    def _periods(
        self, calendar: Calendar, stored: tuple[int, int], shared: bool, events: str
    ) -> tuple[Span, Span, list[str]]:
        period, remarks, end = _chosen(calendar, self.own), [], stored[1]
        if period is None:
            period, last = calendar.last_whole(self.now), calendar.containing(end - 1)
            if end < last.end - _QUIET_END * (last.end - last.start):
                last = calendar.before(last)
            if min(last.end, period.end) <= stored[0]:
                remarks.append(
                    f"No {calendar.kind} with {events} has ended: choose a shorter period."
                )
            elif last.start < period.start:
                remarks.append(
                    f"The {events} end at {format_time(end)}, so this is their last whole "
                    f"{calendar.kind}. By the clock it would be {period.title}."
                )
            period = min(period, last, key=lambda each: each.start)
        other = period if shared else _chosen(calendar, self.against) or calendar.before(period)
        prefix = "the day of " if calendar.kind is PeriodKind.DAY else ""
        own, against = (Span(each.start, each.end, prefix + each.title) for each in (period, other))
        return own, against, remarks


def _chosen(calendar: Calendar, bounds: Bounds) -> Period | None:
    since, until = bounds
    if since is not None:
        return calendar.containing(since)
    return None if until is None else calendar.last_whole(until)


def _is_whole_days(start: int, end: int, zone: ZoneInfo) -> bool:
    days = ((at, datetime.fromtimestamp(at, zone).date()) for at in (start, end))
    return all(at == start_of_day(day, zone) for at, day in days)
