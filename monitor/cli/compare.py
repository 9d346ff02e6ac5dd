import time
from typing import TYPE_CHECKING, Any

from typer import Context, Option

from monitor.cli import options
from monitor.cli.output import Figure, Format, in_percent, print_rows, remark
from monitor.printable import printable

if TYPE_CHECKING:
    from monitor.reports.comparison.stored import Answer

_TABLE_SEGMENTS = 10
_TABLE_COLUMNS = (
    *("monitor", "segment", "class", "prevalence", "against"),
    *("difference", "difference_lower", "difference_upper", "contribution"),
)
_SPLIT_COLUMNS = "from_rate", "from_mix", "finding"


def compare(
    context: Context,
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    monitor: options.MonitorOption = None,
    segment: str | None = Option(None, help="Compare this segment, such as region=eu, not all."),
    against: str | None = Option(None, help="Compare --segment against this other segment."),
    quantifier: str | None = Option(None, help="Use this quantifier, and not the first."),
    class_name: options.ClassOption = None,
    period: str | None = Option(
        None, help="day, week, month or quarter: the last whole one against the one before."
    ),
    since: options.SinceOption = None,
    until: options.UntilOption = None,
    against_since: str | None = Option(None, help="Where the other span begins."),
    against_until: str | None = Option(None, help="Where the other span ends."),
    timezone: options.TimezoneOption = "UTC",
    final_only: bool = Option(False, "--final", help="Only events before the watermark."),
    limit: int | None = Option(
        None,
        min=1,
        help=f"Only this many segments of each field. A table's default is {_TABLE_SEGMENTS}.",
    ),
    format: options.FormatOption = Format.TABLE,
) -> None:
    """Compare two spans or two segments, and say where the difference comes from.

    With no options, it compares the last whole week against the week before.
    """
    from monitor.reports.comparison.selection import largest
    from monitor.reports.comparison.stored import COLUMNS, TIMES, Question, compare_history
    from monitor.reports.reader import open_reader

    question = Question.parse(context.params, time.time())
    with open_reader(config) as reader:
        answer = compare_history(reader, question)
    if format is Format.TABLE:
        _print_table(answer, limit or _TABLE_SEGMENTS)
    else:
        rows = (row for each in answer.monitors for row in largest(each.comparison.rows, limit)[0])
        print_rows(rows, COLUMNS, format, times=TIMES)
        remark(*answer.remarks, *answer.sentences)


def _print_table(answer: "Answer", limit: int) -> None:
    """For a person: fewer rows and columns, and the sentence as part of the result."""
    from monitor.reports.comparison.selection import explain_table, split_cells, table_rows

    rows: list[dict[str, Any]] = []
    is_cut = False
    for each in answer.monitors:
        shown, left_out = table_rows(each.comparison, limit)
        for row, cells in zip(shown, split_cells(shown), strict=True):
            rows.append(row | {name: Figure(text) for name, text in cells.items()})
        is_cut |= left_out
    if rows:
        split = _SPLIT_COLUMNS if any(row["field"] for row in rows) else ()
        print_rows(map(in_percent, rows), [*_TABLE_COLUMNS, *split], Format.TABLE)
    remark(*answer.remarks, *explain_table(rows))
    if is_cut:
        remark("Not every segment is shown: raise --limit, choose a --class, or use --format csv.")
    for sentence in answer.sentences:
        print(printable(sentence))
