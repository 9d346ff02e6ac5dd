"""An id as a 64-bit key. Keys are stored, so this hash must never change, as Polars's may."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from monitor.quantifiers.sample import Array
from monitor.windows.priority import scramble

_WORD = 8
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(_WORD + 1)], dtype=np.uint64)
_SEED = np.uint64(0x9E3779B97F4A7C15)


def id_keys(ids: pl.Series | Sequence[str]) -> Array:
    """int64. `7.0` has the key of `7`, since a frame with a gap in its ids writes them so."""
    text = ids if isinstance(ids, pl.Series) else pl.Series(ids, dtype=pl.String)
    if text.str.ends_with(".0").any():
        text = text.str.replace(r"^(\d+)\.0$", "$1")
    lengths = text.str.len_bytes().to_numpy().astype(np.int64)
    data = text.str.join("").cast(pl.Binary).item() + bytes(_WORD)
    # Every run of eight bytes, so that one look-up reads a word wherever an id starts.
    words = np.ndarray(len(data) - _WORD + 1, "<u8", data, strides=(1,))
    starts, keys = lengths.cumsum() - lengths, scramble(lengths.astype(np.uint64) + _SEED)
    shortest = lengths.min(initial=0 if not len(text) else lengths[0])
    for offset in range(0, lengths.max(initial=0), _WORD):
        rows = slice(None) if offset < shortest else np.flatnonzero(lengths > offset)
        word = words[starts[rows] + offset]
        if offset + _WORD > shortest:
            word &= _MASKS[np.minimum(lengths[rows] - offset, _WORD)]
        keys[rows] = scramble(keys[rows] ^ word)
    return keys.view(np.int64)
