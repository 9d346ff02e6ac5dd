"""Which stored reference applies when. A reference goes with the classifier of its time."""

from collections.abc import Sequence
from copy import copy

import sqlalchemy as sa

from monitor.engine.periods.extent import Extent
from monitor.engine.periods.layout import Span
from monitor.estimation.fitted_reference import FailureCounts, FittedReference
from monitor.store import periods, recipes


class StoredReferences:
    """Each is fitted when first needed, with the latest settings that it had."""

    def __init__(
        self,
        connection: sa.Connection,
        monitor_id: int,
        extent: Extent,
        fitted: Sequence[FittedReference],
    ) -> None:
        self._monitor_id, self._known = monitor_id, fitted
        self._digests = periods.recipe_digests(connection, monitor_id)
        self._by_rows: dict[str, FittedReference] = {}
        used = None if extent.all_id is None else periods.recipe_at(connection, extent.all_id, None)
        self._newest_id = max(self._digests) if used is None else used
        self.newest = self._fitted(connection, self._newest_id)
        """That of the newest window."""

    def stretches(
        self, connection: sa.Connection, extent: Extent, span: Span
    ) -> list[tuple[Span, FittedReference]]:
        """The span, cut wherever its windows in the history go over to another reference."""
        (start, end), all_id = span, extent.all_id
        if all_id is None or len({rows for _, rows in self._digests.values()}) == 1:
            return [(span, self.newest)]
        found: list[tuple[Span, FittedReference]] = []
        recipe_id = periods.recipe_at(connection, all_id, start) or self._newest_id
        while True:
            reference, alike = self._fitted(connection, recipe_id), self._alike(recipe_id)
            other = periods.next_other_recipe(connection, all_id, start, end, alike)
            if other is None:
                return [*found, ((start, end), reference)]
            # A window's newest pane is the first that its reference alone has read.
            found.append(((start, other[0] - extent.step), reference))
            start, recipe_id = other[0] - extent.step, other[1]

    def refresh(self, connection: sa.Connection) -> None:
        """Call it in each new transaction: a daemon may have registered another recipe."""
        self._digests = periods.recipe_digests(connection, self._monitor_id)

    def _alike(self, recipe_id: int) -> list[int]:
        rows = self._digests[recipe_id][1]
        return [other for other, (_, its_rows) in self._digests.items() if its_rows == rows]

    def _fitted(self, connection: sa.Connection, recipe_id: int) -> FittedReference:
        rows = self._digests[recipe_id][1]
        if rows not in self._by_rows:
            alike = self._alike(recipe_id)
            chosen = self._newest_id if self._newest_id in alike else alike[-1]
            known = (each for each in self._known if each.digest() == self._digests[chosen][0])
            reference = copy(next(known, None) or recipes.load(connection, chosen))
            reference.failures = FailureCounts()  # The daemon's are for its windows and its thread.
            self._by_rows[rows] = reference
        return self._by_rows[rows]
