"""Finding where a table's rows end, when quotes may hold line ends or be strays.

A row spans lines only if it is well formed, has the header's number of fields and is of
bounded size. Any other line is a row by itself, so a stray quote spoils one line at most.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.events.batch import MAX_RECORD_BYTES, TableDialect
from monitor.quantifiers.sample import Array
from monitor.sources.file.piece import Ending

MAX_LINES_PER_ROW = 1_000
_LF, _CR = 10, 13


@dataclass(frozen=True, slots=True)
class RegularRows:
    data: bytes
    """Strict RFC 4180, with as many lines as it had."""
    end: int
    """How much of the input it stands for. The rest begins with a row that is still open."""
    last_start: int
    """Where the last row begins in `data`."""
    unclosed: list[tuple[int, bytes]]
    """The index and text of the lines that were blanked."""


class _Grammar:
    def __init__(self, separator: str, quote: str) -> None:
        s, q = re.escape(separator).encode(), re.escape(quote).encode()

        def build(pattern: bytes) -> re.Pattern[bytes]:
            return re.compile(pattern.replace(b"S", s).replace(b"Q", q))

        field = rb"(?: *+Q(?:[^Q]++|QQ)*+Q *+|(?! *Q)[^S\r\n]*+)"
        self.row = build(rb"(?:%bS)*+%b\r?\n" % (field, field))
        self.open_row = build(rb"(?:%bS)*+ *+Q(?:[^Q]++|QQ)*+\Z" % field)
        self.quoted = build(rb"Q[^Q]*+Q")
        # In order: well quoted; quoted with backslash escapes; quoted with bare quotes inside;
        # a quotation followed by more text, or no quote at the start.
        self.loose_field = build(
            rb"(?: *+Q((?:[^Q]++|QQ)*+)Q *+| *+Q((?:[^Q\\]++|\\.)*+)Q *+| *+Q([^S]*)Q *+"
            rb"|( *+Q[^QS]*+Q[^S]*+|(?! *Q)[^S]*+))(S|\Z)"
        )


_grammar = lru_cache(maxsize=16)(_Grammar)


def count_fields(row: bytes, dialect: TableDialect) -> int:
    bare = _grammar(dialect.separator, dialect.quote).quoted.sub(b"", row)
    return bare.count(dialect.separator.encode()) + 1


def regularise(data: bytes, dialect: TableDialect, ending: Ending) -> RegularRows:
    """`data` is whole lines. `ending` says what to do if it ends within a quote."""
    codes = np.frombuffer(data, np.uint8)
    bounds = np.concatenate(([0], np.flatnonzero(codes == _LF) + 1))
    grammar = _grammar(dialect.separator, dialect.quote)
    parts: list[bytes] = []
    unclosed: list[tuple[int, bytes]] = []
    done, end = 0, len(data)
    for index in _irregular_lines(codes, bounds, dialect).tolist():
        start, stop = int(bounds[index]), int(bounds[index + 1])
        if start < done:
            continue
        if grammar.open_row.match(data, start, stop):
            last = min(index + MAX_LINES_PER_ROW, len(bounds) - 1)
            limit = min(int(bounds[last]), start + MAX_RECORD_BYTES)
            row = grammar.row.match(data, start, limit)
            if row and _fits(row[0], dialect):
                stop = row.end()
            elif (
                limit == len(data)
                and grammar.open_row.match(data, start)
                and _may_close(data[stop:], dialect, ending)
            ):
                end = start
                break
        text = data[start:stop].rstrip(b"\r\n")
        mended = _requote(text, dialect)
        if mended is None:
            unclosed.append((index, text))
        parts += [data[done:start], (mended or b"") + b"\n"]
        done = stop
    if done < end:
        parts.append(data[done:end])
    regular = b"".join(parts)
    if done == end and parts:
        return RegularRows(regular, end, len(regular) - len(parts[-1]), unclosed)
    return RegularRows(regular, end, regular.rfind(b"\n", 0, -1) + 1, unclosed)


def _irregular_lines(codes: Array, bounds: Array, dialect: TableDialect) -> Array:
    """The lines that are not a well-formed row by themselves."""
    quote = ord(dialect.quote)
    quotes = np.flatnonzero(codes == quote)
    firsts = np.searchsorted(quotes, bounds)
    counts = np.diff(firsts)
    lines = np.repeat(np.arange(len(counts)), counts)
    closes = (np.arange(len(quotes)) - firsts[lines]) & 1
    # An opening quote looks back and a closing one ahead. Index -1 is the last line's LF.
    beside = codes[quotes + 2 * closes - 1]
    allowed = np.zeros(256, bool)
    allowed[[quote, dialect.separator.encode()[0], _LF, _CR]] = True
    return np.union1d(np.flatnonzero(counts & 1), lines[~allowed[beside]])


def _fits(row: bytes, dialect: TableDialect) -> bool:
    trimmed = row.rstrip(b"\r\n").rstrip(dialect.separator.encode())
    return count_fields(trimmed, dialect) <= len(dialect.columns) <= count_fields(row, dialect)


def _may_close(following: bytes, dialect: TableDialect, ending: Ending) -> bool:
    """Whether a quote that is open at the end of the file deserves to be waited for."""
    if ending is Ending.TAKE_IF_WHOLE:
        return not any(_fits(line, dialect) for line in following.splitlines())
    return ending is Ending.WAIT


def _requote(row: bytes, dialect: TableDialect) -> bytes | None:
    """The row in strict quoting; None if a quote opens a field and nothing closes it."""
    grammar, quote = _grammar(dialect.separator, dialect.quote), dialect.quote.encode()
    fields, at = [], 0
    while found := grammar.loose_field.match(row, at):
        strict, escaped, bare, plain, separator = found.groups()
        if strict is not None:
            fields.append(quote + strict + quote)
        elif plain is not None and quote not in plain:
            fields.append(plain)
        else:
            text = escaped.replace(b"\\" + quote, quote) if escaped is not None else bare or plain
            fields.append(quote + (text or b"").replace(quote, 2 * quote) + quote)
        if not separator:
            return dialect.separator.encode().join(fields)
        at = found.end()
    return None
