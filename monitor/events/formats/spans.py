"""Reading many short stretches of one text at once."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from monitor.quantifiers.sample import Array

_WIDEST_PIECE = 32  # Longer texts are compared in pieces, or all others would be padded to them.
_BLOCK_BYTES = 1 << 19  # What is compared at a time stays in the cache.


def bytes_at(data: bytes, starts: Array, width: int) -> Array:
    """A row of `width` bytes for each start, with zeros past the end. The starts ascend."""
    fitting = int(starts.searchsorted(len(data) - width, side="right"))
    if fitting == len(starts):
        every = np.ndarray(max(len(data) - width + 1, 0), f"V{width}", data, strides=(1,))
        return every[starts].view(np.uint8).reshape(-1, width)
    first = starts[fitting]
    rest = bytes_at(data[first:] + bytes(width), starts[fitting:] - first, width)
    return np.concatenate([bytes_at(data, starts[:fitting], width), rest])


def all_at(data: bytes, starts: Array, expected: Sequence[bytes]) -> Array:
    """For each column of `starts`, whether each expected text is at the start in its row.

    The data is read once, in order, since going through it for each text would miss the cache.
    """
    width = min(max(map(len, expected)) // -8 * -8, _WIDEST_PIECE)
    pieces = [
        (row, at, text[at : at + width])
        for row, text in enumerate(expected)
        for at in range(0, len(text), width)
    ]
    columns = starts.shape[1]
    step = max(min(_BLOCK_BYTES // (width * len(pieces)), columns), 1)
    wanted = b"".join(text.ljust(width, b"\0") for _, _, text in pieces)
    covered = b"".join((b"\xff" * len(text)).ljust(width, b"\0") for _, _, text in pieces)
    words, masks = (np.frombuffer(each * step, dtype=np.uint64) for each in (wanted, covered))
    if len(pieces) > len(expected):
        rows, offsets, _ = zip(*pieces, strict=True)
        starts = starts[list(rows)] + np.array(offsets)[:, None]
    found = np.ones(columns, dtype=bool)
    for first in range(0, columns, step):
        block = bytes_at(data, starts[:, first : first + step].T.ravel(), width)
        differences = block.ravel().view(np.uint64)
        differences &= masks[: len(differences)]
        wrong = np.flatnonzero(differences != words[: len(differences)])
        found[first + wrong // (len(wanted) // 8)] = False
    return found


def text_between(data: bytes, starts: Array, ends: Array) -> pl.Series:
    """Each stretch, which must be UTF-8. They ascend. The result does not keep `data` in memory."""
    lengths = ends - starts
    longest = int(lengths.max(initial=0))
    if 0 < longest * len(starts) <= len(data):
        return text_of_rows(bytes_at(data, starts, longest), lengths)
    whole = pl.Series([data]).new_from_index(0, len(starts))
    cut = pl.lit(whole).bin.slice(pl.Series(starts), pl.Series(lengths))
    return pl.DataFrame().select_seq(cut).to_series().cast(pl.String)


def text_of_rows(rows: Array, lengths: Array) -> pl.Series:
    """Each row's first bytes, which must be UTF-8. A negative length is a null."""
    column = pl.Series(rows).cast(pl.List(pl.UInt8)).cast(pl.Binary)
    if (shortest := lengths.min(initial=rows.shape[1])) < rows.shape[1]:
        kept = pl.Series(lengths)
        kept = kept.set(kept < 0, None) if shortest < 0 else kept
        column = pl.DataFrame().select_seq(pl.lit(column).bin.head(kept)).to_series()
    return column.cast(pl.String)
