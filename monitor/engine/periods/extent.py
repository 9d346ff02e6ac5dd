"""What a monitor's panes cover, and how a period falls short of what was asked for."""

from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from monitor.store import monitors, periods, segments
from monitor.times import format_duration, format_time
from monitor.windows.segments import ALL


@dataclass(frozen=True, slots=True)
class Extent:
    """As of one transaction."""

    step: int
    all_id: int | None
    stored: tuple[int, int] | None
    """From the start of the oldest pane to the end of the newest."""
    watermark: int | None
    pruned_before: int | None
    """For segments. `all` keeps its panes for longer."""

    @classmethod
    def read(cls, connection: sa.Connection, monitor_id: int) -> Self:
        state = monitors.state(connection, monitor_id)
        all_id = segments.ids(connection, monitor_id, [ALL]).get(ALL)
        starts = None if all_id is None else periods.pane_range(connection, all_id)
        stored = starts and (starts[0], starts[1] + state.step)
        return cls(state.step, all_id, stored, state.watermark, state.pruned_before)

    def edge(self, time: int) -> int:
        """The nearest edge of a pane, so that a pane goes to the period that has most of it."""
        return (time + self.step // 2) // self.step * self.step

    def cut_note(self, start: int, end: int) -> str | None:
        """For a period as it was asked for. The other notes are for one that was moved to edges."""
        edges = self.edge(start), self.edge(end)
        if edges == (start, end):
            return None
        covered = " to ".join(map(format_time, edges)) if edges[0] < edges[1] else "none of them"
        return (
            f"Events are stored in steps of {format_duration(self.step)}, so this covers {covered}."
        )

    def incomplete_notes(self, start: int, end: int) -> list[str]:
        notes = []
        if self.stored and start < self.stored[0] and not self.pruned_note(start, end, True):
            notes.append(f"Incomplete: the events begin at {format_time(self.stored[0])}.")
        if self.watermark is None:
            notes.append("Incomplete: no source has been read to its end yet.")
        elif end > self.watermark:
            notes.append(f"Incomplete: events after {format_time(self.watermark)} may still come.")
        return notes

    def kept_from(self, of_all: bool) -> int | None:
        """The time before which panes were pruned, if any were."""
        if self.pruned_before is not None and of_all and self.stored:
            return min(self.pruned_before, self.stored[0])
        return self.pruned_before

    def pruned_note(self, start: int, end: int, of_all: bool) -> str | None:
        kept = self.kept_from(of_all)
        if kept is None or start >= kept:
            return None
        whose = "any events" if of_all else "the segments' events"
        left = "nothing is left of this period" if end <= kept else "this covers only the rest"
        return f"Pruned: retention.panes has deleted {whose} before {format_time(kept)}, so {left}."
