"""Drawing events to be labelled, for an export and for the standing audit alike."""

from dataclasses import dataclass

import polars as pl
import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.labelling import answer_from_lists
from monitor.labels.design import AuditDesign, choose
from monitor.labels.exports import as_export, with_export_chances
from monitor.labels.keys import id_keys
from monitor.labels.risk import Calibration
from monitor.store import audit, candidates, monitors, shown
from monitor.store.monitors import MonitorState

OPEN_SECONDS = 90 * 86_400  # How long an export takes answers, unless `show_for` is longer.


def audit_lock(config: MonitorConfig) -> str:
    """The lock that whoever draws must hold, from `draw` to `store_draw`."""
    return f"audit {config.name}"


@dataclass(frozen=True, slots=True)
class Draw:
    design: AuditDesign
    events: pl.DataFrame


def draw(
    connection: sa.Connection,
    state: MonitorState,
    calibration: Calibration,
    budget: int,
    since: int,
    until: int,
) -> Draw | None:
    """Up to `budget` events in [since, until) that were not drawn before. It stores nothing."""
    # Pruned events cannot amend a window, and a closed export no longer knows what it drew.
    since = max(since, state.earliest_event or 0, *audit.closed(connection, state.id).values())
    periods = candidates.read(connection, state.id, since, until)
    taken = set(audit.drawn_ids(connection, state.id))
    design, events = choose(periods, taken, budget, since, until, calibration)
    if events is None:
        return None
    number = audit.count_exports(connection, state.id)
    events = as_export(events, number)
    designs = audit.designs(connection, state.id, since, until) | {number: design}
    return Draw(
        design, with_export_chances(events.with_columns(id_key=id_keys(events["id"])), designs)
    )


def store_draw(
    connection: sa.Connection, monitor_id: int, config: MonitorConfig, drawn: Draw, now: int
) -> None:
    """The caller holds a transaction."""
    state = monitors.begin_revision(connection, monitor_id)
    open_until = now + max(OPEN_SECONDS, config.labels.show_for)
    events = drawn.events.drop("probability")
    audit.add_export(connection, monitor_id, drawn.design, events, now, open_until)
    shown.mark_drawn(connection, monitor_id, events["id_key"].to_list())
    answer_from_lists(connection, state, config, {events["export"][0]})


def for_reviewers(
    connection: sa.Connection,
    monitor_id: int,
    config: MonitorConfig,
    events: pl.DataFrame,
    now: int,
) -> pl.DataFrame:
    """With the columns `fields`, a dict of what is shown, and `link`."""
    settings, keys = config.labels, events["id_key"].to_list()
    stored = shown.read(connection, monitor_id, keys, now - settings.show_for)
    fields = [
        {name: own[name] for name in settings.show or () if name in own}
        for own in (stored.get(key, {}) for key in keys)
    ]
    return events.with_columns(
        fields=pl.Series(fields, dtype=pl.Object),
        link=pl.Series(list(map(settings.link_to, events["id"])), dtype=pl.String),
    )


def with_chances(connection: sa.Connection, monitor_id: int, events: pl.DataFrame) -> pl.DataFrame:
    """Stored events, with `probability` as their export gave it."""
    if events.is_empty():
        return events
    span = audit.drawn_range(connection, monitor_id, set(events["export"]))
    return with_export_chances(events, audit.designs(connection, monitor_id, *span))
