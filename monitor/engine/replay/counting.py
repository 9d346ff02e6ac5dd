"""Counts what is stored and what was read again, by source and by pane."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.events.reasons import Reason
from monitor.progress import Progress
from monitor.store import counts, monitors, panes, positions, replay
from monitor.store.counts import SourceCounts
from monitor.store.monitors import MonitorState
from monitor.windows.pane import Pane
from monitor.windows.segments import ALL
from monitor.windows.summary import EVERY_RECORD

_ALL_TIME = (-(1 << 62), 1 << 62)


@dataclass(frozen=True, slots=True)
class StoredMonitor:
    """The monitor as it was when the replay began."""

    state: MonitorState
    classes: tuple[str, ...]
    positions: Mapping[str, str]
    totals: Mapping[str, SourceCounts]
    """Of the sources of events, also those that are no longer configured."""
    label_sources: Sequence[str]
    has_labels: bool
    step: int
    """The shortest that is a multiple of both the stored step and the configured one."""
    records: Mapping[int, int]

    @classmethod
    def read(
        cls, reader: sa.Connection, monitor_id: int, config: MonitorConfig, progress: Progress
    ) -> "StoredMonitor":
        state, totals = monitors.state(reader, monitor_id), counts.totals(reader, monitor_id)
        of_events = {source.label for source in config.sources}
        of_labels = [name for name in totals.keys() - of_events if name.startswith("labels:")]
        step = config.window.step
        step = step if state.newest_event is None else math.lcm(state.step, step)
        return cls(
            state,
            monitors.class_names(reader, monitor_id),
            positions.load(reader, monitor_id),
            {name: own for name, own in totals.items() if name not in of_labels},
            of_labels,
            replay.has_labels(reader, monitor_id),
            step,
            records_by_pane(reader, monitor_id, step, progress),
        )

    def aligned(self, time: int | None) -> int | None:
        """The first time, from this one on, at which panes of both steps start."""
        return None if time is None else -(-time // self.step) * self.step


def refused_records(totals: SourceCounts) -> int:
    """An unreadable file is no record, and counts again at each start."""
    return sum(count for reason, count in totals.rejects.items() if reason != Reason.UNREADABLE)


def increase(
    of: Callable[[SourceCounts], int],
    stored: Mapping[str, SourceCounts],
    replayed: Mapping[str, SourceCounts],
    unread: Mapping[str, SourceCounts],
) -> int:
    """How much higher a total of all sources is in the replay than a run would have ended with."""
    before, after, more = (sum(map(of, each.values())) for each in (stored, replayed, unread))
    return max(after - before - more, 0)


def _new_repeats(
    stored: Mapping[str, SourceCounts],
    replayed: Mapping[str, SourceCounts],
    unread: Mapping[str, SourceCounts],
) -> Counter[str]:
    """By source, how many more repeats the replay drops than a run would have ended with."""

    def dropped(totals: Mapping[str, SourceCounts]) -> Counter[str]:
        return Counter({name: own.duplicates for name, own in totals.items()})

    return dropped(replayed) - dropped(stored) - dropped(unread)


def missing_records(
    stored: Mapping[str, SourceCounts],
    replayed: Mapping[str, SourceCounts],
    unread: Mapping[str, SourceCounts],
) -> dict[str, int]:
    """By source, how many of the records that it delivered it no longer holds."""

    def records(totals: Mapping[str, SourceCounts], name: str) -> int:
        own = totals.get(name, SourceCounts())
        return own.events + own.skipped + refused_records(own)

    # A source that is new by its name may hold what another delivered.
    renamed = sum(records(replayed, n) - records(unread, n) for n in replayed.keys() - stored)
    missing, repeats = {}, _new_repeats(stored, replayed, unread)
    for name in sorted(stored):
        held = records(replayed, name) + repeats[name] - records(unread, name)
        if name not in replayed:
            held += (found := max(min(renamed, records(stored, name)), 0))
            renamed -= found
        missing[name] = max(records(stored, name) - held, 0)
    return missing


def _panes(
    reader: sa.Connection, monitor_id: int, step: int, span: tuple[int, int]
) -> Iterator[tuple[int, Pane]]:
    """Those of the whole stream, each with the multiple of `step` at or before its start."""
    for _, start, pane in panes.load(reader, monitor_id, [(ALL, *span)]):
        yield start // step * step, pane


def records_by_pane(
    reader: sa.Connection, monitor_id: int, step: int, progress: Progress
) -> dict[int, int]:
    """Not the stored number of events, which a weight can change."""
    records: Counter[int] = Counter()
    for start, pane in _panes(reader, monitor_id, step, _ALL_TIME):
        records[start] += pane.records
        progress("Comparing", None, "")
    return dict(records)


def scores_by_pane(
    reader: sa.Connection, monitor_id: int, step: int, starts: Sequence[int]
) -> Mapping[int, Counter[int]]:
    """For these sorted starts, the number of records in each cell of scores."""
    found: dict[int, Counter[int]] = defaultdict(Counter)
    wanted = set(starts)
    for start, pane in _panes(reader, monitor_id, step, (starts[0], starts[-1] + step)):
        for key, summary in pane.summaries.items() if start in wanted else ():
            if key.label == EVERY_RECORD:
                cells, records = summary.tally.keys.tolist(), summary.tally.sums[0].tolist()
                found[start].update(dict(zip(cells, records, strict=True)))
    return found
