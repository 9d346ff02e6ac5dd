"""What a monitor's panes cover, and how a period falls short of what was asked for."""

from dataclasses import dataclass
from typing import Self

import sqlalchemy as sa

from monitor.engine.periods.lifetime import Lifetime
from monitor.store import monitors, segments
from monitor.times import format_duration, format_time
from monitor.windows.segments import ALL

# The watermark stays behind the last event, so files that end with a period never close it.
_OPEN_SHARE, _OPEN_SECONDS = 0.01, 3_600


def is_nearly_final(start: int, end: int, watermark: int | None) -> bool:
    """Whether at most a sliver of this time can still get its events."""
    sliver = min(_OPEN_SHARE * (end - start), _OPEN_SECONDS)
    return watermark is not None and end - watermark <= sliver


@dataclass(frozen=True, slots=True)
class Extent:
    """As of one transaction."""

    step: int
    all_id: int | None
    panes: Lifetime | None
    watermark: int | None
    pruned_before: int | None
    """For segments. `all` keeps its panes for longer."""

    @classmethod
    def read(cls, connection: sa.Connection, monitor_id: int) -> Self:
        state = monitors.state(connection, monitor_id)
        all_id = segments.ids(connection, monitor_id, [ALL]).get(ALL)
        panes = None if all_id is None else Lifetime.of_panes(connection, all_id, state.step)
        return cls(state.step, all_id, panes, state.watermark, state.pruned_before)

    @property
    def stored(self) -> tuple[int, int] | None:
        """From the start of the oldest pane to the end of the newest."""
        return self.panes.whole if self.panes else None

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
        if self.panes and start < self.panes.bulk[0] and not self.pruned_note(start, end, True):
            strays = " but for a few strays," * (self.panes.whole[0] < self.panes.bulk[0])
            begin = format_time(self.panes.bulk[0])
            notes.append(f"Incomplete:{strays} the events begin at {begin}.")
        if self.watermark is None:
            notes.append("Incomplete: no source has been read to its end yet.")
        elif not is_nearly_final(start, end, self.watermark):
            notes.append(f"Incomplete: events after {format_time(self.watermark)} may still come.")
        return notes

    def sliver_note(self, start: int, end: int) -> str | None:
        mark = self.watermark
        if mark is None or end <= mark or not is_nearly_final(start, end, mark):
            return None
        return f"Not final: a few events after {format_time(mark)} may still come."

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
