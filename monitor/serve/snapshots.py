"""The snapshot that scrapes read, kept in step with the database, and the server that shows it."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import sqlalchemy as sa

from monitor.alerts.settings import ChangeConfig, RejectsConfig, ThresholdConfig
from monitor.clock import Clock
from monitor.config.monitor import MonitorConfig
from monitor.config.root import ServerConfig
from monitor.engine.registration import RegisteredMonitor
from monitor.events.reasons import Reason
from monitor.reports.queries import DatabaseQueries
from monitor.serve.metrics import render_counts, render_windows
from monitor.serve.server import Server, bind, is_loopback
from monitor.serve.snapshot import Health, MonitorSnapshot, Snapshot, SourceCounts
from monitor.store import alerts, counts, history, monitors, outbox
from monitor.store.database import Database

logger = logging.getLogger(__name__)


class Snapshots:
    """`current` is replaced whole, so a reader needs no lock."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self.current = Snapshot()
        self.monitors: Sequence[RegisteredMonitor] = ()
        self.clock = clock
        self._database = database
        self._lock = threading.Lock()
        self._history_seen: dict[str, tuple[int, int | None]] = {}
        self._window_metrics = b""

    def refresh(self, live: Sequence[RegisteredMonitor]) -> None:
        """Look at the database again. If it is away, this raises and the old snapshot stays."""
        with self._lock:
            old = self.current
            before = {monitor.name: monitor for monitor in old.monitors}
            fresh, seen = [], {}
            with self._database.read() as connection:
                for monitor in live:
                    name = monitor.config.name
                    state = monitors.state(connection, monitor.id)
                    seen[name] = (state.history_revision, state.final_through)
                    same = before[name] if self._history_seen.get(name) == seen[name] else None
                    fresh.append(_read_monitor(connection, monitor, state, same))
                waiting = outbox.waiting(connection, list(seen))
            if [m.current for m in fresh] != [m.current for m in old.monitors]:
                self._window_metrics = render_windows(fresh)
            if tuple(fresh) != old.monitors or waiting != old.waiting:
                metrics = self._window_metrics + render_counts(fresh, waiting.items())
                self.current = Snapshot(tuple(fresh), waiting, metrics)
            self.monitors, self._history_seen = tuple(live), seen


def _read_monitor(
    connection: sa.Connection,
    monitor: RegisteredMonitor,
    state: monitors.MonitorState,
    same_history: MonitorSnapshot | None,
) -> MonitorSnapshot:
    config = monitor.config
    totals = counts.totals(connection, monitor.id)
    snapshot = MonitorSnapshot(
        name=config.name,
        classes=config.classes,
        quantifiers=tuple(quantifier.label for quantifier in config.quantifiers),
        size=config.window.size,
        step=config.window.step,
        min_events=config.window.min_events,
        confidence=config.confidence,
        no_fit_check=monitor.reference.no_fit_check,
        watermark=state.watermark,
        firing=tuple(alerts.list_alerts(connection, monitor=config.name, firing_only=True)),
        watched=tuple(_watched(config)),
        sources=tuple(_source_counts(source.label, totals) for source in config.sources),
    )
    if same_history is not None:
        return replace(
            snapshot,
            current=same_history.current,
            first_window_end=same_history.first_window_end,
            last_window_end=same_history.last_window_end,
        )
    stored = history.StoredMonitor(monitor.id, config.name, config.classes, state.final_through)
    return replace(
        snapshot,
        current=tuple(history.newest_final_window(connection, stored)),
        first_window_end=history.first_window_end(connection, monitor.id),
        last_window_end=history.last_window_end(connection, monitor.id),
    )


def _watched(config: MonitorConfig) -> Iterator[tuple[str, str, str, str]]:
    """Only for the whole stream: a 0 for each segment, rule and class would be many series."""
    for rule in config.alerts:
        if isinstance(rule, RejectsConfig) or rule.covers(history.ALL):
            classes = [""]
            if isinstance(rule, ChangeConfig | ThresholdConfig):
                classes = [config.classes[index] for index in rule.watched(config.classes)]
            yield from ((history.ALL, rule.label, rule.kind, name) for name in classes)


def _source_counts(label: str, totals: Sequence[counts.Count]) -> SourceCounts:
    ours = [count for count in totals if count.source == label]
    events = [count for count in ours if count.kind == counts.EVENT]
    # Each reason starts at 0, or Prometheus's rate() would miss its first rejects.
    rejects = {reason.value: 0 for reason in Reason}
    rejects |= {count.reason: count.total for count in ours if count.kind == counts.REJECT}
    return SourceCounts(
        label=label,
        events=sum(count.total for count in events),
        rejects=rejects,
        duplicates=sum(count.total for count in ours if count.kind == counts.DUPLICATE),
        gaps=sum(count.total for count in ours if count.kind == counts.GAP),
        last_arrival=max((count.updated_at for count in events), default=None),
    )


def start_server(
    server: ServerConfig, database: Database, snapshots: Snapshots, health: Callable[[], Health]
) -> Server:
    """Serve on a thread of its own. Raises UserError if the address cannot be had."""
    from monitor.serve.app import create_app  # slow to import, and `run --once` has no use for it

    listener = bind(server.host, server.port)
    token = None if server.token is None else server.token.get_secret_value()
    loopback = is_loopback(listener)
    if token is None and not loopback:
        logger.warning(
            "Listening on %s without a token, so anyone who can reach this port can read the "
            "estimates and alerts. Set `token` under [server].",
            server.listen,
        )
    queries = DatabaseQueries(database, lambda: snapshots.monitors)
    app = create_app(lambda: snapshots.current, health, queries, snapshots.clock, token, loopback)
    return Server(app, listener)
