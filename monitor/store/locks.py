"""Locks between processes that end with their holder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock, Timeout

from monitor.errors import UserError
from monitor.store.suitability import refuse_no_schema

# To take the lock, to release it, to limit the holder's silence, and to lift that limit.
_STATEMENTS = {
    "postgresql": (
        "SELECT pg_try_advisory_lock(hashtextextended(current_schema() || :name, 0))",
        "SELECT pg_advisory_unlock(hashtextextended(current_schema() || :name, 0))",
        "SET idle_session_timeout = '{}s'",
        "RESET idle_session_timeout",
    ),
    # MariaDB's lock names are shared by all of a server's databases.
    "mariadb": (
        "SELECT GET_LOCK(MD5(CONCAT(DATABASE(), :name)), 0)",
        "SELECT RELEASE_LOCK(MD5(CONCAT(DATABASE(), :name)))",
        "SET SESSION wait_timeout = {}",
        "SET SESSION wait_timeout = DEFAULT",
    ),
}


@contextmanager
def file_lock(database: Path, name: str) -> Iterator[bool]:
    """Try for a lock beside a SQLite file, and tell whether it is held."""
    word = name if name.isalpha() else hashlib.sha256(name.encode()).hexdigest()[:8]
    lock = FileLock(f"{database.resolve()}.{word}.lock", blocking=False, thread_local=False)
    try:
        with suppress(Timeout):
            lock.acquire()
    except PermissionError:
        raise UserError(
            f"{lock.lock_file}: permission denied. Run this as the user who owns the database"
        ) from None
    except OSError as error:
        raise UserError(
            f"{lock.lock_file}: {error.strerror}. Keep {database.name} in a local folder "
            "that can be written to"
        ) from None
    try:
        yield lock.is_locked
    finally:
        lock.release()


@contextmanager
def session_lock(connection: sa.Connection, name: str, takeover_after: int) -> Iterator[bool]:
    """Try for a lock that belongs to the connection's session, and tell whether it is held.

    The server ends the session of a holder that stays silent for `takeover_after` seconds. That
    frees the lock and fences the holder, whose writes go through the same session.
    """
    acquire, release, limit_silence, allow_silence = _STATEMENTS[connection.dialect.name]
    key = {"name": f"prevmon:{name}"}
    with connection.begin():
        held = connection.scalar(sa.text(acquire), key)
        if held is None:  # Taken for "busy", this would be waited on for ever.
            refuse_no_schema(connection)
            raise sa.exc.DisconnectionError(f"the server would not give the lock {name!r}")
        if held:
            connection.exec_driver_sql(limit_silence.format(takeover_after))
    if not held:
        yield False
        return

    def refuse_a_new_session(_connection: sa.Connection) -> None:
        if connection.invalidated:
            raise sa.exc.DisconnectionError(f"the lock {name!r} was lost with its connection")

    sa.event.listen(connection, "begin", refuse_a_new_session)
    try:
        yield True
    finally:
        try:
            connection.rollback()
            with connection.begin():
                connection.execute(sa.text(release), key)
                connection.exec_driver_sql(allow_silence)
        except sa.exc.SQLAlchemyError:
            connection.invalidate()  # Ending the session frees the lock too.
