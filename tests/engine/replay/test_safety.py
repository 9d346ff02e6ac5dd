"""A replay beside brokers, daemons, alerts and interruptions."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest
from confluent_kafka import Consumer, TopicPartition

from monitor.config.loading import load_config
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.engine.replay import reading
from monitor.errors import UserError
from monitor.store.database import open_for_writing
from monitor.store.monitors import ReplacedError
from monitor.store.presence import running_lock
from testkit.feeds import HOST
from testkit.project import FILE_SOURCE, START, make_events, wait_for
from tests.cli.running import rows_of
from tests.engine.replay.replaying import (
    EVENTS,
    FORMATTED,
    SEGMENTED,
    Project,
    at,
    day_first,
    events_by_pane,
    half_day_first,
    in_two_files,
    owners,
    replay,
    started,
)
from tests.sources.reader import make_feed

LATER = make_events(200, 600, start=START + 3600)
KILLED_IN_THE_SWAP = """
import os, signal, sys
from monitor.cli.main import main
from monitor.store import replay
take_place = replay.take_place
def killing(*arguments):
    take_place(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
replay.take_place = killing
main()
"""


def source_of(feed):
    keys = (f"{key} = {json.dumps(value)}" for key, value in feed.source().items())
    return "\n".join(["[[monitor.source]]", *keys])


def publish(feed, events):
    feed.publish([json.dumps(event).encode() for event in events])


@pytest.mark.parametrize("kind", ["kafka", "redis", "nats", "rabbitmq-stream"])
def test_a_broker_is_read_again_and_then_on(tmp_path, kind):
    with make_feed(kind, tmp_path) as feed:
        project, expected = Project(tmp_path, source=source_of(feed)), [100] * 14
        publish(feed, half_day_first())
        project.run_once()
        if hasattr(feed, "keep_last"):
            feed.keep_last(750)
            expected[:5] = [50] * 5
        publish(feed, LATER[:50])
        project.configure(source=source_of(feed), keys=FORMATTED)
        replay(project)
        publish(feed, LATER[50:])
        project.run_once()
        assert (events_by_pane(project), project.total()) == (expected, sum(expected))
        assert not project.total("gap")
        if kind == "kafka":
            group = {"group.id": f"prevmon-mail-{feed.name}"}
            with closing(Consumer(group | {"bootstrap.servers": f"{HOST}:{feed.port}"})) as peer:
                offsets = peer.committed([TopicPartition(feed.name, p) for p in range(4)], 30)
            assert all(each.offset < 0 for each in offsets), "the group is left alone"


def test_a_queue_is_not_consumed(tmp_path):
    with make_feed("rabbitmq-classic", tmp_path) as feed:
        both = f"{source_of(feed)}\n{FILE_SOURCE}"
        publish(feed, EVENTS[:450])
        project = started(tmp_path, events=EVENTS[450:], source=both)
        publish(feed, LATER)
        project.configure(source=source_of(feed))
        with pytest.raises(UserError, match="cannot be read twice"):
            replay(project, allow_loss=True)
        project.configure(source=both, keys=SEGMENTED)
        project.append(make_events(100, 300, start=START + 4200))
        replay(project)
        assert feed.ready() == 200
        assert not project.history(f"final AND window_end >= '{at(3600)}'"), "they await the queue"
        project.run_once()
    assert events_by_pane(project) == [100] * 15
    totals = project.query("SELECT total FROM counts WHERE kind = 'event' ORDER BY source")
    assert [row["total"] for row in totals] == [850, 650]


def test_events_that_arrive_during_a_replay_count_once(tmp_path, monkeypatch):
    project, read_to_the_end = in_two_files(tmp_path, 450), reading.read_to_the_end
    late = make_events(4, 300, seed=3)
    arrivals = [[*LATER[50 * i : 50 * i + 50], late[i]] for i in range(4)]

    def read_and_append(*arguments):
        read_to_the_end(*arguments)
        project.append(arrivals.pop(0) if arrivals else [])

    monkeypatch.setattr(reading, "read_to_the_end", read_and_append)
    replay(project)
    project.run_once()
    assert (events_by_pane(project), project.total()) == ([104] + [100] * 13, 1404)


def test_a_kill_within_the_swap_changes_nothing_and_the_next_replay_cleans_up(tmp_path):
    project = in_two_files(tmp_path, 450, events=[*half_day_first(), "not json"])
    before = [project.history(), rows_of(project, "history"), rows_of(project, "rejects")]
    project.configure(keys=FORMATTED)
    command = [sys.executable, "-c", KILLED_IN_THE_SWAP, "replay"]
    assert subprocess.run(command, cwd=tmp_path).returncode == -signal.SIGKILL
    assert len(owners(project)) == 3
    assert [project.history(), rows_of(project, "history"), rows_of(project, "rejects")] == before
    replay(project)
    assert (events_by_pane(project), len(owners(project))) == ([50] * 5 + [100] * 7, 1)


def test_what_a_replay_left_after_its_swap_is_cleaned_up(tmp_path, monkeypatch):
    project = started(tmp_path)
    with monkeypatch.context() as patched:
        patched.setattr("monitor.store.replay.discard", lambda *_: None)
        replay(project)
    assert len(owners(project)) > 2
    replay(project, dry_run=True)
    assert (events_by_pane(project), len(owners(project))) == ([100] * 12, 1)


@pytest.mark.parametrize("when", ["Reading", "Estimating"])
def test_a_stop_changes_nothing(tmp_path, monkeypatch, when):
    monkeypatch.setattr("monitor.engine.replay.run._WATCH_SECONDS", 0)
    project, stop = in_two_files(tmp_path, 450), threading.Event()
    before = project.history()
    project.configure(keys=SEGMENTED)
    replay(project, stop, lambda step, *_: step.startswith(when) and stop.set())
    assert (project.history(), len(owners(project))) == (before, 1)


@contextmanager
def worker(project, once=False):
    """A pipeline that is ready to run, as a daemon holds one."""
    prepared = PreparedConfig.of(load_config(project.config), time.time)
    with (
        open_for_writing(prepared.config.database, daemon=not once) as database,
        closing(Pipeline(prepared, database, time.time, once, threading.Event())) as pipeline,
    ):
        yield pipeline


def test_a_daemon_bars_a_replay_and_an_unseen_worker_cannot_write_afterwards(
    tmp_path, database_url
):
    project = started(tmp_path, database_url)
    with worker(project) as pipeline:
        database = pipeline.monitors[0].database

        def is_announced():
            with database.exclusive(running_lock("mail")) as free:
                return free is None

        wait_for(lambda: database.path or is_announced())
        replay(project, dry_run=True)
        with pytest.raises(UserError, match="Stop it, replay, and start it again"):
            replay(project)
    with worker(project, once=True) as pipeline:
        (ingest,) = pipeline.ingests
        ingest.open()
        replay(project)
        project.append(LATER)
        for work in (ingest.read_round, pipeline.stages[0].evaluation.run):
            with pytest.raises(ReplacedError, match="Reload or restart"):
                work()
        ingest.source.close()
    project.run_once()
    assert (events_by_pane(project), len(owners(project))) == ([100] * 14, 1)


def test_the_past_is_not_announced_and_the_rules_go_on(tmp_path, recorder):
    def stretch(index, rate):
        return make_events(900, 1800, rate, START + 1800 * index)

    tables = (
        '[[monitor.alert]]\nkind = "threshold"\nabove = 0.5\n[[monitor.alert]]\nkind = "rejects"\n'
        f'[[notify]]\nkind = "webhook"\nurl = "{recorder.url}"'
    )
    project = Project(tmp_path, tables=tables)
    project.append([*stretch(0, 0.1), *map(day_first, stretch(1, 0.9)), *stretch(2, 0.1)])
    project.run_once(lambda: START + 5400)
    alerts, sent = project.query("SELECT * FROM alerts"), len(recorder.requests)
    assert [alert["kind"] for alert in alerts] == ["rejects"]
    project.configure(FORMATTED, window='size = "10m", step = "2m", lateness = "0s"', tables=tables)
    replay(project)
    assert project.history(f"class = 'spam' AND lower > 0.5 AND window_end <= '{at(3600)}'")
    assert project.query("SELECT * FROM alerts") == alerts
    assert (project.query("SELECT * FROM outbox"), len(recorder.requests)) == ([], sent)
    project.append(stretch(3, 0.9))
    project.run_once(lambda: START + 7200)
    rejects, threshold = project.query("SELECT * FROM alerts ORDER BY kind")
    assert rejects["resolution"].startswith("The history was replayed")
    assert threshold["fired_at"] > START + 5400
    assert threshold["announced"]
