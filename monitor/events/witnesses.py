"""Noticing, at almost no cost, that events are read which were counted before.

A few events of each batch are kept as witnesses. A later batch that holds them repeats that one.
"""

from typing import Self

import numpy as np

from monitor.events.batch import Batch
from monitor.quantifiers.sample import Array

_WITNESS = np.dtype([("time", "<i8"), ("mark", "<u8")])
_PER_BATCH, _MOST = 8, 1_024
# Without ids, events are told apart by time and scores. That takes scores which vary, and several
# witnesses, since two hosts may well write one score in the same second.
_SCORES_LOOKED_AT, _FEWEST_SCORES, _SHARE_DISTINCT = 64, 16, 3 / 4
_FEWEST_MATCHES, _SHARE_MATCHED = 4, 1 / 2
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Witnesses:
    """The newest all stay, and so does an even sample of the others."""

    def __init__(self, kept: Array | None = None) -> None:
        self._kept = np.empty(0, _WITNESS) if kept is None else kept

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(np.frombuffer(data, _WITNESS))

    def to_bytes(self) -> bytes:
        return self._kept.tobytes()

    def first_repeat(self, batch: Batch) -> int | None:
        """The time of an event that was met before, if the batch seems to repeat an earlier one."""
        if not len(batch):
            return None
        times, (earliest, latest) = self._kept["time"], batch.time_span
        due = self._kept[(times >= earliest) & (times <= latest)]
        fewest = 1 if _has_ids(batch) else _FEWEST_MATCHES
        if len(due) < fewest:
            return None
        rows = np.flatnonzero(np.isin(batch.times, due["time"]))
        met = due[np.isin(due["mark"], _marks(batch, rows))]
        if len(met) < (fewest if _has_ids(batch) else max(fewest, _SHARE_MATCHED * len(due))):
            return None
        return int(met["time"].min())

    def add(self, batch: Batch) -> None:
        if not len(batch) or not (_has_ids(batch) or _scores_vary(batch)):
            return
        rows = _spread(len(batch), _PER_BATCH)
        new = np.empty(len(rows), _WITNESS)
        new["time"], new["mark"] = batch.times[rows], _marks(batch, rows)
        kept = np.concatenate([self._kept, new])
        if len(kept) > _MOST:
            older, newer = np.split(kept, [3 * _MOST // 4])
            lowest = np.sort((older["mark"] * _ODD).argsort()[: _MOST // 2])
            kept = np.concatenate([older[lowest], newer])
        self._kept = kept


def _has_ids(batch: Batch) -> bool:
    return batch.ids is not None and not batch.ids.has_nulls()


def _spread(length: int, count: int) -> Array:
    """Evenly spaced rows, with the first and the last."""
    count = min(length, count)
    return np.arange(count) * (length - 1) // max(count - 1, 1)


def _scores_vary(batch: Batch) -> bool:
    sample = _score_bits(batch, _spread(len(batch), _SCORES_LOOKED_AT))
    return len(set(sample.tolist())) >= max(_FEWEST_SCORES, _SHARE_DISTINCT * len(sample))


def _score_bits(batch: Batch, rows: Array) -> Array:
    """In single precision, which an export may have cut them to."""
    bits = batch.scores[rows].astype(np.float32).view(np.uint32).astype(np.uint64)
    return bits if bits.ndim == 1 else bits @ np.full(bits.shape[1], _ODD).cumprod()


def _marks(batch: Batch, rows: Array) -> Array:
    marks = batch.times[rows].astype(np.uint64) * _ODD + _score_bits(batch, rows)
    if batch.ids is not None and _has_ids(batch):
        # Polars may change its hash, after which the stored witnesses merely go unrecognised.
        marks ^= batch.ids.gather(rows).hash(seed=0).to_numpy()
    return marks
