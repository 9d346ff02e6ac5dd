"""How to connect to each kind of database, so that all three behave alike."""

import sqlite3
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from monitor.errors import UserError

SQLITE_BUSY_SECONDS = 30  # Longer than any one transaction of another writer, such as `recompute`.
_CONNECT_SECONDS = 10  # A silent server must become an error, which the callers then retry.
_DRIVER_OPTIONS = {
    "postgresql": {"keepalives_idle": 20, "tcp_user_timeout": 30_000, "client_encoding": "utf8"},
    "mariadb": {"read_timeout": 300, "write_timeout": 300, "charset": "utf8mb4"},
}
_USE_UTC = {"postgresql": "SET TIME ZONE 'UTC'", "mariadb": "SET time_zone = '+00:00'"}
_END_IDLE_TRANSACTIONS = {
    "postgresql": "SET idle_in_transaction_session_timeout = '{}s'",
    "mariadb": "SET idle_transaction_timeout = {}",
}
_WAL_BYTES = 64 << 20  # Or SQLite keeps its write-ahead log at the size of the largest backfill.
# A thread can hold a lock's connection and want another, so a full pool must never block.
_POOL: dict[str, Any] = {"pool_size": 8, "max_overflow": -1, "hide_parameters": True}


def create_engine(url: sa.URL, writable: bool, takeover_after: int | None) -> sa.Engine:
    """With `takeover_after`, the server ends a session that sits that long on its locks."""
    backend = url.get_backend_name()
    try:
        if backend == "sqlite":
            return _sqlite(Path(url.database or ""), writable)
        return _server(url, backend, takeover_after)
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


def _server(url: sa.URL, backend: str, takeover_after: int | None) -> sa.Engine:
    """The URL's own options override ours."""
    defaults = {"connect_timeout": _CONNECT_SECONDS, **_DRIVER_OPTIONS[backend]}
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
            cursor.execute(_USE_UTC[backend])
            if takeover_after:
                cursor.execute(_END_IDLE_TRANSACTIONS[backend].format(takeover_after))
        connection.commit()

    return engine
