"""Notifications that wait for their receiver. They are written with the alert they report."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import orjson
import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.store.statements import pieces
from monitor.store.tables import outbox

_LONGEST_WAIT = 86_400  # A time that lies further ahead was set by a clock that was wrong.

Stage = Literal["new", "suspect", "set aside"]
"""A notification was never refused, or only together with others, or alone."""
_STAGES: dict[Stage, sa.ColumnElement[bool]] = {
    "new": outbox.c.refusals == 0,
    "suspect": (outbox.c.refusals > 0) & (outbox.c.not_before == 0),
    "set aside": (outbox.c.refusals > 0) & (outbox.c.not_before > 0),
}


@dataclass(frozen=True, slots=True)
class OutboxEntry:
    """A notification, with its alert as it was when it fired or resolved."""

    id: int
    alert: Alert
    refusals: int
    not_before: int
    """Until when it was set aside after a refusal, or else held for the rest of its campaign."""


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


def _is_due(now: int) -> sa.ColumnElement[bool]:
    return ~outbox.c.not_before.between(now + 1, now + _LONGEST_WAIT)


def waiting(
    connection: sa.Connection, monitors: Collection[str] | None = None, now: int | None = None
) -> dict[str, int]:
    """How many notifications wait, for each receiver that has any.

    Given `now`, it leaves out those that are held on purpose, since nothing is wrong with them.
    """
    query = sa.select(outbox.c.receiver, sa.func.count()).group_by(outbox.c.receiver)
    if monitors is not None:
        query = query.where(outbox.c.monitor.in_(monitors))
    if now is not None:
        query = query.where((outbox.c.refusals > 0) | _is_due(now))
    return {receiver: count for receiver, count in connection.execute(query).all()}


def monitors(connection: sa.Connection) -> set[str]:
    """The names of those for which anything waits."""
    return set(connection.scalars(sa.select(outbox.c.monitor).distinct()))


def refused_alerts(connection: sa.Connection, receiver: str) -> set[str]:
    """The ids of the alerts of which the receiver has refused a notification that still waits."""
    query = sa.select(outbox.c.alert_id).filter_by(receiver=receiver).where(outbox.c.refusals > 0)
    return set(connection.scalars(query))


def oldest(
    connection: sa.Connection,
    receiver: str,
    monitors: Collection[str],
    stage: Stage,
    limit: int,
    due_at: int | None = None,
) -> list[OutboxEntry]:
    """In order. Given `due_at`, it leaves out those that were set aside or held until later.

    Those that were set aside take turns: first comes the one that has been due for longest.
    """
    query = outbox.select().filter_by(receiver=receiver)
    query = query.where(outbox.c.monitor.in_(monitors), _STAGES[stage])
    if stage == "set aside":
        query = query.order_by(outbox.c.not_before)
    if due_at is not None:
        query = query.where(_is_due(due_at))
    return [
        OutboxEntry(row.id, Alert(**orjson.loads(row.alert)), row.refusals, row.not_before)
        for row in connection.execute(query.order_by(outbox.c.id).limit(limit))
    ]


def remove(connection: sa.Connection, receiver: str, delivered: Sequence[OutboxEntry]) -> None:
    """Remove these, and any firing that was set aside and must not follow its resolution."""
    ended = [entry.alert.id for entry in delivered if entry.alert.resolved_at is not None]
    ids = [entry.id for entry in delivered]
    outdated = (outbox.c.receiver == receiver) & (outbox.c.id < max(ids))
    for some in pieces(ids):
        connection.execute(outbox.delete().where(outbox.c.id.in_(some)))
    for alert_ids in pieces(ended):
        connection.execute(outbox.delete().where(outdated, outbox.c.alert_id.in_(alert_ids)))


def record_refusal(
    connection: sa.Connection, refused: Sequence[OutboxEntry], refusals: int, not_before: int
) -> None:
    _update(connection, refused, refusals=refusals, not_before=not_before)


def hold(connection: sa.Connection, entries: Sequence[OutboxEntry], until: int) -> None:
    _update(connection, entries, not_before=until)


def _update(connection: sa.Connection, entries: Sequence[OutboxEntry], **values: object) -> None:
    for some in pieces([entry.id for entry in entries]):
        connection.execute(outbox.update().where(outbox.c.id.in_(some)).values(**values))


def drop_others(connection: sa.Connection, monitor: str, receivers: Collection[str]) -> int:
    """Remove the monitor's entries for receivers that are gone, and count them."""
    delete = outbox.delete().where(outbox.c.monitor == monitor, outbox.c.receiver.not_in(receivers))
    return connection.execute(delete).rowcount
