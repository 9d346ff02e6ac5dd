"""Enter the configured monitors in the database, at a start or a reload."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.label_restart import restart_labels
from monitor.engine.stored_settings import record_settings, why_replay
from monitor.estimation.fitted_reference import FittedReference
from monitor.store import class_rows, counts, monitors, positions, recipes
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
    parts: tuple["RegisteredMonitor", ...] = ()
    """With `multi_label`, one for each class. The ids and the reference above are the first's."""

    @property
    def by_class(self) -> tuple["RegisteredMonitor", ...]:
        """What is estimated, labelled and alerted on: each class on its own, or just this."""
        return self.parts or (self,)

    @classmethod
    def of(cls, config: MonitorConfig, parts: Sequence["RegisteredMonitor"]) -> "RegisteredMonitor":
        """From one for each of `config.by_class()`."""
        return replace(parts[0], config=config, parts=tuple(parts) if config.multi_label else ())


def refuse_contradiction(connection: sa.Connection, config: MonitorConfig) -> None:
    """Raise UserError if the monitor's stored panes have another step or other classes."""
    whole = config.whole()
    class_rows.refuse_other_classes(connection, whole.name, whole.classes, whole.multi_label)
    first = whole.by_class()[0]
    monitors.refuse_contradiction(connection, first.name, first.classes, first.window.step)


def register_monitors(
    database: Database,
    configs: Sequence[MonitorConfig],
    fitted: Sequence[FittedReference],
    clock: Clock,
) -> list[RegisteredMonitor]:
    """Register the monitors and their recipes, all or none. `fitted` is from `fit_references`."""
    registered, references = [], iter(fitted)
    notices: list[str] = []
    warnings: list[str] = []
    with database.locked("register") as connection, connection.begin():
        for config in configs:
            refuse_contradiction(connection, config)
            parts = []
            for each in config.by_class():
                reference = next(references)
                ids = _register_row(connection, each, reference, int(clock()), notices, warnings)
                parts.append(RegisteredMonitor(each, ids[0], database, reference, ids[1]))
            rows = [part.id for part in parts]
            class_rows.set_rows(connection, config.name, rows, config.multi_label)
            registered.append(RegisteredMonitor.of(config, parts))
    for notice in dict.fromkeys(notices):  # Only now, since a later monitor could have undone them.
        log.info("%s", notice)
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    return registered


def _register_row(
    connection: sa.Connection,
    config: MonitorConfig,
    reference: FittedReference,
    now: int,
    notices: list[str],
    warnings: list[str],
) -> tuple[int, int]:
    """Returns the row's id and its recipe's, and adds what is to be logged to the two lists."""
    before = monitors.find(connection, config.row_name)
    if before:
        restart_labels(connection, before, config)
    monitor_id, starts_over = monitors.register(
        connection, config.row_name, config.classes, config.window.step, config.reading_digest()
    )
    if before is None and config.class_place and _has_events(connection, config.name):
        warnings.append(
            f"{config.title}: this class is new, and counts the events that are read from now on. "
            "`prevmon replay` reads the stored ones again"
        )
    before = before or monitors.state(connection, monitor_id)
    if record_settings(connection, before, config) and (why := why_replay(connection, config)):
        warnings.append(f"{config.name}: {why}")
    if starts_over and counts.totals(connection, monitor_id):
        # Nothing was counted, so nothing can count twice. A queue has no second read.
        again = [s.label for s in config.sources if s.has_positions]
        positions.start_over(connection, monitor_id, again)
        notices.append(
            f"{config.name}: every event so far was refused and the way to read them "
            "has changed, so its sources are read again"
        )
    recipe_id, changed = recipes.register(connection, monitor_id, reference, now)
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
    return monitor_id, recipe_id


def _has_events(connection: sa.Connection, name: str) -> bool:
    state = monitors.find(connection, name)
    return state is not None and state.newest_event is not None


def _first_whole_window(state: monitors.MonitorState, config: MonitorConfig) -> int | None:
    """The end of the first window with no pruned pane, if that is later than the next window."""
    if state.pruned_before is None or state.evaluated_through is None:
        return None
    end = state.pruned_before + config.window.size
    return end if end > state.evaluated_through + state.step else None
