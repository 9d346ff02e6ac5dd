"""The few events of each source by which a later run notices that it reads them again."""

import sqlalchemy as sa

from monitor.events.witnesses import Witnesses
from monitor.store.statements import upsert
from monitor.store.tables import witnesses


def load(connection: sa.Connection, monitor_id: int, source: str) -> Witnesses:
    query = sa.select(witnesses.c.events).filter_by(monitor_id=monitor_id, source=source)
    return Witnesses.from_bytes(connection.scalar(query) or b"")


def save(connection: sa.Connection, monitor_id: int, source: str, kept: Witnesses) -> None:
    row = {"monitor_id": monitor_id, "source": source, "events": kept.to_bytes()}
    upsert(connection, witnesses, [row])
