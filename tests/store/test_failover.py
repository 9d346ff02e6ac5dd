"""A standby takes the primary's place."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from monitor.store import positions
from monitor.store.database import Database, DatabaseUnavailableError, open_for_writing
from monitor.store.drivers import mariadb
from monitor.store.presence import running_lock
from monitor.store.settings import DatabaseConfig
from testkit.project import Project, make_events, wait_for
from testkit.proxy import Proxy
from testkit.servers import HOST, Postgres, free_port, postgres_programs
from tests.daemon.test_staying_up import running


def events_in(server):
    with psycopg.connect(host=HOST, port=server.port, user="postgres") as connection:
        query = "SELECT sum(total) FROM counts WHERE kind = 'event'"
        return connection.execute(query).fetchone()[0]


def is_running(database):
    with database.exclusive(running_lock("mail")) as connection:
        return connection is None


@pytest.mark.skipif(not postgres_programs(), reason="PostgreSQL's programs are not installed")
def test_a_failover_to_a_standby_that_lacks_the_last_commits(tmp_path):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        primary = stack.enter_context(Postgres(folder / "primary", folder / "log"))
        replication, address = (stack.enter_context(Proxy(primary.port)) for _ in range(2))
        standby = primary.standby(folder / "standby", folder / "log", replication.port)
        stack.enter_context(standby)
        hosts = f"{HOST}:{standby.port},{HOST}:{primary.port}"
        project = Project(tmp_path, f"postgresql://postgres@{hosts}/postgres", schedule="1h")
        events = make_events(200, 600)
        project.append(events[:100])
        _, health = stack.enter_context(running(project))
        moving = open_for_writing(DatabaseConfig(url=primary.url(port=address.port)))
        stack.enter_context(moving)
        wait_for(lambda: events_in(primary) == 100)
        wait_for(lambda: events_in(standby) == 100)

        replication.cut()
        project.append(events[100:])
        wait_for(lambda: events_in(primary) == 200)
        primary.crash()
        address.move_to(standby.port)
        with pytest.raises(DatabaseUnavailableError, match="read-only"), moving.write():
            pass
        wait_for(lambda: not health().database_up)
        assert events_in(standby) == 100

        standby.promote()
        wait_for(lambda: events_in(standby) == 200, "the lost events, with no new one to help")
        wait_for(lambda: health().database_up and is_running(moving))
        with moving.write() as connection:
            positions.advance(connection, 9, {"a": (None, "1")})
        assert moving.failovers == 1


@pytest.mark.parametrize("database_url", ["mariadb"], indirect=True)
def test_a_mariadb_that_turns_read_only_and_one_that_is_gone(database_url, monkeypatch):
    """The shared server cannot be made read-only, so its answer to that question is changed."""
    url = sa.make_url(database_url)
    hosts = {"host": f"{HOST},{url.host}", "port": f"{free_port()},{url.port}"}
    config = DatabaseConfig(url=url.update_query_dict(hosts).render_as_string(False))
    with Database(config, writable=True) as database:
        with database.read() as connection:
            session = connection.scalar(sa.text("SELECT CONNECTION_ID()"))
        with monkeypatch.context() as patch:
            patch.setattr(mariadb, "_STATE", mariadb._STATE.replace("@@read_only", "1"))
            with pytest.raises(DatabaseUnavailableError, match="read-only"), database.read():
                pass
        with database.write() as connection:
            assert connection.scalar(sa.text("SELECT CONNECTION_ID()")) != session
        assert database.failovers == 0


@pytest.mark.parametrize(
    ("written", "hosts"),
    [
        ("postgresql://me:a,b@one:1,two/db?sslmode=require", [("one", 1), ("two", 5432)]),
        ("postgresql://me:a,b@[::1]:1,[::2]:2/db", [("::1", 1), ("::2", 2)]),
        ("mariadb://me:a,b@one,two/db", [("one", 3306), ("two", 3306)]),
        ("postgresql://me:a,b@/db?host=one:1&host=two:2", [("one", 1), ("two", 2)]),
    ],
)
def test_a_url_with_several_hosts(written, hosts):
    config = DatabaseConfig(url=written)
    assert (config.hosts, config.address.password, config.address.database) == (hosts, "a,b", "db")
    assert hosts[1][0] in config.description
    assert "a,b" not in config.description
