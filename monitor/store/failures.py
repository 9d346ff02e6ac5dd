"""What a driver's error means to the rest of the program, in words that hold no password."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa

from monitor.errors import UnavailableError, UserError

_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError)
# PostgreSQL's SQLSTATE, and MariaDB's numbers for a table and for a column.
_DENIED = ("42501", 1142, 1143)
# PyMySQL takes these for outages: an unknown column, a trigger's SIGNAL, a failed CHECK.
_REFUSED = (1054, 1644, 4025)


class DatabaseUnavailableError(UnavailableError):
    """The database is away, full, busy or read-only. The same work may succeed later."""


class DatabaseRefusedError(UserError):
    """The database refused a statement, and will until somebody mends the cause."""


def error_code(error: sa.exc.DBAPIError) -> object:
    """PostgreSQL's SQLSTATE, or MariaDB's number."""
    arguments = error.orig.args if error.orig else ()
    if arguments and isinstance(arguments[0], int):
        return arguments[0]
    return getattr(error.orig, "sqlstate", None)


def is_denied(error: sa.exc.DBAPIError) -> bool:
    return error_code(error) in _DENIED


class Failures:
    """Translates the errors of one database."""

    def __init__(self, description: str, secrets: Sequence[str], engine: sa.Engine) -> None:
        self._driver_error: type[Exception] = engine.dialect.loaded_dbapi.Error
        self._description, self._secrets = description, secrets

    @contextmanager
    def translated(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.DisconnectionError as error:
            raise DatabaseUnavailableError(self.describe(error)) from None
        except sa.exc.DBAPIError as error:
            raise self._meaning(error) from None
        except self._driver_error as error:  # Outside a statement, SQLAlchemy may not wrap it.
            raise DatabaseUnavailableError(self.describe(error)) from None

    def describe(self, error: object) -> str:
        cause = str(error).strip().partition("\n")[0]
        for secret in self._secrets:
            cause = cause.replace(secret, "***")
        return f"database {self._description}: {cause}"

    def _meaning(self, error: sa.exc.DBAPIError) -> Exception:
        code = error_code(error)
        cause = self.describe("the connection was lost" if code == 0 else error.orig)
        if is_denied(error):
            return DatabaseRefusedError(f"{cause}. Grant it to the user in database.url")
        if error.connection_invalidated or (isinstance(error, _OUTAGES) and code not in _REFUSED):
            return DatabaseUnavailableError(cause)
        if type(error.orig) is sqlite3.DatabaseError:
            return DatabaseRefusedError(f"{cause}. Check database.url")
        return DatabaseRefusedError(cause)
