"""Exact totals of what each source delivered, and the newest rejects themselves."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from monitor.events.batch import MAX_REJECT_TEXT, Reject
from monitor.store.statements import upsert
from monitor.store.tables import counts, rejects

# Enough to see what is wrong, while a stream of bad events cannot fill the disk.
KEPT_REJECTS = 10_000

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
    query = sa.select(
        counts.c.source, counts.c.kind, counts.c.reason, counts.c.total, counts.c.updated_at
    ).where(counts.c.monitor_id == monitor_id)
    return [Count(*row) for row in connection.execute(query)]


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


def keep_rejects(
    connection: sa.Connection, monitor_id: int, source: str, examples: Sequence[Reject], now: int
) -> None:
    """Store these rejects and drop the monitor's oldest beyond the limit."""
    if not examples:
        return
    common = {"monitor_id": monitor_id, "source": source, "received_at": now}
    connection.execute(
        rejects.insert(),
        [
            common
            | {
                "reason": reject.reason,
                "place": _storable(reject.place),
                "detail": _storable(reject.detail),
                "text": _storable(reject.text),
            }
            for reject in examples
        ],
    )
    ours = rejects.c.monitor_id == monitor_id
    newest_first = sa.select(rejects.c.id).where(ours).order_by(rejects.c.id.desc())
    surplus = connection.scalar(newest_first.offset(KEPT_REJECTS).limit(1))
    if surplus is not None:
        connection.execute(rejects.delete().where(ours, rejects.c.id <= surplus))


def first_reject(connection: sa.Connection, monitor_id: int, source: str) -> Reject | None:
    query = (
        sa.select(rejects.c.reason, rejects.c.place, rejects.c.text, rejects.c.detail)
        .where(rejects.c.monitor_id == monitor_id, rejects.c.source == source)
        .where(rejects.c.reason != GAP)
    )
    row = connection.execute(query.order_by(rejects.c.id).limit(1)).one_or_none()
    return None if row is None else Reject(*row)


def forget(connection: sa.Connection, monitor_id: int, sources: Collection[str]) -> None:
    """Drop the totals and rejects of sources that are about to be read again."""
    for table in (counts, rejects):
        connection.execute(
            table.delete().where(table.c.monitor_id == monitor_id, table.c.source.in_(sources))
        )


def _storable(text: str) -> str:
    """A file's name may hold lone surrogates, and PostgreSQL takes no NUL."""
    return text[:MAX_REJECT_TEXT].encode(errors="replace").decode().replace("\0", "\ufffd")
