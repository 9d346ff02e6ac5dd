"""docs/extending/source.md, followed step by step on a copy of the source."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from testkit.project import make_events

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/extending/source.md").read_text(encoding="utf-8")
SOURCE, REGISTRY_LINE, FEED = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
(TABLE,) = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
SUITE = ["-m", "pytest", "-q", "tests/sources/test_every_source.py", "-k", "sqlite"]
PREVMON = ["-c", "from monitor.cli.main import main; main()"]


@pytest.fixture
def clone(tmp_path_factory):
    """The project, with the page's file and its registry line."""
    clone = tmp_path_factory.mktemp("clone")
    for folder in ("monitor", "migrations", "testkit", "tests/sources"):
        shutil.copytree(ROOT / folder, clone / folder)
    for file in ("pyproject.toml", "tests/__init__.py"):
        shutil.copy(ROOT / file, clone / file)
    (clone / "monitor/sources/sqlite.py").write_text(SOURCE, encoding="utf-8")
    registry = clone / "monitor/sources/registry.py"
    before, opening, after = registry.read_text(encoding="utf-8").partition("SOURCES = {\n")
    registry.write_text(f"{before}{opening}    {REGISTRY_LINE}{after}", encoding="utf-8")
    return clone


def python(clone, *arguments, status=0):
    done = subprocess.run([sys.executable, *arguments], cwd=clone, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_the_shared_suite_asks_for_a_feed_and_then_passes(clone):
    assert "sqlite has no feed" in python(clone, *SUITE, status=1)
    with (clone / "testkit/feeds.py").open("a", encoding="utf-8") as feeds:
        feeds.write(FEED)
    assert "latest_is_pinned" in python(clone, *SUITE, "-rp")


def test_it_is_checked_and_read_from_a_configuration_and_counts_once(clone, project):
    project.configure(source=TABLE)
    rows = [(json.dumps(event),) for event in make_events(2_500, seconds=3_600)]

    def run_once_after(rows):
        with closing(sqlite3.connect(project.folder / "outbox.db")) as outbox, outbox:
            outbox.execute("CREATE TABLE IF NOT EXISTS events (id INTEGER PRIMARY KEY, body TEXT)")
            outbox.executemany("INSERT INTO events (body) VALUES (?)", rows)
        python(clone, *PREVMON, "run", "--once", "-c", project.config)

    run_once_after(rows[:2_000])
    run_once_after(rows[2_000:])
    assert "SQLite database" in python(clone, *PREVMON, "check", "-c", project.config)
    # This process has no such kind, and needs the configuration only to find the database.
    project.configure()
    assert (project.total("event"), project.total("reject"), project.total("gap")) == (2_500, 0, 0)
    assert project.history()
