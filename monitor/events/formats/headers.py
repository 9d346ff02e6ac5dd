"""Finding a table's header: its row, its separator and its quote."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from monitor.errors import UserError
from monitor.events.batch import TableDialect
from monitor.events.columns import matching, name_key
from monitor.events.formats.quoting import split_row
from monitor.events.rejects import shown

MAX_HEADER_LINE = 100  # Far more than any title needs. It bounds the search in a file without one.
MAX_COLUMNS = 10_000  # More is no header: it is likelier a file without line ends.

_SEPARATORS = ",;\t|"
_USUAL_NAMES = frozenset(["ts", "time", "timestamp", "score", "label", "prediction", "id"])
_VALUE = re.compile(r"[-+]?[\d.,]*\d[\d.,]*(?:[eE][-+]?\d+)?%?|\d{1,4}[-/.]\d\d?[-/.]\d.*")
_LONGEST_NAME, _LONGEST_VALUE = 300, 40  # A longer cell is neither, and is slow to examine.
_MAX_HEADING_LINES = 3  # A spreadsheet's heading may be wrapped within its cell.
_ROWS_FOR_NAMES = 20
_QUOTED_NUMBER = re.compile(rb'"\d{1,8}"')
_FIRST_ROW_NAME = re.compile(rb'\s*(?:"\d|1\D)')
_SHORT_LINE_BYTES = 16 << 10
_SURE_NAMES = 2  # One known name may be a word in a title. Two in a row are a header.


@dataclass(frozen=True, slots=True)
class Header:
    """How a table is written, and where its rows begin."""

    dialect: TableDialect
    end: int  # The offset of the first row.
    lines: int  # The number of lines before the first row.
    known_at: int
    """Where the header is known for one: `end`, or sooner if the first of its lines is enough."""


class HeaderRank(NamedTuple):
    """How much a row looks like the header. The greatest is the likeliest."""

    known_names: int
    rows_of_same_width: int
    negated_row: int

    @property
    def row(self) -> int:
        return -self.negated_row


def find_header(head: bytes, fields: Sequence[str]) -> Header:
    """The likeliest header among the first lines. Raises UserError if there is no usable one."""
    # Nearly always it is the first line, and weighing a hundred lines is slow for many files.
    first_line = head[: head.find(b"\n") + 1]
    weigh = _likeliest_of_short if len(first_line) <= _SHORT_LINE_BYTES else _likeliest
    header, known_names = weigh(first_line, tuple(fields))
    if known_names < _SURE_NAMES or first_line.count(b'"') % 2:
        header, _ = _likeliest(head, fields)
        if header and known_names >= _SURE_NAMES:
            header = replace(header, known_at=len(first_line))
    if header:
        check_unambiguous(header.dialect.columns, fields)
        return _with_row_names(header, head)
    if b"\0" in head[:1000]:
        raise UserError("this is not UTF-8 text: save it as UTF-8")
    first = head.strip()[:200].partition(b"\n")[0].decode(errors="replace")
    raise UserError(
        f"there is no header in the first {MAX_HEADER_LINE} lines, which begin {shown(first)}: "
        f'add a line that names the columns, as in "{",".join(fields[:2]) or "ts,score"}"'
    )


def _with_row_names(header: Header, head: bytes) -> Header:
    """R's write.table begins each row with its name, and gives that column no heading."""
    if not _FIRST_ROW_NAME.match(head, header.end):
        return header
    dialect, lines = header.dialect, head[header.end :].split(b"\n", _ROWS_FOR_NAMES)
    lines = [line + b"\n" for line in lines[:_ROWS_FOR_NAMES] if line.strip()]
    separator = dialect.separator.encode()
    names = [line.partition(separator)[0] for line in lines]
    are_quoted = all(_QUOTED_NUMBER.fullmatch(name) for name in names)
    # Unquoted, only their order tells them from the values of a first column.
    are_counted = len(names) > 2 and names == [b"%d" % (row + 1) for row in range(len(names))]
    if not names or len(set(names)) < len(names):
        return header
    if not (are_quoted or (are_counted and dialect.separator != ",")):
        return header
    rows = [split_row(line, 0, len(line), dialect).fields for line in lines]
    if any(len(row) != len(dialect.columns) + 1 or not row[-1].strip() for row in rows):
        return header
    return replace(header, dialect=replace(dialect, columns=("", *dialect.columns)))


