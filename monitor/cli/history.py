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
    quantifier: str | None = Option(None, help="Only this quantifier."),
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
    optional = [name for name in ("labels", "note") if any(row[name] for row in rows)]
    worded = ({**row, "fit": _FIT_WORDS[row["fit_failed"]]} for row in rows)
    print_rows(worded, [*_TABLE_COLUMNS, *optional], Format.TABLE, times=("window_end",))
    if any(row["fit_failed"] for row in rows):
        remark(
            "FAILED: the scores are no mixture of the reference's classes, so a label-free "
            "estimate may be far off. Renew the reference, or see `prevmon audit`."
        )
    if any(row["fit_failed"] is None and row["prevalence"] is not None for row in rows):
        remark("Where an estimate has - under fit, no fit check was possible.")
    if cut:
        remark(
            f"These are the newest {len(rows)} rows. Narrow them with --segment, --class or "
            "--quantifier, raise --limit, or get all with --format csv."
        )
