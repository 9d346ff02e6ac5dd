"""Short strings as rows of machine words, which is how times and segments are read fastest.

Making a Polars column of them, only to take it apart again, would cost more than reading them.
"""

from collections import UserDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from monitor.events.columns import Columns, named
from monitor.events.formats.spans import text_of_rows
from monitor.quantifiers.sample import Array

WIDEST = 48  # In bytes: any RFC 3339 time, or a UUID.
NULL = -1
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], dtype="<u8")
_SLOT_BITS, _ROUNDS = 16, 4
# Odd numbers with well-mixed bits: the powers of 2**64 over the golden ratio.
_MULTIPLIERS = np.full(_ROUNDS * WIDEST // 8, 0x9E3779B97F4A7C15, np.uint64).cumprod()


@dataclass(slots=True, eq=False)
class PackedText:
    """Valid UTF-8 without NULs. Equal values have equal words, and no others do."""

    words: Array  # A row for each value, with zeros after its end. A null's bits are all set.
    lengths: Array  # In bytes, or NULL.
    _column: pl.Series | None = field(default=None, init=False)

    @classmethod
    def cut_to(cls, characters: Array, lengths: Array) -> "PackedText":
        """From rows of bytes, a multiple of eight wide. What follows each value is overwritten."""
        words, shortest, longest = characters.view("<u8"), int(lengths.min()), int(lengths.max())
        for at in range(shortest // 8, words.shape[1]):
            kept = (shortest if shortest == longest else lengths) - 8 * at
            words[:, at] &= _FIRST_BYTES.take(kept, mode="clip")
        return cls(words, lengths.astype(np.int8))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: Array) -> "PackedText":
        return PackedText(self.words.take(rows, axis=0), self.lengths.take(rows))

    @property
    def characters(self) -> Array:
        return self.words.view(np.uint8)

    def to_list(self) -> list[str | None]:
        padded = self.words.view(f"S{self.characters.shape[1]}").ravel().tolist()
        return [
            None if length == NULL else value.decode()
            for value, length in zip(padded, self.lengths.tolist(), strict=True)
        ]

    def unpacked(self) -> pl.Series:
        """Made once, since several monitors may ask."""
        if self._column is None:
            longest = max(int(self.lengths.max(initial=0)), 1)
            rows = np.ascontiguousarray(self.characters[:, :longest])
            self._column = text_of_rows(rows, self.lengths)
        return self._column

    def followed_by(self, others: pl.Series) -> "PackedText | pl.Series":
        """Unpacked, if one of the others does not fit."""
        width, values = self.characters.shape[1], others.cast(pl.Binary).to_list()
        if any(len(value) > width or b"\0" in value for value in values if value):
            return self.unpacked().alias(others.name).append(others)
        padded = np.array([b"\xff" * width if v is None else v for v in values], f"S{width}")
        lengths = np.array([NULL if value is None else len(value) for value in values], np.int8)
        return PackedText(
            np.concatenate([self.words, padded.view("<u8").reshape(-1, width // 8)]),
            np.concatenate([self.lengths, lengths]),
        )

    def distinct(self) -> tuple[Array, Array] | None:
        """The rows where a value first comes, and each row's index among those.

        None if their hashes keep colliding, as those of tens of thousands do.
        """
        firsts = _first_equals(self.words, _MULTIPLIERS.reshape(_ROUNDS, -1))
        if firsts is None:
            return None
        rows, codes = np.flatnonzero(firsts == np.arange(len(self))), np.empty_like(firsts)
        codes[rows] = np.arange(len(rows))
        return rows, codes.take(firsts)


def _first_equals(words: Array, multipliers: Array) -> Array | None:
    """For each row, the first that equals it. Those whose hash is another's get another round."""
    if not len(multipliers):
        return None
    hashes = words[:, 0] * multipliers[0, 0]
    for at in range(1, words.shape[1]):
        hashes += words[:, at] * multipliers[0, at]
    hashes >>= 64 - _SLOT_BITS
    slots, first_in_slot = hashes.view(np.int64), np.full(1 << _SLOT_BITS, len(words))
    np.minimum.at(first_in_slot, slots, np.arange(len(words)))
    firsts: Array = first_in_slot.take(slots)
    differs = words.take(firsts, axis=0) != words
    if differs.any():
        rows = np.flatnonzero(differs.any(axis=1))
        if (among := _first_equals(words[rows], multipliers[1:])) is None:
            return None
        firsts[rows] = rows[among]
    return firsts


Column = pl.Series | PackedText


def unpacked(column: Column) -> pl.Series:
    return column.unpacked() if isinstance(column, PackedText) else column


class PackedColumns(UserDict[str, Any]):
    """`Columns` of which some are packed text. Those are unpacked when they are looked up."""

    def __getitem__(self, name: str) -> pl.Series:
        column: Column = self.data[name]
        return named(column.unpacked(), name) if isinstance(column, PackedText) else column


def as_held(columns: Columns, name: str) -> Column:
    """The column, left packed if it is."""
    held: Column = (columns.data if isinstance(columns, PackedColumns) else columns)[name]
    return held


def only_columns(columns: Columns, names: Iterable[str]) -> PackedColumns:
    return PackedColumns({name: as_held(columns, name) for name in names if name in columns})


def only_rows(columns: Columns, keep: Array) -> Columns:
    """The rows that a mask keeps."""
    rows, mask = np.flatnonzero(keep), pl.Series(keep)
    held = {name: as_held(columns, name) for name in columns}
    return PackedColumns(
        {
            name: column[rows] if isinstance(column, PackedText) else column.filter(mask)
            for name, column in held.items()
        }
    )
