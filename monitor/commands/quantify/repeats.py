"""Events that repeat an id within their group, as a retried or twice exported evaluation has."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from monitor.advice import Setting
from monitor.events.batch import Batch
from monitor.labels.key_sets import KeySet

_MOST_EVENTS = 1_000_000  # Their keys take 8 MB.


class RepeatSearch:
    """Another group may have the same id, since systems under test answer the same inputs."""

    def __init__(self) -> None:
        self._keys = KeySet()
        self._events = self._repeats = 0
        self._has_no_ids = False
        self._is_whole = True

    def look_at(self, batch: Batch) -> None:
        if batch.ids is None or not len(batch):
            return
        if self._events >= _MOST_EVENTS:
            self._is_whole = False
            return
        # A code of -1, for no value, takes the last.
        groups = (pl.Series([*own.values, ""]).gather(own.codes) for own in batch.segments.values())
        ids = pl.select(pl.concat_str(batch.ids, *groups, separator="\0")).to_series()
        self._events += len(batch) - ids.null_count()
        self._has_no_ids = not self._events
        self._repeats += len(batch) - len(self._keys.without_repeats(replace(batch, ids=ids)))

    def remarks(self) -> Iterator[str]:
        if self._has_no_ids:
            yield f"No event has an id, so no repeat can be found: mend {Setting.ID_FIELD}."
        if self._repeats:
            yield (
                f"Warning: an id is repeated within its group in {self._repeats:,} of "
                f"{'' if self._is_whole else 'the first '}{self._events:,} events. Each counts as "
                "another event, so the intervals may be too narrow: keep one event for each id."
            )
