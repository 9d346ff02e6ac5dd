"""A SQLite file, which stays in WAL mode so that no reader ever stands in a writer's way."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

BUSY_SECONDS = 30  # Longer than any one transaction of another writer, such as `recompute`.
_WAL_BYTES = 64 << 20  # Or SQLite keeps its write-ahead log at the size of the largest backfill.


def create_engine(path: Path, writable: bool, pool: dict[str, Any]) -> sa.Engine:
    def connect() -> sqlite3.Connection:
        connection = _connect(path, "rwc" if writable else "ro", BUSY_SECONDS)
        if writable:
            _use_wal(connection)
            # A broker is acknowledged after the commit, so the commit must survive a power cut.
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
        return connection

    engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, **pool)

    @sa.event.listens_for(engine, "begin")
    def begin(connection: sa.Connection) -> None:
        # A deferred transaction that turns to writing fails at once instead of waiting its turn.
        reading = connection.get_execution_options().get("reading")
        connection.exec_driver_sql("BEGIN" if reading else "BEGIN IMMEDIATE")

    return engine


def close_writer(engine: sa.Engine, path: Path) -> None:
    """Empty the log into the file, and leave the WAL's side files in place.

    Users who cannot write to the folder need them. SQLite removes them when the last connection
    closes, unless that one is read-only.
    """
    with suppress(sqlite3.Error), closing(_connect(path, "ro", 0)) as last:
        last.execute("PRAGMA schema_version")  # It takes hold of the log only once it reads.
        engine.dispose()
        with closing(_connect(path, "rw", 0)) as writer:
            writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    engine.dispose()
    # The first reader resets the log's index. Be that one, so that `check` changes no file.
    with suppress(sqlite3.Error), closing(_connect(path, "ro", 0)) as first:
        first.execute("PRAGMA schema_version")


def _connect(path: Path, mode: str, busy_seconds: float) -> sqlite3.Connection:
    return sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=busy_seconds,
        isolation_level=None,
        check_same_thread=False,
    )


def _use_wal(connection: sqlite3.Connection) -> None:
    """An older release's file, or a restored one, has to be free of readers for a moment."""
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        connection.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise sqlite3.OperationalError(
            "another program is in the middle of reading it, so it cannot be switched to WAL "
            "mode. Close that program and start again. After that, readers block nothing"
        ) from None
