"""Servers that are set up so that a daemon could not work, or not for long."""

import uuid
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from monitor.errors import UserError
from monitor.store import positions, suitability
from monitor.store.database import DatabaseRefusedError, open_for_writing
from monitor.store.settings import DatabaseConfig
from testkit.project import Project
from tests.commands.checking import findings


def on(*kinds):
    return pytest.mark.parametrize("database_url", kinds, indirect=True)


def administer(url, *statements):
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with engine.connect() as connection:
        for statement in statements:
            connection.execute(sa.text(statement))


def changed(url, **parts):
    return sa.make_url(url).set(**parts).render_as_string(hide_password=False)


def start(url):
    return open_for_writing(DatabaseConfig(url=url), daemon=True)


@contextmanager
def new_user(url):
    """Its name in a GRANT, and its URL."""
    name, is_mariadb = f"prevmon_{uuid.uuid4().hex[:12]}", url.startswith("mariadb")
    user = f"{name}@'{sa.make_url(url).host}'" if is_mariadb else name
    administer(url, f"CREATE USER {user} {'IDENTIFIED BY' if is_mariadb else 'PASSWORD'} 'hunter2'")
    try:
        yield user, changed(url, username=name, password="hunter2")
    finally:
        administer(url, *([] if is_mariadb else [f"DROP OWNED BY {user}"]), f"DROP USER {user}")


@on("postgresql")
def test_a_role_with_no_usable_schema_or_lacking_privileges(tmp_path, database_url, caplog):
    with new_user(database_url) as (role, url):
        administer(database_url, "REVOKE ALL ON SCHEMA public FROM PUBLIC")
        with pytest.raises(UserError, match="can use no schema"):
            start(url)
        assert "can use no schema" in findings(Project(tmp_path, url), "database", "error")[0]
        administer(database_url, f"GRANT USAGE ON SCHEMA public TO {role}")
        with pytest.raises(UserError, match=f"GRANT CREATE ON SCHEMA public TO {role}"):
            start(url)

        start(database_url).close()
        administer(
            database_url,
            f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}",
            f"REVOKE INSERT ON positions FROM {role}",
        )
        with start(url) as database:
            assert "lacks INSERT on positions; USAGE on monitors_id_seq" in caplog.text
            with pytest.raises(DatabaseRefusedError, match="Grant it"), database.write() as writer:
                positions.advance(writer, 1, {"a": (None, "1")})
            administer(database_url, f"REVOKE USAGE ON SCHEMA public FROM {role}")
            with pytest.raises(UserError, match="can use no schema"), database.locked("work"):
                pass


@on("mariadb")
def test_a_mariadb_user_who_lacks_privileges_and_a_table_in_latin1(database_url):
    name = sa.make_url(database_url).database
    with new_user(database_url) as (user, url):
        administer(
            database_url,
            f"ALTER DATABASE {name} CHARACTER SET latin1",  # It does no harm.
            f"GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON {name}.* TO {user}",
        )
        with pytest.raises(UserError, match="lacks ALTER, INDEX, DROP, CREATE VIEW on the"):
            start(url)
        administer(database_url, f"GRANT ALTER, INDEX, DROP, CREATE VIEW ON {name}.* TO {user}")
        with start(url) as database:
            assert database.examine() == []
        administer(
            database_url,
            f"REVOKE INSERT ON {name}.* FROM {user}",
            "ALTER TABLE rejects CONVERT TO CHARACTER SET latin1",
        )
        with start(url) as database:
            encoding, privileges = database.examine()
            assert "character set of rejects is latin1" in encoding
            assert "lacks INSERT on alert_" in privileges
            with pytest.raises(DatabaseRefusedError, match="Grant it"), database.write() as writer:
                positions.advance(writer, 1, {"a": (None, "1")})


@on("mariadb")
def test_a_mariadb_url_without_a_database_or_with_three_byte_utf8(database_url):
    with pytest.raises(UserError, match="names no database"):
        start(database_url.rpartition("/")[0])
    with pytest.raises(UserError, match="Remove charset from"):
        start(f"{database_url}?charset=utf8mb3")


@on("postgresql")
def test_a_postgresql_database_that_is_not_utf8(database_url):
    name = f"{sa.make_url(database_url).database}_latin"
    administer(
        database_url, f"CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"
    )
    try:
        with pytest.raises(UserError, match="encoding is LATIN1, not UTF-8"):
            start(changed(database_url, database=name))
    finally:
        administer(database_url, f"DROP DATABASE {name} WITH (FORCE)")


@on("postgresql")
def test_two_connections_that_share_a_session_as_behind_a_transaction_pooler(database_url):
    shared = sa.create_engine(database_url, poolclass=sa.StaticPool)
    with (
        shared.connect() as first,
        shared.connect() as second,
        pytest.raises(UserError, match="pooler in transaction mode"),
    ):
        suitability.refuse_pooler(first, second)
    shared.dispose()
