"""The grammar of delimited text: where fields and rows end, and what stray quotes mean.

Rows are rewritten in the strict quoting of RFC 4180, which Polars can parse. A row may span lines
only if it has the header's number of fields and a bounded size. Any other line is a row by
itself, so a stray quote spoils one line at most.
"""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.events.batch import MAX_RECORD_BYTES, TableDialect
from monitor.events.formats.framing import LastRecord
from monitor.quantifiers.sample import Array

MAX_LINES_PER_ROW = 1_000  # Bounds how many lines wait behind a quote that is never closed.
_MAX_LINES_PER_TRUSTED_ROW = 100_000  # A row has to fit in one chunk.

# Q stands for the quote and S for the separator. The first way to read a field wins.
_FIELD = (
    rb"(?: *+(?P<strict>Q(?:[^Q]++|QQ)*+Q) *+"  # "a ""b"" c", perhaps with spaces around it
    rb"| *+Q(?P<escaped>(?:[^Q\\\n]++|\\.)*+)Q *+"  # "a \"b\" c", as Spark and MySQL write
    rb"| *+Q(?P<undoubled>[^S\n]*)Q *+"  # "a "b" c"
    rb"|(?P<plain>(?: *+Q[^QS\n]*+Q|(?! *Q))[^S\r\n]*+))"  # 5" disk, or "a" b
    rb"(?:(?P<more>S)|\r?\n)"
)
_OPEN_FIELD = rb" *+Q(?:[^Q]++|QQ)*+\Z"
_QUOTED_TEXT = rb"Q[^Q]*+Q"


class SplitRow(NamedTuple):
    """One row's fields, each either without any quote or strictly quoted."""

    fields: list[bytes]
    end: int  # The offset after the row, or else that of a field whose quote is not closed.
    is_closed: bool


class StrictRows(NamedTuple):
    """Whole rows in strict quoting, on the same lines as they were written."""

    data: bytes
    end: int  # How much of the input they stand for. The rest begins with a row that is still open.
    last_start: int  # Where the last row begins in `data`.
    unclosed: list[tuple[int, bytes]]
    """The index and text of each line that was left blank because a quote is not closed."""


@lru_cache(maxsize=64)
def _compiled(pattern: bytes, separator: str, quote: str) -> re.Pattern[bytes]:
    pattern = pattern.replace(b"S", re.escape(separator).encode())
    return re.compile(pattern.replace(b"Q", quote.encode()))


def split_row(data: bytes, start: int, limit: int, dialect: TableDialect) -> SplitRow:
    """The row at `start`, which may reach as far as the line end before `limit`."""
    pattern, quote = _compiled(_FIELD, dialect.separator, dialect.quote), dialect.quote.encode()
    fields = []
    while found := pattern.match(data, start, limit):
        strict, escaped, undoubled, plain, more = found.groups()
        text = escaped.replace(b"\\" + quote, quote) if escaped else undoubled or plain or b""
        if escaped or quote in text:
            text = quote + text.replace(quote, 2 * quote) + quote
        fields.append(strict or text)
        start = found.end()
        if not more:
            return SplitRow(fields, start, is_closed=True)
    return SplitRow(fields, start, is_closed=False)


def count_fields(row: bytes, dialect: TableDialect) -> int:
    """Exact for a strictly quoted row, and an estimate for any other."""
    bare = _compiled(_QUOTED_TEXT, dialect.separator, dialect.quote).sub(b"", row)
    return bare.count(dialect.separator.encode()) + 1


