"""What the rules remember between evaluations."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from monitor.store.alert_tables import alert_states
from monitor.store.statements import upsert

Piece = tuple[str, int, str]
"""A segment, a page number and JSON."""

_OWN = ""
_OF_MONITOR = alert_states.c.monitor_id == sa.bindparam("monitor")
_PROGRESS = sa.select(alert_states.c.state).where(_OF_MONITOR, alert_states.c.alert == _OWN)


def progress(connection: sa.Connection, monitor_id: int) -> str | None:
    return connection.scalar(_PROGRESS, {"monitor": monitor_id})


def write_progress(connection: sa.Connection, monitor_id: int, state: str) -> None:
    write(connection, monitor_id, _OWN, [("", 0, state)])


def load(connection: sa.Connection, monitor_id: int) -> dict[str, list[Piece]]:
    """Every rule's state, by its label."""
    found: dict[str, list[Piece]] = defaultdict(list)
    for row in connection.execute(
        alert_states.select().where(_OF_MONITOR), {"monitor": monitor_id}
    ):
        found[row.alert].append((row.segment, row.page, row.state))
    return found


def write(connection: sa.Connection, monitor_id: int, alert: str, states: Iterable[Piece]) -> None:
    rows = [
        {"monitor_id": monitor_id, "alert": alert, "segment": segment, "page": page, "state": state}
        for segment, page, state in states
    ]
    upsert(connection, alert_states, rows)


def forget(connection: sa.Connection, monitor_id: int, labels: Collection[str]) -> None:
    if labels:
        delete = alert_states.delete().where(_OF_MONITOR, alert_states.c.alert.in_(labels))
        connection.execute(delete, {"monitor": monitor_id})
