"""When a start reads a monitor's label sources again, so that a mended setting is no dead end."""

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.errors import UserError
from monitor.store import counts, labels, monitors, positions
from monitor.store.monitors import MonitorState
from monitor.times import format_duration


def restart_labels(connection: sa.Connection, state: MonitorState, config: MonitorConfig) -> None:
    """Call it before the monitor is registered anew.

    They are read again if every label so far was refused, or if the way to read events has changed
    before any came, since stored labels go by the classes' order and by the step.
    """
    sources, stored = config.labels.sources, counts.totals(connection, state.id)
    names = list(map(config.labels.source_label, sources))
    totals = [stored[name] for name in names if name in stored]
    all_refused = any(own.rejects for own in totals) and not any(own.labels for own in totals)
    was = state.step, state.schema_digest
    changed = state.newest_event is None and was != (config.window.step, config.reading_digest())
    can_repeat = all(source.has_positions and source.start == "earliest" for source in sources)
    if all_refused and can_repeat:
        positions.start_over(connection, state.id, names, of_labels=True)
    if not (changed and (origins := labels.sources(connection, state.id))):
        return
    classes = monitors.class_names(connection, state.id)
    if can_repeat and origins <= set(names):
        first = monitors.find(connection, config.name) or state  # It has every class's positions.
        positions.start_over(connection, first.id, names, of_labels=True)
        labels.delete_all(connection, state.id)
    elif (state.step, classes) != (config.window.step, config.classes):
        raise UserError(
            f"monitor {config.name!r} has labels that cannot be read again, for the classes "
            f"{list(classes)} and a window.step of {format_duration(state.step)}. Restore both, "
            "or give the monitor a new name"
        )
