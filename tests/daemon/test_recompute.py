import threading

import pytest

from monitor.daemon.recompute import recompute
from monitor.times import format_time
from tests.support.project import START, Project, make_events

EVENTS = make_events(2400, 7200) + make_events(100, 300, start=START + 9000, regions=("eu",))
SEGMENTED = 'segments = ["region"]'
NEW = {"keys": SEGMENTED, "tables": '[[monitor.quantifier]]\nmethod = "pac"'}


def run(folder, database="sqlite:///prevalence.db", seed=1, **settings):
    project = Project(folder, database, **settings)
    project.write_reference(seed=seed)
    project.append(EVENTS)
    project.run_once()
    return project


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return run(tmp_path_factory.mktemp("fresh"), seed=2, **NEW).history()


def renew(project, since=None, until=None, stop=None, **settings):
    project.write_reference(seed=2)
    project.configure(**NEW | settings)
    recompute(project.config, None, since, until, stop or threading.Event())


def test_it_gives_the_history_of_a_fresh_run_and_no_new_alerts(tmp_path, database_url, fresh):
    project = run(
        tmp_path, database_url, keys=SEGMENTED, window='size = "30m", step = "5m", lateness = "0s"'
    )
    alerts = project.query("SELECT * FROM alerts")
    renew(project)
    assert project.history() == fresh
    assert project.query("SELECT * FROM alerts") == alerts


def test_only_the_range_is_rebuilt(tmp_path):
    project = run(tmp_path, keys=SEGMENTED)
    renew(project, START + 1700, START + 2400)
    ends = {row["window_end"] for row in project.history("quantifier = 'pac'")}
    assert ends == {format_time(START + seconds) for seconds in (1800, 2100, 2400)}


def test_estimates_whose_panes_were_pruned_are_kept(tmp_path, fresh):
    project = run(tmp_path, keys=f'{SEGMENTED}\nretention = "1h"')
    before = project.history()
    renew(project)
    first = format_time(START + 5700)
    assert project.history("quantifier = 'auto'") == [r for r in before if r["window_end"] < first]
    assert project.history("quantifier = 'pac'") == [r for r in fresh if r["window_end"] >= first]


def test_an_interruption_leaves_every_window_whole(tmp_path, fresh, monkeypatch):
    class StopsAtTheFirstPause(threading.Event):
        def wait(self, _):
            return True

    project = run(tmp_path, keys=SEGMENTED)
    monkeypatch.setattr("monitor.daemon.recompute._WINDOWS_PER_TURN", 30)
    renew(project, stop=StopsAtTheFirstPause())
    assert len(project.history()) == len(fresh)
    assert {row["quantifier"] for row in project.history()} == {"auto", "pac"}
    renew(project)
    assert project.history() == fresh


def test_the_command_runs_beside_the_daemon(tmp_path, fresh):
    project = run(tmp_path, keys=SEGMENTED)
    with project.daemon():
        project.write_reference(seed=2)
        project.configure(**NEW)
        result = project.command("recompute", "--since", "2026-01-01")
    assert (result.returncode, result.stdout) == (0, "")
    assert project.history() == fresh
