"""A database: its transactions, its locks, and errors that never show the password."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import cast

import sqlalchemy as sa

from monitor.errors import UserError
from monitor.store import migrate, new_file, sqlite_file, suitability
from monitor.store.budget import ConnectionBudget, NoPlaceError
from monitor.store.engines import UNUSABLE_OPTION, create_engine
from monitor.store.failures import DatabaseRefusedError, DatabaseUnavailableError, Failures
from monitor.store.heartbeat import Heartbeat
from monitor.store.locks import file_lock, session_lock
from monitor.store.primary import Primary
from monitor.store.settings import DatabaseConfig

__all__ = [
    "Database",
    "DatabaseRefusedError",
    "DatabaseUnavailableError",
    "open_for_reading",
    "open_for_writing",
]

log = logging.getLogger(__name__)

# What the drivers raise for an option that they do not know, or a server of another make.
_BAD_URL = (sa.exc.ProgrammingError, sa.exc.InvalidRequestError, TypeError, ValueError, OSError)
# Shorter than the pause of `recompute` between its turns, so that a waiter gets the lock.
_LOCK_POLL_SECONDS = 0.1
CONNECTION_WAIT_SECONDS = 30  # Brokers drop a client that is silent for about twice as long.


class Database(AbstractContextManager["Database"]):
    """Get one from `open_for_writing` or `open_for_reading`. Threads may share it."""

    def __init__(self, config: DatabaseConfig, writable: bool) -> None:
        url = config.address
        self.path = config.path
        self.description = config.description  # For messages: it holds no secret.
        secrets = [str(secret) for secret in (url.password, url.query.get("password")) if secret]
        self._takeover_after = config.takeover_after
        self._budget = ConnectionBudget(config.connections)
        self._engine = create_engine(config, writable)
        self._failures = Failures(self.description, secrets, self._engine)
        self._writable, self._claims = writable, ExitStack()
        self._primary = None
        if writable and not self.path:
            self._primary = Primary(self._engine)
            self._claims.callback(Heartbeat(self._engine, config.takeover_after).close)

    @property
    def failovers(self) -> int:
        """How often another server has taken over. What was read before may be gone there."""
        return self._primary.changes if self._primary else 0

    @property
    def lock_is_awaited(self) -> bool:
        """Whether a thread waits for its turn at `exclusive`, so that long work should pause."""
        return self._budget.locks.is_awaited

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the database throughout."""
        with self._in_turn() as connection, connection.execution_options(reading=True).begin():
            if not self.path:  # For this transaction only, so there is nothing to reset.
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction that commits at the end of the block."""
        with self._in_turn() as connection, connection.begin():
            yield connection

    @contextmanager
    def exclusive(
        self, name: str, wait_unless: threading.Event | None = None, standing: bool = False
    ) -> Iterator[sa.Connection | None]:
        """Hold a lock across processes, or get None if another holds it.

        With `wait_unless`, wait for the lock until that event is set. Write through the connection,
        each time in `with connection.begin():`, so that a holder who lost the lock cannot write.

        Only a few threads hold locks at once, and the others queue. A `standing` lock does not,
        which is for work that a process has one of, and not one for each monitor.
        """
        places = None if standing else self._budget.locks
        while True:
            with self._budget.admitted(places), self._connection() as connection:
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
        """A standing lock, for which this waits as long as it takes."""
        lock = self.exclusive(name, threading.Event(), standing=True)
        return cast(AbstractContextManager[sa.Connection], lock)

    def claim(self) -> None:
        """Become the one daemon of a SQLite file, until `close`. Servers take any number."""
        if not self.path or self._claims.enter_context(file_lock(self.path, "daemon")):
            return
        with file_lock(self.path, "replay") as is_free:
            if not is_free:
                raise UserError(
                    f"`prevmon replay` or `prevmon monitors` is changing {self.path}. "
                    "Start again when it has finished"
                )
        raise UserError(
            f"another `prevmon run` is using {self.path}. Stop it, give this one its own "
            "database.url, or use PostgreSQL, which several workers can share"
        )

    def revision(self) -> str | None:
        """The stored schema revision; None if there are no tables yet."""
        self._try_url()
        with self.read() as connection:
            return migrate.stored_revision(connection, self.description)

    def examine(self) -> list[str]:
        """Raise UserError if a writer cannot start here. Returns what may stop it later on."""
        if self.path:
            return []
        self._try_url()
        with self._connection() as first, self._connection() as second:
            try:
                problems = suitability.examine(first, second)
            except UserError as error:
                raise UserError(self._failures.describe(error)) from None
        return [self._failures.describe(problem) for problem in problems]

    def disconnect(self) -> None:
        """Close the idle connections, as a fork needs. The next transaction opens a new one."""
        self._engine.dispose()

    def close(self) -> None:
        if self.path and self._writable:
            sqlite_file.close_writer(self._engine, self.path)
        else:
            self._engine.dispose()
        self._claims.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _try_url(self) -> None:
        with self._failures.translated():
            try:
                self._engine.connect().close()
            except _BAD_URL as error:
                cause = self._failures.describe(getattr(error, "orig", error))
                raise UserError(f"{cause}. Check database.url") from None
            except AttributeError:  # PyMySQL takes any text where it needs an object.
                raise UserError(UNUSABLE_OPTION) from None

    @contextmanager
    def _in_turn(self) -> Iterator[sa.Connection]:
        try:
            with (
                self._budget.admitted(self._budget.transactions, CONNECTION_WAIT_SECONDS),
                self._connection() as connection,
            ):
                yield connection
        except NoPlaceError:
            cause = (
                f"no connection was free for {CONNECTION_WAIT_SECONDS} s. Unless the database is "
                "away or overloaded, raise database.connections"
            )
            raise DatabaseUnavailableError(self._failures.describe(cause)) from None

    @contextmanager
    def _connection(self) -> Iterator[sa.Connection]:
        with self._failures.translated():
            try:
                connection = self._engine.connect()
            except sa.exc.InvalidRequestError:  # The pool has given up: see `Primary`.
                raise sa.exc.DisconnectionError("the server is read-only or going away") from None
            with connection:
                yield connection


def open_for_writing(config: DatabaseConfig, daemon: bool = False) -> Database:
    """Create or migrate the tables. With `daemon`, refuse a SQLite file that one already has."""
    with ExitStack() as on_failure:
        database = on_failure.enter_context(Database(config, writable=True))
        if database.path and not database.path.parent.is_dir():
            raise UserError(f"database.url: the folder {database.path.parent} does not exist")
        if daemon:
            database.claim()
        for problem in database.examine():
            log.error("%s", problem)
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
            if new_file.is_new_file(connection):
                new_file.create_tables(connection)
            else:
                migrate.upgrade(connection)
    except sa.exc.ProgrammingError as error:
        cause = str(error.orig).partition("\n")[0]
        raise UserError(
            f"cannot create the tables in {where}: {cause}. "
            "Give prevmon a database of its own, and a user that may create tables"
        ) from None
