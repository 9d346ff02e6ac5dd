"""Keeps a pool's connections on the server that takes writes, through a failover."""

import threading
from typing import Any

import sqlalchemy as sa

from monitor.store.drivers import ServerConnection


class Primary:
    """The server that the newest connection reached. Connections to any other are dropped."""

    def __init__(self, engine: sa.Engine) -> None:
        self.changes = 0
        """How often that has become another server."""
        self._identity: str | None = None
        self._lock = threading.Lock()
        self._driver_error = engine.dialect.loaded_dbapi.Error
        sa.event.listen(engine, "checkout", self._check)

    def _check(self, connection: ServerConnection, record: Any, _proxy: object) -> None:
        """It also stands in for the pool's ping. After an error, the pool connects again."""
        try:
            state = connection.server_state()
        except self._driver_error as error:
            raise sa.exc.InvalidatePoolError(str(error)) from None
        if state.read_only:
            raise sa.exc.InvalidatePoolError("the server is read-only")
        with self._lock:
            if not record.info.get("checked"):
                record.info["checked"] = True
                self.changes += self._identity not in (None, state.identity)
                self._identity = state.identity
            elif state.identity != self._identity:
                raise sa.exc.DisconnectionError("another server has taken this one's place")
