import threading
import time

import pytest

from monitor.config.loading import load_config
from monitor.engine.evaluation import Evaluation, evaluation_lock
from monitor.engine.pipeline import PreparedConfig
from monitor.engine.recompute import recompute, recompute_monitor
from monitor.engine.registration import register_monitors
from monitor.errors import UserError
from monitor.store.database import open_for_writing
from monitor.times import format_time
from testkit.project import START, Project, make_events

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
    recompute(load_config(project.config), None, since, until, stop or threading.Event())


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


def test_an_interruption_leaves_every_window_whole(tmp_path, fresh):
    class StopsAtTheFirstPause(threading.Event):
        def wait(self, _):
            return True

    project = run(tmp_path, keys=SEGMENTED)
    renew(project, stop=StopsAtTheFirstPause())
    assert len(project.history()) == len(fresh)
    assert {row["quantifier"] for row in project.history()} == {"auto", "pac"}
    renew(project)
    assert project.history() == fresh


def test_a_stop_is_heard_within_a_turn(tmp_path, caplog):
    project, stop = run(tmp_path, keys=SEGMENTED), threading.Event()
    before = project.history()
    project.configure(**NEW)
    recompute(load_config(project.config), None, None, None, stop, lambda *_: stop.set())
    assert f"Go on with --since {format_time(START + 300)}" in caplog.text
    assert project.history() == before


def test_the_command_runs_beside_the_daemon(tmp_path, fresh):
    project = run(tmp_path, keys=SEGMENTED)
    with project.daemon():
        project.write_reference(seed=2)
        project.configure(**NEW)
        result = project.command("recompute", "--since", "2026-01-01")
    assert (result.returncode, result.stdout) == (0, "")
    assert project.history() == fresh


def test_it_does_not_use_up_the_second_read_of_refused_events(project):
    project.configure(keys='fields = { score = "truth" }')
    (project.folder / "reference.csv").write_text(
        (project.folder / "reference.csv").read_text().replace("score", "truth")
    )
    project.append(EVENTS[:50])
    with pytest.raises(UserError, match="every event was refused"):
        project.run_once()
    before = project.query("SELECT * FROM monitors"), project.query("SELECT * FROM positions")
    renew(project, window='size = "10m", step = "1m"')
    after = project.query("SELECT * FROM monitors"), project.query("SELECT * FROM positions")
    assert after == before


def test_a_range_that_begins_in_a_gap_drops_the_windows_of_the_larger_size(tmp_path):
    project = run(tmp_path, window='size = "30m", step = "5m", lateness = "0s"')
    renew(project, START + 8100)
    ends = {row["window_end"] for row in project.history()}
    assert {end for end in ends if end >= format_time(START + 8100)} == {format_time(START + 9300)}


def test_a_stop_is_heard_while_another_holds_the_evaluation_lock(tmp_path, caplog):
    project = run(tmp_path)
    before, stop = project.history(), threading.Event()
    prepared = PreparedConfig.of(load_config(project.config), time.time)
    with open_for_writing(prepared.config.database) as database:
        (monitor,) = register_monitors(
            database, prepared.config.monitors, prepared.references, time.time
        )
        stop.set()
        with database.locked(evaluation_lock(monitor)):
            assert Evaluation(monitor, stop).run(wait=True) is None
            recompute_monitor(monitor, None, None, stop)
    assert f"Go on with --since {format_time(START + 300)}" in caplog.text
    assert project.history() == before


def test_a_size_that_outgrows_the_pruned_panes_is_not_silent(tmp_path, caplog):
    one_window = "[[monitor.quantifier]]\nadapt = false"  # Adapting keeps earlier panes too.
    project = run(tmp_path, keys='retention = "1h"', tables=one_window)
    project.run_once()
    assert "get no row" not in caplog.text
    project.configure(window='size = "3h", step = "5m"', tables=one_window)
    project.run_once()
    assert f"end before {format_time(START + 5100 + 10_800)} get no row" in caplog.text


def test_an_empty_since_does_not_mean_all_history(project):
    result = project.command("recompute", "--since", "")
    assert result.returncode == 2
    assert "is not a time" in result.stderr
