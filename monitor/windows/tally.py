"""Sparse sums of integers. Integer sums are exact, so no order of adding changes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.quantifiers.sample import Array

# Marking keys in a dense array beats sorting them (`benchmarks/window_cost.py`), as long as the
# array is small or at most a few times longer than the keys.
_ALWAYS_DENSE, _DENSE_SPAN = 2_048, 8
# Small pieces are joined first, since each call to NumPy has a fixed cost. Large ones stay.
_JOINED_CELLS = 1 << 18


@dataclass(frozen=True, slots=True)
class Tally:
    """Columns of sums by key. The first column counts records, and is never zero."""

    keys: Array
    """(n,) int64, increasing."""
    sums: Array
    """(columns, n) int64."""

    @property
    def records(self) -> int:
        return int(self.sums[0].sum())

    @property
    def size(self) -> int:
        return self.keys.nbytes + self.sums.nbytes


def distinct(keys: Array) -> tuple[Array, Array]:
    """The sorted distinct keys and each key's index among them, without sorting if it can."""
    lowest = keys.min()
    span = int(keys.max() - lowest) + 1
    if span > max(_ALWAYS_DENSE, _DENSE_SPAN * len(keys)):
        return np.unique(keys, return_inverse=True)
    shifted = keys - lowest
    if span <= 2:
        return lowest + np.arange(span), shifted
    present = np.zeros(span, dtype=bool)
    present[shifted] = True
    found = present.nonzero()[0]
    if len(found) == span:
        return found + lowest, shifted
    indexes = np.empty(span, dtype=np.intp)
    indexes[found] = np.arange(len(found))
    return found + lowest, indexes.take(shifted)


def total(pieces: Sequence[tuple[Array, Array]]) -> Tally:
    """Add up pieces of (keys, columns), whose keys may repeat and come in any order."""
    keys, indexes = distinct(np.concatenate([keys for keys, _ in pieces]))
    sums = np.zeros((len(pieces[0][1]), len(keys)), dtype=np.int64)
    if len(pieces) > 1 and sums.size * len(pieces) < _JOINED_CELLS:
        pieces = [(indexes, np.concatenate([columns for _, columns in pieces], axis=1))]
    done = 0
    for piece_keys, columns in pieces:
        places = indexes[done : done + len(piece_keys)]
        done += len(piece_keys)
        for column, values in zip(sums, columns, strict=True):
            np.add.at(column, places, values)
    return Tally(keys, sums)


def combine(added: Sequence[Tally], removed: Sequence[Tally] = ()) -> Tally:
    """The sum of some tallies less others, which must have gone into it."""
    if len(added) == 1 and not removed:
        return added[0]
    pieces = [(tally.keys, tally.sums) for tally in added]
    result = total(pieces + [(tally.keys, -tally.sums) for tally in removed])
    if removed and not result.sums[0].all():
        left = result.sums[0].nonzero()[0]
        return Tally(result.keys[left], result.sums.take(left, axis=1))
    return result
