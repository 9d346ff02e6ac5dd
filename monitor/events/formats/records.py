"""The columns that every format is parsed into, before any value is validated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from monitor.events.columns import Columns, utf8_or_nul
from monitor.events.formats.byte_masks import ByteMask
from monitor.events.formats.spans import text_between
from monitor.events.packed_text import only_rows
from monitor.events.rejects import Fault
from monitor.quantifiers.sample import Array

_ITEM_BITS = 32


@dataclass(frozen=True, slots=True)
class Items:
    """Where the items of batches lie. An item's index holds its record's and its own number."""

    positions: Sequence[Array]  # For each depth of lists, each item's place; -1 without a list.
    indexes: Array

    @staticmethod
    def numbered(records: Array) -> Array:
        """The indexes of items, from those of their records, which ascend."""
        numbers = np.arange(len(records)) - records.searchsorted(records)
        return (records.astype(np.int64) << _ITEM_BITS) + numbers

    @staticmethod
    def record_of(index: Any) -> Any:
        """For one index or an array of them."""
        return index >> _ITEM_BITS

    @staticmethod
    def renumbered(fault: Fault) -> Fault:
        """A fault of whole records, by the indexes of their first items."""
        rows = fault.rows.astype(np.int64) << _ITEM_BITS
        return Fault(fault.reason, rows, lambda index: fault.explain(index >> _ITEM_BITS))

    def row_of(self, index: int) -> int | None:
        row = int(self.indexes.searchsorted(index))
        return row if row < len(self.indexes) and self.indexes[row] == index else None

    def suffix(self, index: int) -> str:
        """What follows a record's place to make an item's, as in `[0][3]`."""
        row = self.row_of(index)
        places = [] if row is None else [own[row] for own in self.positions]
        return "".join(f"[{place}]" for place in places if place >= 0)

    def suffixes(self, depth: int = 0) -> pl.Series:
        """The suffix of every item, from this depth of lists on."""
        parts = [pl.format("[{}]", pl.Series(own)) for own in self.positions[depth:]]
        return pl.select(pl.concat_str(parts)).to_series()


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
    whole: Callable[[], pl.Series] | None = None
    """Gives each row's record as one value, for paths to be followed from."""
    items: Items | None = None  # Set if the rows are items of batches, and indexed as such.
    skipped: int = 0  # How many records `where` has passed over.
    why_skipped: str = ""  # What they have instead, if that was all of them.

    @property
    def places(self) -> Array:
        """For each row, the index of its record in the chunk."""
        return self.items.record_of(self.indexes) if self.items else self.indexes

    def only(self, keep: Array) -> "Records":
        """The rows of a mask."""
        rows, reread = np.flatnonzero(keep), self.reread
        return replace(
            self,
            columns=only_rows(self.columns, keep),
            indexes=self.indexes[rows],
            reread=reread and (lambda some: reread(rows[some])),
            whole=None,
        )


def flattened(columns: Iterable[pl.Series], prefix: str = "") -> Iterator[tuple[str, pl.Series]]:
    """Each column, and after a struct each of its members under a dotted name."""
    for column in columns:
        yield prefix + column.name, column
        if column.dtype == pl.Struct:
            yield from flattened(column.struct.unnest(), f"{prefix}{column.name}.")


class LineIndex:
    """Bytes that end in a newline, and where their lines lie."""

    def __init__(self, data: bytes, line_ends: ByteMask | None = None) -> None:
        self.data = data if not data or data.endswith(b"\n") else data + b"\n"
        self.bytes = np.frombuffer(self.data, dtype=np.uint8)
        if line_ends is None or not line_ends.is_of(self.data):
            line_ends = ByteMask.of(self.bytes, "\n")
        self.ends = line_ends.positions()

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
        return ByteMask.of(self.bytes, character).positions()

    def select(self, lines: Array) -> bytes:
        """These lines, ascending, each with its newline. Neighbours are copied together."""
        if not len(lines):
            return b""
        breaks = np.flatnonzero(np.diff(lines) != 1)
        starts = self.starts[lines[np.concatenate([[0], breaks + 1])]]
        ends = self.ends[lines[np.concatenate([breaks, [-1]])]] + 1
        view = memoryview(self.data)
        return b"".join([view[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)])

    def as_text(self) -> pl.Series:
        """Line ends are left out, and bad bytes read as NULs."""
        if not self.is_utf8:
            return LineIndex(utf8_or_nul(self.data).encode()).as_text()
        has_return = (self.bytes[self.ends - 1] == ord("\r")) & (self.lengths > 0)
        return text_between(self.data, self.starts, self.ends - has_return)

    @cached_property
    def is_utf8(self) -> bool:
        try:
            return bool(self.bytes.max(initial=0) < 0x80) or bool(self.data.decode())
        except UnicodeDecodeError:
            return False
