"""The time in which a monitor has had events, with and without misdated ones far from the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import sqlalchemy as sa

from monitor.engine.periods.layout import Span
from monitor.store import periods

_FEW = 30  # events. As many are a stream, wherever they lie.
_FAR = 7 * 86_400


@dataclass(frozen=True, slots=True)
class Lifetime:
    whole: Span
    bulk: Span
    """Without the strays at either end."""

    @classmethod
    def of_panes(cls, connection: sa.Connection, segment_id: int, step: int) -> Self | None:
        oldest = periods.outer_panes(connection, segment_id, 2 * _FEW, newest=False)
        newest = periods.outer_panes(connection, segment_id, 2 * _FEW, newest=True)
        if not oldest:
            return None
        bulk = _past_strays(oldest, step), _past_strays(newest, step) + step
        return cls((oldest[0][0], newest[0][0] + step), bulk)

    @classmethod
    def with_history(
        cls, of_panes: Self | None, connection: sa.Connection, segment_id: int, step: int, size: int
    ) -> Self | None:
        """The history outlives pruned panes. Its first window ends with the first of them."""
        if not (oldest := periods.first_windows(connection, segment_id, size, 2 * _FEW)):
            return of_panes
        first, first_of_bulk = oldest[0][0] - step, _past_strays(oldest, size) - step
        if of_panes is None:
            end = periods.last_window_end(connection, segment_id)
            return cls((first, end), (first_of_bulk, end))
        whole, bulk = of_panes.whole, of_panes.bulk
        return cls((min(first, whole[0]), whole[1]), (min(first_of_bulk, bulk[0]), bulk[1]))


def _past_strays(spans: Iterable[tuple[int, int]], length: int) -> int:
    """From the time and the events of each span, outermost first: the first time of the bulk.

    Strays are a few events beyond a long gap. In a thin stream, where the events that follow the
    gap take as long to come, it is only the usual wait.
    """
    times, events = np.array(list(spans)).T
    totals, found = events.cumsum(), times[0]
    for at in np.flatnonzero(totals[:-1] < _FEW):
        enough = np.searchsorted(totals, totals[at] + _FEW)
        gap = abs(times[at + 1] - times[at]) - length
        if enough < len(times) and gap > max(_FAR, abs(times[enough] - times[at + 1])):
            found = times[at + 1]
    return int(found)
