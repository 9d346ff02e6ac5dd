"""Reading a report: every row for a program, or an overview of each monitor for a person."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from math import ceil

from monitor.engine.periods import PeriodReader, open_periods
from monitor.errors import UserError
from monitor.estimation.fitted_reference import FittedReference
from monitor.forking import can_fork
from monitor.progress import Progress, no_progress
from monitor.reports.calendar import Period
from monitor.reports.period_report.rows import PeriodRows
from monitor.reports.period_report.selection import (
    Coverage,
    ReportRequest,
    has_stopped,
    left_out,
    select_periods,
)
from monitor.reports.reader import Reader
from monitor.store import history
from monitor.store.history import Row, StoredMonitor
from monitor.windows.segments import ALL

LISTED_SEGMENTS = 10  # of each class, for a person
# An overview leaves its segments out past this many panes, which take a few seconds to read.
_BREAKDOWN_PANES = 500_000
_FORK_PERIODS, _FORK_PANES, _FORK_SETS = 4, 20_000, 100


@dataclass(frozen=True, slots=True)
class Limits:
    """Both are checked before any pane is read."""

    rows: int = 250_000
    """The estimates stay in memory until the last period is read."""
    panes: int | None = None


@dataclass(slots=True)
class Overview:
    """One monitor, as much as a person would read: one segment, and the first quantifier."""

    monitor: str
    multi_label: bool
    periods: list[Period]
    headline: Period
    """The newest that is over, or else the newest."""
    series: dict[str, list[Row]]
    """By class, a row for each period. Of two classes that exclude each other, only the second."""
    stopped: bool
    """Whether whole periods have passed since the last of these, without any event."""
    by_segment: dict[str, list[Row]] = field(default_factory=dict)
    """By class, the headline's row of each other segment that has events then."""
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Monitor:
    stored: StoredMonitor
    parts: list[PeriodReader]
    segments: list[str]
    """The wanted ones, in the history's order."""
    stored_segments: int
    coverage: Coverage

    def panes(self, seconds: int, segments: Sequence[str]) -> int:
        """At most. Any segment but `all` is estimated together with the others."""
        read = 1 if list(segments) == [ALL] else self.stored_segments
        return seconds // self.coverage.step * read * len(self.parts)


