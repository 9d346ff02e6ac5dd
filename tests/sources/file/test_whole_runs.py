import json
import os

import pytest

from testkit.project import Project, make_events


@pytest.mark.parametrize("counts", [(10, 60), (60, 10), (60, 60)])
def test_a_file_that_is_the_beginning_of_another_is_not_dropped_silently(tmp_path, caplog, counts):
    project, events = Project(tmp_path), make_events(60, 600)
    for name, count in zip(("a.jsonl", "b.jsonl"), counts, strict=True):
        project.append(events[:count], name)
        project.run_once()
    assert project.total() == 60
    assert any(r.levelname == "WARNING" and "a copy" in r.getMessage() for r in caplog.records)


def test_identical_lines_all_count(tmp_path):
    project = Project(tmp_path)
    for _ in range(2):
        project.append(make_events(1, 1) * 40)
        project.run_once()
    assert project.total() == 80


def test_other_scripts_under_an_ascii_locale(tmp_path):
    project = Project(tmp_path, keys='segments = ["region"]')
    project.append(make_events(100, 60, regions=("東京", "eu")))
    project.run_once()
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    arguments = ("history", "--segment", "region=東京", "--format", "json")
    result = project.command(*arguments, env=ascii_only, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    assert {row["segment"] for row in json.loads(result.stdout)} == {"region=東京"}


def test_objects_with_nothing_between_them(tmp_path):
    project, objects = Project(tmp_path), [json.dumps(event) for event in make_events(60, 600)]
    for count in (30, 60):
        (tmp_path / "events" / "delivery").write_text("".join(objects[:count]))
        project.run_once()
        assert (project.total(), project.total("reject")) == (count, 0)
