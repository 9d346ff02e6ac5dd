"""Enter the configured monitors in the database, at a start or a reload."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from monitor.config.monitor import MonitorConfig
from monitor.engine.label_restart import restart_labels
from monitor.engine.stored_settings import record_settings, why_replay
from monitor.estimation.fitted_reference import FittedReference
from monitor.store import counts, monitors, positions, recipes
from monitor.store.database import Database
from monitor.times import Clock, format_time

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class RegisteredMonitor:
    """A monitor's configuration, with its ids in the database and its fitted reference."""

    config: MonitorConfig
    id: int
    database: Database
    reference: FittedReference
    recipe_id: int


def register_monitors(
    database: Database,
    configs: Sequence[MonitorConfig],
    fitted: Sequence[FittedReference],
    clock: Clock,
) -> list[RegisteredMonitor]:
    """Register the monitors and their recipes, all or none."""
    registered, notices, warnings = [], [], []
    with database.locked("register") as connection, connection.begin():
        for config, reference in zip(configs, fitted, strict=True):
            before = monitors.find(connection, config.name)
            if before:
                restart_labels(connection, before, config)
            monitor_id, starts_over = monitors.register(
                connection, config.name, config.classes, config.window.step, config.reading_digest()
            )
            before = before or monitors.state(connection, monitor_id)
            if record_settings(connection, before, config) and (
                why := why_replay(connection, config)
            ):
                warnings.append(f"{config.name}: {why}")
            if starts_over and counts.totals(connection, monitor_id):
                # Nothing was counted, so nothing can count twice. A queue has no second read.
                again = [s.label for s in config.sources if s.has_positions]
                positions.start_over(connection, monitor_id, again)
                notices.append(
                    f"{config.name}: every event so far was refused and the way to read them "
                    "has changed, so its sources are read again"
                )
            recipe_id, changed = recipes.register(connection, monitor_id, reference, int(clock()))
            if changed:
                notices.append(
                    f"{config.name}: the reference or the parameters have changed. They apply "
                    "to new windows; `prevmon recompute` applies them to stored ones"
                )
            if whole := _first_whole_window(monitors.state(connection, monitor_id), config):
                warnings.append(
                    f"{config.name}: window.size reaches back to pruned panes, so new windows "
                    f"that end before {format_time(whole)} get no row"
                )
            registered.append(RegisteredMonitor(config, monitor_id, database, reference, recipe_id))
    for notice in notices:  # Only now, since a later monitor could have undone them.
        log.info("%s", notice)
    for warning in warnings:
        log.warning("%s", warning)
    return registered


def _first_whole_window(state: monitors.MonitorState, config: MonitorConfig) -> int | None:
    """The end of the first window with no pruned pane, if that is later than the next window."""
    if state.pruned_before is None or state.evaluated_through is None:
        return None
    end = state.pruned_before + config.window.size
    return end if end > state.evaluated_through + state.step else None
