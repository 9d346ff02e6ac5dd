"""The queries of docs/sql.md, and the steps of docs/backup.md."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from testkit.project import START, Project, make_events

PAGE = Path(__file__).parents[2] / "docs" / "sql.md"
TABLES = """
[[monitor.quantifier]]
method = "auto"
[[monitor.quantifier]]
method = "cc"
[[monitor.alert]]
kind = "threshold"
above = 0.5
segments = "all"
"""


def test_every_recipe_gives_what_its_heading_says(tmp_path, database_url):
    window = 'size = "6h", lateness = "0s"'
    project = Project(
        tmp_path, database_url, window=window, keys='segments = ["region"]', tables=TABLES
    )
    odd = make_events(500, 21_600, start=START + 2 * 86_400, seed=2)
    project.append(make_events(2000, 86_400, rate=0.1))
    project.append(make_events(2000, 86_400, rate=0.8, start=START + 86_400, seed=1))
    project.append([event | {"score": 0.5} for event in odd])
    project.run_once()
    queries = re.findall(r"```sql\n(.*?);\n```", PAGE.read_text(), re.DOTALL)
    (newest,), days, segments, failing, bases, both, (rule,) = map(project.query, queries)

    assert str(newest["window_end"]).startswith("2026-01-03")
    assert newest["lower"] < newest["prevalence"] == pytest.approx(0.8, abs=0.1)
    assert days[0]["lowest"] < 0.1 < days[0]["highest"] < days[1]["lowest"] < 0.8
    assert {row["segment"] for row in segments} == {"region=eu", "region=us"}
    assert segments[0]["lower"] >= segments[1]["lower"]
    assert [row["events"] for row in failing] == [500]
    assert bases[0]["basis"] == "label_shift" and sum(row["windows"] for row in bases) == 9
    assert len(both) == 9 and both[0]["auto"] < both[0]["cc"]
    assert (rule["alert"], rule["fired"], rule["firing"]) == ("threshold", 1, 1)


def test_a_restored_backup_reads_on_and_counts_nothing_twice(project):
    events, file, copy = (
        make_events(900, 2700),
        project.folder / "prevalence.db",
        project.folder / "copy.db",
    )
    project.append(events[:400])
    project.run_once()
    with closing(sqlite3.connect(file)) as live, closing(sqlite3.connect(copy)) as backup:
        live.backup(backup)
    project.append(events[400:])
    project.run_once()
    whole = project.history()

    for suffix in ("", "-wal", "-shm"):
        Path(f"{file}{suffix}").unlink(missing_ok=True)
    copy.rename(file)
    assert project.total() == 400
    project.run_once()
    assert (project.total(), project.history()) == (900, whole)
