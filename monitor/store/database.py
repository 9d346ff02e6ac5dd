"""A database: its transactions, its locks, and errors that never show the password."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import cast

import sqlalchemy as sa

from monitor.errors import UnavailableError, UserError
from monitor.store import migrate
from monitor.store.engines import create_engine
from monitor.store.locks import file_lock, session_lock
from monitor.store.settings import DatabaseConfig

_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError)
# What the drivers raise for an option that they do not know, or a server of another make.
_BAD_URL = (sa.exc.ProgrammingError, sa.exc.InvalidRequestError, TypeError, ValueError, OSError)
_INSUFFICIENT_PRIVILEGE = "42501"  # PostgreSQL's SQLSTATE
# Shorter than the pause of `recompute` between its turns, so that a waiter gets the lock.
_LOCK_POLL_SECONDS = 0.1


class DatabaseUnavailableError(UnavailableError):
    """The database is away, full or busy. The same work may succeed later."""


class Database(AbstractContextManager["Database"]):
    """Get one from `open_for_writing` or `open_for_reading`. Threads may share it."""

    def __init__(self, config: DatabaseConfig, writable: bool) -> None:
        url = config.address
        self.path = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        port = f":{url.port}" if url.port else ""
        server = f"{url.get_backend_name()}://{url.host or ''}{port}/{url.database or ''}"
        self.description = str(self.path or server)  # For messages: it holds no secret.
        self._secrets = [str(s) for s in (url.password, url.query.get("password")) if s]
        self._writable = writable
        self._takeover_after = config.takeover_after
        self._engine = create_engine(url, writable, config.takeover_after if writable else None)
        snapshot = {"reading": True} if self.path else {"isolation_level": "REPEATABLE READ"}
        self._reader = self._engine.execution_options(**snapshot)
        self._claims = ExitStack()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the database throughout."""
        with self._translated_errors(), self._reader.begin() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that commits at the end of the block."""
        with self._translated_errors(), self._engine.begin() as connection:
            yield connection

    @contextmanager
    def exclusive(
        self, name: str, wait_unless: threading.Event | None = None
    ) -> Iterator[sa.Connection | None]:
        """Hold a lock across processes, or get None if another holds it.

        With `wait_unless`, wait for the lock until that event is set. Write through the connection,
        each time in `with connection.begin():`, so that a holder who lost the lock cannot write.
        """
        while True:
            with self._translated_errors(), self._engine.connect() as connection:
                if self.path:
                    lock = file_lock(self.path, name)
                else:
                    lock = session_lock(connection, name, self._takeover_after)
                with lock as held:
                    if held or wait_unless is None or wait_unless.is_set():
                        yield connection if held else None
                        return
            time.sleep(_LOCK_POLL_SECONDS)

    def locked(self, name: str) -> AbstractContextManager[sa.Connection]:
        """As `exclusive`, but waits for as long as it takes."""
        return cast(AbstractContextManager[sa.Connection], self.exclusive(name, threading.Event()))

    def claim(self) -> None:
        """Become the one daemon of a SQLite file, until `close`. Servers take any number."""
        if self.path and not self._claims.enter_context(file_lock(self.path, "daemon")):
            raise UserError(
                f"another `prevmon run` is using {self.path}. Stop it, give this one its own "
                "database.url, or use PostgreSQL, which several workers can share"
            )

    def revision(self) -> str | None:
        """The stored schema revision; None if there are no tables yet."""
        with self._translated_errors():
            try:
                self._engine.connect().close()
            except _BAD_URL as error:
                cause = self._describe(getattr(error, "orig", error))
                raise UserError(f"{cause}. Check database.url") from None
        with self.read() as connection:
            return migrate.stored_revision(connection, self.description)

    def close(self) -> None:
        self._engine.dispose()
        if self.path and self._writable and self.path.is_file():
            # At rest the file must open for users who cannot create the WAL's side files. This
            # fails while another process has it open, and then those files stay.
            with suppress(sqlite3.Error), closing(sqlite3.connect(self.path, timeout=0)) as last:
                last.execute("PRAGMA journal_mode = DELETE")
        self._claims.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DisconnectionError as error:
            raise DatabaseUnavailableError(self._describe(error)) from None
        except sa.exc.DBAPIError as error:
            if isinstance(error, _OUTAGES) or error.connection_invalidated:
                raise DatabaseUnavailableError(self._describe(error.orig)) from None
            if type(error.orig) is sqlite3.DatabaseError:
                raise UserError(f"{self._describe(error.orig)}. Check database.url") from None
            if getattr(error.orig, "sqlstate", None) == _INSUFFICIENT_PRIVILEGE:
                raise UserError(
                    f"{self._describe(error.orig)}. Grant it to the user in database.url"
                ) from None
            raise

    def _describe(self, error: BaseException | None) -> str:
        cause = str(error).strip().partition("\n")[0]
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return f"database {self.description}: {cause}"


def open_for_writing(config: DatabaseConfig, daemon: bool = False) -> Database:
    """Create or migrate the tables. With `daemon`, refuse a SQLite file that one already has."""
    with ExitStack() as on_failure:
        database = Database(config, writable=True)
        if database.path and not database.path.parent.is_dir():
            raise UserError(f"database.url: the folder {database.path.parent} does not exist")
        on_failure.callback(database.close)
        if daemon:
            database.claim()
        if database.revision() != migrate.known_revisions()[-1]:
            with database.locked("migrate") as connection:
                _migrate(connection, database.description)
        on_failure.pop_all()
    return database


def open_for_reading(config: DatabaseConfig) -> Database:
    """Open a database that a run has written. Changes nothing."""
    with ExitStack() as on_failure:
        database = on_failure.enter_context(Database(config, writable=False))
        missing = database.path is not None and not database.path.exists()
        revision = None if missing else database.revision()
        if revision is None:
            raise UserError(f"{database.description} has no history yet: run `prevmon run` first")
        if revision != migrate.known_revisions()[-1]:
            raise UserError(
                f"{database.description} is from an older release: `prevmon run` upgrades it"
            )
        on_failure.pop_all()
    return database


def _migrate(connection: sa.Connection, where: str) -> None:
    try:
        with connection.begin():
            migrate.upgrade(connection)
    except sa.exc.ProgrammingError as error:
        cause = str(error.orig).partition("\n")[0]
        raise UserError(
            f"cannot create the tables in {where}: {cause}. "
            "Give prevmon a database of its own, and a user that may create tables"
        ) from None
