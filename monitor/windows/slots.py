"""Many summaries in the making, filled by whole columns of records at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from monitor.quantifiers.sample import Array
from monitor.windows import cells, priority, strata
from monitor.windows.columns import POSITION_STEPS, Weighting, round_weights, to_columns
from monitor.windows.priority import NO_LIMIT, Kept
from monitor.windows.summary import Summary
from monitor.windows.tally import Tally, total

_KEY_BITS = 9
"""Enough for the grid's cells and for the strata of 128 classes."""
_PENDING_BYTES = 6 << 20


@dataclass(frozen=True, slots=True)
class Records:
    """Records in the form that summaries add up."""

    keys: Array
    """The cell or stratum."""
    columns: Array
    rows: Kept | None

    def __getitem__(self, chosen: Array) -> "Records":
        rows = None if self.rows is None else self.rows[chosen]
        return Records(self.keys[chosen], self.columns.take(chosen, axis=1), rows)


def to_records(times: Array, scores: Array, weighting: Weighting, weights: Array | None) -> Records:
    weights = None if weights is None else round_weights(weights)
    if scores.ndim == 1:
        keys, steps = cells.locate(scores)
        return Records(keys, to_columns(weighting, weights, steps), None)
    keys = strata.stratum_of(scores)
    rows = priority.to_rows(times, scores, keys, weights)
    steps = np.rint(np.multiply(rows.scores.T, POSITION_STEPS, order="C"))
    return Records(keys, to_columns(weighting, weights, steps), rows)


class Slots:
    """Summaries of one weighting and cap, numbered from 0.

    Records wait until they outweigh what has been added up, so the work stays linear and the
    memory within a few times that of the summaries, however the records are spread.
    """

    def __init__(self, cap: int) -> None:
        self._cap = cap
        self._pieces: list[tuple[Array, Array]] = []
        self._rows: list[tuple[Array, Kept]] = []
        self._limits = np.empty(0, dtype=np.int64)
        self._settled_bytes = 0
        self.size = 0

    def add(self, slots: Array, records: Records) -> None:
        keys = slots << _KEY_BITS
        keys |= records.keys
        self._pieces.append((keys, records.columns))
        self.size += keys.nbytes + records.columns.nbytes
        if records.rows is not None:
            unlimited = np.full(max(slots.max() + 1 - len(self._limits), 0), NO_LIMIT)
            self._limits = np.concatenate([self._limits, unlimited])
            hopeful = np.flatnonzero(records.rows.keys <= self._limits[slots])
            rows = priority.with_counts(records.rows, hopeful, records.rows.counts[hopeful])
            self._rows.append((slots[hopeful], rows))
            self.size += rows.size + hopeful.nbytes
        if self.size > 2 * self._settled_bytes + _PENDING_BYTES:
            self._settle()

    def summaries(self) -> Iterator[Summary]:
        """Every slot's summary, in order."""
        if self.size > self._settled_bytes:
            self._settle()
        [(keys, sums)] = self._pieces
        inner = keys & ((1 << _KEY_BITS) - 1)
        spans = _spans(keys >> _KEY_BITS)
        tallies = (Tally(inner[span], sums[:, span]) for span in spans)
        if not self._rows:
            return (Summary(tally, None) for tally in tallies)
        [(slots, rows)] = self._rows
        return map(Summary, tallies, (rows[span] for span in _spans(slots)))

    def _settle(self) -> None:
        tally = total(self._pieces)
        self._pieces = [(tally.keys, tally.sums)]
        self.size = tally.size
        if self._rows:
            slots, rows = self._lowest_rows()
            self._rows = [(slots, rows)]
            self.size += rows.size + slots.nbytes
        self._settled_bytes = self.size

    def _lowest_rows(self) -> tuple[Array, Kept]:
        slots = np.concatenate([slots for slots, _ in self._rows])
        rows = priority.stack([rows for _, rows in self._rows])
        order = rows.keys.argsort()
        narrow = slots.astype(np.min_scalar_type(len(self._limits)))  # Sorts by radix.
        order = order[narrow[order].argsort(kind="stable")]
        slots = slots[order]
        new = np.diff(rows.keys[order], prepend=-1) | np.diff(slots, prepend=-1)
        firsts = np.flatnonzero(new)
        counts = np.add.reduceat(rows.counts[order], firsts)
        slots, order = slots[firsts], order[firsts]
        starts = np.searchsorted(slots, np.arange(len(self._limits)))
        ranks = np.arange(len(slots)) - starts[slots]
        last = ranks == self._cap - 1
        self._limits[slots[last]] = rows.keys[order[last]]
        left = ranks < self._cap
        return slots[left], priority.with_counts(rows, order[left], counts[left])


def _spans(slots: Array) -> list[slice]:
    """The run of each slot in a sorted column."""
    edges = np.searchsorted(slots, np.arange(slots[-1] + 2)).tolist()
    return list(map(slice, edges, edges[1:]))
