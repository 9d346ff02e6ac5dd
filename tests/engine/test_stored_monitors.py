"""Monitors that are removed, renamed or deleted, and what becomes of their alerts."""

import logging
import threading
import time
from contextlib import closing, contextmanager

import pytest

from monitor.config.loading import load_config
from monitor.engine.evaluation import evaluation_lock
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.errors import UserError
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store.database import open_for_writing
from monitor.store.monitors import ReplacedError
from monitor.store.presence import running_lock
from testkit.project import Project, make_events, wait_for
from testkit.receivers import Alertmanager, receiver
from tests.cli.running import rows_of, run
from tests.engine.replay.replaying import owners

BEGAN = int(time.time()) // 300 * 300 - 3600
MONITOR = """
[[monitor]]
name = "{}"
classes = ["ham", "spam"]
reference = "reference.csv"
window = {{ size = "5m", lateness = "0s" }}
quantifier = [{{ method = "pac" }}]
alert = [{{ kind = "threshold", above = 0.4 }}]
source = [{{ kind = "file", path = "events/*" }}]
"""


def configure(project, *names, notify=""):
    monitors = "".join(map(MONITOR.format, names))
    project.config.write_text(f'[database]\nurl = "{project.database}"\n{monitors}{notify}')


def firing(folder, *names, database="sqlite:///prevalence.db", notify=""):
    """After a run, with one alert of each monitor firing."""
    project = Project(folder, database)
    project.append(make_events(600, 1800, 0.9, BEGAN))
    configure(project, *names, notify=notify)
    project.run_once()
    assert still_firing(project) == sorted(names)
    return project


def still_firing(project):
    rows = project.query("SELECT monitor FROM alerts WHERE resolved_at IS NULL")
    return sorted(row["monitor"] for row in rows)


def told(recorder):
    return [(body["monitor"], body["status"]) for body in recorder.bodies]


@contextmanager
def worker(project, once=False):
    prepared = PreparedConfig.of(load_config(project.config), time.time)
    with (
        open_for_writing(prepared.config.database, daemon=not once) as database,
        closing(Pipeline(prepared, database, time.time, once, threading.Event())) as pipeline,
    ):
        yield pipeline


def wait_until_held(database, lock):
    def is_held():
        with database.exclusive(lock) as free:
            return free is None

    wait_for(lambda: database.path or is_held())


def test_alerts_of_a_removed_monitor_fire_for_ever(tmp_path, recorder):
    hook = receiver("webhook", recorder.url, 'monitors = ["old", "mail"]')
    project = firing(tmp_path, "mail", "old", "unheard", notify=hook)
    recorder.bodies.clear()
    configure(project, "mail", notify=hook.replace('"old", ', ""))
    project.run_once()
    assert (still_firing(project), told(recorder)) == (["mail"], [("old", "resolved")])
    assert recorder.bodies[0]["resolution"] == "The monitor was removed from the configuration."
    configure(project, "mail", "old", notify=hook)
    project.append(make_events(100, 300, 0.9, BEGAN + 1800))
    project.run_once()
    assert told(recorder)[1:] == [("old", "firing")], "one that comes back is not blind"


def test_another_configurations_monitor_is_taken_for_removed(tmp_path, monkeypatch):
    project = firing(tmp_path, "theirs")
    project.config = tmp_path / "ours.toml"
    configure(project, "${TEAM}")
    for team in ("a", "b"):  # As two instances of a systemd template would.
        monkeypatch.setenv("TEAM", team)
        project.run_once()
    assert still_firing(project) == ["a", "b", "theirs"]


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_monitor_is_removed_only_once_its_last_worker_is_reloaded(
    tmp_path, database_url, monkeypatch
):
    monkeypatch.setattr("monitor.engine.removed_monitors._LOOK_SECONDS", 0)
    project = firing(tmp_path, "mail", "old", database=database_url)
    with worker(project) as before:
        wait_until_held(before.monitors[0].database, running_lock("old"))
        configure(project, "mail")
        project.run_once()
    with worker(project) as after:
        after.delivery.deliver_due()
        assert still_firing(project) == ["mail", "old"], "a standby may be about to take over"
        wait_for(lambda: after.delivery.deliver_due() or still_firing(project) == ["mail"])


def test_a_monitor_that_was_added_is_removed_by_a_worker_that_has_not_reloaded(tmp_path):
    project = firing(tmp_path, "mail")
    with worker(project, once=True) as before:
        configure(project, "mail", "added")
        project.run_once()
        before.delivery.deliver_due()
    assert still_firing(project) == ["added", "mail"]


def test_what_waits_for_a_removed_monitor_is_not_counted(tmp_path, recorder):
    hook = receiver("webhook", recorder.url)
    project = firing(tmp_path, "mail", "old", notify=hook)
    configure(project, "mail", notify=hook)
    recorder.answer = lambda _: 503
    with worker(project) as pipeline:
        snapshots = SnapshotCache(pipeline.monitors[0].database)
        snapshots.delivery = pipeline.delivery
        pipeline.delivery.deliver_due()
        snapshots.refresh(pipeline.monitors)
    assert snapshots.current.waiting == {"webhook": 1}


