"""Finding a table's header: its row, its separator and its quote."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from monitor.errors import UserError
from monitor.events.batch import TableDialect
from monitor.events.columns import matching, name_key
from monitor.events.rejects import shown

MAX_HEADER_LINE = 100
MAX_COLUMNS = 10_000

_SEPARATORS = ",;\t|"
_USUAL_NAMES = frozenset(["ts", "time", "timestamp", "score", "label", "prediction", "id"])
_VALUE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?%?|\d{1,4}[-/.]\d\d?[-/.]\d.*")

Cells = Sequence[str]


@dataclass(frozen=True, slots=True)
class Header:
    """Where a delimited file's rows begin, and how they are written."""

    dialect: TableDialect
    end: int
    """The byte offset of the first row."""
    lines: int
    """The number of lines before the first row."""


@dataclass(frozen=True, order=True, slots=True)
class Candidate:
    """A row that may be the header. The greatest is the likeliest."""

    known_names: int
    agreeing_rows: int
    earliness: int

    @property
    def row(self) -> int:
        return -self.earliness


def best_row(rows: Sequence[Cells], expected: Collection[str]) -> Candidate | None:
    """The row with the most expected names, or else the first that is all names and full width."""
    keys = {name_key(name) for name in expected}
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    widths = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)
    usual = Counter(len(cells) for cells in filled if len(cells) > 1).most_common(1)
    best = None
    past_names = False
    for number, cells in enumerate(filled):
        names = {name_key(cell) for cell in cells if len(cell) <= 300}
        known = sum(
            name in keys if keys else name in _USUAL_NAMES or name.startswith("p_")
            for name in names
        )
        unnamed_index = bool(cells) and not rows[number][0].strip()  # as pandas and R write it
        wide = len(cells) + unnamed_index >= (usual[0][0] if usual else 1)
        has_values = any(_VALUE.fullmatch(cell) for cell in cells if len(cell) <= 40)
        unsplit = len(cells) == 1 and any(mark in cells[0] for mark in _SEPARATORS)
        is_text = not any("\0" in cell for cell in cells)
        if known or (wide and is_text and not (has_values or past_names or unsplit)):
            agreeing = widths[len(rows[number])] if len(cells) > 1 else 0
            candidate = Candidate(known, agreeing, -number)
            best = candidate if best is None else max(best, candidate)
        past_names |= wide and has_values
    return best


def locate(head: bytes, expected: Collection[str]) -> tuple[Header, int] | None:
    """The likeliest header among the first lines, and how many expected names it has."""
    first = _locate(head[: head.find(b"\n") + 1], expected)
    if first and first[1] >= 2 and not head[: first[0].end].count(b'"') % 2:
        return first
    return _locate(head, expected)


def _locate(head: bytes, expected: Collection[str]) -> tuple[Header, int] | None:
    lines = head.split(b"\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]
    texts = [line.decode(errors="replace").removeprefix("\ufeff").rstrip("\r") for line in lines]
    best: tuple[Candidate, str, str, Cells, int] | None = None
    for quote in "\"'":
        for separator in _SEPARATORS:
            rows, ends = zip(*_rows(texts, separator, quote), strict=True)
            candidate = best_row(rows, expected)
            if candidate is None or (
                best and quote == "'" and candidate.known_names <= best[0].known_names
            ):
                continue
            if best is None or candidate > best[0]:
                best = candidate, separator, quote, rows[candidate.row], ends[candidate.row]
    if best is None:
        return None
    candidate, separator, quote, cells, count = best
    columns = column_names(cells)
    if len(columns) == 1 and len(cells) == 1:
        separator = "\t"  # so that a lone column may have decimal commas
    end = min(sum(len(line) + 1 for line in lines[:count]), len(head))
    return Header(TableDialect(separator, columns, quote), end, count), candidate.known_names


def _rows(lines: Sequence[str], separator: str, quote: str) -> Iterator[tuple[Cells, int]]:
    """The row that would start on each line, and the number of its last line."""
    for number, line in enumerate(lines):
        # Only a quote left open, as in a heading of two lines, reaches into the next line.
        for span in (lines[number : number + 3], [line]):
            reader = csv.reader(
                [f"{text}\n" for text in span],
                delimiter=separator,
                quotechar=quote,
                skipinitialspace=True,
                strict=len(span) > 1,
            )
            try:
                yield next(reader), number + reader.line_num
                break
            except csv.Error:
                continue
        else:
            yield [], number + 1


def column_names(cells: Cells) -> tuple[str, ...]:
    """A header's names, without the empty columns at its end."""
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise UserError(f"the header has {len(names):,} columns, past the limit of {MAX_COLUMNS:,}")
    return tuple(names)


def check_unambiguous(columns: Cells, fields: Collection[str]) -> None:
    """Refuse a header in which two columns have an equal claim to a field."""
    for field in fields:
        found = matching(columns, field)
        if len(found) > 1 and found.count(field) != 1:
            raise UserError(f"the header has {shown(field)} twice: rename or remove one of them")


def positions_of(columns: Cells, fields: Collection[str]) -> dict[str, int]:
    """The column of each field that has one."""
    first = {name_key(name): at for at, name in reversed(list(enumerate(columns)))}
    return {
        field: columns.index(field) if field in columns else first[name_key(field)]
        for field in fields
        if name_key(field) in first
    }
