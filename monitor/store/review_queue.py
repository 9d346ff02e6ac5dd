"""The drawn events that wait for a label, and whom each is being shown to."""

from collections.abc import Sequence

import sqlalchemy as sa

from monitor.store.statements import pieces
from monitor.store.tables import audit_events, audit_exports

_event, _export = audit_events.c, audit_exports.c


def _waiting(monitor_id: int, drawn_since: int) -> sa.ColumnElement[bool]:
    recent = sa.select(_export.export).where(_export.monitor_id == monitor_id)
    recent = recent.where(_export.created_at >= drawn_since)
    return (_event.monitor_id == monitor_id) & _event.export.in_(recent) & _event.label.is_(None)


def count(connection: sa.Connection, monitor_id: int, drawn_since: int) -> int:
    return (
        connection.scalar(sa.select(sa.func.count()).where(_waiting(monitor_id, drawn_since))) or 0
    )


def next_keys(
    connection: sa.Connection,
    monitor_id: int,
    drawn_since: int,
    limit: int,
    holder: str | None,
    now: int,
) -> list[int]:
    """The holder's own, and then the newest export's in its order. Without a holder, anyone's."""
    query = sa.select(_event.id_key).where(_waiting(monitor_id, drawn_since))
    if holder is not None:
        own = _event.held_by == holder
        query = query.where(own | _event.held_until.is_(None) | (_event.held_until <= now))
        query = query.order_by(sa.case((own, 0), else_=1))
    return list(connection.scalars(query.order_by(_event.export.desc(), _event.place).limit(limit)))


def hold(
    connection: sa.Connection, monitor_id: int, keys: Sequence[int], holder: str, until: int
) -> None:
    for piece in pieces(keys):
        ours = _event.monitor_id == monitor_id, _event.id_key.in_(piece)
        connection.execute(
            audit_events.update().where(*ours).values(held_by=holder, held_until=until)
        )
