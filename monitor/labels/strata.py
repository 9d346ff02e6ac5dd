"""Fixed bands of the scores, by which events are sampled. They need no reference.

Stored candidates and audit designs name strata by number, so the edges here are permanent.
"""

from functools import cache

import numpy as np

from monitor.quantifiers.sample import Array

STRATA = 128
"""Every stratum's number is below this."""

# In octaves of odds. The bands are narrow near even odds, where a timid classifier's scores crowd,
# and reach as far as an overconfident one's.
_OCTAVES = np.r_[0.3, 0.55, 1, 1.55, 2, 2.55, 3:12, 12:24:2, 24:53:4]
_TWO_CLASS_EDGES = (*-_OCTAVES, 0, *_OCTAVES)
# A float64 without these bits is its exponent and two more: a table of them spares a logarithm.
_DROPPED_BITS = 50
_INFINITY = int(np.array(np.inf).view(np.int64)) >> _DROPPED_BITS

# Many classes: the top score's odds in octaves. The more classes, the fewer edges are used, from
# the first. With too many for a few bands each, the predicted class is left out.
_TOP_EDGES = (3, 7, 1, 10, 5, 0, 13, 2, 4, 8, 6, 16, -1, 11, 20)
_MOST_BY_CLASS, _FEWEST_BANDS = 96, 3


def stratum_of(scores: Array) -> Array:
    """Each event's stratum, from scores as a batch has them or as (rows, classes)."""
    if scores.ndim == 1 or scores.shape[1] == 2:
        return _band(scores if scores.ndim == 1 else scores[:, 1], _TWO_CLASS_EDGES)
    bands = min(_MOST_BY_CLASS // scores.shape[1], len(_TOP_EDGES) + 1)
    if bands < _FEWEST_BANDS:
        return _band(scores.max(axis=1), _TOP_EDGES)
    predicted = scores.argmax(axis=1)
    top = scores.take(predicted + np.arange(0, scores.size, scores.shape[1]))
    return (predicted * bands).astype(np.uint8) + _band(top, _TOP_EDGES[: bands - 1])


def _band(chances: Array, edges: tuple[float, ...]) -> Array:
    """How many of the edges, in octaves, each chance's odds have reached."""
    odds = 1.0 - chances.astype(np.float64, copy=False)
    with np.errstate(divide="ignore"):
        np.divide(chances, odds, out=odds)
    index = np.abs(odds, out=odds).view(np.int64)
    index >>= _DROPPED_BITS
    return _band_table(edges).take(index)


@cache
def _band_table(edges: tuple[float, ...]) -> Array:
    lowest_odds = (np.arange(_INFINITY + 1) << _DROPPED_BITS).view(np.float64)
    return np.searchsorted(2.0 ** np.sort(edges), lowest_odds, side="right").astype(np.uint8)
