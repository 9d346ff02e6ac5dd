"""Connections to MariaDB."""

import math
import socket
import threading
from contextlib import suppress
from typing import Any

import pymysql  # type: ignore[import-untyped]

from monitor.store.drivers import ServerState

_OPTIONS = {"read_timeout": 300, "write_timeout": 300, "charset": "utf8mb4"}
_READ_ONLY, _PACKET_TOO_LARGE = 1290, 1153  # The numbers of the server's own errors.
# As for PostgreSQL. Without them, a host that has vanished is noticed only at `read_timeout`.
_TCP_OPTIONS = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_USER_TIMEOUT": 30_000}
_STATE = "SELECT @@read_only, CONCAT_WS(' ', @@server_id, @@hostname, @@port)"


class _Cursor(pymysql.cursors.Cursor):
    connection: "Connection"

    def execute(self, query: Any, args: Any = None) -> int:
        with self.connection.in_use:
            return super().execute(query, args)


class Connection(pymysql.Connection):
    _usual_context: Any = None

    def __init__(self, **options: Any) -> None:
        self.in_use = threading.RLock()  # PyMySQL has no lock of its own.
        self.packet_bytes = math.inf
        super().__init__(**options, cursorclass=_Cursor)
        if not self.unix_socket:
            for name in _TCP_OPTIONS.keys() & vars(socket).keys():  # Linux has them all.
                self._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _TCP_OPTIONS[name])

    def _create_ssl_ctx(self, options: Any) -> Any:
        """Without TLS options, all share one. Making it costs more than connecting."""
        if options:
            return super()._create_ssl_ctx(options)
        if Connection._usual_context is None:
            Connection._usual_context = super()._create_ssl_ctx(options)
        return Connection._usual_context

    def query(self, sql: str | bytes, unbuffered: bool = False) -> int:
        """The server hangs up on a statement that is too long, which would pass for an outage."""
        size = len(sql.encode(errors="replace") if isinstance(sql, str) else sql)
        if size + 1 >= self.packet_bytes:
            raise pymysql.DataError(
                _PACKET_TOO_LARGE,
                f"a statement of {size:,} bytes exceeds the server's max_allowed_packet "
                f"({self.packet_bytes:,}). Raise that to 16M or more, and restart prevmon",
            )
        return super().query(sql, unbuffered)

    def server_state(self) -> ServerState:
        with self.cursor() as cursor:
            cursor.execute(_STATE)
            ((read_only, identity),) = cursor.fetchall()
        return ServerState(read_only not in (0, "OFF"), identity)

    def heartbeat(self) -> None:
        if self.in_use.acquire(blocking=False):  # Or else a statement is under way.
            try:
                with suppress(pymysql.Error):
                    self.ping(reconnect=False)
            finally:
                self.in_use.release()

    def commit(self) -> None:
        with self.in_use:
            super().commit()

    def rollback(self) -> None:
        with self.in_use:
            super().rollback()

    def close(self) -> None:
        with self.in_use:
            super().close()


def connect(options: dict[str, Any], writable: bool, takeover_after: int) -> Connection:
    """Of several hosts, a writer gets the first that is not read-only."""
    *earlier, last = options.get("addresses") or [{}]
    options = _OPTIONS | {key: value for key, value in options.items() if key != "addresses"}
    for address in earlier:
        with suppress(pymysql.OperationalError):
            return _connect(options | address, writable, takeover_after)
    return _connect(options | last, writable, takeover_after)


def _connect(options: dict[str, Any], writable: bool, takeover_after: int) -> Connection:
    connection = Connection(**options)
    try:
        # An administrator may write to a replica, but the primary would never have those rows.
        if writable and connection.server_state().read_only:
            raise pymysql.OperationalError(_READ_ONLY, "the server is read-only")
        with connection.cursor() as cursor:
            cursor.execute("SELECT @@max_allowed_packet")
            (connection.packet_bytes,) = cursor.fetchone()
            cursor.execute("SET time_zone = '+00:00'")
            if writable:
                cursor.execute(f"SET idle_transaction_timeout = {takeover_after}")
    except BaseException:
        connection.close()
        raise
    return connection