def test_alertmanager_keeps_alerts_of_removed_renamed_and_deleted_monitors(tmp_path, recorder):
    alertmanager = Alertmanager(tmp_path, recorder.url)
    notify = receiver("alertmanager", alertmanager.url)

    def active():
        return sorted(alert["labels"]["monitor"] for alert in alertmanager.active())

    with alertmanager.running():
        project = firing(tmp_path, "deleted", "removed", "renamed", notify=notify)
        assert active() == ["deleted", "removed", "renamed"]
        run(project, "monitors delete deleted --yes")
        run(project, "monitors rename renamed new")
        assert active() == ["removed"]
        configure(project, "new", notify=notify)
        project.run_once()
        assert active() == ["new"]


def test_a_rename_keeps_history_positions_and_alerts(tmp_path, recorder):
    hook = receiver("webhook", recorder.url)
    project = firing(tmp_path, "old", notify=hook)
    before = project.history()
    recorder.answer = lambda _: 503
    assert "Give it that name" in run(project, "monitors rename old", " new's ").stderr
    recorder.answer = lambda _: 200
    configure(project, "new's", notify=hook)
    project.run_once()
    assert project.history() == [row | {"monitor": "new's"} for row in before]
    assert told(recorder) == [("old", "firing"), ("old", "resolved"), ("new's", "firing")]
    project.append(make_events(600, 1800, 0.0, BEGAN + 1800))
    project.run_once()
    assert (project.total(), told(recorder)[3:]) == (1200, [("new's", "resolved")])
    ids = [body["id"] for body in recorder.bodies]
    assert ids[0] == ids[1] != ids[2] == ids[3]


def test_a_rename_with_another_configuration_loses_the_notifications(tmp_path, recorder):
    hook = receiver("webhook", recorder.url)
    project = firing(tmp_path, "old", notify=hook)
    other = Project(tmp_path / "other", f"sqlite:///{tmp_path}/prevalence.db")
    run(other, "monitors rename old new")
    configure(project, "new", notify=hook)
    project.run_once()
    assert told(recorder) == [("old", "firing"), ("old", "resolved"), ("new", "firing")]


def test_a_delete_asks_and_leaves_nothing_but_the_other_monitors(tmp_path, database_url):
    project = firing(tmp_path, "mail", "first", database=database_url)
    kept = project.history("monitor = 'mail'")
    run(project, "monitors rename first old")
    assert still_firing(project) == ["mail", "old"]
    configure(project, "mail")
    listed = [
        (r["monitor"], r["configured"], r["events"]) for r in rows_of(project, "monitors list")
    ]
    assert listed == [("mail", True, 600), ("old", False, 600)]
    with pytest.raises(UserError, match="add --yes"):
        run(project, "monitors delete old")
    assert "600 events from" in run(project, "monitors delete old --yes").stderr
    assert (project.history(), still_firing(project), len(owners(project))) == (kept, ["mail"], 1)
    assert project.query("SELECT piece FROM reference_pieces")
    assert "starts it anew" in run(project, "monitors delete mail --yes").stderr
    assert not owners(project) and not project.query("SELECT piece FROM reference_pieces")


def test_a_new_monitor_inherits_the_rows_of_an_interrupted_delete(tmp_path, monkeypatch):
    project = firing(tmp_path, "old")
    with monkeypatch.context() as patched:
        patched.setattr("monitor.store.replay.discard", lambda *_: None)
        run(project, "monitors delete old --yes")
    assert project.history() == rows_of(project, "monitors list") == []
    project.run_once()
    assert rows_of(project, "monitors list")[0]["events"] == 600 and project.history()
    run(project, "monitors delete old --yes")
    assert not owners(project)


@pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
def test_a_monitor_in_use_is_renamed_or_deleted(tmp_path, database_url):
    project = firing(tmp_path, "mail", database=database_url)
    with worker(project) as pipeline:
        wait_until_held(pipeline.monitors[0].database, running_lock("mail"))
        for line in ("monitors delete mail --yes", "monitors rename mail new"):
            with pytest.raises(UserError, match="Stop it first"):
                run(project, line)
    with worker(project, once=True) as unseen:
        (monitor,) = unseen.monitors
        with (
            monitor.database.locked(evaluation_lock(monitor)),
            pytest.raises(UserError, match="another process is evaluating"),
        ):
            run(project, "monitors rename mail new")
        run(project, "monitors rename mail new")
        with pytest.raises(ReplacedError, match="renamed or deleted"):
            unseen.stages[0].evaluation.run()


def test_names_that_cannot_be_used(tmp_path):
    project = firing(tmp_path, "mail", "other")
    for old, new, message in [
        ("mial", "x", "Did you mean 'mail'"),
        ("mail", "other", "stored already"),
        ("mail", " ", "at least 1 character"),
        ("mail", "a\nb", "control characters"),
        ("mail", "\udcff", "the new name"),
        ("\udcff", "x", "no stored monitor"),
    ]:
        with pytest.raises(UserError, match=message):
            run(project, "monitors rename", old, new)


def test_a_new_name_on_old_sources_starts_a_new_history_in_silence(tmp_path, caplog):
    project = firing(tmp_path, "old", "twin")
    assert "new history" not in caplog.text, "two monitors of one file may share sources"
    configure(project, "new", "twin")
    project.config.write_text(project.config.read_text().replace("events/*", "events/*.jsonl"))
    warnings = [row["message"] for row in rows_of(project, "check") if row["subject"] == "history"]
    assert len(warnings) == 1 and warnings[0].endswith("run `prevmon monitors rename old new`")
    logging.getLogger().addHandler(caplog.handler)  # The command has replaced the handlers.
    with caplog.at_level(logging.WARNING):
        project.run_once()
        project.run_once()
    assert caplog.text.count("`prevmon monitors delete new` and `prevmon monitors rename old") == 1
