"""A pane as bytes. The format is permanent; docs/stored-formats.md describes it."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from io import BytesIO

import numpy as np

from monitor.errors import UserError
from monitor.quantifiers.sample import Array
from monitor.windows.pane import Pane
from monitor.windows.priority import PrioritySample
from monitor.windows.summary import Summary, SummaryKey
from monitor.windows.tally import Tally, Weighting

_VERSION = 1
_PANE = struct.Struct("<BHI")  # version, classes, summaries
# The length of the group's name, weighting, label, stated, keys, columns, rows.
_SUMMARY = struct.Struct("<HBh?HHI")
_SUMMARY_KEY = struct.Struct("<Bh?")  # Its weighting, label and stated.
_SUMMARY_SHAPE = struct.Struct("<H4sHH")  # The length of the name, that key, keys, columns.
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
    stream = BytesIO(blob)
    try:
        _, classes, count = _PANE.unpack(stream.read(_PANE.size))
        pane = Pane(classes, dict(_read_summary(stream, classes) for _ in range(count)))
        if stream.read(1) or not count:
            raise ValueError("its length is wrong")
    except (ValueError, KeyError, struct.error) as error:
        raise damaged(error) from error
    return pane


def damaged(cause: object) -> UserError:
    """The error for bytes that no release wrote."""
    return UserError(f"a stored pane is damaged ({cause}): restore the database from a backup")


def two_class_columns(blobs: Iterable[bytes]) -> Iterator[tuple[SummaryKey, Array, list[Array]]]:
    """The cells and columns of these panes' tallies, joined end to end. A key may come again.

    A column of zeros is empty.
    """
    try:
        for (head, name, widths), pieces in _pieces_by_layout(blobs).items():
            weighting, label, stated = _SUMMARY_KEY.unpack(head)
            key = SummaryKey(name.decode(), Weighting(weighting), label, stated)
            cells, *columns = (
                np.frombuffer(b"".join(pieces[at :: 1 + len(widths)]), _INTEGERS[width or 1])
                for at, width in enumerate([2, *widths])
            )
            yield key, cells, columns
    except (ValueError, KeyError, struct.error) as error:
        raise damaged(error) from error


def _pieces_by_layout(blobs: Iterable[bytes]) -> dict[tuple[bytes, bytes, bytes], list[bytes]]:
    """By summary key, group name and column widths: each summary's cells, then its columns."""
    found: dict[tuple[bytes, bytes, bytes], list[bytes]] = defaultdict(list)
    first, header_size, shape_of = _PANE.size, _SUMMARY.size, _SUMMARY_SHAPE.unpack_from
    for blob in blobs:
        version, classes, count = _PANE.unpack_from(blob)
        if version > _VERSION or classes != 2:
            decode(blob)  # It knows how to name a newer format.
            raise ValueError(f"it has {classes} classes")
        at = first
        for _ in range(count):
            length, key, cells, columns = shape_of(blob, at)
            at += header_size
            name = blob[at : (at := at + length)] if length else b""
            own = blob[at : (at := at + 2 * cells)]
            widths = blob[at : (at := at + columns)]
            pieces = found[key, name, widths]
            pieces.append(own)
            for width in widths:
                pieces.append(blob[at : (at := at + width * cells)])
        if at != len(blob) or not count:
            raise ValueError("its length is wrong")
    return found


def _narrowed(columns: Array) -> list[bytes]:
    """Each column's width in bytes, then each column at that width. Zeros take no room."""
    widths = [_WIDTH_OF_BITS[largest.bit_length()] for largest in columns.max(axis=1).tolist()]
    return [bytes(widths)] + [
        columns[index].astype(_INTEGERS[width]).tobytes()
        for index, width in enumerate(widths)
        if width
    ]


def _read_array(stream: BytesIO, dtype: np.dtype | str, count: int) -> Array:
    return np.frombuffer(stream.read(np.dtype(dtype).itemsize * count), dtype, count)


def _read_narrowed(stream: BytesIO, columns: int, count: int) -> Array:
    values = np.zeros((columns, count), dtype=np.int64)
    for index, width in enumerate(_read_array(stream, "u1", columns).tolist()):
        if width:
            values[index] = _read_array(stream, _INTEGERS[width], count)
    return values


def _read_summary(stream: BytesIO, classes: int) -> tuple[SummaryKey, Summary]:
    header = _SUMMARY.unpack(stream.read(_SUMMARY.size))
    length, weighting, label, stated, keys, columns, rows = header
    key = SummaryKey(stream.read(length).decode(), Weighting(weighting), label, stated)
    cells = _read_array(stream, "<u2", keys).astype(np.int64)
    tally = Tally(cells, _read_narrowed(stream, columns, keys))
    if classes == 2:
        return key, Summary(tally, None)
    priorities = _read_array(stream, "<i8", rows).astype(np.int64)
    strata = _read_array(stream, "<u2", rows).astype(np.int64)
    counts = _read_narrowed(stream, 1, rows)[0] + 1
    plain = key.weighting is Weighting.NONE
    weights = np.ones(rows) if plain else _read_array(stream, "<f8", rows).astype(np.float64)
    scores = _read_array(stream, "<f4", rows * classes).astype(np.float32).reshape(rows, classes)
    return key, Summary(tally, PrioritySample(priorities, counts, strata, weights, scores))
