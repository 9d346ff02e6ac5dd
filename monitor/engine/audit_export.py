"""`prevmon audit export`: choose events to label, and remember how they were chosen."""

from collections.abc import Callable

import polars as pl

from monitor.config.monitor import MonitorConfig
from monitor.config.root import Config
from monitor.errors import UserError
from monitor.labels.design import choose
from monitor.labels.exports import as_export, with_export_chances
from monitor.store import audit, monitors
from monitor.store.database import Database
from monitor.store.monitors import MonitorState

EventTimes = tuple[int | None, int | None]
"""The [since, until) of the events to export. None leaves that end open."""
WriteEvents = Callable[[pl.DataFrame], None]


def audited_monitor(config: Config, name: str | None) -> MonitorConfig:
    """The named monitor, or the only one whose events have ids."""
    chosen = [monitor for monitor in config.select(name) if monitor.fields.id]
    if not chosen:
        raise UserError(
            'an audit finds events by their id: set fields = { id = "..." } in the monitor. '
            "The daemon samples the events that it reads from then on"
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


def audit_lock(config: MonitorConfig) -> str:
    return f"audit {config.name}"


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
    # Events that come later had no chance of being in this export, nor can pruned ones amend.
    until = (state.newest_event or 0) + 1
    until = until if span[1] is None else min(span[1], until)
    since = max(span[0] or 0, state.earliest_event or 0)
    with database.locked(audit_lock(config)) as writer:
        with database.read() as reader:
            earlier = audit.designs(reader, state.id)
            taken = set(audit.exported(reader, state.id, len(config.classes))["id"].to_list())
            periods = audit.read_candidates(reader, state.id, until)
            design, events = choose(periods, taken, budget, since, until)
        if events is None:
            none = f"monitor {config.name!r} has no sampled event in that time"
            if taken:
                advice = "`--pending` writes those that still have no label"
                raise UserError(f"{none} that is not exported already. {advice}")
            sampled = f"unlabelled events that have the field {config.fields.id!r}"
            raise UserError(f"{none}. The daemon samples {sampled}, as it reads them")
        events = as_export(events, len(earlier))
        write(with_export_chances(events, [*earlier, design]))
        with writer.begin():
            audit.add_export(writer, state.id, design, events, now)
    return len(events)


def export_pending(
    database: Database, config: MonitorConfig, span: EventTimes, write: WriteEvents
) -> int:
    """Write the exported events that have no label yet, and return how many."""
    state = stored_state(database, config)
    with database.read() as connection:
        designs = audit.designs(connection, state.id)
        events = audit.exported(connection, state.id, len(config.classes))
    events = events.filter(pl.col("label").is_null(), pl.col("time") >= (span[0] or 0))
    if span[1] is not None:
        events = events.filter(pl.col("time") < span[1])
    write(with_export_chances(events, designs) if len(events) else events)
    return len(events)
