"""Resolves the alerts of monitors that have left the configuration, since no rule will."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.alerts.rule_set import AlertProgress
from monitor.alerts.state import from_json, to_json
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.lock_names import evaluating_lock
from monitor.store import alert_states, alerts, catalogue, class_rows, last_runs, outbox
from monitor.store.database import Database
from monitor.store.last_runs import LastRun
from monitor.store.presence import running_lock
from monitor.times import Clock

log = logging.getLogger(__name__)

# Longer than another worker takes to stand in for the one that held a monitor's running lock.
_LOOK_SECONDS = 5.0


def describe_run(config: Config, name: str) -> LastRun:
    """Of the monitor of that name, were this configuration to run it."""
    hearing = (each for each in config.notify if each.monitors is None or name in each.monitors)
    return LastRun(
        config.identity,
        [monitor.name for monitor in config.monitors],
        [place for each in config.monitors if each.name == name for place in source_places(each)],
        {receiver.label: receiver.alerts for receiver in hearing},
    )


def source_places(monitor: MonitorConfig) -> list[str]:
    return [source.file_pattern or source.key for source in monitor.sources]


def was_run_by(config: Config, run: LastRun) -> bool:
    """Whether it was this file, or one that shares a monitor with it, and so an earlier version."""
    names = (monitor.name for monitor in config.monitors)
    return run.configuration == config.identity or not set(run.monitors).isdisjoint(names)


def announce(connection: sa.Connection, run: LastRun, news: Sequence[Alert]) -> None:
    """Queue the news of announced alerts, for the receivers that heard of them."""
    told = (each for each in news if each.announced)
    outbox.add(connection, [(label, each) for each in told for label in run.receivers_of(each)])


def ended(firing: Sequence[Alert], now: int, reason: str) -> list[Alert]:
    return [
        replace(each, resolved_at=max(now, each.fired_at), resolution=reason) for each in firing
    ]


def drop_unsendable(connection: sa.Connection, config: Config, name: str) -> None:
    if dropped := outbox.drop_others(connection, name, [each.label for each in config.notify]):
        log.warning("%s: dropped %d notifications for removed receivers", name, dropped)


class RemovedMonitors:
    """Configurations may share a database, so a monitor that this one lacks may be another's.

    It counts as removed if it was last run from this file, or together with one of this file's
    monitors, and no daemon runs it now. One that a later version of this file has added does not.
    """

    def __init__(self, config: Config, database: Database, clock: Clock, once: bool) -> None:
        self._config, self._database, self._clock = config, database, clock
        self._ours = {monitor.name for monitor in config.monitors}
        self._looks_twice = not once and database.path is None
        self._next_look = -math.inf  # By `time.monotonic`.
        self._idle: set[str] = set()  # Those that no daemon ran at the last look.
        self._adopted: list[str] = []

    def adopt(self) -> list[str]:
        """Resolve what is left firing. Returns the other names whose notifications we send."""
        if time.monotonic() < self._next_look:
            return self._adopted
        self._next_look = time.monotonic() + _LOOK_SECONDS
        with self._database.read() as connection:
            runs = last_runs.by_monitor(connection)
            removed = self._removed(runs)
            waiting = outbox.monitors(connection)
            unfinished = {alert.monitor for alert in alerts.firing(connection, removed)}
            unfinished |= waiting.intersection(removed)
            deleted_or_renamed = waiting.difference(catalogue.names(connection))
        seen_before, self._idle = self._idle, set(filter(self._is_idle, unfinished))
        certain = self._idle & seen_before if self._looks_twice else self._idle
        for name in sorted(certain):
            self._resolve(name)
        self._adopted = sorted(certain | deleted_or_renamed)
        return self._adopted

    def _removed(self, runs: Mapping[str, LastRun]) -> list[str]:
        # Our own monitors' last runs name no others, unless something has run them since we began.
        current = self._ours.union(*(runs[name].monitors for name in self._ours & runs.keys()))
        others = (name for name in runs if name not in current)
        return [name for name in others if was_run_by(self._config, runs[name])]

    def _is_idle(self, name: str) -> bool:
        if self._database.path:  # This process has claimed the whole file.
            return True
        with self._database.exclusive(running_lock(name), standing=True) as free:
            return free is not None

    def _resolve(self, name: str) -> None:
        with self._database.exclusive(evaluating_lock(name), standing=True) as writer:
            if writer is None:
                return
            with writer.begin():
                runs = last_runs.by_monitor(writer)
                if name not in self._removed(runs):
                    return
                reason = "The monitor was removed from the configuration."
                news = ended(alerts.firing(writer, [name]), int(self._clock()), reason)
                alerts.write(writer, news)
                announce(writer, runs[name], news)
                drop_unsendable(writer, self._config, name)
                for row in class_rows.rows_of(writer, name):
                    _restart_rules(writer, row.id, {alert.alert for alert in news})
        if news:
            log.info("%s: no longer configured, so its alerts resolve: %d", name, len(news))


def _restart_rules(writer: sa.Connection, monitor_id: int, labels: set[str]) -> None:
    """Should the monitor come back, these must not believe that their alerts still fire."""
    if labels and (stored := alert_states.progress(writer, monitor_id)):
        progress = from_json(AlertProgress, stored)
        progress.restart(labels)
        alert_states.write_progress(writer, monitor_id, to_json(AlertProgress, progress))
