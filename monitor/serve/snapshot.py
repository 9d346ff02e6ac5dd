"""What the database held at one moment. A snapshot never changes, so any thread may read it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from monitor.alerts.rules.stale import StaleConfig, default_silence
from monitor.config.monitor import MonitorConfig
from monitor.engine.registration import RegisteredMonitor
from monitor.errors import UserError
from monitor.reports.reader import refuse_segment
from monitor.reports.rules import Sensitivities
from monitor.serve.condition.rhythm import Rhythm
from monitor.spelling import check_known
from monitor.store import alert_states, alerts, counts, fronts, history, monitors, rejects, segments
from monitor.store.counts import SourceCounts
from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.store.label_totals import LabelCounter, LabelTotals, summed
from monitor.windows.segments import ALL

_DOUBT_SECONDS = 2 * 86_400  # A daily batch may be a day late.


@dataclass(frozen=True, slots=True)
class MonitorSnapshot:
    """One monitor as the database had it after the last evaluation."""

    registered: RegisteredMonitor
    watermark: int | None
    front: int | None
    events_ahead: int  # Of the front's pane.
    history_version: tuple[int, int | None]  # Changes whenever the next three fields may have.
    first_window_end: int | None
    last_window_end: int | None  # Of the newest window, final or not.
    current: Sequence[Row]  # The history rows of the newest final window.
    firing: Sequence[Row]
    watched: Sequence[tuple[str, str, str, str]]
    """The segment, name, kind and class of alerts that are known not to fire unless in `firing`."""
    rules_version: str | None  # Changes whenever the next field may have.
    sensitivities: Sensitivities
    sources: Mapping[str, SourceCounts]
    label_sources: Mapping[str, SourceCounts]
    labels: LabelTotals
    revision: int  # Changes whenever the next field may have.
    last_panes: Mapping[str, int]  # The start of each segment's newest pane.
    refused_in_a_row: Mapping[str, int]  # By source: at least so many since its last event.
    patience: int  # After so many seconds without an event, the stream has stopped.
    doubt_after: int  # Events or estimates that are so many seconds behind are not live.
    rhythm: Rhythm
    source_rhythms: Mapping[str, Rhythm]
    parts: tuple["MonitorSnapshot", ...] = ()
    """With `multi_label`, one for each class. Only they have sensitivities."""

    @property
    def config(self) -> MonitorConfig:
        return self.registered.config

    def of_class(self, name: str | None) -> "MonitorSnapshot":
        """That class's part, or this if the classes have none. Raises UserError for a bad name."""
        classes = self.config.classes
        check_known("class", name, classes)
        if self.parts and name is None:
            raise UserError(f"each class has its own scores: add class={classes[0]} or another")
        return self.parts[classes.index(name)] if self.parts else self

    @property
    def watermark_delay(self) -> int | None:
        """How far a source that is not read to its end holds the watermark back."""
        if self.front is None or self.watermark is None:
            return None
        return max(self.front - self.config.window.lateness - self.watermark, 0)

    @property
    def last_arrival(self) -> int | None:
        """Of an event, from any source."""
        return self.rhythm.last_arrival

    def is_quiet(self, source: str, now: float) -> bool:
        """Whether a source of events has given none for longer than a live stream may."""
        silence = now - (self.sources[source].last_arrival or 0)
        return silence > min(self.patience, self.doubt_after)

    @property
    def final_through(self) -> int | None:
        """The watermark that the last complete evaluation saw."""
        return self.history_version[1]

    @property
    def segments(self) -> set[str]:
        """Those with events in the newest final window."""
        return {row["segment"] for row in self.current}

    @property
    def final_window_end(self) -> int | None:
        return self.current[0]["window_end"] if self.current else None


@dataclass(frozen=True, slots=True)
class Snapshot:
    monitors: Sequence[MonitorSnapshot] = ()
    waiting: Mapping[str, int] = field(default_factory=dict)  # Notifications, by receiver.
    metrics: bytes = b""  # The above in Prometheus's format, rendered once for all scrapes.
    waiting_since: Mapping[str, float] = field(default_factory=dict)  # Without a break.

    def select(self, name: str | None) -> list[MonitorSnapshot]:
        """The monitor of that name, or all of them. Raises UserError for an unknown name."""
        check_known("monitor", name, (monitor.config.name for monitor in self.monitors))
        return [monitor for monitor in self.monitors if name in (None, monitor.config.name)]


def check_segment(name: str | None, among: Sequence[MonitorSnapshot]) -> None:
    """Raise UserError unless one of the monitors has had that segment. It needs no database."""
    if name is not None and name != ALL and not any(name in each.last_panes for each in among):
        refuse_segment(name, sorted({known for each in among for known in each.last_panes}))


def by_class(snapshots: Sequence[MonitorSnapshot]) -> list[MonitorSnapshot]:
    """With each multi-label monitor replaced by its classes."""
    return [part for each in snapshots for part in each.parts or (each,)]


