import sys
import time
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from typer import Context, Option

from monitor import rates
from monitor.cli import options
from monitor.cli.output import Figure, Format, in_percent, print_rows, progress_bar, remark
from monitor.reports.calendar import Calendar, PeriodKind

if TYPE_CHECKING:
    from monitor.reports.period_report.reading import Overview

_TABLE_ROWS = 60  # a year of weeks
_TABLE_COLUMNS = (
    *("monitor", "segment", "quantifier", "class", "period", "events", "volume"),
    *("prevalence", "lower", "upper", "count", "count_interval"),
    *("change", "change_interval", "basis", "caveat"),
)


class ReportFormat(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


def report(
    context: Context,
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    period: PeriodKind = Option(PeriodKind.WEEK, case_sensitive=False, help="Weeks are ISO weeks."),
    timezone: options.TimezoneOption = "UTC",
    monitor: options.MonitorOption = None,
    segment: options.SegmentOption = None,
    quantifier: options.QuantifierOption = None,
    class_name: options.ClassOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    final_only: bool = Option(False, "--final", help="Only periods that are over."),
    limit: int | None = Option(
        None,
        min=1,
        max=options.MAX_LIMIT,
        help="Only the newest rows of CSV and JSON, or the newest periods of other formats.",
    ),
    format: ReportFormat = Option(
        ReportFormat.TABLE,
        case_sensitive=False,
        help="CSV and JSON have every series. The others give an overview.",
    ),
) -> None:
    """Estimate each day, week, month or quarter, and its change from the one before."""
    from monitor.reports.period_report.reading import Limits, ReportReader
    from monitor.reports.period_report.rows import COLUMNS
    from monitor.reports.period_report.selection import ReportRequest
    from monitor.reports.reader import open_reader

    request = ReportRequest.parse(context.params, time.time())
    # A long report forks, which it cannot beside the bar's thread.
    with open_reader(config) as reader, progress_bar(ticking=False) as progress:
        reading = ReportReader(reader, request, Limits(), progress=progress)
        if format is ReportFormat.TABLE:
            overviews = reading.overviews(_TABLE_ROWS)
        elif format in (ReportFormat.CSV, ReportFormat.JSON):
            rows = reading.rows()
        else:
            from monitor.reports.period_report.document import document
            from monitor.reports.period_report.rendering import as_html, as_markdown

            text = (as_html if format is ReportFormat.HTML else as_markdown)(document(reading))
    if format is ReportFormat.TABLE:
        _print_table(overviews, request.calendar)
    elif format in (ReportFormat.CSV, ReportFormat.JSON):
        print_rows(rows, COLUMNS, Format(format), times=("window_start", "window_end"))
    else:
        sys.stdout.write(text)
        sys.stdout.flush()
    remark(*reading.remarks)


def _print_table(overviews: list["Overview"], calendar: Calendar) -> None:
    """For a person at a terminal: the series, the largest segments, and then the words."""
    from monitor.reports.period_report.answer import answer, is_weighted
    from monitor.reports.period_report.document import (
        all_caveats,
        largest_segments,
        segments_left_out,
    )

    rows: list[dict[str, Any]] = []
    lines: list[str] = []
    for overview in overviews:
        for name, series in overview.series.items():
            rows += map(_for_table, [*series, *largest_segments(overview, name)])
        lines += ["", " ".join(answer(overview, calendar))]
        lines += all_caveats(overview, list(overview.series), calendar)
        lines += filter(None, [segments_left_out(overview)])
    if rows:
        # The sentences name the monitor, and the table is wide enough without what never varies.
        same = [n for n in ("monitor", "quantifier") if len({row[n] for row in rows}) == 1]
        same += [] if any(map(is_weighted, rows)) else ["volume"]
        print_rows(rows, [name for name in _TABLE_COLUMNS if name not in same], Format.TABLE)
        rest = "--format csv has every segment, quantifier and class."
        remark(*lines, f"Periods are those of {calendar.zone.key}. {rest}")


def _for_table(row: dict[str, Any]) -> dict[str, Any]:
    from monitor.reports.period_report.answer import counts
    from monitor.reports.period_report.caveats import flags

    change = rates.signed_points(row["change"], row["change_lower"], row["change_upper"])
    cells: dict[str, Any] = {"caveat": ", ".join(flags(row))}
    cells["volume"] = None if row["volume"] is None else round(row["volume"])
    for name, (value, lower, upper), unit in (("count", counts(row), ""), ("change", change, "pt")):
        is_known = row[name] is not None
        cells[name] = Figure(value + unit) if is_known else None
        cells[f"{name}_interval"] = Figure(f"{lower} to {upper}") if is_known else None
    return in_percent(row) | cells
