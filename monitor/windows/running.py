"""A window that moves by adding the panes that enter and subtracting those that leave."""

from collections.abc import Sequence

from monitor.windows.pane import Pane, by_group
from monitor.windows.priority import NO_LIMIT
from monitor.windows.summary import Group, Summary, combine

_RESERVE = 2


class RunningTotal:
    """Gives, to the bit, what `merge` gives for the panes that are in it.

    Sums subtract exactly. A sample does not: when a pane leaves, rows that had been crowded out
    must take its place. So this keeps every row up to a limit of priority, about twice as many as
    a pane has, and says so when traffic has fallen too far for those to be enough.
    """

    def __init__(self) -> None:
        self._classes = 0
        self._summaries: dict[Group, Summary] = {}
        self._limits: dict[Group, int] = {}

    @property
    def size(self) -> int:
        return Pane(self._classes, self._summaries).size

    @property
    def exhausted(self) -> bool:
        """Whether it has too few rows left, and must be built again from its panes."""
        return any(
            summary.kept is not None and len(summary.kept) < group.cap(self._classes)
            for group in self._limits
            for summary in [self._summaries[group]]
        )

    def change(self, added: Sequence[Pane], removed: Sequence[Pane] = ()) -> None:
        if added:
            self._classes = added[0].classes
        entering, leaving = by_group(added), by_group(removed)
        for group in entering.keys() | leaving.keys():
            self._change(group, entering.get(group, []), leaving.get(group, []))

    def pane(self) -> Pane | None:
        """None if it holds no events."""
        if not self._summaries:
            return None
        return Pane(
            self._classes,
            {
                group: combine([self._summaries[group]], (), group.cap(self._classes))
                for group in sorted(self._summaries)
            },
        )

    def _change(self, group: Group, added: list[Summary], removed: list[Summary]) -> None:
        limit = self._limits.pop(group, NO_LIMIT)
        if limit != NO_LIMIT:
            added, removed = _up_to(added, limit), _up_to(removed, limit)
        if group in self._summaries:
            added = [self._summaries.pop(group), *added]
        room = _RESERVE * group.cap(self._classes)
        summary = combine(added, removed, room)
        if not len(summary.tally.keys):
            return
        self._summaries[group] = summary
        if summary.kept is not None and len(summary.kept) == room:
            self._limits[group] = int(summary.kept.keys[-1])
        elif limit != NO_LIMIT and not summary.complete:
            self._limits[group] = limit


def _up_to(summaries: list[Summary], limit: int) -> list[Summary]:
    return [
        Summary(each.tally, None if each.kept is None else each.kept.up_to(limit))
        for each in summaries
    ]
