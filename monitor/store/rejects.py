"""Reading the rejects that are kept. `counts.py` writes them."""

import sqlalchemy as sa

from monitor.store.filter import Filter
from monitor.store.history import Row
from monitor.store.tables import monitors, rejects

COLUMNS = ("monitor", "source", "received_at", "reason", "place", "detail", "text")


def newest(connection: sa.Connection, wanted: Filter, limit: int | None) -> list[Row]:
    """The newest `limit` that match, oldest first. Few are kept, so they fit in memory."""
    query = sa.select(monitors.c.name, *(rejects.c[name] for name in COLUMNS[1:])).join_from(
        rejects, monitors, monitors.c.id == rejects.c.monitor_id
    )
    if wanted.monitor is not None:
        query = query.where(monitors.c.name == wanted.monitor)
    if wanted.source is not None:
        query = query.where(rejects.c.source == wanted.source)
    if wanted.reason is not None:
        query = query.where(rejects.c.reason == wanted.reason)
    if wanted.since is not None:
        query = query.where(rejects.c.received_at >= wanted.since)
    if wanted.until is not None:
        query = query.where(rejects.c.received_at <= wanted.until)
    found = connection.execute(query.order_by(rejects.c.id.desc()).limit(limit)).all()
    return [dict(zip(COLUMNS, row, strict=True)) for row in reversed(found)]
