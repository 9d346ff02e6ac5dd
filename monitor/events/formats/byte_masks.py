"""Which bytes of a text pass a test, kept as one bit each."""

from collections.abc import Callable

import numpy as np

from monitor.quantifiers.sample import Array

_BLOCK = 1 << 20  # So many bytes, and what a test makes of them, stay in the processor's cache.


class ByteMask:
    def __init__(self, codes: Array, test: Callable[[Array], Array]) -> None:
        self._tested = codes.base
        self._bits = np.zeros(len(codes) // 64 * 8 + 8, dtype=np.uint8)
        for first in range(0, len(codes), _BLOCK):
            packed = np.packbits(test(codes[first : first + _BLOCK]), bitorder="little")
            self._bits[first // 8 : first // 8 + len(packed)] = packed
        self._words = self._bits.view("<u8")
        self._counts = np.bitwise_count(self._words)
        self.total = int(self._counts.sum())

    @classmethod
    def of(cls, codes: Array, character: str) -> "ByteMask":
        return cls(codes, lambda block: block == ord(character))

    def is_of(self, data: bytes) -> bool:
        """Whether it was made from these very bytes."""
        return self._tested is data

    def positions(self) -> Array:
        occupied = self._bits != 0
        if np.count_nonzero(occupied) < self.total:  # Some lie within eight bytes of each other.
            return np.flatnonzero(np.unpackbits(self._bits, bitorder="little").view(bool))
        positions = np.flatnonzero(occupied)
        lower_bits = self._bits.take(positions) - np.uint8(1)
        positions <<= 3
        positions += np.bitwise_count(lower_bits)
        return positions

    def count_to(self, lasts: Array) -> Array:
        """How many lie at or before each of these positions."""
        words = lasts >> 6
        beyond = self._words.take(words) >> (lasts & 63).view(np.uint64) >> 1
        totals: Array = self._counts.cumsum(dtype=np.intp).take(words)
        return totals - np.bitwise_count(beyond)
