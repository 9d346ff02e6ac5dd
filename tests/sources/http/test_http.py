"""Posting events to a running pipeline."""

import gzip
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import httpx
import pytest

from monitor.config.loading import load_config
from monitor.daemon.forever import run_forever
from monitor.daemon.signals import SignalRequests
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.errors import UserError
from monitor.serve.api.events import EventReceipt
from monitor.serve.server import start_server
from monitor.store import receipts
from monitor.store.database import DatabaseRefusedError, DatabaseUnavailableError, open_for_writing
from testkit.http_feed import WRITE_TOKEN
from testkit.project import START, make_events, wait_for
from testkit.servers import free_port, is_listening
from tests.engine.replay.replaying import Project
from tests.tagged import TaggedProject

HTTP = '[[monitor.source]]\nkind = "http"'
SETTINGS = {"source": HTTP, "server_keys": f'write_token = "{WRITE_TOKEN}"'}
IDS = 'fields = { id = "id" }'
EVENTS = make_events(300, 3600)


def lines(events):
    return "\n".join(e if isinstance(e, str) else json.dumps(e) for e in events).encode()


def client_of(url):
    headers = {"Authorization": f"Bearer {WRITE_TOKEN}"}
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)


class Worker:
    """A server and its ingest loop. The loop runs by itself only after `start`."""

    def __init__(self, project, stack):
        config, self._stack = load_config(project.config), stack
        self.database = stack.enter_context(open_for_writing(config.database))
        prepared, self.stop = PreparedConfig.of(config, time.time), threading.Event()
        pipeline = Pipeline(prepared, self.database, time.time, False, self.stop)
        (self.ingest,) = stack.enter_context(closing(pipeline)).ingests
        server = start_server(
            config.server, None, None, time.time, inboxes=lambda: pipeline.inboxes
        )
        stack.callback(server.stop)
        self.client = stack.enter_context(client_of(server.url))
        self._threads = stack.enter_context(ThreadPoolExecutor(8))
        stack.callback(self.stop.set)
        stack.callback(self.ingest.source.close)
        self.ingest.open()

    def start(self):
        self._threads.submit(self.ingest.run)
        return self

    def post(self, body, key=None, query="", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Idempotency-Key": key} if key else {}
        return self.client.post(f"/api/v1/events{query}", content=body, headers=headers)

    def queue(self, body, key=None):
        """The answer to come, once the request waits in the inbox."""
        inbox = self.ingest.source.inbox
        waiting, answer = len(inbox), self._threads.submit(self.post, body, key)
        while len(inbox) == waiting and not answer.done():
            time.sleep(0.001)
        return answer

    def together(self, *requests):
        """The answers to requests that share a round."""
        answers = [self.queue(*request) for request in requests]
        self.ingest._answer_waiting()
        return [answer.result() for answer in answers]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("monitor.engine.http_ingest._MARK_SECONDS", 0.02)


@contextmanager
def working(folder, database="sqlite:///prevalence.db", workers=1, **settings):
    project = Project(folder, database, **SETTINGS | settings)
    with ExitStack() as stack:
        yield project, *(Worker(project, stack) for _ in range(workers))


def counts(answer):
    assert answer.status_code == 200, answer.text
    assert EventReceipt(**answer.json()).model_dump() == answer.json()
    return tuple(answer.json()[name] for name in ("accepted", "duplicates", "rejected"))


def test_every_usual_form_of_body_is_counted_before_it_is_answered(tmp_path):
    three = EVENTS[:3]
    bodies = [
        lines(three) + b"\n\n",
        b"\xef\xbb\xbf" + lines(three).replace(b"\n", b"\r\n"),
        lines(three).replace(b"\n", b""),  # As `curl --data` sends JSON Lines.
        json.dumps(three).encode(),
        json.dumps(three, indent=2).encode(),
    ]
    with working(tmp_path) as (project, worker):
        worker.start()
        for sent, body in enumerate(bodies, 1):
            assert counts(worker.post(body, query="?monitor=mail")) == (3, 0, 0)
            assert project.total() == 3 * sent
        assert counts(worker.post(gzip.compress(bodies[3]), content_encoding="gzip")) == (3, 0, 0)
        assert counts(worker.post(json.dumps(three[0], indent=2))) == (1, 0, 0)
        assert counts(worker.post("[]", key="empty")) == (0, 0, 0)
        worker.post(lines(EVENTS))
        wait_for(
            lambda: project.query("SELECT watermark FROM monitors")[0]["watermark"] > START + 60
        )


@pytest.mark.parametrize("blank", [[], [""]], ids=["decoded together", "decoded alone"])
def test_requests_that_share_a_commit_each_get_their_own_counts_and_rejects(tmp_path, blank):
    first = [EVENTS[0], "{oops", *blank, EVENTS[1]]
    second = [EVENTS[2] | {"score": 7}, EVENTS[1], *EVENTS[3:6], {"score": 0.5}]
    with working(tmp_path, keys=IDS) as (project, worker):
        answers = worker.together((lines(first), "a"), (json.dumps(second), "b"), ("{}\n" * 150,))
    assert list(map(counts, answers)) == [(2, 0, 1), (3, 1, 2), (0, 0, 150)]
    assert [[(r["record"], r["reason"]) for r in a.json()["rejects"]] for a in answers] == [
        [(2, "malformed")],
        [(1, "bad_score"), (6, "missing_time")],
        [(line, "missing_time") for line in range(1, 151)],
    ]
    places = [row["place"] for row in project.query("SELECT place FROM rejects ORDER BY id")]
    assert places[:3] == ["http request a:2", "http request b:1", "http request b:6"]
    commits = project.query("SELECT MAX(commit_number) AS n FROM writers")
    assert commits == [{"n": 2}]  # The first was the trial.


def test_a_batch_within_a_record_is_unnested_and_filtered(tmp_path):
    events = [EVENTS[0] | {"kind": "a"}, EVENTS[1] | {"kind": "b"}, {"kind": "a"}]
    with working(tmp_path, keys='each = "events[*]"\nwhere = { kind = "a" }') as (_, worker):
        answers = worker.together(*[(json.dumps({"events": events}),)] * 2)
    for answer in answers:
        assert (counts(answer), answer.json()["skipped"]) == ((1, 0, 1), 1)
        assert answer.json()["rejects"][0]["record"] == 1


def test_a_key_counts_once_within_a_round_and_across_workers(tmp_path, database_url, monkeypatch):
    body = lines([*EVENTS[:10], "{oops"])
    with working(tmp_path, database_url, workers=2) as (project, one, other):
        first, again, changed = one.together((body, "k"), (body, "k"), (body + b" ", "k"))
        # The other worker has looked for the key just before it was stored.
        finds = iter([lambda *_: {}, receipts.find])
        monkeypatch.setattr(receipts, "find", lambda *given: next(finds)(*given))
        (elsewhere,) = other.together((body, "k"))
    assert (counts(first), changed.status_code) == ((10, 0, 1), 422)
    assert again.json() == elsewhere.json() == first.json() | {"replayed": True}
    assert (project.total(), project.total("reject")) == (10, 1)


def test_a_request_that_cannot_be_taken_says_why_and_stores_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.sources.http.posts.MAX_RECORDS", 100)
    body = lines(EVENTS[:3])
    with working(tmp_path) as (project, worker):
        refusals = [
            (worker.post(body, authorization="Bearer guess"), 401, "write_token"),
            (worker.post(body, query="?monitor=male"), 400, "only 'mail'"),
            (worker.post(body, query="?montor=mail"), 400, "no such parameter"),
            (worker.post(body, key="k" * 256), 400, "Idempotency-Key"),
            (worker.post(b" \n"), 400, "empty"),
            (worker.post(gzip.compress(body)), 400, "Content-Encoding: gzip"),
            (
                worker.post(gzip.compress(bytes(10_000_001), 1), content_encoding="gzip"),
                413,
                "bytes",
            ),
            (worker.post(lines(EVENTS)), 413, "100 records"),
            (worker.post(json.dumps(EVENTS)), 413, "100 records"),
        ]
        worker.ingest._answer_waiting()
    for answer, status, words in refusals:
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text
    assert project.total() == 0


def test_a_loop_that_cannot_keep_up_gives_429_and_never_stores_those_events(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.serve.api.events.WAIT_SECONDS", 0.1)
    monkeypatch.setattr("monitor.sources.http.inbox.MAX_WAITING_BYTES", 1_500)
    with working(tmp_path) as (project, worker):
        answers = [worker.post(lines(EVENTS[:10])) for _ in range(2)]
        worker.ingest._answer_waiting()
    assert [(a.status_code, a.headers["retry-after"]) for a in answers] == [(429, "1")] * 2
    assert ["waited" in answers[0].text, "faster" in answers[1].text] == [True, True]
    assert project.total() == 0


def test_an_outage_gives_503_and_the_refused_events_are_not_stored_later(tmp_path, monkeypatch):
    def away():
        raise DatabaseUnavailableError("database: connection refused")

    with working(tmp_path) as (project, worker):
        with monkeypatch.context() as outage:
            outage.setattr("monitor.engine.http_ingest._OUTAGE_SECONDS", 0)
            outage.setattr(worker.database, "write", away)
            interrupted = worker.start().post(lines(EVENTS[:10]))
            meanwhile = worker.post(lines(EVENTS[:10]))
        assert [a.status_code for a in (interrupted, meanwhile)] == [503, 503]
        assert (interrupted.json()["stored"], "retry-after" in meanwhile.headers) == (None, True)
        wait_for(lambda: worker.post(lines(EVENTS[:3])).status_code == 200)
    assert project.total() == 3


def test_panes_that_cannot_be_stored_keep_the_source_down_between_posts(tmp_path, monkeypatch):
    def refuse(*_):
        tries.append(worker.ingest.report.up)
        raise DatabaseRefusedError("permission denied for table panes")

    tries = []
    monkeypatch.setattr("monitor.engine.http_ingest._OUTAGE_SECONDS", 0)
    monkeypatch.setattr("monitor.engine.ingest_recovery._LONGEST_WAIT_SECONDS", 0.01)
    with working(tmp_path) as (project, worker):
        with monkeypatch.context() as revoked:
            revoked.setattr("monitor.store.panes.add", refuse)
            assert worker.start().post(lines(EVENTS[:10])).status_code == 503
            wait_for(lambda: len(tries) > 5, seconds=20)
            assert not any(tries[1:])
            assert worker.post(lines(EVENTS[:10])).json()["stored"] is False
        wait_for(lambda: worker.post(lines(EVENTS[:3])).status_code == 200)
    assert project.total() == 3


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        (Project, 'fields = { weight = "w" }\nweight_kind = "count"\nsegments = ["region"]'),
        (TaggedProject, f'multi_label = true\n{IDS}\nlabels = {{ join_for = "1d" }}'),
    ],
    ids=["weights", "multi-label"],
)
def test_the_trial_commit_of_a_start_leaves_nothing(tmp_path, kind, keys):
    project = kind(tmp_path, **SETTINGS, keys=keys)
    with ExitStack() as stack:
        Worker(project, stack)
    for table in ("panes", "counts", "id_runs", "writers"):
        assert not project.query(f"SELECT * FROM {table}")


