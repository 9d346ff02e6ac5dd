"""The newest snapshot, kept in step with the database so that a scrape runs no query."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Sequence

from monitor.engine.registration import RegisteredMonitor
from monitor.notify.delivery import Delivery
from monitor.reports.reader import Reader
from monitor.serve.metrics import render_counts, render_windows
from monitor.serve.rule_metrics import render_rules
from monitor.serve.snapshot import MonitorSnapshot, Snapshot, by_class, read_monitor
from monitor.store import outbox
from monitor.store.database import Database
from monitor.store.label_totals import LabelCounter
from monitor.times import Clock


class SnapshotCache:
    """Holds the snapshot as `current`. That is replaced whole, so reading it needs no lock."""

    def __init__(self, database: Database, clock: Clock = time.time) -> None:
        self.current = Snapshot()
        self.delivery: Delivery | None = None  # It also sends for monitors that are gone.
        self._database, self._clock = database, clock
        self._lock = threading.Lock()
        self._read_at = -math.inf  # When the last refresh that succeeded began.
        self._read: Sequence[RegisteredMonitor] = ()
        self._window_metrics = self._rule_metrics = b""
        self._label_counters: dict[int, LabelCounter] = defaultdict(LabelCounter)

    def refresh(self, monitors: Sequence[RegisteredMonitor]) -> None:
        """Look at the database again. If it is away, this raises and the old snapshot stays."""
        asked_at = time.perf_counter()
        with self._lock:
            if self._read_at > asked_at and self._read is monitors:
                return  # Every monitor asks after its evaluation, and one look serves them all.
            began = time.perf_counter()
            old, now, counters = self.current, self._clock(), self._label_counters
            previous = {monitor.config.name: monitor for monitor in old.monitors}
            with self._database.read() as connection:
                new = [
                    read_monitor(connection, m, previous.get(m.config.name), counters, now)
                    for m in monitors
                ]
                names = [monitor.config.name for monitor in monitors]
                waiting = outbox.waiting(connection, names, int(now))
                if self.delivery:
                    adopted = self.delivery.waiting_of_adopted(connection, int(now))
                    waiting = dict(Counter(waiting) + Counter(adopted))
            if [m.current for m in new] != [m.current for m in old.monitors]:
                self._window_metrics = render_windows(new)
            if _rules_of(new) != _rules_of(old.monitors):
                self._rule_metrics = render_rules(new)
            if new != old.monitors or waiting != old.waiting:
                metrics = self._window_metrics + self._rule_metrics + render_counts(new, waiting)
                since = {name: old.waiting_since.get(name, now) for name in waiting}
                self.current = Snapshot(new, waiting, metrics, since)
            self._read_at, self._read = began, monitors

    def reader(self) -> Reader:
        """For what the snapshot does not hold. It knows the monitors of the last refresh."""
        return Reader(self._database, [monitor.config for monitor in self.current.monitors])


def _rules_of(monitors: Sequence[MonitorSnapshot]) -> list[object]:
    return [(each.config, each.sensitivities, each.current) for each in by_class(monitors)]
