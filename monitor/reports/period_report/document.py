"""A report for people, as plain text in sections. Each format escapes and lays it out."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor import rates
from monitor.reports.calendar import Calendar, PeriodKind, format_local
from monitor.reports.period_report import answer, caveats
from monitor.reports.period_report.chart import Chart, chart
from monitor.reports.period_report.plain_words import in_plain_words
from monitor.reports.period_report.reading import LISTED_SEGMENTS, Overview, ReportReader
from monitor.store.history import Row
from monitor.windows.segments import ALL

_DETAILED_CLASSES = 12  # The others have one row each, for the period that the answer is about.
_ADJECTIVES = {
    PeriodKind.DAY: "Daily",
    PeriodKind.WEEK: "Weekly",
    PeriodKind.MONTH: "Monthly",
    PeriodKind.QUARTER: "Quarterly",
}


@dataclass(frozen=True, slots=True)
class Line:
    """A table's row. Each figure is a value and its interval, which may be empty."""

    name: str
    detail: str
    flags: list[str]
    rate: tuple[str, str]
    change: tuple[str, str]
    count: tuple[str, str]
    events: str
    basis: str
    length: float
    """The rate as a share of the highest end of an interval in the table."""


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    heading: str
    """Of the first column."""
    lines: list[Line]
    chart: Chart | None = None
    remark: str | None = None


@dataclass(frozen=True, slots=True)
class Section:
    """One monitor."""

    title: str
    answer: list[str]
    tables: list[Table]
    rests_on: list[str]
    caveats: list[str]


@dataclass(frozen=True, slots=True)
class Document:
    title: str
    sections: list[Section]
    remarks: list[str]
    footer: str


def document(reader: ReportReader) -> Document:
    calendar, zone = reader.request.calendar, reader.request.calendar.zone
    sections = [_section(overview, calendar) for overview in reader.overviews()]
    title = f"{_ADJECTIVES[calendar.kind]} report"
    weeks = " Weeks run from Monday to Sunday." if calendar.kind is PeriodKind.WEEK else ""
    return Document(
        f"{title}: {sections[0].title}" if len(sections) == 1 else title,
        sections,
        [caveats.in_zone(remark, zone) for remark in reader.remarks],
        f"Made by prevalence-monitor on {format_local(reader.request.now, zone)}. "
        f"Dates and times are those of {zone.key}.{weeks}",
    )


def largest_segments(overview: Overview, class_name: str) -> list[Row]:
    """Those with the highest estimated counts. Ranked by rate, small ones would lead by chance."""
    rows = overview.by_segment.get(class_name, [])
    ranked = sorted(rows, key=lambda row: (-(row["count"] or 0), -(row["events"] or 0)))
    return ranked[:LISTED_SEGMENTS]


def segments_left_out(overview: Overview) -> str | None:
    total = max(map(len, overview.by_segment.values()), default=0)
    if total <= LISTED_SEGMENTS:
        return None
    return f"These are the {LISTED_SEGMENTS} of {total:,} segments with the highest counts."


def all_caveats(
    overview: Overview,
    classes: Sequence[str],
    calendar: Calendar,
    wording: caveats.Wording = lambda note: [note],
) -> list[str]:
    """For the series of every class, and for the listed segments of these."""
    segments = ([row] for name in classes for row in largest_segments(overview, name))
    periods = [period.name for period in overview.periods]
    found = caveats.caveats([*overview.series.values(), *segments], periods, calendar.zone, wording)
    return [*found, *(caveats.in_zone(remark, calendar.zone) for remark in overview.remarks)]


def _section(overview: Overview, calendar: Calendar) -> Section:
    at, title = overview.periods.index(overview.headline), overview.headline.title
    latest = [rows[at] for rows in overview.series.values()]
    latest.sort(key=lambda row: -(row["prevalence"] or 0))
    detailed = [row["class"] for row in latest[:_DETAILED_CLASSES]]
    tables, shown = [], [row for rows in overview.series.values() for row in rows]
    if len(latest) > 1:
        remarks = ["An event can be in several classes, or in none."] * overview.multi_label
        if len(latest) > len(detailed):
            remarks.append(f"The {len(detailed)} largest follow in detail.")
        lines = _lines(latest, "class")
        tables.append(Table(f"Every class, {title}", "Class", lines, remark=" ".join(remarks)))
    is_weekly = calendar.kind is PeriodKind.WEEK
    days = {period.name: period.days for period in overview.periods if is_weekly}
    for name in detailed:
        rows, kind = overview.series[name], calendar.kind
        if len(rows) > 1 or len(latest) == 1:
            lines = _lines(rows[::-1], "period", days)
            tables.append(Table(f"Share of {name} by {kind}", kind.title(), lines, chart(rows)))
        if segments := largest_segments(overview, name):
            shown += segments
            remark = " ".join(filter(None, [segments_left_out(overview), _chance(segments)]))
            heading = f"Share of {name} by segment, {title}"
            tables.append(Table(heading, "Segment", _lines(segments, "segment"), remark=remark))
    segment = latest[0]["segment"]
    return Section(
        overview.monitor if segment == ALL else f"{overview.monitor}, {segment}",
        answer.answer(overview, calendar),
        tables,
        caveats.rests_on(shown),
        all_caveats(overview, detailed, calendar, in_plain_words),
    )


def _chance(segments: Sequence[Row]) -> str | None:
    if sum(row["change"] is not None for row in segments) < 2:
        return None
    return "Among several segments, one may seem to have changed by chance alone."


def _lines(rows: Sequence[Row], column: str, details: dict[str, str] | None = None) -> list[Line]:
    highest = max(row["upper"] or 0 for row in rows) or 1
    return [
        Line(
            row[column],
            (details or {}).get(row[column], ""),
            caveats.flags(row),
            _figure(*rates.percents(row["prevalence"], row["lower"], row["upper"])),
            _figure(*rates.signed_points(row["change"], row["change_lower"], row["change_upper"])),
            _figure(*answer.counts(row)),
            _events(row),
            caveats.basis_name(row),
            (row["prevalence"] or 0) / highest,
        )
        for row in rows
    ]


def _events(row: Row) -> str:
    """With weights, the count is of their total, and can exceed the events."""
    if row["events"] is None:
        return rates.UNKNOWN
    weight = f" (weight {row['volume']:,.0f})" if answer.is_weighted(row) else ""
    return f"{row['events']:,}{weight}"


def _figure(value: str, lower: str, upper: str) -> tuple[str, str]:
    return value, "" if value == rates.UNKNOWN else f"({lower} to {upper})"
