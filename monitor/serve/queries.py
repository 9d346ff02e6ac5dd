"""What the API asks of the database. The daemon answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from monitor.serve.snapshot import Row


@dataclass(frozen=True, slots=True)
class Mixture:
    """A window's scores beside the nearest mixture of the reference's classes. All are shares."""

    window_end: int
    part: str | None
    """With `reference_by`, the commonest value. Only its events are shown."""
    bins: Sequence[str]
    observed: Sequence[float]
    by_class: Sequence[Sequence[float]]
    """(classes, bins). Its sum over the classes is the fitted mixture."""


class Queries(Protocol):
    """Each call may block, and raises UserError for a bad request or UnavailableError."""

    def history(
        self,
        *,
        monitor: str | None,
        segment: str | None,
        quantifier: str | None,
        class_name: str | None,
        since: int | None,
        until: int | None,
        final_only: bool,
        every: int | None,
        limit: int,
        cursor: str | None,
    ) -> tuple[Sequence[Row], str | None]:
        """A page of rows, and the cursor of the next page if there is one."""

    def alerts(
        self,
        *,
        monitor: str | None,
        segment: str | None,
        firing_only: bool,
        since: int | None,
        until: int | None,
        limit: int,
    ) -> Sequence[Row]:
        """The newest `limit` alerts that match."""

    def mixture(self, monitor: str, segment: str, window_end: int) -> Mixture | None:
        """None if the window has no events, no estimate, or no panes any more."""
