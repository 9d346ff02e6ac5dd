"""How to connect to each kind of database, so that all three behave alike."""

from pathlib import Path
from typing import Any

import sqlalchemy as sa

from monitor.errors import UserError

SQLITE_BUSY_SECONDS = 30
_CONNECT_SECONDS = 10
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
    import sqlite3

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
            connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")
        return connection

    engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, **_POOL)

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A deferred transaction that turns to writing fails at once instead of waiting its turn.
        reading = connection.get_execution_options().get("reading")
        connection.exec_driver_sql("BEGIN" if reading else "BEGIN IMMEDIATE")

    return engine


def _postgresql(url: sa.URL, takeover_after: int | None) -> sa.Engine:
    patience = {
        "connect_timeout": _CONNECT_SECONDS,
        "keepalives_idle": 20,
        "tcp_user_timeout": 30_000,
    }
    session = ["SET TIME ZONE 'UTC'"]
    if takeover_after:
        session.append(f"SET idle_in_transaction_session_timeout = '{takeover_after}s'")
    return _server(url, patience | {"client_encoding": "utf8"}, session)


def _mariadb(url: sa.URL, takeover_after: int | None) -> sa.Engine:
    patience = {"connect_timeout": _CONNECT_SECONDS, "read_timeout": 300, "write_timeout": 300}
    session = ["SET time_zone = '+00:00'"]
    if takeover_after:
        session.append(f"SET idle_transaction_timeout = {takeover_after}")
    return _server(url, patience | {"charset": "utf8mb4"}, session)


def _server(url: sa.URL, defaults: dict[str, Any], session: list[str]) -> sa.Engine:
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
