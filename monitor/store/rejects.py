"""Reading the rejects that are kept. `counts.py` writes them."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from monitor.store.tables import monitors, rejects

COLUMNS = ("monitor", "source", "received_at", "reason", "place", "detail", "text")


def newest(
    connection: sa.Connection,
    monitor_ids: Collection[int],
    source: str | None,
    reason: str | None,
    since: int | None,
    until: int | None,
    limit: int | None,
) -> list[dict[str, Any]]:
    """The newest `limit` that match, oldest first. Few are kept, so they fit in memory."""
    query = (
        sa.select(monitors.c.name.label("monitor"), *(rejects.c[name] for name in COLUMNS[1:]))
        .join_from(rejects, monitors, monitors.c.id == rejects.c.monitor_id)
        .where(rejects.c.monitor_id.in_(monitor_ids))
    )
    if source is not None:
        query = query.where(rejects.c.source == source)
    if reason is not None:
        query = query.where(rejects.c.reason == reason)
    if since is not None:
        query = query.where(rejects.c.received_at >= since)
    if until is not None:
        query = query.where(rejects.c.received_at <= until)
    found = connection.execute(query.order_by(rejects.c.id.desc()).limit(limit)).mappings().all()
    return [dict(row) for row in reversed(found)]
