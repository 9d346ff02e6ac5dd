"""examples/model_reviewer.py, between the real server and a stand-in for a model's endpoint."""

import json
import runpy
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.serve.audited import (
    BUDGET,
    WRITE_TOKEN,
    audited_project,
    reviewing,
    stored_labels,
    truth,
)

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples/model_reviewer.py"))


def says(content):
    return 200, {"choices": [{"message": {"role": "assistant", "content": content}}]}


class StandIn(BaseHTTPRequestHandler):
    """Gives the server's `script` of answers, and after that reads the truth from the text."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], asked))
        event = {"fields": json.loads(asked["messages"][-1]["content"])}
        status, answer = self.server.script.pop(0) if self.server.script else says(truth(event))
        if status:  # Or it hangs up.
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with HTTPServer(("127.0.0.1", 0), StandIn) as server:
        server.requests, server.script = [], []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(audited):
    with reviewing(audited) as served:
        yield served


@pytest.fixture
def run(endpoint, monkeypatch):
    monkeypatch.setenv("PREVMON_WRITE_TOKEN", WRITE_TOKEN)
    monkeypatch.setenv("MODEL_API_KEY", "key")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setitem(EXAMPLE["call"].__globals__, "RETRY_SECONDS", (0, 0))
    url = f"http://127.0.0.1:{endpoint.server_port}/v1"
    return lambda served, *more: EXAMPLE["main"](
        ["--daemon", served.server.url, "--endpoint", url, "--model", "small", *more]
    )


def test_every_waiting_event_is_model_labelled_from_its_fields_alone(server, endpoint, run):
    events = server.api("audit")["events"]
    assert run(server, "--instructions", "Spam {sells}.") == 0
    assert stored_labels(server) == {event["id"]: (truth(event), "model:small") for event in events}
    path, authorization, asked = endpoint.requests[0]
    assert (path, authorization, asked["model"]) == ("/v1/chat/completions", "Bearer key", "small")
    assert "Spam {sells}." in asked["messages"][0]["content"]
    assert json.loads(asked["messages"][1]["content"]) == events[0]["fields"]
    assert (run(server), len(endpoint.requests)) == (0, BUDGET)


def test_an_unusable_answer_becomes_cannot_tell(server, endpoint, run):
    readings = {" **Spam.**": "spam", '<think>spam?</think>\n"ham"': "ham"}
    readings |= dict.fromkeys(("not spam", "ham or spam", "Cannot tell", "", None), "cannot tell")
    endpoint.script = [says(answer) for answer in readings]
    ids = [event["id"] for event in server.api("audit", limit=len(readings))["events"]]
    assert run(server, "--limit", str(len(ids))) == 0
    stored = {event_id: label for event_id, (label, _) in stored_labels(server).items()}
    assert stored == dict(zip(ids, readings.values(), strict=True))


def test_a_model_that_never_answers_usably_is_stopped(server, endpoint, run, capsys):
    endpoint.script = [says("As a language model")] * BUDGET
    assert run(server) == 1
    assert len(stored_labels(server)) == EXAMPLE["MAX_UNUSABLE"]
    assert "As a language model" in capsys.readouterr().err


def test_a_failure_of_the_endpoint_labels_nothing_and_the_next_run_goes_on(
    server, endpoint, run, capsys
):
    first = server.api("audit")["events"][0]
    retried = [(500, {})] * 3, [(None, None)] * 3
    for failures in (*retried, [(401, {})], [(200, {"error": "x"})], [(200, b"<html>")]):
        endpoint.script = list(failures)
        assert (run(server), endpoint.script, stored_labels(server)) == (1, [], {}), failures
        assert "still wait" in capsys.readouterr().err
    endpoint.script = [(429, {})]
    assert run(server, "--limit", "1") == 0
    assert stored_labels(server)[first["id"]][0] == truth(first)


def test_an_event_with_nothing_to_judge_is_not_guessed_at(tmp_path, endpoint, run, capsys):
    with reviewing(audited_project(tmp_path, change=lambda e: {**e, "text": None})) as server:
        assert (run(server), endpoint.requests) == (1, [])
    assert "labels.show" in capsys.readouterr().err


def test_there_is_no_default_endpoint(capsys):
    with pytest.raises(SystemExit):
        EXAMPLE["main"](["--model", "small"])
    assert "--daemon, --endpoint" in capsys.readouterr().err
