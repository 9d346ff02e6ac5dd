"""A sample of a chunk's records."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from monitor.events.batch import FrameChunk, MessageChunk, RecordChunk
from monitor.events.formats.records import LineIndex

_Chunk = TypeVar("_Chunk", bound=RecordChunk)


def thinned(chunk: _Chunk, most: int) -> _Chunk:
    """At most this many records, from all over the chunk, since it may be sorted."""
    if isinstance(chunk, FrameChunk):
        step = chunk.frame.height // most + 1
        return replace(
            chunk, frame=chunk.frame.gather_every(step), places=_every(chunk.places, step)
        )
    if isinstance(chunk, MessageChunk):
        step = len(chunk.bodies) // most + 1
        return replace(chunk, bodies=chunk.bodies[::step], places=_every(chunk.places, step))
    lines = LineIndex(chunk.data)
    rows = np.arange(len(lines))
    if chunk.dialect:  # A row ends where every quote is closed.
        closed = lines.find(chunk.dialect.quote).searchsorted(lines.ends) % 2 == 0
        rows = np.cumsum(closed) - closed
    step = int(rows.max(initial=0)) // most + 1
    return replace(chunk, data=lines.select(np.flatnonzero(rows % step == 0)))


def _every(places: Sequence[int | str], step: int) -> list[int | str]:
    """A broker's places are worked out one at a time, and cannot be sliced."""
    return [places[index] for index in range(0, len(places), step)]
