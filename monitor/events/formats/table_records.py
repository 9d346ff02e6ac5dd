"""The rows of a delimited file to text columns."""

import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import polars as pl

from monitor.events.batch import MAX_RECORD_BYTES, TableDialect
from monitor.events.columns import holds, name_key, utf8_or_nul
from monitor.events.formats.json_syntax import overlong
from monitor.events.formats.records import LineIndex, Records
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault
from monitor.quantifiers.sample import Array

_NEWLINE, _RETURN = ord("\n"), ord("\r")
_BAD_QUOTE = "a quote is not closed at the end of its field: write a quote inside a field twice"
_SWALLOWED = (
    "a quote here is closed on a later line, yet each line up to there looks like a whole row: "
    "export the file with quoting, or remove the quotes"
)


def read_rows(data: bytes, dialect: TableDialect, positions: Mapping[str, int]) -> Records:
    """The columns at these positions, by field. A row may end early, but not run over."""
    original = lines = LineIndex(data)
    if not lines.is_utf8:
        lines = LineIndex(utf8_or_nul(lines.data).encode())
    faults = []
    quotes = _quotes(lines, dialect)
    if not _is_strict(lines, quotes, dialect):
        strict, unclosed = _requote(lines, dialect)
        faults.append(Fault(Reason.MALFORMED, unclosed, lambda _: _BAD_QUOTE))
        lines = LineIndex(strict)
        quotes = _quotes(lines, dialect)

    last_lines = np.arange(len(lines))
    if len(quotes):
        last_lines = last_lines[quotes.searchsorted(lines.ends) & 1 == 0]
    first_lines = np.concatenate([[0], last_lines + 1])[:-1]

    def text(line: int) -> bytes:
        last = last_lines[first_lines.searchsorted(line)]
        return original.data[original.starts[line] : original.ends[last]].removesuffix(b"\r")

    columns = _split(lines.data, dialect, positions, len(last_lines))
    too_long = original.ends[last_lines] - original.starts[first_lines] > MAX_RECORD_BYTES
    too_wide = _too_wide(lines, quotes, lines.ends[last_lines], dialect) & ~too_long
    swallowing = _swallows_rows(lines, first_lines, last_lines, dialect) & ~(too_long | too_wide)
    keep = ~(too_long | too_wide | swallowing)
    filler = f" \t\r{dialect.separator}{dialect.quote}".encode()
    for row in np.flatnonzero(keep & _all_blank(columns, len(keep))).tolist():
        keep[row] = (
            bool(lines[first_lines[row]].strip(filler)) or first_lines[row] < last_lines[row]
        )
    keep[_repeated_headers(columns, dialect, positions)] = False
    if not keep.all():
        columns = {field: column.filter(keep) for field, column in columns.items()}

    detail = (
        f"the row has more fields than the header's {len(dialect.columns)}: "
        f"put quotes around a value that holds {dialect.separator!r}"
    )
    faults += [
        overlong(first_lines[too_long]),
        Fault(Reason.MALFORMED, first_lines[too_wide], lambda _: detail),
        Fault(Reason.MALFORMED, first_lines[swallowing], lambda _: _SWALLOWED),
    ]
    return Records(columns, first_lines[keep], text, lambda _: dialect.columns, faults)


