"""Many threads share a few connections."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from monitor.store import database as database_module
from monitor.store.budget import FEWEST_CONNECTIONS
from monitor.store.database import Database, DatabaseUnavailableError
from monitor.store.settings import DatabaseConfig
from testkit.project import wait_for


def smallest(url):
    return Database(DatabaseConfig(url=url, connections=FEWEST_CONNECTIONS), writable=True)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_hundred_monitors_neither_exceed_the_budget_nor_deadlock(database_url):
    count = sa.text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")
    with smallest(database_url) as database, database.locked("presence"):

        def monitor(number):
            with database.read() as reader:
                seen = reader.scalar(count)
            with (
                database.exclusive(f"evaluate {number}"),
                database.exclusive(f"audit {number}"),
                database.read() as reader,
            ):
                return max(seen, reader.scalar(count))

        with ThreadPoolExecutor(100) as threads:
            assert 4 <= max(threads.map(monitor, range(100), timeout=60)) < FEWEST_CONNECTIONS


def test_a_long_evaluation_holds_up_neither_ingest_nor_delivery(tmp_path):
    with smallest(f"sqlite:///{tmp_path}/a.db") as database, ThreadPoolExecutor(2) as threads:

        def enter(context):
            with context as connection:
                return connection is not None

        with database.exclusive("evaluate a"):
            queued = threads.submit(enter, database.exclusive("evaluate b"))
            wait_for(lambda: database.lock_is_awaited)
            for other in (database.write(), database.exclusive("delivery", standing=True)):
                assert threads.submit(enter, other).result(10)
            assert not queued.done()
        assert queued.result(10)


def test_a_wait_for_a_connection_ends_in_an_error_that_names_the_setting(tmp_path, monkeypatch):
    monkeypatch.setattr(database_module, "CONNECTION_WAIT_SECONDS", 0.01)
    holding, done = threading.Barrier(4, timeout=10), threading.Event()
    with smallest(f"sqlite:///{tmp_path}/a.db") as database:
        database.revision()

        def hold():
            with database.read():
                holding.wait()
                done.wait()

        with ThreadPoolExecutor(3) as threads, ExitStack() as at_the_end:
            at_the_end.callback(done.set)
            for _ in range(3):
                threads.submit(hold)
            holding.wait()
            with pytest.raises(DatabaseUnavailableError, match=r"raise database\.connections"):
                database.revision()
        assert database.revision() is None
