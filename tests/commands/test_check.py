import json
import re

import pytest
import sqlalchemy as sa

from monitor.config.loading import load_config
from testkit.project import Project, make_events
from tests.commands.checking import findings


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.append(make_events(3000, 1800))
    return project


def test_changes_no_file_before_or_after_a_run(project):
    for _ in range(2):
        before = contents(project.folder)
        assert findings(project, status="error") == findings(project, status="warning") == []
        assert contents(project.folder) == before
        project.run_once()
    assert project.total() == 3000


def test_creates_no_table(tmp_path, database_url):
    project = Project(tmp_path, database_url)
    assert "first run creates" in findings(project, "database", "ok")[0]
    engine = sa.create_engine(load_config(project.config).database.address)
    assert sa.inspect(engine).get_table_names() == []
    engine.dispose()


def test_expected_width_is_that_of_the_run(project):
    stated = float(re.search(r"([\d.]+) points wide", findings(project, "interval")[0])[1])
    project.run_once()
    rows = project.history("segment = 'all' AND events = 1000")
    assert rows
    for row in rows:
        assert 100 * (row["upper"] - row["lower"]) == pytest.approx(stated, rel=0.15)


@pytest.mark.parametrize(("rows", "advice"), [(100, "more labelled rows"), (20_000, "more events")])
def test_says_what_would_narrow_the_interval_most(project, rows, advice):
    project.write_reference(rows)
    assert findings(project, "interval")[1].startswith(advice)


@pytest.mark.parametrize(
    ("keys", "effect"), [("", "will be hedged"), ("adapt = false", "wrong beyond their interval")]
)
def test_warns_of_a_misfit_and_of_what_it_does_to_the_estimates(tmp_path, keys, effect):
    project = Project(tmp_path, tables=f"[[monitor.quantifier]]\n{keys}")
    project.append([{**e, "score": e["score"] / 2} for e in make_events(3000, 1800)])
    (warning,) = findings(project, "fit", "warning")
    assert "no mixture" in warning
    assert effect in warning
    assert ("rests on label shift" in findings(project, "interval")[0]) == (not keys)


def test_warns_of_thin_windows_a_missing_segment_and_some_rejects(tmp_path):
    project = Project(tmp_path, keys='segments = ["country"]')
    project.append([*make_events(100, 36_000), "not json"])
    warnings = "\n".join(findings(project, status="warning"))
    for expected in ("too few", "'country'", "1 of 101 refused as malformed"):
        assert expected in warnings
    assert findings(project, status="error") == []


def test_step_that_contradicts_the_history(project):
    project.run_once()
    project.configure(window='size = "10m"')
    assert "stored panes" in findings(project, "database", "error")[0]


def test_every_fault_is_reported_in_one_go_with_status_2(project):
    project.database = "sqlite:///missing/prevalence.db"
    project.configure(classes=("spam", "ham"), keys='fields.score = "p"')
    result = project.command("check", "--format", "json")
    errors = [row["subject"] for row in json.loads(result.stdout) if row["status"] == "error"]
    assert errors == ["database", "reference", "events"]
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
