"""What the database knows of the time: the last run's clock, and a server's own."""

import sqlalchemy as sa

from monitor.clock import LastSeen
from monitor.store.statements import upsert
from monitor.store.tables import clock

_SERVER_TIME = {
    "postgresql": "SELECT EXTRACT(EPOCH FROM clock_timestamp())",
    "mariadb": "SELECT UNIX_TIMESTAMP()",
}


def last_seen(connection: sa.Connection) -> LastSeen | None:
    row = connection.execute(sa.select(clock.c.trusted, clock.c.doubted)).one_or_none()
    return None if row is None else LastSeen(*row)


def write(connection: sa.Connection, seen: LastSeen) -> None:
    upsert(connection, clock, [{"id": 1, "trusted": seen.trusted, "doubted": seen.doubted}])


def server_time(connection: sa.Connection) -> float | None:
    """None for SQLite, which has no clock but this machine's."""
    query = _SERVER_TIME.get(connection.dialect.name)
    return None if query is None else float(connection.exec_driver_sql(query).scalar_one())
