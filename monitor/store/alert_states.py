"""What the rules remember between evaluations."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from monitor.alerts.state import StatePage
from monitor.store.statements import upsert
from monitor.store.tables import alert_states

_OWN = ""  # In place of a rule's label, for the row that holds the monitor's progress.


def progress(connection: sa.Connection, monitor_id: int) -> str | None:
    query = sa.select(alert_states.c.state).filter_by(monitor_id=monitor_id, alert=_OWN)
    return connection.scalar(query)


def write_progress(connection: sa.Connection, monitor_id: int, state: str) -> None:
    write(connection, monitor_id, _OWN, [("", 0, state)])


def load(connection: sa.Connection, monitor_id: int) -> dict[str, list[StatePage]]:
    """Every rule's state, by its label."""
    found: dict[str, list[StatePage]] = defaultdict(list)
    for row in connection.execute(alert_states.select().filter_by(monitor_id=monitor_id)):
        found[row.alert].append((row.segment, row.page, row.state))
    return found


def write(
    connection: sa.Connection, monitor_id: int, alert: str, pages: Iterable[StatePage]
) -> None:
    rows = [
        {"monitor_id": monitor_id, "alert": alert, "segment": segment, "page": page, "state": state}
        for segment, page, state in pages
    ]
    upsert(connection, alert_states, rows)


def forget(connection: sa.Connection, monitor_id: int, labels: Collection[str]) -> None:
    if labels:
        delete = alert_states.delete().where(alert_states.c.alert.in_(labels))
        connection.execute(delete.filter_by(monitor_id=monitor_id))
