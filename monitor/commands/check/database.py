"""Whether the database can be used, and what it already knows of each monitor."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from monitor.alerts.rule_set import AlertProgress
from monitor.alerts.state import from_json
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.new_names import new_name_warnings
from monitor.engine.registration import refuse_contradiction
from monitor.engine.stored_settings import why_replay
from monitor.errors import UserError
from monitor.reports.rules import Sensitivities
from monitor.store import alert_states, history, migrate, monitors
from monitor.store.database import Database
from monitor.store.label_totals import LabelTotals, label_totals


@dataclass(frozen=True, slots=True)
class StoredMonitor:
    why_replay: str | None = None
    labels: LabelTotals = field(default_factory=LabelTotals)
    sensitivities: Sensitivities = field(default_factory=dict)
    """Of the rules that have read events with their present settings."""
    segments: frozenset[str] = frozenset()  # Those of the newest final window.
    new_name: str | None = None  # A warning, if it is new and reads a stored monitor's sources.


def inspect_database(
    config: Config, chosen: Sequence[MonitorConfig], now: int
) -> tuple[str, dict[str, StoredMonitor]]:
    """A description, and by `row_name` what is stored of these monitors."""
    # A server is reached as the daemon would reach it. Nothing is written.
    with Database(config.database, writable=config.database.path is None) as database:
        where = database.description
        if problems := database.examine():
            raise UserError(". Also, ".join(problems))
        if file := database.path:
            if not file.parent.is_dir():
                raise UserError(f"database.url: the folder {file.parent} does not exist")
            side_files = (file.with_name(file.name + end) for end in ("-wal", "-shm"))
            for path in (file.parent, file, *side_files):
                if path.exists() and not os.access(path, os.W_OK):
                    raise UserError(f"this user cannot write to {path}: check as the daemon's user")
            if not file.exists():
                return f"{where} does not exist yet: the first run creates it", {}
        revision = database.revision()
        if revision is None:
            return f"{where} has no tables yet: the first run creates them", {}
        if revision != migrate.known_revisions()[-1]:
            return f"{where} is from an older release: the next run upgrades it", {}
        with database.read() as connection:
            rows = (each for monitor in chosen for each in monitor.by_class())
            stored = {each.row_name: _read_monitor(connection, each, now) for each in rows}
            for name, warning in new_name_warnings(connection, config).items():
                if name in stored:
                    stored[name] = replace(stored[name], new_name=warning)
        return f"{where} is up to date, and its history agrees with the configuration", stored


def _read_monitor(connection: sa.Connection, monitor: MonitorConfig, now: int) -> StoredMonitor:
    refuse_contradiction(connection, monitor)
    if (state := monitors.find(connection, monitor.row_name)) is None:
        return StoredMonitor()
    progress = from_json(AlertProgress, alert_states.progress(connection, state.id) or "{}")
    found = alert_states.sensitivities(connection, state.id) if progress.read_through else {}
    of_history = history.StoredMonitor(state.id, monitor.name, monitor.classes, state.final_through)
    return StoredMonitor(
        why_replay(connection, monitor),
        label_totals(connection, state.id, now - monitor.labels.show_for),
        {
            rule.label: found[rule.label]
            for rule in monitor.alerts
            if rule.label in found and progress.rules.get(rule.label, "").endswith(rule.digest())
        },
        frozenset(row["segment"] for row in history.newest_final_window(connection, of_history)),
    )
