"""`prevmon history`."""

import time
from pathlib import Path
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


def history(
    config: ConfigOption = DEFAULT_CONFIG,
    monitor: MonitorOption = None,
    segment: Annotated[
        str | None, typer.Option(help="Only this segment: all, or a name such as region=eu.")
    ] = None,
    quantifier: Annotated[str | None, typer.Option(help="Only this quantifier.")] = None,
    class_name: Annotated[str | None, typer.Option("--class", help="Only this class.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    final: Annotated[bool, typer.Option("--final", help="Only final windows.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, max=10**9, help=f"Only the newest rows. A table's default is {TABLE_ROWS}."
        ),
    ] = None,
    format: FormatOption = Format.TABLE,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw a chart in this .png or .svg file.")
    ] = None,
) -> None:
    """Show stored estimates. --since and --until bound a window's end, inclusively."""
    from monitor.cli.history_table import print_history_table
    from monitor.cli.output import print_rows, remark
    from monitor.config.loading import load_config
    from monitor.reports import listing
    from monitor.store.database import open_for_reading
    from monitor.store.history import COLUMNS, Filter
    from monitor.times import parse_range

    first, last = parse_range(since, until, time.time())
    wanted = Filter(monitor, segment, quantifier, class_name, first, last, final)
    settings = load_config(config)
    with open_for_reading(settings.database) as database:
        if plot is not None:
            from monitor.reports.history_plot import plot_history

            remark(plot_history(database, wanted, settings.monitors, limit, plot))
            if format is Format.TABLE:
                return
        if format is Format.TABLE:
            rows = list(
                listing.history_rows(database, wanted, settings.monitors, limit or TABLE_ROWS)
            )
            print_history_table(rows, cut=limit is None and len(rows) == TABLE_ROWS)
            shown = len(rows)
        else:
            stream = listing.history_rows(database, wanted, settings.monitors, limit)
            shown = print_rows(stream, COLUMNS, format, times=("window_start", "window_end"))
        if not shown:
            remark(listing.why_no_history(database, wanted))
