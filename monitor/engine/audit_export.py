"""`prevmon audit export`: choose events to label, and remember how they were chosen."""

from collections.abc import Callable

import polars as pl
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.drawing import (
    audit_lock,
    draw,
    for_reviewers,
    store_draw,
    with_chances,
)
from monitor.engine.stored_settings import why_replay
from monitor.errors import UserError
from monitor.events.schema import PLACE
from monitor.labels.risk import audit_calibration
from monitor.store import audit, estimates, monitors, recipes, segments
from monitor.store.database import Database
from monitor.store.monitors import MonitorState
from monitor.windows.segments import ALL

EventTimes = tuple[int | None, int | None]
"""The [since, until) of the events to export. None leaves that end open."""
WriteEvents = Callable[[pl.DataFrame], None]


def audited_monitor(config: Config, name: str | None) -> MonitorConfig:
    """The named monitor, or the only one whose events have ids."""
    chosen = [monitor for monitor in config.select(name) if monitor.fields.id]
    if not chosen:
        raise UserError(
            'an audit finds events by their id: set fields = { id = "..." } in the monitor, '
            f'or id = "{PLACE}" to go by each record\'s place. The daemon samples the events that '
            "it reads from then on, and `prevmon replay` reads the stored ones again"
        )
    if len(chosen) > 1:
        names = ", ".join(monitor.name for monitor in chosen)
        raise UserError(f"several monitors can be audited ({names}): choose one with --monitor")
    return chosen[0]


def stored_state(database: Database, config: MonitorConfig) -> MonitorState:
    """The monitor's row. Raises UserError if it has no events, or has other classes or steps."""
    with database.read() as connection:
        monitors.refuse_contradiction(connection, config.name, config.classes, config.window.step)
        state = monitors.find(connection, config.name)
    if state is None or state.newest_event is None:
        raise UserError(f"monitor {config.name!r} has no events yet: run `prevmon run` first")
    return state


def newest_recipe(connection: sa.Connection, state: MonitorState) -> int:
    """The one of the newest stored window, so that a command never changes the settings."""
    everything, newest = (
        segments.ids(connection, state.id, [ALL])[ALL],
        state.evaluated_through or 0,
    )
    latest = estimates.recipes_used(connection, {everything: (newest, newest)})
    return max(latest.values() or recipes.reaches(connection, state.id))


def export_new(
    database: Database,
    config: MonitorConfig,
    budget: int,
    span: EventTimes,
    write: WriteEvents,
    now: int,
) -> int:
    """Write up to `budget` events that no export has had, and return how many.

    The export is stored only once it has been written.
    """
    state = stored_state(database, config)
    # Events that come later had no chance of being in this export.
    until = (state.newest_event or 0) + 1
    until = until if span[1] is None else min(span[1], until)
    with database.locked(audit_lock(config)) as writer:
        with database.read() as reader:
            calibration = audit_calibration(recipes.rows(reader, newest_recipe(reader, state)))
            drawn = draw(reader, state, calibration, budget, span[0] or 0, until)
            if drawn is None:
                raise UserError(_why_none(reader, state, config))
            events = for_reviewers(reader, state.id, config, drawn.events, now)
        write(events)
        with writer.begin():
            store_draw(writer, state.id, config, drawn, now)
    return len(drawn.events)


def _why_none(connection: sa.Connection, state: MonitorState, config: MonitorConfig) -> str:
    none = f"monitor {config.name!r} has no sampled event in that time"
    if audit.count_exports(connection, state.id):
        advice = "`--pending` writes those that still have no label"
        if audit.closed(connection, state.id):
            advice += ". The time of a closed export is not drawn from again"
        return f"{none} that is not exported already. {advice}"
    if why := why_replay(connection, config):
        return f"{none}: {why}"
    sampled = f"unlabelled events that have the field {config.fields.id!r}"
    return f"{none}. The daemon samples {sampled}, as it reads them"


def export_pending(
    database: Database, config: MonitorConfig, span: EventTimes, write: WriteEvents, now: int
) -> int:
    """Write the drawn events that have no label yet, and return how many."""
    state = stored_state(database, config)
    with database.read() as connection:
        events = audit.unanswered(connection, state.id, len(config.classes))
        events = events.filter(pl.col("time") >= (span[0] or 0))
        if span[1] is not None:
            events = events.filter(pl.col("time") < span[1])
        events = with_chances(connection, state.id, events)
        events = for_reviewers(connection, state.id, config, events, now)
    write(events)
    return len(events)
