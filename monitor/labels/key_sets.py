"""Sets of ids' keys as sorted arrays, which whole batches are looked up in."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from monitor.events.batch import Batch
from monitor.labels.keys import id_keys
from monitor.quantifiers.sample import Array

_BLOCK = 1 << 16  # Keys at a time, which bounds the memory for their places.


@dataclass(frozen=True, slots=True)
class BatchKeys:
    """The distinct keys of a batch's ids, in order."""

    keys: Array
    rows: Array  # The first event with each.
    without_id: Array  # A mask of the batch.
    retimed: int  # How many later events with a key have another time than the first.

    @classmethod
    def of(cls, batch: Batch) -> Self | None:
        """None if no event has an id."""
        if batch.ids is None or batch.ids.null_count() == len(batch):
            return None
        without_id = batch.ids.is_null().to_numpy()
        rows, keys = np.flatnonzero(~without_id), id_keys(batch.ids.drop_nulls())
        order = keys.argsort()
        if (np.diff(in_order := keys[order]) != 0).all():
            return cls(in_order, rows[order], without_id, 0)
        distinct, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        retimed = np.count_nonzero(batch.times[rows] != batch.times[rows[firsts]][which])
        return cls(distinct, rows[firsts], without_id, int(retimed))

    def new_events(self, seen: Array) -> Array:
        """A mask of the batch, given one of the keys. An event without an id is never a repeat."""
        new = self.without_id.copy()
        new[self.rows[~seen]] = True
        return new


class KeySet:
    def __init__(self) -> None:
        self.pieces: list[Array] = []  # Each is sorted, and larger than the next.

    def holds(self, keys: Array) -> Array:
        found = np.zeros(len(keys), dtype=bool)
        for piece in self.pieces:
            found |= among(keys, piece)
        return found

    def add(self, in_order: Array) -> None:
        while self.pieces and len(self.pieces[-1]) <= len(in_order):
            in_order = union([self.pieces.pop(), in_order])
        self.pieces.append(in_order)

    def without_repeats(self, batch: Batch) -> Batch:
        """The events whose ids it does not hold yet, which it then holds."""
        if (own := BatchKeys.of(batch)) is None:
            return batch
        seen = self.holds(own.keys)
        self.add(own.keys[~seen])
        return batch.where(own.new_events(seen))


class KeyFilter:
    """A bit for each value of the keys' leading bits. A key whose bit is clear was never added."""

    def __init__(self, room: int) -> None:
        """Until `room` keys are added, it may seem to hold at most one other key in eight."""
        bits = (max(room, _BLOCK) - 1).bit_length() + 3
        self.room = 1 << bits - 3
        self._shift = np.uint64(64 - bits)
        self._bytes = np.zeros(self.room, dtype=np.uint8)
        self.added = 0

    def add(self, keys: Array) -> None:
        for start in range(0, len(keys), _BLOCK):
            np.bitwise_or.at(self._bytes, *self._places(keys[start : start + _BLOCK]))
        self.added += len(keys)

    def may_hold(self, keys: Array) -> Array:
        places, masks = self._places(keys)
        return self._bytes[places] & masks != 0

    def _places(self, keys: Array) -> tuple[Array, Array]:
        numbers = (keys.view(np.uint64) >> self._shift).astype(np.intp)
        return numbers >> 3, (1 << (numbers & 7)).astype(np.uint8)


def among(keys: Array, in_order: Array) -> Array:
    if not len(in_order):
        return np.zeros(len(keys), dtype=bool)
    return in_order.take(in_order.searchsorted(keys), mode="clip") == keys


def union(pieces: list[Array]) -> Array:
    keys = np.sort(np.concatenate(pieces))
    return keys[np.append(True, keys[1:] != keys[:-1])[: len(keys)]]