class ReportReader:
    """For one request. Raises UserError for a name that does not exist, or past a limit."""

    def __init__(
        self,
        reader: Reader,
        request: ReportRequest,
        limits: Limits,
        fitted: Sequence[FittedReference] = (),
        progress: Progress = no_progress,
    ) -> None:
        self.request, self._limits, self._progress = request, limits, progress
        self._database = reader.database
        self.remarks: list[str] = []
        """On what is left out of the rows, or why there are none."""
        self._monitors = list(self._open(reader, fitted))
        if not self._monitors and not self.remarks:
            self.remarks.append("No stored monitor matches. `prevmon monitors list` shows them.")

    def rows(self) -> Iterator[Row]:
        """In the history's order. Everything is read before this returns."""
        limit, plans = self.request.limit, []
        for monitor in self._monitors:
            width = len(monitor.segments) * len(self._classes(monitor))
            periods, _ = self._select(monitor, limit and ceil(limit / width))
            self.remarks += left_out(self.request, monitor.stored.name, monitor.coverage, periods)
            plans.append((monitor, periods, monitor.segments))
        self._check_size(plans)
        read = [(m, periods, self._read(m, periods, names)) for m, periods, names in plans]
        rows = (row for each in read for row in self._in_order(*each))
        if limit is None:
            return rows
        newest = heapq.nlargest(limit, enumerate(rows), key=lambda each: each[1]["window_end"])
        return (row for _, row in sorted(newest, key=lambda each: each[0]))

    def overviews(self, screenful: int | None = None) -> list[Overview]:
        """With `limit`, so many periods. Without it or `since`, about `screenful` rows."""
        plans = []
        for monitor in self._monitors:
            newest, is_cut = self.request.limit, False
            if screenful and not newest and self.request.wanted.since is None:
                newest, is_cut = max(screenful // len(self._main_classes(monitor)), 2), True
            periods, more = self._select(monitor, newest)
            remarks = left_out(self.request, monitor.stored.name, monitor.coverage, periods)
            if more and is_cut:
                kind = self.request.calendar.kind
                remarks.append(f"These are the newest {len(periods)} {kind}s. --since shows more.")
            if periods:
                plans.append((monitor, periods, remarks))
            else:
                self.remarks += remarks
        self._check_size([(each, periods, each.segments[:1]) for each, periods, _ in plans])
        return [overview for plan in plans if (overview := self._overview(*plan, screenful))]

    def _open(self, reader: Reader, fitted: Sequence[FittedReference]) -> Iterator[_Monitor]:
        wanted, found = self.request.wanted, []
        with reader.checked(wanted) as connection:
            for stored in history.stored_monitors(connection, wanted.monitor):
                # Segments are the same for every class, but for those that were added later.
                ids = [part.id for part in stored.parts or (stored,)]
                names = {name for each in ids for name in history.segment_ids(connection, each)}
                found.append((stored, names))
        for stored, names in found:
            if wanted.segment not in (None, ALL, *names):
                continue
            if wanted.class_name not in (None, *stored.classes):
                continue
            parts = open_periods(reader.database, stored.name, fitted) if names else []
            if stored.parts:
                parts = [p for p in parts if wanted.class_name in (None, p.monitor.classes[1])]
            if coverage := Coverage.of(parts):
                ordered = [wanted.segment] if wanted.segment else [ALL, *sorted(names - {ALL})]
                yield _Monitor(stored, parts, ordered, len(names), coverage)
            else:
                self.remarks.append(
                    f"{stored.name!r} has no events yet. `prevmon rejects` shows whether any "
                    "were refused."
                )

    def _select(self, monitor: _Monitor, newest: int | None) -> tuple[list[Period], bool]:
        return select_periods(self.request, monitor.stored.name, monitor.coverage, newest)

    def _classes(self, monitor: _Monitor) -> list[tuple[int, int]]:
        """The wanted ones: the index of each in `parts`, and among that part's classes."""
        return [
            (number, index)
            for number, part in enumerate(monitor.parts)
            for index, name in enumerate(part.monitor.classes)
            if self.request.wanted.class_name in (None, name)
            and (index or not part.monitor.is_one_class)
        ]

    def _main_classes(self, monitor: _Monitor) -> list[tuple[int, int]]:
        classes = self._classes(monitor)
        return classes[1:] if classes == [(0, 0), (0, 1)] else classes

    def _check_size(self, plans: Sequence[tuple[_Monitor, list[Period], list[str]]]) -> None:
        rows = panes = 0
        for monitor, periods, segments in plans:
            if periods:
                names = (
                    1 if self.request.wanted.quantifier else len(monitor.parts[0].reference.names)
                )
                rows += len(periods) * len(segments) * len(self._classes(monitor)) * names
                panes += monitor.panes(self._seconds(monitor, periods), segments)
        for count, limit, what in (
            (rows, self._limits.rows, "rows"),
            (panes, self._limits.panes, "panes to read"),
        ):
            if limit is not None and count > limit:
                raise UserError(
                    f"this report has up to {count:,} {what}, and the limit is {limit:,}: "
                    "choose the segment 'all', one monitor, or a shorter time"
                )

    def _seconds(self, monitor: _Monitor, periods: Sequence[Period]) -> int:
        """How much time with events the periods and the one before them cover."""
        start = max(self.request.calendar.before(periods[0]).start, monitor.coverage.first)
        return max(min(periods[-1].end, monitor.coverage.last) - start, 0)

    def _is_long(self, monitor: _Monitor, periods: list[Period], segments: list[str]) -> bool:
        """Whether a second process saves more than it costs: it too reads what comes before."""
        panes = monitor.panes(self._seconds(monitor, periods), segments) // len(monitor.parts)
        estimates = len(periods) * len(segments)
        return len(periods) >= _FORK_PERIODS and (panes >= _FORK_PANES or estimates >= _FORK_SETS)

    def _read(
        self,
        monitor: _Monitor,
        periods: list[Period],
        segments: list[str],
        first_only: bool = False,
    ) -> list[PeriodRows]:
        found: list[PeriodRows] = []
        for part in monitor.parts if periods else ():
            default = part.reference.names[0] if first_only else None
            quantifier = self.request.wanted.quantifier or default
            rows = PeriodRows(part, segments, quantifier, self.request.now)
            read = rows.read
            if self._is_long(monitor, periods, segments) and can_fork():
                self._database.disconnect()
                read = rows.read_with_fork
            reading = read(self.request.calendar.before(periods[0]), periods)
            for done, period in enumerate(reading, len(found) * len(periods) + 1):
                share = done / len(periods) / len(monitor.parts)
                self._progress(f"Reading {monitor.stored.name}", share, period.name)
            found.append(rows)
        if found and not any(rows.quantifiers for rows in found):
            name, quantifier = monitor.stored.name, self.request.wanted.quantifier
            self.remarks.append(f"{name!r} had no quantifier {quantifier!r} in that time.")
        return found

    def _in_order(
        self, monitor: _Monitor, periods: list[Period], read: list[PeriodRows]
    ) -> Iterator[Row]:
        classes = self._classes(monitor)
        names = sorted({name for rows in read for name in rows.quantifiers})
        for segment in monitor.segments:
            for at in range(len(periods)):
                for name in names:
                    yield from (read[part].row(segment, at, name, index) for part, index in classes)

    def _overview(
        self, monitor: _Monitor, periods: list[Period], remarks: list[str], screenful: int | None
    ) -> Overview | None:
        main, *others = monitor.segments
        read = self._read(monitor, periods, [main], first_only=True)
        if not all(rows.quantifiers for rows in read):
            return None
        over = (each for each in periods[::-1] if monitor.coverage.is_over(each, self.request.now))
        overview = Overview(
            monitor.stored.name,
            bool(monitor.stored.parts),
            periods,
            next(over, periods[-1]),
            self._by_class(monitor, read, [(main, at) for at in range(len(periods))]),
            has_stopped(self.request, monitor.coverage),
            remarks=remarks,
        )
        listed = len(overview.series) * min(len(others), LISTED_SEGMENTS)
        if screenful and listed > screenful // 2:
            overview.remarks.append("With --class, the table has that class's largest segments.")
        elif monitor.panes(self._seconds(monitor, [overview.headline]), others) > _BREAKDOWN_PANES:
            overview.remarks.append(
                f"The {len(others):,} segments are left out, as they take long to read. "
                "--segment shows one, and --format csv gives all."
            )
        elif others:
            read = self._read(monitor, [overview.headline], others, first_only=True)
            found = self._by_class(monitor, read, [(name, 0) for name in others])
            for name, rows in found.items():
                overview.by_segment[name] = [row for row in rows if row["events"] != 0]
        return overview

    def _by_class(
        self, monitor: _Monitor, read: list[PeriodRows], cells: list[tuple[str, int]]
    ) -> dict[str, list[Row]]:
        return {
            monitor.parts[part].monitor.classes[index]: [
                read[part].row(*cell, quantifier, index)
                for quantifier in islice(read[part].quantifiers, 1)
                for cell in cells
            ]
            for part, index in self._main_classes(monitor)
        }