def test_a_reload_refuses_nothing_and_a_stop_keeps_all_that_was_answered(tmp_path, caplog):
    def produce():
        answers = []
        with client_of(f"http://127.0.0.1:{port}") as client:
            try:
                while True:
                    answers.append(client.post("/api/v1/events", content=lines(EVENTS[:5])))
                    time.sleep(0.01)
            except httpx.TransportError:
                return answers

    caplog.set_level("INFO", "monitor")
    project, port = Project(tmp_path, **SETTINGS), free_port()
    project.config.write_text(project.config.read_text().replace(":0", f":{port}"))
    requests = SignalRequests()
    with ThreadPoolExecutor(3) as threads:
        daemon = threads.submit(run_forever, project.config, requests)
        try:
            wait_for(lambda: daemon.done() or ("monitoring" in caplog.text and is_listening(port)))
            producers = [threads.submit(produce) for _ in range(2)]
            requests.reload.set()
            wait_for(lambda: daemon.done() or "reloaded" in caplog.text)
            before = project.total()
            wait_for(lambda: project.total() > before)
        finally:
            requests.stop.set()
        daemon.result()
    answers = [answer for producer in producers for answer in producer.result()]
    assert project.total() == sum(answer.json().get("accepted", 0) for answer in answers)
    assert all("starting or stopping" in a.text for a in answers if a.status_code != 200)


