"""History for a person at a terminal: fewer columns, and the fit in words."""

from collections.abc import Sequence

from monitor.cli.options import Format
from monitor.cli.output import Row, print_rows, remark

_COLUMNS = (
    *("monitor", "segment", "quantifier", "class", "window_end", "events"),
    *("prevalence", "lower", "upper", "naive", "fit", "final"),
)
_FIT = {None: None, False: "ok", True: "FAILED"}


def print_history_table(rows: Sequence[Row], cut: bool) -> None:
    if not rows:
        return
    columns = [*_COLUMNS, *(name for name in ("labels", "note") if any(row[name] for row in rows))]
    worded = ({**row, "fit": _FIT[row["fit_failed"]]} for row in rows)
    print_rows(worded, columns, Format.TABLE, times=("window_end",))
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