def _likeliest(head: bytes, fields: Collection[str]) -> tuple[Header | None, int]:
    """The best header under any separator and quote, and how many known names it has."""
    lines = head.split(b"\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]
    lines = [line.removeprefix("\ufeff".encode()).rstrip(b"\r") + b"\n" for line in lines]
    best: tuple[HeaderRank, TableDialect, list[str], int] | None = None
    for quote in "\"'":
        for separator in _SEPARATORS:
            dialect = TableDialect(separator, (), quote)
            rows, last_lines = zip(*_row_at_each_line(lines, dialect), strict=True)
            rank = best_row(rows, fields)
            # An apostrophe is taken for the quote only if that uncovers more names.
            if rank and (not best or (rank > best[0] if quote == '"' else rank[0] > best[0][0])):
                best = rank, dialect, rows[rank.row], last_lines[rank.row]
    if best is None:
        return None, 0
    rank, dialect, cells, count = best
    # With a tab as its separator, a lone column may have decimal commas.
    separator = dialect.separator if len(cells) > 1 else "\t"
    end = min(sum(len(line) + 1 for line in head.split(b"\n", count)[:count]), len(head))
    dialect = TableDialect(separator, column_names(cells), dialect.quote)
    return Header(dialect, end, count, known_at=end), rank.known_names


_likeliest_of_short = lru_cache(maxsize=32)(_likeliest)  # Many files have one header.


def _row_at_each_line(
    lines: Sequence[bytes], dialect: TableDialect
) -> Iterator[tuple[list[str], int]]:
    """The cells of the row that would start on each line, and the number of its last line."""
    quote = dialect.quote.encode()
    for number, line in enumerate(lines):
        if quote not in line:
            yield line[:-1].decode(errors="replace").split(dialect.separator), number + 1
            continue
        text = b"".join(lines[number : number + _MAX_HEADING_LINES])
        row = split_row(text, 0, len(text), dialect)
        if not row.is_closed:  # The quote is taken to close at the end of its line.
            text = line[:-1] + quote + b"\n"
            row = split_row(text, 0, len(text), dialect)
        cells = [
            cell[1:-1].replace(2 * quote, quote) if cell.startswith(quote) else cell
            for cell in row.fields
        ]
        last_line = number + max(1, text.count(b"\n", 0, row.end))
        yield [cell.decode(errors="replace") for cell in cells], last_line


def best_row(rows: Sequence[Sequence[str]], fields: Collection[str]) -> HeaderRank | None:
    """The row that names most fields, or else the first that is all names and of full width."""
    keys = {name_key(name) for name in fields}
    filled = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    widths = Counter(len(row) for row, cells in zip(rows, filled, strict=True) if cells)
    usual = Counter(len(cells) for cells in filled if len(cells) > 1).most_common(1)
    ranks = []
    values_have_begun = False
    for number, cells in enumerate(filled):
        names = {name_key(cell) for cell in cells if len(cell) <= _LONGEST_NAME}
        known = sum(
            name in keys if keys else name in _USUAL_NAMES or name.startswith("p_")
            for name in names
        )
        unnamed_index = bool(cells) and not rows[number][0].strip()  # as pandas and R write it
        wide = len(cells) + unnamed_index >= (usual[0][0] if usual else 1)
        has_values = any(_VALUE.fullmatch(cell) for cell in cells if len(cell) <= _LONGEST_VALUE)
        known = min(known, 1) if has_values else known  # A row may hold names of classes.
        unsplit = len(cells) == 1 and any(mark in cells[0] for mark in _SEPARATORS)
        is_text = not any("\0" in cell for cell in cells)
        if known or (wide and is_text and not (has_values or values_have_begun or unsplit)):
            same_width = widths[len(rows[number])] if len(cells) > 1 else 0
            ranks.append(HeaderRank(known, same_width, -number))
        values_have_begun |= wide and has_values
    return max(ranks, default=None)


def column_names(cells: Sequence[str]) -> tuple[str, ...]:
    """A header's names, without the empty columns at its end."""
    names = [cell.strip() for cell in cells]
    while not names[-1]:
        names.pop()
    if len(names) > MAX_COLUMNS:
        raise UserError(f"the header has {len(names):,} columns, past the limit of {MAX_COLUMNS:,}")
    return tuple(names)


def check_unambiguous(columns: Sequence[str], fields: Collection[str]) -> None:
    """Refuse a header in which two columns have an equal claim to a field."""
    for field in fields:
        found = matching(columns, field)
        if len(found) > 1 and found.count(field) != 1:
            raise UserError(f"the header has {shown(field)} twice: rename or remove one of them")


def column_indexes(columns: Sequence[str], fields: Collection[str]) -> dict[str, int]:
    """The column of each field that has one."""
    first = {name_key(name): at for at, name in reversed(list(enumerate(columns)))}
    return {
        field: columns.index(field) if field in columns else first[name_key(field)]
        for field in fields
        if name_key(field) in first
    }
