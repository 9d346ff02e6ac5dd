"""The columns that every format is parsed into, before any value is validated."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from monitor.events.columns import Columns, as_json, find_column, text_at, utf8_or_nul
from monitor.events.rejects import Fault
from monitor.quantifiers.sample import Array


@dataclass(frozen=True, slots=True)
class Records:
    """The wanted fields of a chunk's well-formed records, one row each."""

    columns: Columns
    indexes: Array  # Each row's index in the chunk: its line, message or row, from 0.
    text: Callable[[int], str | bytes]  # The record at an index in the chunk.
    names: Callable[[int], Sequence[str]]
    """All the fields of the record at an index, to suggest what a missing one is called."""
    faults: Sequence[Fault] = ()
    """The records that have no row, by index in the chunk. Blank ones are in neither."""
    exact_names: bool = False  # Whether case counts in a field's name, as it does in JSON.
    reread: Callable[[Array], Columns] | None = None
    """Set if the score columns were read as guessed types: gives some rows' scores as text."""


def read_frame(frame: pl.DataFrame, fields: Collection[str]) -> Records:
    """The records of a chunk that is in columns already."""
    found = {field: find_column(frame.get_columns(), field) for field in fields}

    def text(row: int) -> str:
        cells = {column.name: text_at(column, row) for column in frame}
        return as_json({name: cell for name, cell in cells.items() if cell})

    return Records(
        {field: column for field, column in found.items() if column is not None},
        np.arange(frame.height),
        text,
        names=lambda _: frame.columns,
    )


def flattened(columns: Iterable[pl.Series], prefix: str = "") -> Iterator[tuple[str, pl.Series]]:
    """Each column, and after a struct each of its members under a dotted name."""
    for column in columns:
        yield prefix + column.name, column
        if column.dtype == pl.Struct:
            yield from flattened(column.struct.unnest(), f"{prefix}{column.name}.")


class LineIndex:
    """Bytes that end in a newline, and where their lines lie."""

    def __init__(self, data: bytes) -> None:
        self.data = data if not data or data.endswith(b"\n") else data + b"\n"
        self.bytes = np.frombuffer(self.data, dtype=np.uint8)
        self.ends = self.find("\n")

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, line: int) -> bytes:
        return self.data[self.starts[line] : self.ends[line]].removesuffix(b"\r")

    @cached_property
    def starts(self) -> Array:
        return np.concatenate([[0], self.ends + 1])[:-1]

    @cached_property
    def lengths(self) -> Array:
        return self.ends - self.starts

    def find(self, character: str) -> Array:
        """Every position of an ASCII character."""
        return np.flatnonzero(self.bytes == ord(character))

    def select(self, lines: Array) -> bytes:
        """These lines, ascending, each with its newline. Neighbours are copied together."""
        if not len(lines):
            return b""
        breaks = np.flatnonzero(np.diff(lines) != 1)
        starts = self.starts[lines[np.concatenate([[0], breaks + 1])]]
        ends = self.ends[lines[np.concatenate([breaks, [-1]])]] + 1
        view = memoryview(self.data)
        return b"".join([view[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)])

    def match(self, pattern: str) -> Array:
        """A mask of the lines that match. Line ends are left out, and bad bytes read as NULs."""
        from_text = self.data if self.is_utf8 else utf8_or_nul(self.data).encode()
        # Polars would take a first line such as "x^2" for the start of compressed data.
        lines = pl.read_lines(b"\n" + from_text).to_series()[1:]
        return lines.str.contains(pattern).to_numpy(writable=True)

    @cached_property
    def is_utf8(self) -> bool:
        try:
            return self.data.isascii() or bool(self.data.decode())
        except UnicodeDecodeError:
            return False
