"""How to connect to each kind of database, so that all three behave alike."""

import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from monitor.errors import UserError

# Longer than any one transaction of another writer, such as `recompute`.
SQLITE_BUSY_SECONDS = 30
# A server that has gone silent must become an error, which the callers then retry.
_CONNECT_SECONDS = 10
_POSTGRESQL_TIMEOUTS = {"keepalives_idle": 20, "tcp_user_timeout": 30_000}
_MARIADB_TIMEOUTS = {"read_timeout": 300, "write_timeout": 300}
# SQLite would otherwise keep its write-ahead log at the size of the largest backfill.
_WAL_BYTES = 64 << 20
# A thread can hold a lock's connection and want another, so a full pool must never block.
_POOL: dict[str, Any] = {"pool_size": 8, "max_overflow": -1, "hide_parameters": True}


def create_engine(url: sa.URL, writable: bool, takeover_after: int | None) -> sa.Engine:
    """With `takeover_after`, the server ends a session that sits that long on its locks."""
    backend = url.get_backend_name()
    try:
        if backend == "sqlite":
            return _sqlite(Path(url.database or ""), writable)
        if backend == "postgresql":
            return _postgresql(url, takeover_after)
        return _mariadb(url, takeover_after)
    except ImportError:
        raise UserError(
            f"this database needs the `{backend}` extra. "
            f'In the project\'s folder, run: pip install ".[{backend}]"'
        ) from None
    except (ValueError, sa.exc.ArgumentError):
        raise UserError("database.url: an option after the ? has an unusable value") from None


def _sqlite(path: Path, writable: bool) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode={'rwc' if writable else 'ro'}",
            uri=True,
            timeout=SQLITE_BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        if writable:
            connection.execute("PRAGMA journal_mode = WAL")
            # A broker is acknowledged after the commit, so the commit must survive a power cut.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
        return connection

    engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, **_POOL)

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A deferred transaction that turns to writing fails at once instead of waiting its turn.
        reading = connection.get_execution_options().get("reading")
        connection.exec_driver_sql("BEGIN" if reading else "BEGIN IMMEDIATE")

    return engine


def _postgresql(url: sa.URL, takeover_after: int | None) -> sa.Engine:
    session = ["SET TIME ZONE 'UTC'"]
    if takeover_after:
        session.append(f"SET idle_in_transaction_session_timeout = '{takeover_after}s'")
    return _server(url, _POSTGRESQL_TIMEOUTS | {"client_encoding": "utf8"}, session)


def _mariadb(url: sa.URL, takeover_after: int | None) -> sa.Engine:
    session = ["SET time_zone = '+00:00'"]
    if takeover_after:
        session.append(f"SET idle_transaction_timeout = {takeover_after}")
    return _server(url, _MARIADB_TIMEOUTS | {"charset": "utf8mb4"}, session)


def _server(url: sa.URL, defaults: dict[str, Any], session: list[str]) -> sa.Engine:
    """The URL's own options override `defaults`. Each new connection runs `session`."""
    defaults = {"connect_timeout": _CONNECT_SECONDS, **defaults}
    engine = sa.create_engine(
        url,
        connect_args={key: value for key, value in defaults.items() if key not in url.query},
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
        **_POOL,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        with connection.cursor() as cursor:
            for statement in session:
                cursor.execute(statement)
        connection.commit()

    return engine
