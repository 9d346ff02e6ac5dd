"""Empty databases on the real servers."""

import os
import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

SERVERS = {
    "postgresql": os.environ.get(
        "PREVMON_TEST_POSTGRESQL", "postgresql+psycopg://postgres@127.0.0.1:5432/test"
    ),
    "mariadb": os.environ.get("PREVMON_TEST_MARIADB", "mariadb+pymysql://root@127.0.0.1:3306/test"),
}
KINDS = ("sqlite", *SERVERS)


@contextmanager
def fresh_database(kind):
    """The URL of a new database, which is dropped afterwards."""
    if kind == "sqlite":
        yield "sqlite:///prevalence.db"
        return
    server = sa.create_engine(SERVERS[kind], isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    name = f"prevmon_{uuid.uuid4().hex[:12]}"
    try:
        connection = server.connect()
    except sa.exc.OperationalError:
        pytest.skip(f"no {kind} server at {server.url.host}:{server.url.port}")
    with connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            yield server.url.set(database=name).render_as_string(hide_password=False)
        finally:
            force = " WITH (FORCE)" if kind == "postgresql" else ""
            connection.exec_driver_sql(f"DROP DATABASE {name}{force}")
