"""Alerts that fire or have fired."""

from collections.abc import Collection, Iterable
from typing import Any

import orjson
import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.store.filter import Filter
from monitor.store.statements import upsert
from monitor.store.tables import alerts

COLUMNS = (
    *("monitor", "segment", "alert", "kind", "class", "fired_at", "resolved_at"),
    *("id", "message", "resolution"),
)


def list_alerts(
    connection: sa.Connection,
    wanted: Filter,
    limit: int | None = None,
    among: Collection[str] | None = None,
) -> list[dict[str, Any]]:
    """The matching alerts, newest first, with `COLUMNS`. `among` narrows the monitors."""
    names = (wanted.monitor, wanted.segment, wanted.alert, wanted.kind, wanted.class_name)
    given = {key: name for key, name in zip(COLUMNS[:5], names, strict=True) if name}
    query = sa.select(*(alerts.c[name] for name in COLUMNS)).filter_by(**given)
    if among is not None:
        query = query.where(alerts.c.monitor.in_(among))
    if wanted.firing_only:
        query = query.where(alerts.c.resolved_at.is_(None))
    if wanted.since is not None:
        query = query.where(alerts.c.resolved_at.is_(None) | (alerts.c.resolved_at >= wanted.since))
    if wanted.until is not None:
        query = query.where(alerts.c.fired_at <= wanted.until)
    newest_first = [alerts.c[key].desc() for key in ("fired_at", *COLUMNS[:5])]
    rows = connection.execute(query.order_by(*newest_first).limit(limit))
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


def rule_names(connection: sa.Connection, monitor: str | None) -> list[str]:
    """The names of the rules that have ever fired."""
    query = sa.select(alerts.c.alert).distinct()
    if monitor is not None:
        query = query.where(alerts.c.monitor == monitor)
    return sorted(connection.scalars(query))


def firing(connection: sa.Connection, monitors: Collection[str]) -> list[Alert]:
    query = alerts.select().where(alerts.c.monitor.in_(monitors), alerts.c.resolved_at.is_(None))
    found = []
    for row in connection.execute(query.order_by(alerts.c.fired_at, alerts.c.id)).mappings():
        values = dict(row) | {key: orjson.loads(row[key]) for key in ("details", "labels")}
        found.append(Alert(class_name=values.pop("class"), **values))
    return found


def write(connection: sa.Connection, changed: Iterable[Alert]) -> None:
    rows = [
        {key: getattr(alert, key) for key in (*COLUMNS, "announced") if key != "class"}
        | {
            "class": alert.class_name,
            "details": orjson.dumps(alert.details).decode(),
            "labels": orjson.dumps(alert.labels).decode(),
        }
        for alert in changed
    ]
    upsert(connection, alerts, rows)
