"""`prevmon audit export`: choose events to label, and remember how they were chosen."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.config.labels import share
from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.engine.drawing import (
    audit_lock,
    draw,
    for_reviewers,
    store_draw,
    with_chances,
)
from monitor.engine.registration import refuse_contradiction
from monitor.engine.stored_settings import why_replay
from monitor.errors import UserError
from monitor.events.schema import ASKED_CLASS, PLACE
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
        refuse_contradiction(connection, config)
        state = monitors.find(connection, config.row_name)
    if state is None or state.newest_event is None:
        of_class = f" for {config.only_class!r}" if config.class_place else ""
        raise UserError(
            f"monitor {config.name!r} has no events{of_class} yet: run `prevmon run` first"
        )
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
    monitor: MonitorConfig,
    budget: int,
    span: EventTimes,
    write: WriteEvents,
    now: int,
    class_name: str | None = None,
) -> int:
    """Write up to `budget` events that no export has had, and return how many.

    A multi-label monitor's classes share the budget, unless one is named. The export is stored
    only once it has been written.
    """
    configs = monitor.classes_named(class_name)
    states = [stored_state(database, config) for config in configs]
    # Events that come later had no chance of being in this export.
    until = (states[0].newest_event or 0) + 1
    until = until if span[1] is None else min(span[1], until)
    draws, frames = [], []
    with database.locked(audit_lock(configs[0])) as writer:
        with database.read() as reader:
            for place, (config, state) in enumerate(zip(configs[:budget], states, strict=False)):
                calibration = audit_calibration(recipes.rows(reader, newest_recipe(reader, state)))
                count = share(budget, len(configs), place)
                if drawn := draw(reader, state, calibration, count, span[0] or 0, until):
                    draws.append((state.id, config, drawn))
                    events = for_reviewers(reader, state.id, config, drawn.events, now)
                    frames.append(_with_class(events, config))
            if not draws:
                raise UserError(_why_none(reader, states[0], configs[0]))
        write(_in_turns(frames))
        with writer.begin():
            for each in draws:
                store_draw(writer, *each, now)
    return sum(map(len, frames))


def _with_class(events: pl.DataFrame, config: MonitorConfig) -> pl.DataFrame:
    name = config.only_class
    return events.with_columns(pl.lit(name).alias(ASKED_CLASS)) if name else events


def _in_turns(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A row of each class in turn, so that the top of the file is a random sample of every one."""
    filled = [frame for frame in frames if len(frame)]
    if len(filled) < 2:
        return (filled or frames)[0]
    turns = np.concatenate([np.arange(len(frame)) for frame in filled])
    return pl.concat(filled)[turns.argsort(kind="stable")]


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
    database: Database,
    monitor: MonitorConfig,
    span: EventTimes,
    write: WriteEvents,
    now: int,
    class_name: str | None = None,
) -> int:
    """Write the drawn events that have no label yet, and return how many."""
    frames = []
    for config in monitor.classes_named(class_name):
        state = stored_state(database, config)
        with database.read() as connection:
            events = audit.unanswered(connection, state.id, len(config.classes))
            events = events.filter(pl.col("time") >= (span[0] or 0))
            if span[1] is not None:
                events = events.filter(pl.col("time") < span[1])
            events = with_chances(connection, state.id, events)
            events = for_reviewers(connection, state.id, config, events, now)
        frames.append(_with_class(events, config))
    write(_in_turns(frames))
    return sum(map(len, frames))
