"""Finding a header further down in a table, as in files that were joined end to end."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from monitor.events.batch import TableDialect
from monitor.events.columns import name_key


class LaterHeader(NamedTuple):
    start: int
    end: int
    dialect: TableDialect


def find_later_header(data: bytes, dialect: TableDialect) -> LaterHeader | None:
    """The first line that names the same columns, in another order or spelling."""
    if len(dialect.columns) < 2:  # A lone name may as well be a value.
        return None
    padding = f"\ufeff \r\n{dialect.quote}"
    for start, end in _likely_lines(data, dialect):
        cells = data[start:end].decode(errors="replace").split(dialect.separator)
        columns = tuple(name.strip(padding) for name in cells)
        if columns != dialect.columns and _are_same_names(columns, dialect.columns):
            return LaterHeader(start, end, replace(dialect, columns=columns))
    return None


def _are_same_names(later: tuple[str, ...], first: tuple[str, ...]) -> bool:
    if len(later) != len(first):
        return False
    keys = set(map(name_key, first))
    if len(keys) < len(first):  # Only their spelling tells some apart.
        return sorted(later) == sorted(first)
    return set(map(name_key, later)) == keys


def _likely_lines(data: bytes, dialect: TableDialect) -> Iterator[tuple[int, int]]:
    """Those that have the header's longest word, and no character that it could not have."""
    word, line = _word_and_pattern(dialect)
    # Most tables lack one of its letters, which is far quicker to see than the word's absence.
    letters = zip(word, word.upper(), strict=True)
    has_letters = all(lower in data or upper in data for lower, upper in letters)
    if has_letters and word in (lowered := data.lower()):
        yield from (match.span() for match in line.finditer(lowered))


@lru_cache(maxsize=32)
def _word_and_pattern(dialect: TableDialect) -> tuple[bytes, re.Pattern[bytes]]:
    header = dialect.separator.join(dialect.columns).encode().lower()
    word = max(re.findall(rb"[a-z0-9]+", header), key=len, default=b"")
    characters = re.escape(bytes(sorted({*header, *b" _-#\"'\r"} - {ord("\n")})))
    return word, re.compile(rb"(?m)^(?=[%b\x80-\xff]++\n).*?%b.*\n" % (characters, word))
