"""A SQLite file, which stays in WAL mode so that no reader ever stands in a writer's way."""

import sqlite3
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import tenacity

BUSY_SECONDS = 30  # Longer than any one transaction of another writer, such as `recompute`.
_WAL_BYTES = 64 << 20  # Or SQLite keeps its write-ahead log at the size of the largest backfill.
_NO_SIDE_FILES = ("SQLITE_READONLY_DIRECTORY", "SQLITE_CANTOPEN")


class _FileAtRest(sqlite3.Connection):
    """Reads without the side files, and so without locks. It has to notice a writer by itself."""

    def __init__(self, path: Path) -> None:
        self._path, self._found = path, _version(path)
        uri = f"{path.as_uri()}?immutable=1&mode=ro"
        super().__init__(uri, uri=True, isolation_level=None, check_same_thread=False)

    @property
    def is_outdated(self) -> bool:
        return _version(self._path) != self._found

    def commit(self) -> None:
        if self.is_outdated:
            raise sqlite3.OperationalError("a run changed it while it was read. Try again")
        super().commit()


def create_engine(path: Path, writable: bool, pool: dict[str, Any]) -> sa.Engine:
    connect = partial(_connect_to_write if writable else _connect_to_read, path)
    engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.QueuePool, **pool)

    @sa.event.listens_for(engine, "checkout")
    def renew(connection: sqlite3.Connection, *_: object) -> None:
        if isinstance(connection, _FileAtRest) and connection.is_outdated:
            raise sa.exc.DisconnectionError("a run has changed it")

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


def _connect_to_write(path: Path) -> sqlite3.Connection:
    connection = _connect(path, "rwc", BUSY_SECONDS)
    _use_wal(connection)
    # A broker is acknowledged after the commit, so the commit must survive a power cut.
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
    return connection


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """A copy has no side files, and a user who cannot write to its folder cannot make them."""
    connection = _connect(path, "ro", BUSY_SECONDS)
    try:
        connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        connection.close()
        if error.sqlite_errorname in _NO_SIDE_FILES and not _log_bytes(path):
            return _FileAtRest(path)
        raise
    return connection


def _log_bytes(path: Path) -> int:
    with suppress(FileNotFoundError):
        return Path(f"{path.resolve()}-wal").stat().st_size
    return 0


def _version(path: Path) -> tuple[int, int] | None:
    """What any commit changes, whether or not it has been moved from the log into the file."""
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns, _log_bytes(path)
    return None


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
    # Of two processes that switch at once, SQLite fails one without waiting.
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(sqlite3.OperationalError),
        wait=tenacity.wait_random(0.01, 0.05),
        stop=tenacity.stop_after_delay(2),
        reraise=True,
    )
    try:
        retrying(connection.execute, "PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        connection.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise sqlite3.OperationalError(
            "another program is in the middle of reading it, so it cannot be switched to WAL "
            "mode. Close that program and start again. After that, readers block nothing"
        ) from None
