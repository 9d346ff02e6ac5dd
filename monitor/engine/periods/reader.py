"""Reads a monitor's periods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import sqlalchemy as sa

from monitor.engine.periods.extent import Extent
from monitor.estimation.event_set import EventSet, assess_sets
from monitor.estimation.fitted_reference import FailureCounts, FittedReference
from monitor.store import history, panes, periods, recipes
from monitor.store.database import Database
from monitor.store.history import StoredMonitor
from monitor.windows.pane import merge
from monitor.windows.segments import ALL


@dataclass(frozen=True, slots=True)
class PeriodEvents:
    """One period's events and estimates."""

    start: int
    end: int
    """With `start`, as covered, after moving to panes' edges."""
    sets: dict[str, EventSet]
    """Those of the wanted segments that have events, `all` first and then by name."""
    reference: FittedReference | None
    """The one that estimated it. None if it has no events, or was estimated with several."""
    incomplete: bool
    pruned: bool
    """Whether any wanted segment has lost events. They are pruned sooner than `all`."""
    all_pruned: bool
    cut: bool
    notes: list[str]
    """For the wanted segments."""
    all_notes: list[str]
    """Those that apply to `all`."""


class PeriodReader:
    """Of one class of a multi-label monitor, or of a whole other monitor. For one thread."""

    def __init__(
        self,
        database: Database,
        connection: sa.Connection,
        monitor: StoredMonitor,
        fitted: Sequence[FittedReference],
    ) -> None:
        self._database, self.monitor = database, monitor
        extent = Extent.read(connection, monitor.id)
        self.step, self.watermark = extent.step, extent.watermark
        self.stored = extent.stored
        """The [start, end) of the stored panes, if there are any."""
        digests = periods.recipe_digests(connection, monitor.id)
        newest = extent.all_id and periods.recipe_at(connection, extent.all_id, None)
        recipe_id = newest or max(digests)
        known = next((each for each in fitted if each.digest() == digests[recipe_id]), None)
        self.reference = copy(known) if known else recipes.load(connection, recipe_id)
        """That of the newest window."""
        self.reference.failures = FailureCounts()

    def read(
        self,
        periods: Sequence[tuple[int, int]],
        segments: Sequence[str] | None,
        reference: FittedReference | None = None,
    ) -> Iterator[PeriodEvents]:
        """Each [start, end) in order. No `segments` means every one."""
        for start, end in periods:
            with self._database.read() as connection:
                found = self._read(connection, start, end, segments)
            yield found

    def _read(
        self, connection: sa.Connection, start: int, end: int, segments: Sequence[str] | None
    ) -> PeriodEvents:
        extent = Extent.read(connection, self.monitor.id)
        cut = extent.cut_note(start, end)
        start, end = extent.edge(start), extent.edge(end)
        only_all = segments is not None and set(segments) <= {ALL}
        names = [ALL] if only_all else history.segment_ids(connection, self.monitor.id)
        found = defaultdict(list)
        for name, _, pane in panes.load(
            connection, self.monitor.id, [(n, start, end) for n in names]
        ):
            found[name].append(pane)
        sets = assess_sets(self.reference, {n: merge(found[n]) for n in names if n in found})
        incomplete = extent.incomplete_notes(start, end)
        pruned, all_pruned = (extent.pruned_note(start, end, each) for each in (only_all, True))
        return PeriodEvents(
            start,
            end,
            {name: own for name, own in sets.items() if segments is None or name in segments},
            self.reference if sets else None,
            bool(incomplete),
            bool(pruned),
            bool(all_pruned),
            bool(cut),
            list(filter(None, [*incomplete, pruned, cut])),
            list(filter(None, [*incomplete, all_pruned, cut])),
        )


def open_periods(
    database: Database, monitor: str, fitted: Iterable[FittedReference] = ()
) -> list[PeriodReader]:
    """A reader for each class of a multi-label monitor, or one. None if nothing is stored.

    A stored recipe is fitted again, unless it is among those that are `fitted` already.
    """
    known = list(fitted)
    with database.read() as connection:
        stored = history.stored_monitors(connection, monitor)
        rows = [row for whole in stored for row in whole.parts or (whole,)]
        return [PeriodReader(database, connection, row, known) for row in rows]
