"""How to connect to each kind of database, so that all three behave alike."""

import importlib
from typing import Any

import sqlalchemy as sa

from monitor.errors import UserError, missing_extra
from monitor.store import sqlite_file
from monitor.store.drivers import ServerConnection
from monitor.store.settings import DatabaseConfig

UNUSABLE_OPTION = "database.url: an option after the ? has an unusable value"
_CONNECT_SECONDS = 10  # A silent server must become an error, which the callers then retry.


def create_engine(config: DatabaseConfig, writable: bool) -> sa.Engine:
    """A server ends a writer's session that is silent in a transaction for `takeover_after`."""
    # The pool never blocks: `ConnectionBudget` does, where that cannot deadlock.
    pool = {"pool_size": config.connections, "max_overflow": -1, "hide_parameters": True}
    if config.path:
        return sqlite_file.create_engine(config.path, writable, pool)
    backend = config.address.get_backend_name()
    try:
        return _server(config, backend, writable, pool)
    except ImportError:
        raise missing_extra(f"this database needs the `{backend}` extra", backend) from None
    except (ValueError, sa.exc.ArgumentError):
        raise UserError(UNUSABLE_OPTION) from None


def _server(
    config: DatabaseConfig, backend: str, writable: bool, pool: dict[str, Any]
) -> sa.Engine:
    """The URL's own options override ours."""
    driver, url = importlib.import_module(f"monitor.store.drivers.{backend}"), config.address
    ours: dict[str, Any] = {"connect_timeout": _CONNECT_SECONDS}
    if backend == "mariadb" and len(config.hosts) > 1:  # Its driver knows only one host.
        ours["addresses"] = [{"host": host, "port": port} for host, port in config.hosts]
        url = url.difference_update_query(["host", "port"])
    # A writer's connections are pinged by `Primary`.
    engine = sa.create_engine(
        url, isolation_level="READ COMMITTED", pool_pre_ping=not writable, **pool
    )

    @sa.event.listens_for(engine, "do_connect")
    def connect(_dialect: Any, _record: Any, _arguments: Any, options: Any) -> ServerConnection:
        return driver.connect(ours | options, writable, config.takeover_after)

    return engine
