"""A window that moves by adding the panes that enter and subtracting those that leave."""

from collections.abc import Sequence

from monitor.windows.pane import Pane, summaries_by_key
from monitor.windows.priority import NO_LIMIT
from monitor.windows.summary import Summary, SummaryKey, combine

_RESERVE = 2  # Twice a pane's rows are kept, so traffic can halve before a fresh merge.


class RunningTotal:
    """Gives, to the bit, what `merge` gives for the panes that are in it.

    Sums subtract exactly. A sample does not: when a pane leaves, rows that had been crowded out
    must take its place. So this keeps every row up to a limit of priority, and is `exhausted` when
    traffic has fallen too far for those rows to be enough.
    """

    def __init__(self) -> None:
        self._classes = 0
        self._summaries: dict[SummaryKey, Summary] = {}
        self._limits: dict[SummaryKey, int] = {}

    @property
    def size(self) -> int:
        return Pane(self._classes, self._summaries).size

    @property
    def exhausted(self) -> bool:
        """Whether it has too few rows left, and must be built again from its panes."""
        return any(
            summary.kept is not None and len(summary.kept) < key.cap(self._classes)
            for key in self._limits
            for summary in [self._summaries[key]]
        )

    def change(self, added: Sequence[Pane], removed: Sequence[Pane] = ()) -> None:
        """Add some panes, and take out others that were added before."""
        if added:
            self._classes = added[0].classes
        entering, leaving = summaries_by_key(added), summaries_by_key(removed)
        for key in entering.keys() | leaving.keys():
            self._change(key, entering.get(key, []), leaving.get(key, []))

    def pane(self) -> Pane | None:
        """None if it holds no events."""
        if not self._summaries:
            return None
        return Pane(
            self._classes,
            {
                key: combine([self._summaries[key]], (), key.cap(self._classes))
                for key in sorted(self._summaries)
            },
        )

    def _change(self, key: SummaryKey, added: list[Summary], removed: list[Summary]) -> None:
        limit = self._limits.pop(key, NO_LIMIT)
        if limit != NO_LIMIT:
            added, removed = _up_to(added, limit), _up_to(removed, limit)
        if key in self._summaries:
            added = [self._summaries.pop(key), *added]
        room = _RESERVE * key.cap(self._classes)
        summary = combine(added, removed, room)
        if not len(summary.tally.keys):
            return
        self._summaries[key] = summary
        if summary.kept is not None and len(summary.kept) == room:
            self._limits[key] = int(summary.kept.keys[-1])
        elif limit != NO_LIMIT and not summary.complete:
            self._limits[key] = limit


def _up_to(summaries: list[Summary], limit: int) -> list[Summary]:
    return [
        Summary(each.tally, None if each.kept is None else each.kept.up_to(limit))
        for each in summaries
    ]
