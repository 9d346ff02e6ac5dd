"""docs/extending/source.md, followed step by step on a copy of the source."""

import json
import sqlite3
from contextlib import closing

import pytest

from testkit.extending import Extended
from testkit.project import make_events


@pytest.fixture
def clone(tmp_path_factory):
    return Extended(tmp_path_factory.mktemp("clone"), "source.md")


def test_the_shared_suite_asks_for_a_feed_and_then_passes(clone):
    assert "sqlite has no feed" in clone.run_suite(status=1)
    (feed,) = clone.more_code
    with (clone.folder / "testkit/feeds.py").open("a", encoding="utf-8") as feeds:
        feeds.write(feed)
    assert "latest_is_pinned" in clone.run_suite("-rp")


def test_it_is_checked_and_read_from_a_configuration_and_counts_once(clone, project):
    project.configure(source=clone.table)
    rows = [(json.dumps(event),) for event in make_events(2_500, seconds=3_600)]

    def run_once_after(rows):
        with closing(sqlite3.connect(project.folder / "outbox.db")) as outbox, outbox:
            outbox.execute("CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, body TEXT)")
            outbox.executemany("INSERT INTO events (body) VALUES (?)", rows)
        clone.prevmon("run", "--once", "-c", project.config)

    run_once_after(rows[:2_000])
    run_once_after(rows[2_000:])
    assert "SQLite database" in clone.prevmon("check", "-c", project.config)
    # This process has no such kind, and needs the configuration only to find the database.
    project.configure()
    assert (project.total("event"), project.total("reject"), project.total("gap")) == (2_500, 0, 0)
    assert project.history()
