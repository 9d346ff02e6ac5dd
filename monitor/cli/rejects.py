"""`prevmon rejects`."""

import time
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

TABLE_ROWS = 20
TABLE_TEXT = 100


def rejects(
    config: ConfigOption = DEFAULT_CONFIG,
    monitor: MonitorOption = None,
    source: Annotated[str | None, typer.Option(help="Only this source.")] = None,
    reason: Annotated[str | None, typer.Option(help="Only this reason.")] = None,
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
    """Show the records that were refused, and why. --since and --until go by arrival."""
    from monitor.cli.output import print_rows, remark
    from monitor.config.loading import load_config
    from monitor.reports.listing import list_rejects
    from monitor.store.database import open_for_reading
    from monitor.store.rejects import COLUMNS
    from monitor.times import parse_range

    first, last = parse_range(since, until, time.time())
    table = format is Format.TABLE
    settings = load_config(config)
    with open_for_reading(settings.database) as database:
        found = list_rejects(
            database,
            settings.monitors,
            monitor=monitor,
            source=source,
            reason=reason,
            since=first,
            until=last,
            limit=limit or (TABLE_ROWS if table else None),
        )
    for row in found.rows:
        if table and len(row["text"]) > TABLE_TEXT:
            row["text"] = row["text"][: TABLE_TEXT - 3] + "..."
    if found.rows or not table:
        print_rows(found.rows, COLUMNS, format, times=("received_at",))
    totals = ", ".join(f"{name} {total:,}" for name, total in sorted(found.totals.items()))
    if totals:
        remark(f"{len(found.rows):,} shown of {sum(found.totals.values()):,} in all: {totals}.")
    else:
        remark("No record was refused.")
