"""Commits that keep failing while the database answers, in front of a queue that counts tries."""

import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import orjson
import pytest

from monitor.config.loading import load_config
from monitor.engine.ingest import Ingest
from monitor.engine.ingest_report import IngestReport
from monitor.engine.pending import PendingCommit
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.errors import UnavailableError, UserError
from monitor.sources.rabbitmq.queue import QueueSource
from monitor.store.database import open_for_writing
from monitor.store.positions import ConflictError
from testkit.feeds import RabbitMQFeed
from testkit.project import make_events, wait_for
from tests.sources.reader import require

TRIES = 6
REFUSE_PANES = (
    "CREATE TRIGGER refuse BEFORE INSERT ON panes BEGIN SELECT RAISE(ABORT, 'no panes today'); END"
)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for name in ("_FIRST_WAIT_SECONDS", "_LONGEST_WAIT_SECONDS"):
        monkeypatch.setattr(f"monitor.engine.ingest_recovery.{name}", 0.01)
    monkeypatch.setattr("monitor.engine.ingest_recovery._CONFLICT_SECONDS", 0)
    monkeypatch.setattr("monitor.engine.ingest_loop._ROUND_SECONDS", 0.01)


@pytest.fixture
def events():
    return make_events(200, 600)


def read_from(project, feed, more=""):
    keys = "".join(f'{key} = "{value}"\n' for key, value in feed.source().items())
    project.configure(keys='fields = { id = "id" }', source=f"[[monitor.source]]\n{keys}{more}")


@pytest.fixture
def queue(project, events):
    """200 events, each of which the broker drops if it is given back once."""
    require("rabbitmq")
    with RabbitMQFeed("quorum", {"x-delivery-limit": 0}) as feed:
        read_from(project, feed)
        feed.publish(map(orjson.dumps, events))
        yield feed


@contextmanager
def ingest_of(project):
    """The daemon's loop, and a function that starts it."""
    prepared, stop = PreparedConfig.of(load_config(project.config), time.time), threading.Event()
    with (
        open_for_writing(prepared.config.database) as database,
        closing(Pipeline(prepared, database, time.time, False, stop)) as pipeline,
    ):
        thread = threading.Thread(target=pipeline.ingests[0].run)
        try:
            yield pipeline.ingests[0], thread.start
        finally:
            stop.set()
            thread.join()


def execute(project, statement):
    with closing(sqlite3.connect(project.folder / "prevalence.db", timeout=60)) as connection:
        connection.execute(statement)


def fail_after_a_success(monkeypatch, owner, name, error, report):
    """Gives the health as each of the calls that come after the second failure finds it."""
    method, calls, seen = getattr(owner, name), [], []

    def failing(*arguments):
        calls.append(None)
        if 3 < len(calls) <= 2 + TRIES:
            seen.append((report.up, report.database_error is None))
        if 1 < len(calls) <= 1 + TRIES:
            raise error
        return method(*arguments)

    monkeypatch.setattr(owner, name, failing)
    return seen


def test_a_constraint_that_refuses_every_commit_spends_no_delivery(project, queue, monkeypatch):
    commit, health = PendingCommit.commit, []

    def watched(*arguments):
        health.append((ingest.report.up, ingest.report.database_error))
        commit(*arguments)

    with ingest_of(project) as (ingest, start):
        ingest.open()
        monkeypatch.setattr(PendingCommit, "commit", watched)
        execute(project, REFUSE_PANES)
        start()
        wait_for(lambda: len(health) > TRIES)
        ((up, error),) = set(health[1:])
        assert not up
        assert error.endswith("no panes today")
        execute(project, "DROP TRIGGER refuse")
        wait_for(lambda: ingest.report.rounds)
        assert (ingest.report.up, ingest.report.database_error) == (True, None)
    assert (project.total(), project.total("gap")) == (200, 0)


def test_a_start_that_could_not_commit_takes_no_message(project, queue):
    open_for_writing(load_config(project.config).database).close()
    execute(project, REFUSE_PANES)
    with pytest.raises(UserError, match="no panes today"):
        project.run_once()
    execute(project, "DROP TRIGGER refuse")
    project.run_once()
    assert project.total() == 200


