"""A pane as bytes. The format is permanent; docs/stored-formats.md describes it."""

import struct

import numpy as np

from monitor.errors import UserError
from monitor.quantifiers.sample import Array
from monitor.windows.columns import Weighting
from monitor.windows.pane import Pane
from monitor.windows.priority import PrioritySample
from monitor.windows.summary import Summary, SummaryKey
from monitor.windows.tally import Tally

_VERSION = 1
_PANE = struct.Struct("<BHI")  # version, classes, summaries
# The length of the group's name, weighting, label, stated, keys, columns, rows.
_SUMMARY = struct.Struct("<HBh?HHI")
_INTEGERS = {width: np.dtype(f"<u{width}") for width in (1, 2, 4, 8)}
_WIDTH_OF_BITS = [0] + [1] * 8 + [2] * 8 + [4] * 16 + [8] * 32


def encode(pane: Pane) -> bytes:
    """Equal panes give equal bytes."""
    pieces = [_PANE.pack(_VERSION, pane.classes, len(pane.summaries))]
    for (group, weighting, label, stated), summary in pane.summaries.items():
        name, sums, kept = group.encode(), summary.tally.sums, summary.kept
        shape = sums.shape[1], sums.shape[0], 0 if kept is None else len(kept)
        pieces += [_SUMMARY.pack(len(name), weighting, label, stated, *shape), name]
        pieces.append(summary.tally.keys.astype("<u2").tobytes())
        pieces += _narrowed(sums)
        if kept is not None:
            pieces += [kept.keys.astype("<i8").tobytes(), kept.strata.astype("<u2").tobytes()]
            pieces += _narrowed(kept.counts[None, :] - 1)
            if weighting is not Weighting.NONE:
                pieces.append(kept.weights.astype("<f8").tobytes())
            pieces.append(kept.scores.astype("<f4", copy=False).tobytes())
    return b"".join(pieces)


def decode(blob: bytes) -> Pane:
    """The pane that `encode` was given."""
    if blob and blob[0] > _VERSION:
        raise UserError(
            f"a stored pane has format {blob[0]}, from a newer release: upgrade prevalence-monitor"
        )
    reader = _Reader(blob)
    try:
        _, classes, count = reader.fields(_PANE)
        pane = Pane(classes, dict(_read_summary(reader, classes) for _ in range(count)))
        if reader.offset != len(blob) or not count:
            raise ValueError("its length is wrong")
    except (ValueError, KeyError, struct.error) as error:
        raise UserError(
            f"a stored pane is damaged ({error}): restore the database from a backup"
        ) from error
    return pane


def _narrowed(columns: Array) -> list[bytes]:
    """Each column's width in bytes, then each column at that width. Zeros take no room."""
    widths = [_WIDTH_OF_BITS[largest.bit_length()] for largest in columns.max(axis=1).tolist()]
    return [bytes(widths)] + [
        columns[index].astype(_INTEGERS[width]).tobytes()
        for index, width in enumerate(widths)
        if width
    ]


class _Reader:
    """Reads a stored pane from front to back."""

    def __init__(self, blob: bytes) -> None:
        self._blob = blob
        self.offset = 0

    def fields(self, layout: struct.Struct) -> tuple:
        values = layout.unpack_from(self._blob, self.offset)
        self.offset += layout.size
        return values

    def raw(self, count: int) -> bytes:
        self.offset += count
        return bytes(self._blob[self.offset - count : self.offset])

    def array(self, dtype: np.dtype | str, count: int) -> Array:
        values = np.frombuffer(self._blob, dtype, count, self.offset)
        self.offset += values.nbytes
        return values

    def narrowed(self, columns: int, count: int) -> Array:
        values = np.zeros((columns, count), dtype=np.int64)
        for index, width in enumerate(self.raw(columns)):
            if width:
                values[index] = self.array(_INTEGERS[width], count)
        return values


def _read_summary(reader: _Reader, classes: int) -> tuple[SummaryKey, Summary]:
    length, weighting, label, stated, keys, columns, rows = reader.fields(_SUMMARY)
    key = SummaryKey(reader.raw(length).decode(), Weighting(weighting), label, stated)
    tally = Tally(reader.array("<u2", keys).astype(np.int64), reader.narrowed(columns, keys))
    if classes == 2:
        return key, Summary(tally, None)
    priorities = reader.array("<i8", rows).astype(np.int64)
    strata = reader.array("<u2", rows).astype(np.int64)
    counts = reader.narrowed(1, rows)[0] + 1
    plain = key.weighting is Weighting.NONE
    weights = np.ones(rows) if plain else reader.array("<f8", rows).astype(np.float64)
    scores = reader.array("<f4", rows * classes).astype(np.float32).reshape(rows, classes)
    return key, Summary(tally, PrioritySample(priorities, counts, strata, weights, scores))