def _split(
    data: bytes, dialect: TableDialect, positions: Mapping[str, int], rows: int
) -> dict[str, pl.Series]:
    if not positions or not rows:
        return {}
    # A header of our own fixes the width, and keeps Polars from sniffing the first row's bytes.
    header = dialect.separator.join(map(str, range(len(dialect.columns))))
    frame = pl.read_csv(
        header.encode() + b"\n" + data,
        columns=[str(position) for position in sorted(set(positions.values()))],
        separator=dialect.separator,
        quote_char=dialect.quote if dialect.quote.encode() in data else None,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    return {field: frame.get_column(str(position)) for field, position in positions.items()}


def _quotes(lines: LineIndex, dialect: TableDialect) -> Array:
    if dialect.quote.encode() not in lines.data:
        return np.empty(0, dtype=np.intp)
    return lines.find(dialect.quote)


def _is_strict(lines: LineIndex, quotes: Array, dialect: TableDialect) -> bool:
    """Whether quotes are as RFC 4180 has them, so that counting them tells inside from outside."""
    if len(quotes) % 2:
        return False
    bounds = np.zeros(256, dtype=bool)
    bounds[[ord(dialect.separator), ord(dialect.quote), _NEWLINE]] = True
    after = quotes[1::2] + 1
    returns = lines.bytes[after] == _RETURN
    return bool(
        bounds[lines.bytes[quotes[::2] - 1]].all()
        and (bounds[lines.bytes[after]] | returns).all()
        and (lines.bytes[after[returns] + 1] == _NEWLINE).all()
    )


def _requote(lines: LineIndex, dialect: TableDialect) -> tuple[bytes, Array]:
    """The same rows on the same lines, strictly quoted; and the lines blanked as hopeless."""
    quote, separator = dialect.quote.encode(), dialect.separator.encode()
    field = _field_pattern(separator, quote)
    pieces, unclosed = [], []
    done = 0
    while (at := lines.data.find(quote, done)) >= 0:
        start = lines.data.rfind(b"\n", 0, at) + 1
        pieces.append(lines.data[done:start])
        cells, done = [], start
        while match := field.match(lines.data, done):
            inside = match[1]
            if inside is None:
                loose = match[3] if match[2] is None else match[2].replace(b"\\" + quote, quote)
                inside = loose.replace(quote, quote * 2)
            cells.append(quote + inside + quote)
            done = match.end()
            if match[4] != separator:
                break
        else:
            cells, done = [], lines.data.index(b"\n", start) + 1
            unclosed.append(start)
        pieces.append(separator.join(cells) + b"\n")
    return b"".join([*pieces, lines.data[done:]]), lines.ends.searchsorted(unclosed)


@lru_cache
def _field_pattern(separator: bytes, quote: bytes) -> re.Pattern[bytes]:
    pattern = (
        rb'(?: *+"((?:[^"]++|"")*+)" *+'  # well quoted, but for spaces around it
        rb'| *+"((?:[^"\\\n]++|\\.)*+)" *+'  # with backslash escapes, as Spark and MySQL write
        rb'|((?: *+"[^",\n]*+"|(?! *+"))[^,\n]*?))'  # not quoted, though it may hold quotes
        rb"(,|\r?\n)"
    )
    return re.compile(pattern.replace(b",", re.escape(separator)).replace(b'"', quote))


def _too_wide(lines: LineIndex, quotes: Array, ends: Array, dialect: TableDialect) -> Array:
    """Rows with a value past the last column, as when a decimal comma splits a score."""
    separators = lines.find(dialect.separator)
    if len(quotes):
        separators = separators[quotes.searchsorted(separators) & 1 == 0]
    width = len(dialect.columns)
    if width > 1 and len(separators) == len(ends) * (width - 1):
        by_row = separators.reshape(-1, width - 1)
        if (by_row[:, -1] < ends).all() and (by_row[1:, 0] > ends[:-1]).all():
            return np.zeros(len(ends), dtype=bool)
    through = separators.searchsorted(ends)
    extra = np.diff(through, prepend=0) - (width - 1)
    too_wide = extra > 0
    rows = np.flatnonzero(too_wide)
    starts = separators[through[rows] - extra[rows]]
    stops = ends[rows] - (lines.bytes[ends[rows] - 1] == _RETURN)
    too_wide[rows] = stops - starts > extra[rows]
    filler = f" \t\r{dialect.separator}{dialect.quote}".encode()
    for at in np.flatnonzero(too_wide[rows]).tolist():
        too_wide[rows[at]] = bool(lines.data[starts[at] : stops[at]].strip(filler))
    return too_wide


def _swallows_rows(lines: LineIndex, first: Array, last: Array, dialect: TableDialect) -> Array:
    """TSV is often written unquoted, and then two stray quotes would hide the rows between them."""
    width = len(dialect.columns)
    if dialect.separator != "\t" or width < 2 or len(last) == len(lines):
        return np.zeros(len(last), dtype=bool)
    tabs = np.diff(lines.find("\t").searchsorted(lines.ends), prepend=0)
    partial = np.append(0, np.cumsum(tabs != width - 1))
    return (first < last) & (partial[first] == partial[last + 1])


def _all_blank(columns: Mapping[str, pl.Series], rows: int) -> Array:
    blank = np.ones(rows, dtype=bool)
    for column in columns.values():
        if blank.any():
            blank &= ~holds(column >= "!")  # a quick test that settles nearly every row
        if blank.any():
            blank[blank] = ~holds(column.filter(blank).str.strip_chars() != "")
    return blank


def _repeated_headers(
    columns: Mapping[str, pl.Series], dialect: TableDialect, positions: Mapping[str, int]
) -> list[int]:
    """Files that were joined end to end have their header in the middle."""
    if not columns:
        return []
    names = {field: name_key(dialect.columns[position]) for field, position in positions.items()}
    last = max(positions, key=positions.__getitem__)
    rows = columns[last].str.contains(dialect.columns[positions[last]], literal=True).arg_true()
    return [
        row
        for row in rows
        if all(name_key(columns[field][row] or "") == name for field, name in names.items())
    ]
