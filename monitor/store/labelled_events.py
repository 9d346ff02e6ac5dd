"""The labelled events that estimates read. Reports need no Polars, which is slow to import."""

import sqlalchemy as sa

from monitor.labels.by_segment import COLUMNS, LabelledEvents
from monitor.store.tables import audit_events, audit_exports, labels


def of_audits(
    connection: sa.Connection, monitor_id: int, classes: int, since: int
) -> LabelledEvents:
    """The drawn events from that time on that have a label."""
    return _read(connection, audit_events, monitor_id, classes, since)


def audits_revision(connection: sa.Connection, monitor_id: int) -> int:
    """It changes whenever a drawn event's label does, and is 0 before the first."""
    column = audit_exports.c
    newest = sa.select(sa.func.max(column.revision)).where(column.monitor_id == monitor_id)
    return connection.scalar(newest) or 0


def joined(
    connection: sa.Connection, monitor_id: int, classes: int, since: int, until: int
) -> LabelledEvents:
    """The events in [since, until) whose label came by id, and counts."""
    counts = ~labels.c.on_event, ~labels.c.in_audit
    return _read(connection, labels, monitor_id, classes, since, labels.c.time < until, *counts)


def _read(
    connection: sa.Connection,
    table: sa.Table,
    monitor_id: int,
    classes: int,
    since: int,
    *conditions: sa.ColumnElement[bool],
) -> LabelledEvents:
    column = table.c
    query = sa.select(*(column[name] for name in COLUMNS)).where(column.monitor_id == monitor_id)
    query = query.where(column.time >= since, column.label >= 0, *conditions)
    return LabelledEvents(connection.execute(query).all(), classes)