def read_monitor(
    connection: sa.Connection,
    monitor: RegisteredMonitor,
    previous: MonitorSnapshot | None,
    counters: Mapping[int, LabelCounter],
    now: float,
) -> MonitorSnapshot:
    """A new snapshot. What is costly to read is read only if it has changed since `previous`."""
    earlier = {each.registered.id: each for each in by_class([previous] if previous else [])}
    parts = tuple(
        _read_row(connection, each, earlier.get(each.id), counters[each.id], now)
        for each in monitor.by_class
    )
    if not monitor.parts:
        return parts[0]
    rows = [row for part in parts for row in part.current]
    rows.sort(key=lambda row: (row["segment"] != ALL, row["segment"], row["quantifier"]))
    return replace(
        parts[0],
        registered=monitor,
        current=rows,
        watched=tuple(series for part in parts for series in part.watched),
        sensitivities={},
        labels=summed([part.labels for part in parts]),
        parts=parts,
    )


def _read_row(
    connection: sa.Connection,
    monitor: RegisteredMonitor,
    previous: MonitorSnapshot | None,
    counter: LabelCounter,
    now: float,
) -> MonitorSnapshot:
    config, state = monitor.config, monitors.state(connection, monitor.id)
    version = (state.history_revision, state.final_through)
    if previous is not None and previous.history_version == version:
        first, last, current = previous.first_window_end, previous.last_window_end, previous.current
    else:
        first = history.first_window_end(connection, monitor.id)
        last = history.last_window_end(connection, monitor.id)
        stored = history.StoredMonitor(monitor.id, config.name, config.classes, state.final_through)
        stored = replace(stored, is_one_class=bool(config.only_class))
        current = history.newest_final_window(connection, stored)
    rules_version = alert_states.progress(connection, monitor.id)
    if previous is not None and previous.rules_version == rules_version:
        sensitivities = previous.sensitivities
    else:
        sensitivities = alert_states.sensitivities(connection, monitor.id)
    label_sources = map(config.labels.source_label, config.labels.sources)
    totals = counts.totals(connection, monitor.id)
    sources = {each.label: totals.get(each.label, SourceCounts()) for each in config.sources}
    if previous is not None and previous.revision == state.revision:
        last_panes = previous.last_panes
    else:
        last_panes = segments.last_panes(connection, monitor.id, None)
    if previous is not None and previous.sources == sources:
        refused = previous.refused_in_a_row
    else:
        refused = _refused_in_a_row(connection, monitor.id, sources)
    arrival = max(filter(None, (each.last_arrival for each in sources.values())), default=None)
    patience, doubt_after = _limits_of_silence(config)
    # An archive holds the watermark back while it is read, and so never seems live.
    slowest = state.watermark and state.watermark + config.window.lateness
    rhythms = previous.source_rhythms if previous else {}
    return MonitorSnapshot(
        registered=monitor,
        watermark=state.watermark,
        front=state.front,
        events_ahead=fronts.events_ahead(connection, state),
        history_version=version,
        first_window_end=first,
        last_window_end=last,
        current=current,
        firing=alerts.list_alerts(connection, Filter(monitor=config.name, firing_only=True)),
        watched=tuple(_watched(config)),
        rules_version=rules_version,
        sensitivities=sensitivities,
        sources=sources,
        label_sources={name: totals.get(name, SourceCounts()) for name in label_sources},
        labels=counter.totals(connection, state, int(now) - config.labels.show_for, now),
        revision=state.revision,
        last_panes=last_panes,
        refused_in_a_row=refused,
        patience=patience,
        doubt_after=doubt_after,
        rhythm=(previous.rhythm if previous else Rhythm()).after(arrival, state.front, patience),
        source_rhythms={
            name: rhythms.get(name, Rhythm()).after(each.last_arrival, slowest, patience)
            for name, each in sources.items()
        },
    )


def _refused_in_a_row(
    connection: sa.Connection, monitor_id: int, sources: Mapping[str, SourceCounts]
) -> dict[str, int]:
    return {
        name: rejects.count_after(connection, monitor_id, name, source.last_arrival or 0)
        for name, source in sources.items()
        if (source.last_reject or 0) > (source.last_arrival or 0)
    }


def _limits_of_silence(config: MonitorConfig) -> tuple[int, int]:
    """The first is the `stale` rule's for the whole stream, so that the page and the alert agree.

    By default that is a window's size, which can be months: too long to call a monitor live.
    A short `for` leaves the second alone, since it says nothing of how late events may be.
    """
    default = default_silence(config.window.size, config.window.step)
    rules = [rule for rule in config.alerts if isinstance(rule, StaleConfig) and rule.covers(ALL)]
    patience = min((rule.duration or default for rule in rules), default=default)
    doubt_after = min(default, max(2 * config.window.step, _DOUBT_SECONDS))
    is_set = any(rule.duration for rule in rules)
    return patience, max(patience, doubt_after) if is_set else doubt_after


def _watched(config: MonitorConfig) -> Iterator[tuple[str, str, str, str]]:
    """Only for the whole stream: a 0 for each segment, rule and class would be many series."""
    for rule in config.alerts:
        if rule.covers(ALL):
            for name in rule.watched(config.classes).values():
                yield ALL, rule.label, rule.kind, name
