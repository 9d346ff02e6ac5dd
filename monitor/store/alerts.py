"""Alerts that fire or have fired."""

from collections.abc import Collection, Iterable
from typing import Any

import orjson
import sqlalchemy as sa

from monitor.alerts.records import Alert
from monitor.store.alert_tables import alerts
from monitor.store.statements import upsert

COLUMNS = (
    *("monitor", "segment", "alert", "kind", "class", "fired_at", "resolved_at"),
    *("id", "message", "resolution"),
)


def list_alerts(
    connection: sa.Connection,
    monitor: str | Collection[str] | None = None,
    firing_only: bool = False,
    since: int | None = None,
    until: int | None = None,
    limit: int | None = None,
    *,
    segment: str | None = None,
    alert: str | None = None,
    kind: str | None = None,
    class_name: str | None = None,
) -> list[dict[str, Any]]:
    """The alerts that fired at some time in the range, newest first, with `COLUMNS`."""
    query = sa.select(*(alerts.c[name] for name in COLUMNS))
    if monitor is not None:
        query = query.where(
            alerts.c.monitor.in_([monitor] if isinstance(monitor, str) else monitor)
        )
    wanted = {"segment": segment, "alert": alert, "kind": kind, "class": class_name}
    query = query.where(*(alerts.c[key] == value for key, value in wanted.items() if value))
    if firing_only:
        query = query.where(alerts.c.resolved_at.is_(None))
    if since is not None:
        query = query.where(alerts.c.resolved_at.is_(None) | (alerts.c.resolved_at >= since))
    if until is not None:
        query = query.where(alerts.c.fired_at <= until)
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
