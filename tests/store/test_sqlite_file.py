"""A SQLite file beside its readers."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from monitor.store import positions, sqlite_file, tables
from monitor.store.database import DatabaseUnavailableError, open_for_reading, open_for_writing
from monitor.store.settings import DatabaseConfig
from testkit import old_sqlite

COUNT = "SELECT count(*) FROM positions"


def store_position(path, place):
    config = DatabaseConfig(url=f"sqlite:///{path}")
    with open_for_writing(config, daemon=True) as database, database.write() as connection:
        positions.advance(connection, 1, {place: (None, "1")})


@pytest.fixture
def path(monkeypatch):
    """Of a database at rest, in a folder that other users can read."""
    monkeypatch.setattr(sqlite_file, "BUSY_SECONDS", 0.05)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        store_position(Path(folder, "history.db"), "a")
        yield Path(folder, "history.db")


def test_a_reader_in_mid_transaction_blocks_neither_start_nor_stop(path):
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("BEGIN")
        assert reader.execute(COUNT).fetchone() == (1,)
        store_position(path, "b")
        store_position(path, "c")
        reader.rollback()
        assert reader.execute(COUNT).fetchone() == (3,)


def test_a_reader_of_an_older_releases_file_is_named_as_the_cause(path):
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("PRAGMA journal_mode = DELETE")
        reader.execute("BEGIN")
        reader.execute(COUNT)
        with pytest.raises(DatabaseUnavailableError, match="in the middle of reading it"):
            store_position(path, "b")
    store_position(path, "b")


def test_at_rest_the_one_file_is_whole_and_opens_without_write_access(path, tmp_path):
    with closing(sqlite3.connect(shutil.copy(path, tmp_path))) as copy:
        assert copy.execute(COUNT).fetchone() == (1,)
    for each in (*path.parent.iterdir(), path.parent):
        each.chmod(0o555)
    as_nobody = "import os, sqlite3; os.geteuid() or os.setuid(65534)"
    program = f"{as_nobody}; print(*sqlite3.connect({str(path)!r}).execute({COUNT!r}))"
    assert subprocess.check_output([sys.executable, "-S", "-c", program], text=True) == "(1,)\n"


@contextmanager
def unable_to_write(folder):
    user = os.geteuid()
    folder.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


def test_a_copy_is_read_without_write_access_and_a_run_on_it_is_noticed(path):
    copy = shutil.copy(path, path.with_name("copy.db"))
    config = DatabaseConfig(url=f"sqlite:///{copy}")
    open_for_reading(DatabaseConfig(url=f"sqlite:///{path}")).close()  # It imports modules.
    with unable_to_write(path.parent):
        database = open_for_reading(config)

    def count(meanwhile=lambda: None):
        with database.read() as connection:
            meanwhile()
            return connection.exec_driver_sql(COUNT).scalar()

    with database:
        assert count() == 1
        with pytest.raises(DatabaseUnavailableError, match="changed it while it was read"):
            count(lambda: store_position(copy, "b"))
        assert count() == 2


def test_the_suite_notices_what_sqlite_3_34_cannot_run(path):
    with (
        open_for_writing(DatabaseConfig(url=f"sqlite:///{path}")) as database,
        database.write() as connection,
    ):
        assert old_sqlite.TOO_NEW == []
        connection.execute(tables.positions.select().with_statement_hint("-- RETURNING"))
    assert "RETURNING" in old_sqlite.TOO_NEW.pop()
