import time

from typer import Context, Option

from monitor.cli import options
from monitor.cli.output import Format, print_rows, remark

_TABLE_ROWS = 20  # fewer than other tables, since a terminal folds each of these long lines
_TABLE_TEXT = 100  # characters of a record: enough to recognise it


def rejects(
    context: Context,
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    source: str | None = Option(None, help="Only this source."),
    reason: str | None = Option(None, help="Only this reason."),
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    limit: int | None = options.limit_option(_TABLE_ROWS),
    format: options.FormatOption = Format.TABLE,
) -> None:
    """Show the records that were refused, and why. --since and --until go by arrival."""
    from monitor.reports.reader import open_reader
    from monitor.reports.rejects import newest_rejects
    from monitor.store.filter import Filter
    from monitor.store.rejects import COLUMNS

    wanted = Filter.parse(context.params, time.time())
    table = format is Format.TABLE
    with open_reader(config) as reader:
        rows, totals = newest_rejects(reader, wanted, limit or (_TABLE_ROWS if table else None))
    for row in rows:
        if table and len(row["text"]) > _TABLE_TEXT:
            row["text"] = row["text"][: _TABLE_TEXT - 3] + "..."
    if rows or not table:
        print_rows(rows, COLUMNS, format, times=("received_at",))
    if totals:
        by_reason = ", ".join(f"{name} {total:,}" for name, total in sorted(totals.items()))
        remark(f"{len(rows):,} shown of {totals.total():,} in all: {by_reason}.")
    else:
        remark("No record was refused.")