@pytest.mark.parametrize(
    ("owner", "name", "error", "database_up"),
    [
        (PendingCommit, "commit", UserError("permission denied"), False),
        (PendingCommit, "commit", ConflictError("another reader"), False),
        (Ingest, "_add", MemoryError(), True),
    ],
    ids=["privilege", "conflict", "before the commit"],
)
def test_a_failure_with_many_messages_in_flight_spends_no_delivery_and_shows(
    project, queue, monkeypatch, owner, name, error, database_up
):
    with ingest_of(project) as (ingest, start):
        ingest.open()
        seen = fail_after_a_success(monkeypatch, owner, name, error, ingest.report)
        start()
        wait_for(lambda: ingest.report.rounds)
        assert set(seen) == {(False, database_up)}
        assert (ingest.report.up, ingest.report.database_error) == (True, None)
    assert (project.total(), project.total("duplicate")) == (200, 0)


def test_a_source_that_fails_after_each_first_read_does_not_turn_green(project, monkeypatch):
    project.append(make_events(100, 300))
    seen = []

    def fail(*_):
        seen.append(ingest.report.up)
        raise UnavailableError("away")

    with ingest_of(project) as (ingest, start):
        monkeypatch.setattr(Ingest, "_add", fail)
        start()
        wait_for(lambda: len(seen) > TRIES)
    assert not any(seen[1:])


def test_a_connection_that_is_lost_during_a_commit_ends_that_commit(project, queue, monkeypatch):
    """Repeating it would store what the broker is about to deliver again."""
    commit, keep_alive, commits = PendingCommit.commit, QueueSource.keep_alive, []
    cuts = [UnavailableError("cut")]

    def long_commit(pending, *arguments):
        commits.append(pending)
        pending.tick()
        commit(pending, *arguments)

    def cut_in_the_first(source):
        if commits and cuts:
            raise cuts.pop()
        keep_alive(source)

    monkeypatch.setattr(QueueSource, "keep_alive", cut_in_the_first)
    with ingest_of(project) as (ingest, start):
        ingest.open()
        monkeypatch.setattr(PendingCommit, "commit", long_commit)
        start()
        wait_for(lambda: ingest.report.rounds)
    assert commits.count(commits[0]) == 1
    assert not cuts


def doubtful_at_first():
    """The first scores might be the confidence in a predicted class. The next show otherwise."""
    events = [e | {"class": ("ham", "spam")[e["score"] > 0.5]} for e in make_events(200, 600)]
    return [event | {"score": 0.9, "class": "ham"} for event in events[:2]] + events[2:]


@pytest.mark.parametrize("events", [doubtful_at_first()], ids=["doubtful"])
def test_a_first_commit_that_waits_for_more_events_gets_them(project, queue, caplog):
    project.run_once()
    assert "the first events wait for more" in caplog.text
    assert project.total() == 200


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_small_prefetch_does_not_keep_those_events_back(project, kind):
    require("rabbitmq")
    with RabbitMQFeed(kind) as feed:
        read_from(project, feed, "prefetch = 2")
        feed.publish(map(orjson.dumps, doubtful_at_first()[:40]))
        with ingest_of(project) as (ingest, start):
            start()
            wait_for(lambda: ingest.report.rounds, seconds=20)
    assert project.total() == 40


@pytest.mark.parametrize("events", [doubtful_at_first()[:2]], ids=["doubtful"])
def test_held_messages_that_are_decoded_again_are_no_new_evidence(project, queue, monkeypatch):
    with ingest_of(project) as (ingest, start):
        fail_after_a_success(monkeypatch, Ingest, "_commit", MemoryError(), ingest.report)
        start()
        wait_for(lambda: ingest.report.rounds > 2 + TRIES, seconds=20)
        queue.publish(map(orjson.dumps, doubtful_at_first()[2:]))
        wait_for(lambda: project.total() == 200)


def test_a_read_shows_a_usable_database_only_long_after_a_refused_commit(monkeypatch):
    report, now = IngestReport("mail", "queue"), time.monotonic()
    report.transaction_failed(UserError("permission denied"))
    report.database_reached()
    assert report.database_error == "permission denied"
    monkeypatch.setattr(time, "monotonic", lambda: now + 60)
    report.database_reached()
    assert report.database_error is None