def strict_rows(data: bytes, dialect: TableDialect | None, last: LastRecord) -> StrictRows:
    """`data` is whole lines. `last` says what to do if it ends within a quote."""
    if dialect is None or dialect.quote.encode() not in data:
        return StrictRows(data, len(data), data.rfind(b"\n", 0, -1) + 1, [])
    codes = np.frombuffer(data, np.uint8)
    starts = np.concatenate(([0], np.flatnonzero(codes == ord("\n")) + 1))
    most_lines = _MAX_LINES_PER_TRUSTED_ROW if dialect.trust_quotes else MAX_LINES_PER_ROW
    parts: list[bytes] = []
    unclosed: list[tuple[int, bytes]] = []
    done, end = 0, len(data)
    for index in _irregular_lines(codes, starts, dialect).tolist():
        start, stop = int(starts[index]), int(starts[index + 1])
        if start < done:
            continue
        limit = min(int(starts[min(index + most_lines, len(starts) - 1)]), start + MAX_RECORD_BYTES)
        if limit == len(data) and _is_worth_waiting(data, start, stop, dialect, last):
            end = start
            break
        row = split_row(data, start, max(limit, stop), dialect)
        text = dialect.separator.encode().join(row.fields)
        if row.end > stop and not (
            row.is_closed and (dialect.trust_quotes or _fits(text, dialect))
        ):
            row = split_row(data, start, stop, dialect)
            text = dialect.separator.encode().join(row.fields)
        if not row.is_closed:
            unclosed.append((index, data[start:stop].rstrip(b"\r\n")))
        parts += [data[done:start], text + b"\n" if row.is_closed else b"\n"]
        done = max(stop, row.end) if row.is_closed else stop
    ends_rewritten = bool(parts) and done == end
    strict = b"".join([*parts, data[done:end]])
    last_start = len(strict) - len(parts[-1]) if ends_rewritten else strict.rfind(b"\n", 0, -1) + 1
    return StrictRows(strict, end, last_start, unclosed)


def _irregular_lines(codes: Array, starts: Array, dialect: TableDialect) -> Array:
    """The lines that are not a strictly quoted row by themselves, or part of a trusted one.

    The others need no look in Python: see the quoted cases in benchmarks/file_source.py.
    """
    quotes = np.flatnonzero(codes == ord(dialect.quote))
    allowed = np.zeros(256, bool)
    allowed[list(f"{dialect.quote}{dialect.separator}\r\n".encode())] = True

    def is_in_place(rank: Array) -> Array:
        # An opening quote looks back and a closing one ahead. Index -1 is the last line's LF.
        return allowed[codes[quotes + 2 * (rank & 1) - 1]]

    firsts = np.searchsorted(quotes, starts)
    if dialect.trust_quotes and is_in_place(np.arange(len(quotes))).all():
        rows = np.flatnonzero(firsts & 1 == 0)
        # Rows of so few bytes are within both limits. Only an open last one needs a look.
        if np.diff(starts[rows], append=len(codes)).max() <= _MAX_LINES_PER_TRUSTED_ROW:
            return np.arange(rows[-1], len(starts) - 1)
    counts = np.diff(firsts)
    lines = np.repeat(np.arange(len(counts)), counts)
    misplaced = ~is_in_place(np.arange(len(quotes)) - firsts[lines])
    return np.union1d(np.flatnonzero(counts & 1), lines[misplaced])


def _fits(row: bytes, dialect: TableDialect) -> bool:
    """Whether the row has the header's number of fields, apart from empty ones at its end."""
    trimmed = row.rstrip(dialect.separator.encode())
    return count_fields(trimmed, dialect) <= len(dialect.columns) <= count_fields(row, dialect)


def _is_worth_waiting(
    data: bytes, start: int, stop: int, dialect: TableDialect, last: LastRecord
) -> bool:
    """Whether the data ends within a quote of this row, which later bytes may yet close."""
    if last is LastRecord.TAKE:
        return False
    field = _compiled(_FIELD, dialect.separator, dialect.quote)
    open_field = _compiled(_OPEN_FIELD, dialect.separator, dialect.quote)
    while not open_field.match(data, start):
        found = field.match(data, start)
        if not (found and found["more"]):
            return False
        start = found.end()
    following = data[stop:].splitlines()
    return last is LastRecord.WAIT or not any(_fits(line, dialect) for line in following)
