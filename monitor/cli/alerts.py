import time
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from typer import Context, Option

from monitor.alerts.rules.registry import RULES
from monitor.cli import options
from monitor.cli.output import Format, print_rows, remark

_TABLE_ROWS = 50  # about a screenful
Kind = StrEnum("Kind", list(RULES))  # type: ignore[misc]


def alerts(
    context: Context,
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    segment: options.SegmentOption = None,
    alert: str | None = Option(None, help="Only the rule of this name."),
    kind: Kind | None = Option(None, help="Only this kind.", case_sensitive=False),
    class_name: options.ClassOption = None,
    firing_only: bool = Option(False, "--firing", help="Only what has not resolved."),
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    limit: int | None = options.limit_option(_TABLE_ROWS),
    format: options.FormatOption = Format.TABLE,
) -> None:
    """Show the alerts that fire or have fired, oldest first."""
    from monitor.reports.alerts import newest_alerts
    from monitor.reports.reader import open_reader
    from monitor.store.filter import Filter

    wanted = Filter.parse(context.params, time.time())
    table = format is Format.TABLE
    limit = limit or (_TABLE_ROWS if table else None)
    with open_reader(config) as reader:
        rows, more = newest_alerts(reader, wanted, limit, removed_monitors=False)
    print_alerts(rows[::-1], format)
    if not rows:
        remark("No alert matches.")
    if more:
        remark(f"These are the newest {limit}. --limit shows more.")


def print_alerts(rows: Sequence[Mapping[str, Any]], format: Format) -> None:
    from monitor.store.alerts import COLUMNS

    table = format is Format.TABLE
    if rows or not table:
        columns = [name for name in COLUMNS if not table or name not in ("id", "resolution")]
        print_rows(rows, columns, format, times=("fired_at", "resolved_at"))
