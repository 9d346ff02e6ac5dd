"""`prevmon alerts`."""

import time
from enum import StrEnum
from typing import Annotated

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    ConfigOption,
    Format,
    FormatOption,
    MonitorOption,
    SinceOption,
    UntilOption,
)

TABLE_ROWS = 50


class Kind(StrEnum):
    CHANGE = "change"
    THRESHOLD = "threshold"
    MISFIT = "misfit"
    STALE = "stale"
    REJECTS = "rejects"


def alerts(
    config: ConfigOption = DEFAULT_CONFIG,
    monitor: MonitorOption = None,
    segment: Annotated[str | None, typer.Option(help="Only this segment.")] = None,
    alert: Annotated[str | None, typer.Option(help="Only the rule of this name.")] = None,
    kind: Annotated[Kind | None, typer.Option(help="Only this kind.", case_sensitive=False)] = None,
    class_name: Annotated[str | None, typer.Option("--class", help="Only this class.")] = None,
    firing: Annotated[bool, typer.Option("--firing", help="Only what has not resolved.")] = False,
    since: SinceOption = None,
    until: UntilOption = None,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help=f"Only the newest rows. A table's default is {TABLE_ROWS}."
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show the alerts that fire or have fired, oldest first."""
    from monitor.cli.output import print_rows, remark
    from monitor.config.loading import load_config
    from monitor.reports import listing
    from monitor.store.alerts import COLUMNS, list_alerts
    from monitor.store.database import open_for_reading
    from monitor.store.history import Filter
    from monitor.times import parse_range

    first, last = parse_range(since, until, time.time())
    table = format is Format.TABLE
    settings = load_config(config)
    wanted = Filter(monitor, segment, class_name=class_name, since=first, until=last)
    shown = limit or (TABLE_ROWS if table else None)
    with open_for_reading(settings.database) as database, database.read() as connection:
        listing.check_filter(connection, wanted, settings.monitors)
        listing.check_alert_name(connection, alert, monitor, settings.monitors)
        rows = list_alerts(
            connection,
            monitor or [configured.name for configured in settings.monitors],
            firing,
            first,
            last,
            shown and shown + 1,
            segment=segment,
            alert=alert,
            kind=kind and kind.value,
            class_name=class_name,
        )
    if rows or not table:
        columns = [name for name in COLUMNS if not table or name not in ("id", "resolution")]
        print_rows(reversed(rows[:shown]), columns, format, times=("fired_at", "resolved_at"))
    if not rows:
        remark("No alert matches.")
    elif shown and len(rows) > shown:
        remark(f"These are the newest {shown}. --limit shows more.")
