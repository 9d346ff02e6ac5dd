import time
from pathlib import Path
from typing import Any

from typer import Context, Option

from monitor.cli import options
from monitor.cli.output import Format, print_rows, remark

_TABLE_ROWS = 50  # about a screenful
_TABLE_COLUMNS = (
    *("monitor", "segment", "quantifier", "class", "window_end", "events"),
    *("prevalence", "lower", "upper", "naive", "fit", "final"),
)
_FIT_WORDS = {None: None, False: "ok", True: "FAILED"}


def history(
    context: Context,
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    segment: options.SegmentOption = None,
    quantifier: options.QuantifierOption = None,
    class_name: options.ClassOption = None,
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    final_only: bool = Option(False, "--final", help="Only final windows."),
    limit: int | None = options.limit_option(_TABLE_ROWS),
    format: options.FormatOption = Format.TABLE,
    plot: Path | None = Option(
        None, metavar="FILE", help="Draw a chart in this .png or .svg file."
    ),
) -> None:
    """Show stored estimates. --since and --until bound a window's end, inclusively."""
    from monitor.reports.history import history_rows, why_no_history
    from monitor.reports.reader import open_reader
    from monitor.store.filter import Filter
    from monitor.store.history import COLUMNS

    wanted = Filter.parse(context.params, time.time())
    with open_reader(config) as reader:
        if plot is not None:
            from monitor.reports.history_plot import plot_history

            remark(plot_history(reader, wanted, limit, plot))
        if format is not Format.TABLE:
            rows = history_rows(reader, wanted, limit)
            if not print_rows(rows, COLUMNS, format, times=("window_start", "window_end")):
                remark(why_no_history(reader, wanted))
        elif plot is None:
            if newest := list(history_rows(reader, wanted, limit or _TABLE_ROWS)):
                _print_table(newest, cut=limit is None and len(newest) == _TABLE_ROWS)
            else:
                remark(why_no_history(reader, wanted))


def _print_table(rows: list[dict[str, Any]], cut: bool) -> None:
    """For a person at a terminal: fewer columns, the fit in words, and what those mean."""
    from monitor.reports.history import explain_rows

    # A note is free text, so it comes last.
    columns = [*_TABLE_COLUMNS, "labels", "basis", "volume", "note"]
    unused = [name for name in ("labels", "note") if not any(row[name] for row in rows)]
    shown = [name for name in columns if name not in unused]
    print_rows(map(_for_table, rows), shown, Format.TABLE, times=("window_end",))
    remark(*explain_rows(rows))
    if cut:
        remark(
            f"These are the newest {len(rows)} rows. Narrow them with --segment, --class or "
            "--quantifier, raise --limit, or get all with --format csv."
        )


def _for_table(row: dict[str, Any]) -> dict[str, Any]:
    volume = row["volume"]
    if volume is not None and volume.is_integer():
        volume = int(volume)
    return {**row, "fit": _FIT_WORDS[row["fit_failed"]], "volume": volume}