def test_a_single_run_says_that_it_takes_no_posts(tmp_path, caplog):
    project = Project(tmp_path, **SETTINGS, tables='[[monitor.source]]\nkind="file"\npath="events"')
    project.append(EVENTS)
    project.run_once()
    assert "only the daemon takes posts" in caplog.text
    assert any(row["final"] for row in project.history())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"server_keys": ""}, "set write_token"),
        ({"source": f"{HTTP}\n{HTTP}"}, "two sources read http"),
        ({"source": f'{HTTP}\nstart = "latest"'}, "no backlog"),
        ({"tables": '[[monitor.labels.source]]\nkind = "http"'}, "/api/v1/labels"),
    ],
)
def test_a_source_that_could_not_work_is_refused(tmp_path, settings, message):
    with pytest.raises(UserError, match=message):
        load_config(Project(tmp_path, **SETTINGS | settings).config)


def test_scores_that_would_be_misread_are_refused_with_the_reason(tmp_path):
    winners = [event | {"label": event["truth"], "score": 0.97} for event in EVENTS]
    with working(tmp_path) as (project, worker):
        answer = worker.start().post(lines(winners))
    assert (answer.status_code, answer.json()["stored"], project.total()) == (503, False, 0)
    assert "score_class" in answer.json()["detail"]


def test_a_commit_that_is_merely_long_is_no_outage(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.engine.http_ingest._OUTAGE_SECONDS", 0)
    with working(tmp_path) as (_, worker):
        assert counts(*worker.together((lines(EVENTS),))) == (300, 0, 0)
