"""What commands give back: rows on standard output, remarks and progress on standard error."""

import csv
import math
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

import orjson

from monitor import rates
from monitor.printable import printable
from monitor.progress import Progress, no_progress
from monitor.times import format_time

INTERRUPTED = 130  # The shell's status after Ctrl-C, so that a script does not go on as usual.

_REDRAW_SECONDS = 0.1
_SMALLEST_DECIMAL = 0.0001  # with four decimals, a smaller number could read as zero
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.]*$))")

# Columns that are written together, how, and with which unit.
_RATE_COLUMNS: tuple[tuple[tuple[str, ...], Callable[..., Any], str], ...] = (
    (("prevalence", "lower", "upper"), rates.percents, ""),
    (("difference", "difference_lower", "difference_upper"), rates.signed_points, "pt"),
    (("naive",), rates.percent, ""),
    (("against",), rates.percent, ""),
)


class Figure(str):
    """A number that is written out already. A table aligns it as a number."""


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def print_rows(
    rows: Iterable[Mapping[str, Any]],
    columns: Sequence[str],
    format: Format,
    times: Collection[str] = (),
) -> int:
    """Print the named columns and return the number of rows. CSV and JSON are streamed.

    `times` names the columns that hold epoch seconds. None and NaN are unknown values.
    """
    printers = {Format.TABLE: _print_table, Format.CSV: _print_csv, Format.JSON: _print_json}
    count = 0

    def values() -> Iterator[list[Any]]:
        nonlocal count
        time_indexes = [index for index, column in enumerate(columns) if column in times]
        for row in rows:
            cells = [_plain(row[column]) for column in columns]
            for index in time_indexes:
                cells[index] = None if cells[index] is None else format_time(cells[index])
            count += 1
            yield cells

    printers[format](values(), columns)
    sys.stdout.flush()
    return count


def in_percent(row: Mapping[str, Any]) -> dict[str, Any]:
    """For a table: the row with its rates as percentages, and their differences in points."""
    cells = dict(row)
    for names, write, unit in _RATE_COLUMNS:
        if isinstance(row.get(names[0]), float):
            texts = write(*map(row.get, names))
            for name, text in zip(names, [texts] if len(names) == 1 else texts, strict=True):
                cells[name] = None if text == rates.UNKNOWN else Figure(text + unit)
    return cells


def remark(*lines: str) -> None:
    """Lines for the person, on standard error, so that they never mix with the data."""
    for line in lines:
        print(printable(line), file=sys.stderr)


@contextmanager
def progress_bar(ticking: bool = True) -> Iterator[Progress]:
    """A callback that draws a bar, if standard error is a terminal, until the block ends.

    Unless it is `ticking`, it has no thread, and moves only when it is called.
    """
    if not sys.stderr.isatty():
        yield no_progress
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[detail]}", markup=False),
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=ticking,
        redirect_stdout=False,
    ) as bar:
        drawn_at = 0.0

        def show(step: str, share: float | None, detail: str) -> None:
            nonlocal drawn_at
            if bar.tasks and bar.tasks[0].description != step:
                bar.remove_task(bar.task_ids[0])
            if not bar.tasks:
                bar.add_task(step, total=None if share is None else 1.0, detail=detail)
            bar.update(bar.task_ids[0], completed=share, detail=detail)
            if not ticking and bar.get_time() > drawn_at + _REDRAW_SECONDS:
                bar.refresh()
                drawn_at = bar.get_time()

        yield show


def _plain(value: Any) -> Any:
    """A Python value, with None for NaN and infinity."""
    if hasattr(value, "item"):  # a NumPy scalar
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _print_json(rows: Iterable[list[Any]], columns: Sequence[str]) -> None:
    separator = "\n"
    sys.stdout.write("[")
    for row in rows:
        sys.stdout.write(separator + orjson.dumps(dict(zip(columns, row, strict=True))).decode())
        separator = ",\n"
    sys.stdout.write("]\n" if separator == "\n" else "\n]\n")


def _print_csv(rows: Iterable[list[Any]], columns: Sequence[str]) -> None:
    on_terminal = sys.stdout.isatty()

    def cell(value: Any) -> Any:
        if isinstance(value, bool):
            return "true" if value else "false"
        if not isinstance(value, str):
            return value
        text = printable(value) if on_terminal else value
        # A spreadsheet would run this text as a formula.
        return f"'{text}" if _FORMULA.match(text) else text

    writer = csv.writer(sys.stdout, lineterminator="\n")
    # The writer above leaves a carriage return unquoted, and readers end the row there.
    quoting_writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    for row in rows:
        cells = [cell(value) for value in row]
        has_return = any(isinstance(value, str) and "\r" in value for value in cells)
        (quoting_writer if has_return else writer).writerow(cells)


def _print_table(rows: Iterable[list[Any]], columns: Sequence[str]) -> None:
    """Aligned and never cut to the terminal's width, so that no digit or name is lost."""
    import tabulate

    tabulate.MIN_PADDING = 0  # or each column is two spaces wider than its header
    body = list(rows)
    numbers = int, float, Figure
    numeric = [any(type(row[at]) in numbers for row in body) for at in range(len(columns))]
    table = tabulate.tabulate(
        [[_table_cell(value) for value in row] for row in body],
        list(columns),
        colalign=["right" if is_numeric else "left" for is_numeric in numeric],
        disable_numparse=True,  # a class named "1e5" is text
        preserve_whitespace=True,
    )
    print(table)


def _table_cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < _SMALLEST_DECIMAL else f"{value:.4f}"
    return printable(str(value))
