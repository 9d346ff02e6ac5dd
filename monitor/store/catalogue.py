"""The stored monitors as wholes: listing them, and changing all that is keyed by a name."""

import hashlib
from dataclasses import dataclass

import sqlalchemy as sa

from monitor.store import class_rows, counts, monitors, replay, tables
from monitor.store.monitors import IS_VISIBLE, MonitorState
from monitor.store.tables import alerts, panes, recipes, reference_pieces


@dataclass(frozen=True, slots=True)
class MonitorSummary:
    name: str
    state: MonitorState
    classes: tuple[str, ...]
    sources: list[str]  # The labels of those that have delivered events or rejects.
    events: int
    first_pane: int | None
    labels: int  # Those given by id or in an audit, which no source of events holds.
    firing: int


def names(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(tables.monitors.c.name).where(IS_VISIBLE)))


def summaries(connection: sa.Connection) -> list[MonitorSummary]:
    states = {name: monitors.find(connection, name) for name in names(connection)}
    return [summary(connection, name, state) for name, state in states.items() if state]


def summary(connection: sa.Connection, name: str, state: MonitorState) -> MonitorSummary:
    def count(table: sa.Table, *which: sa.ColumnElement[bool]) -> int:
        return connection.scalar(sa.select(sa.func.count()).select_from(table).where(*which)) or 0

    totals, answers = counts.totals(connection, state.id), tables.audit_events
    ids = [row.id for row in class_rows.rows_of(connection, name)]
    first_pane = sa.select(sa.func.min(panes.c.start)).where(panes.c.monitor_id == state.id)
    return MonitorSummary(
        name,
        state,
        class_rows.classes_of(connection, name) or monitors.class_names(connection, state.id),
        sorted(label for label, own in totals.items() if not own.labels),
        sum(own.events for own in totals.values()),
        connection.scalar(first_pane),
        count(tables.labels, ~tables.labels.c.in_audit, tables.labels.c.monitor_id.in_(ids))
        + count(answers, answers.c.label.is_not(None), answers.c.monitor_id.in_(ids)),
        count(alerts, alerts.c.resolved_at.is_(None), alerts.c.monitor == name),
    )


def renamed_alert_id(alert_id: str, new_name: str) -> str:
    """An id is a hash of the monitor's name too, and another monitor may take the old name."""
    return hashlib.sha256(f"{alert_id} {new_name}".encode()).hexdigest()[:16]


def rename(connection: sa.Connection, monitor_id: int, old: str, new: str) -> None:
    """What waits in the outbox keeps the old name, by which its receiver knows it."""
    class_rows.rename(connection, old, new)
    monitors.note_history_changed(connection, monitor_id)
    ids = connection.scalars(sa.select(alerts.c.id).filter_by(monitor=old))
    if rows := [{"old_id": each, "new_id": renamed_alert_id(each, new)} for each in ids]:
        update = alerts.update().where(alerts.c.id == sa.bindparam("old_id"))
        connection.execute(update.values(monitor=new, id=sa.bindparam("new_id")), rows)


def refuse_renamed(connection: sa.Connection, monitor_id: int, name: str) -> None:
    """Alerts go by the name, so a worker that has missed a rename must not store any."""
    if (stored := monitors.find(connection, name)) is None or stored.id != monitor_id:
        raise monitors.ReplacedError(
            "`prevmon monitors` has renamed or deleted this monitor. Reload or restart this "
            "process, with a configuration that has its present name"
        )


def unlist(connection: sa.Connection, state: MonitorState, name: str) -> None:
    """Make the monitor one of the `replay.leftovers`: out of sight, and closed to its writers."""
    # SQLite hands out the highest id again. The shadow's is higher, and outlasts the old rows.
    replay.create_shadow(connection, state, "deleted", step=state.step, schema_digest="")
    for row in class_rows.rows_of(connection, name):
        connection.execute(tables.monitors.delete().filter_by(id=row.id))
    connection.execute(alerts.delete().filter_by(monitor=name))


def drop_unused_references(connection: sa.Connection) -> None:
    """The caller holds the lock under which recipes are registered."""
    used = sa.select(recipes.c.reference_digest)
    connection.execute(reference_pieces.delete().where(reference_pieces.c.digest.not_in(used)))
