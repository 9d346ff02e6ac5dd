"""Tables that were joined end to end, headers and all."""

import re
from dataclasses import replace

from monitor.events.batch import TableDialect


def reordered_header(data: bytes, dialect: TableDialect) -> tuple[int, int, TableDialect] | None:
    """The start, end and dialect of the first line that names the columns in another order."""
    longest = max(dialect.columns, key=len).encode()
    if longest not in data:
        return None
    padding = f"\ufeff \r\n{dialect.quote}"
    names = b"|".join(re.escape(name.encode()) for name in dialect.columns)
    cell = rb"""(?:\xef\xbb\xbf)?[ "']*+(?:%b)[ "']*+""" % names
    separator = re.escape(dialect.separator.encode())
    for line in re.finditer(rb"(?m)^%b(?:%b%b)+\r?\n" % (cell, separator, cell), data):
        cells = line[0].decode(errors="replace").split(dialect.separator)
        columns = tuple(name.strip(padding) for name in cells)
        if columns != dialect.columns and sorted(columns) == sorted(dialect.columns):
            return line.start(), line.end(), replace(dialect, columns=columns)
    return None
