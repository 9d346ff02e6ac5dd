"""Notifications that wait for their receiver. They are written with the alert they report."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import orjson
import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.store.tables import outbox


@dataclass(frozen=True, slots=True)
class OutboxEntry:
    """A notification, with its alert as it was when it fired or resolved."""

    id: int
    alert: Alert
    refusals: int


def add(connection: sa.Connection, notifications: Iterable[tuple[str, Alert]]) -> None:
    """Queue each alert for the receiver named beside it."""
    rows = [
        {
            "receiver": receiver,
            "monitor": alert.monitor,
            "alert_id": alert.id,
            "alert": orjson.dumps(alert).decode(),
            "refusals": 0,
            "not_before": 0,
        }
        for receiver, alert in notifications
    ]
    if rows:
        connection.execute(outbox.insert(), rows)


def waiting(connection: sa.Connection, monitors: Collection[str] | None = None) -> dict[str, int]:
    """How many notifications wait, for each receiver that has any."""
    query = sa.select(outbox.c.receiver, sa.func.count()).group_by(outbox.c.receiver)
    if monitors is not None:
        query = query.where(outbox.c.monitor.in_(monitors))
    return {receiver: count for receiver, count in connection.execute(query).all()}


def due(
    connection: sa.Connection, receiver: str, monitors: Collection[str], now: int, limit: int
) -> list[OutboxEntry]:
    """The oldest entries, but for those that were set aside until later."""
    query = outbox.select().filter_by(receiver=receiver)
    query = query.where(outbox.c.monitor.in_(monitors), outbox.c.not_before <= now)
    rows = connection.execute(query.order_by(outbox.c.id).limit(limit))
    return [OutboxEntry(row.id, Alert(**orjson.loads(row.alert)), row.refusals) for row in rows]


def remove(connection: sa.Connection, receiver: str, delivered: Sequence[OutboxEntry]) -> None:
    """Remove these, and any firing that was set aside and must not follow its resolution."""
    ended = [entry.alert.id for entry in delivered if entry.alert.resolved_at is not None]
    ids = [entry.id for entry in delivered]
    outdated = (outbox.c.receiver == receiver) & (outbox.c.id < max(ids))
    connection.execute(outbox.delete().where(outbox.c.id.in_(ids)))
    if ended:
        connection.execute(outbox.delete().where(outdated, outbox.c.alert_id.in_(ended)))


def set_aside(connection: sa.Connection, refused: Sequence[OutboxEntry], until: int) -> None:
    update = outbox.update().where(outbox.c.id.in_([entry.id for entry in refused]))
    connection.execute(update.values(refusals=outbox.c.refusals + 1, not_before=until))


def keep_alive(connection: sa.Connection) -> None:
    """Keep the session, and so its lock, from timing out while a receiver is slow."""
    connection.execute(sa.select(1))


def drop_others(connection: sa.Connection, monitor: str, receivers: Collection[str]) -> int:
    """Remove the monitor's entries for receivers that are gone, and count them."""
    delete = outbox.delete().where(outbox.c.monitor == monitor, outbox.c.receiver.not_in(receivers))
    return connection.execute(delete).rowcount
