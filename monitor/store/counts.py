"""Exact totals of what each source delivered."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

import sqlalchemy as sa

from monitor.store.statements import upsert
from monitor.store.tables import counts

# The kinds of total. A gap is a loss at the source, and its entries are the records lost in it.
EVENT, REJECT, DUPLICATE, GAP, GAP_ENTRY = "event", "reject", "duplicate", "gap", "gap_entry"


@dataclass(frozen=True, slots=True)
class Count:
    """A source's total of one kind and reason, and the wall-clock time when it last rose."""

    source: str
    kind: str
    reason: str
    total: int
    updated_at: int


def totals(connection: sa.Connection, monitor_id: int) -> list[Count]:
    query = sa.select(*(counts.c[field.name] for field in fields(Count)))
    rows = connection.execute(query.where(counts.c.monitor_id == monitor_id))
    return [Count(*row) for row in rows]


def add(
    connection: sa.Connection,
    monitor_id: int,
    source: str,
    increments: Mapping[tuple[str, str], int],
    now: int,
) -> None:
    """Raise the totals, which are keyed by kind and reason."""
    key = {"monitor_id": monitor_id, "source": source}
    rows = [
        key | {"kind": kind, "reason": reason, "total": total, "updated_at": now}
        for (kind, reason), total in increments.items()
        if total
    ]
    upsert(connection, counts, rows, adding=("total",))
