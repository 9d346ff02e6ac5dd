"""Faults during a reload or in one thread, which must not end or blind the daemon."""

import re
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import httpx
import pytest
from polars.exceptions import PanicException

from monitor.config.loading import load_config
from monitor.daemon.forever import Daemon
from monitor.daemon.signals import SignalRequests
from monitor.engine.evaluation import Evaluation
from monitor.engine.ingest import Ingest
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.errors import UnavailableError, UserError
from monitor.events.decoder import Decoder
from monitor.sources.file.source import FileSource
from monitor.store.database import DatabaseUnavailableError, open_for_writing
from testkit.project import START, Project, make_events, wait_for


@contextmanager
def running(project):
    """The daemon on a thread of this process: its requests, and a way to ask for its health."""
    prepared, requests = PreparedConfig.of(load_config(project.config), time.time), SignalRequests()
    with open_for_writing(prepared.config.database, daemon=True) as database:
        daemon = Daemon(project.config, prepared, database, time.time)
        thread = threading.Thread(target=daemon.run, args=(requests, prepared.config.server))
        thread.start()
        try:
            wait_for(lambda: daemon._health().ready, "the daemon to start")
            yield requests, daemon._health
            assert thread.is_alive()
        finally:
            requests.stop.set()
            thread.join()


@contextmanager
def pipeline_of(project):
    prepared = PreparedConfig.of(load_config(project.config), time.time)
    with (
        open_for_writing(prepared.config.database) as database,
        closing(Pipeline(prepared, database, time.time, True, threading.Event())) as pipeline,
    ):
        yield pipeline


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("step", "error"),
    [("register_monitors", DatabaseUnavailableError("away")), ("fit_references", MemoryError())],
)
def test_a_reload_that_fails_half_way_leaves_the_old_running(project, monkeypatch, step, error):
    with running(project) as (requests, health):
        monkeypatch.setattr(f"monitor.engine.pipeline.{step}", failing(error))
        requests.reload.set()
        wait_for(lambda: health().reload_error)
        project.append(make_events(100, 300))
        wait_for(lambda: project.total() == 100)


def test_a_source_that_is_slow_to_stop_does_not_end_a_reload(project, monkeypatch):
    stuck, released, read = threading.Event(), threading.Event(), FileSource.read

    def hang_once(source):
        result = read(source)
        if getattr(result, "chunks", None) and not stuck.is_set():
            stuck.set()
            released.wait(90)
        return result

    monkeypatch.setattr(FileSource, "read", hang_once)
    monkeypatch.setattr("monitor.daemon.forever._STALL_SECONDS", 0)
    monkeypatch.setattr("monitor.daemon.forever.os._exit", failing(SystemExit()))
    project.append(make_events(100, 300))
    with running(project) as (requests, health):
        wait_for(stuck.is_set)
        with monkeypatch.context() as impatient:
            impatient.setattr("monitor.daemon.service._STOP_SECONDS", 0.1)
            requests.reload.set()
            wait_for(lambda: project.total() == 100)
        wait_for(lambda: "before the reload" in (health().stalled or ""))
        released.set()
        wait_for(lambda: health().stalled is None)
    assert project.total() == 100


def test_a_panic_in_polars_does_not_end_ingest(project, monkeypatch):
    project.append(make_events(100, 300))
    monkeypatch.setattr(Decoder, "decode", failing(PanicException("index out of bounds")))
    with running(project) as (_, health):
        wait_for(lambda: health().monitors[0].sources[0].error)
        monkeypatch.undo()
        wait_for(lambda: project.total() == 100)


def test_a_dead_ingest_thread_fails_the_health_check_at_once(project, monkeypatch):
    monkeypatch.setattr(Ingest, "run", lambda _: None)
    with running(project) as (_, health):
        assert "ingest has died" in wait_for(lambda: health().stalled)


def test_the_databases_health_is_known_while_the_source_is_down(project, monkeypatch):
    monkeypatch.setattr(FileSource, "open", failing(UnavailableError("the source is away")))
    with running(project) as (_, health):
        with monkeypatch.context() as outage:
            outage.setattr(Ingest, "_state", failing(DatabaseUnavailableError("away")))
            wait_for(lambda: not health().database_up)
        wait_for(lambda: health().database_up)


def test_a_worker_whose_monitor_is_gone_fails_the_health_check(project, monkeypatch):
    project.configure(schedule="1d")
    monkeypatch.setattr("monitor.daemon.upkeep._SECONDS", 0.1)
    with running(project) as (_, health):
        wait_for(lambda: health().monitors[0].last_success)
        with closing(sqlite3.connect(project.folder / "prevalence.db")) as other, other:
            other.execute("DELETE FROM monitors")
        assert "reload" in wait_for(lambda: health().failing)
        wait_for(lambda: health().monitors[0].keeps_failing)
        assert health().database_up


def test_estimates_that_cannot_be_stored_end_live_until_they_can(project, monkeypatch, caplog):
    monkeypatch.setattr("monitor.daemon.scheduled._FAILING_SECONDS", 0)
    monkeypatch.setattr("monitor.daemon.scheduled._FAILED_RUNS", 1)
    caplog.set_level("INFO")
    with running(project), closing(sqlite3.connect(project.folder / "prevalence.db", 60)) as other:
        url = re.search(r"/metrics at (\S+)", caplog.text)[1] + "/api/v1/problems?monitor=mail"

        def said():
            return httpx.get(url, trust_env=False).text

        other.execute(
            "CREATE TRIGGER refusal BEFORE INSERT ON estimates "
            "BEGIN SELECT raise(ABORT, 'for the log alone'); END"
        )
        project.append(make_events(300, 900, start=time.time() - 900))
        wait_for(lambda: "evaluation_failing" in said() and "for the log alone" in caplog.text)
        assert "for the log alone" not in said()
        other.execute("DROP TRIGGER refusal")
        wait_for(lambda: said() == '{"problems":[]}')


def test_a_database_that_takes_no_writes_shows_while_no_events_arrive(project, monkeypatch):
    monkeypatch.setattr("monitor.daemon.upkeep._SECONDS", 0.1)
    monkeypatch.setattr("monitor.daemon.upkeep._RETRY_SECONDS", 0.1)
    with running(project) as (_, health):
        with monkeypatch.context() as outage:
            outage.setattr("monitor.store.clock.write", failing(DatabaseUnavailableError("full")))
            wait_for(lambda: not health().database_up)
        wait_for(lambda: health().database_up)


def test_alerts_that_are_catching_up_show_progress_and_keep_their_panes_on_a_stop(project):
    project.configure(keys='retention = "10m"')
    project.append(make_events(600, 7200))
    with pipeline_of(project) as pipeline:

        def interrupted_alerts(connection, _watermark):
            evaluation.last_progress = 0.0
            with connection.begin():
                pipeline.stop.set()
            assert evaluation.last_progress > 0

        pipeline.ingests[0].run()
        pipeline.ingests[0].finish()
        evaluation = Evaluation(pipeline.monitors[0], pipeline.stop, interrupted_alerts)
        evaluation.run()
    assert project.query("SELECT MIN(start) AS first FROM panes") == [{"first": START}]


def test_a_worker_with_a_superseded_step_stores_no_panes(tmp_path, database_url):
    project = Project(tmp_path, database_url)
    project.append(make_events(100, 300))
    with pipeline_of(project) as old:
        project.configure(window='size = "10m", step = "2m"')
        with pipeline_of(project), pytest.raises(UserError, match="another worker"):
            old.ingests[0].run()
    assert project.total() == 0
