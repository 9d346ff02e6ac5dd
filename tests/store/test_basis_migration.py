"""The migration that adds `basis` and `volume` leaves what users built on the view in place."""

import pytest
import sqlalchemy as sa

from monitor.config.loading import load_config
from monitor.store import migrate
from monitor.store.database import Database, open_for_writing
from testkit.project import Project, make_events


@pytest.fixture
def project(tmp_path, database_url):
    return Project(tmp_path, database_url)


def upgrade_after(project, *statements):
    settings = load_config(project.config).database
    with Database(settings, writable=True) as old, old.write() as connection:
        migrate.upgrade(connection, "0003")
        for statement in statements:
            connection.execute(sa.text(statement))
    open_for_writing(settings).close()


def test_a_users_view_survives_and_the_new_columns_come_last(project):
    upgrade_after(project, "CREATE VIEW mine AS SELECT events FROM prevalence_history")
    project.append(make_events(100, 300))
    project.run_once()
    assert project.query("SELECT events FROM mine")
    rows = project.query("SELECT * FROM prevalence_history")
    assert {tuple(row.items())[-3:] for row in rows} == {
        (("basis", "label_shift"), ("volume", 100), ("note", None))
    }


@pytest.mark.parametrize("database_url", ["postgresql", "mariadb"], indirect=True)
def test_a_grant_on_the_view_survives(project, database_url):
    if database_url.startswith("postgresql"):
        upgrade_after(project, "GRANT SELECT ON prevalence_history TO PUBLIC")
        granted = "SELECT has_table_privilege('public', 'prevalence_history', 'SELECT') AS n"
        assert project.query(granted) == [{"n": True}]
        return
    upgrade_after(project, "GRANT SELECT ON prevalence_history TO CURRENT_USER")
    granted = (
        "SELECT COUNT(*) AS n FROM information_schema.table_privileges "
        "WHERE table_schema = DATABASE() AND table_name = 'prevalence_history'"
    )
    found = project.query(granted)
    # MariaDB keeps a grant even when its database is dropped.
    with open_for_writing(load_config(project.config).database) as db, db.write() as connection:
        connection.execute(sa.text("REVOKE SELECT ON prevalence_history FROM CURRENT_USER"))
    assert found == [{"n": 1}]


@pytest.mark.parametrize("database_url", ["mariadb"], indirect=True)
def test_a_run_that_was_interrupted_half_way_is_finished(project):
    upgrade_after(project, "ALTER TABLE estimates ADD COLUMN basis VARCHAR(16)")
    assert project.query("SELECT basis, volume FROM prevalence_history") == []
