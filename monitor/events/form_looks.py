"""When a known stream's records get another look, judged from its decoded scores alone.

A look costs a few milliseconds whatever the chunk's size, so such a stream gets few.
"""

import numpy as np

from monitor.events.batch import Batch
from monitor.events.score_classes import LEAST_HIGH_SHARE

_CHUNKS_BETWEEN_LOOKS, _HIGH_EVENTS_BETWEEN_LOOKS, _BACKOFF = 64, 20_000, 8
_TELLING_FILE, _SORTED_SLICE = 30, 1_000  # in events


class Looks:
    def __init__(self) -> None:
        self._chunks = self._high_events = 0
        self._high_events_due = _HIGH_EVENTS_BETWEEN_LOOKS
        self._origin, self._is_new_file = "", False

    def count(self, origin: str) -> bool:
        """Count a chunk. True for the few that are looked at whatever they hold."""
        self._chunks += 1
        self._is_new_file, self._origin = origin != self._origin, origin
        return self._chunks % _CHUNKS_BETWEEN_LOOKS == 1

    def calls_for_one(self, batch: Batch) -> bool:
        """Whether the last chunk's scores, which are of two classes, call for a look."""
        if not is_high(batch):
            self._high_events_due = _HIGH_EVENTS_BETWEEN_LOOKS
            return False
        self._high_events += len(batch)
        if self._high_events >= self._high_events_due:
            # Where the second class is common, every batch is high, so these looks get rarer.
            self._high_events, self._high_events_due = 0, self._high_events_due * _BACKOFF
            return True
        return self._is_new_file and len(batch) >= _TELLING_FILE and has_no_low(batch)


def is_high(batch: Batch) -> bool:
    """Whether the scores of two classes could be the winners' confidences."""
    return batch.scores.ndim == 1 and batch.high_score_count >= LEAST_HIGH_SHARE * len(batch)


def has_no_low(batch: Batch) -> bool:
    return batch.scores.ndim == 1 and batch.high_score_count == len(batch)


def is_sorted(batch: Batch) -> bool:
    """Whether it may be a slice of a sorted file, whose low scores lie elsewhere."""
    if batch.scores.ndim > 1 or len(batch) < _SORTED_SLICE:
        return False
    steps = np.diff(batch.scores)
    return bool((steps >= 0).all() != (steps <= 0).all())
