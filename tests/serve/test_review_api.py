"""GET /api/v1/audit and POST /api/v1/labels."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.serve.api.review import MAX_BODY_BYTES, MAX_LABELS
from monitor.serve.snapshot import Snapshot
from tests.serve.audited import (
    BUDGET,
    audited_project,
    reviewing,
    stored_labels,
    truth,
)

NOBODY = {"Authorization": ""}
READER = {"Authorization": "Bearer read"}


@pytest.fixture
def server(audited):
    with reviewing(audited, token="read") as served:
        yield served


def waiting(server, **parameters):
    return [event["id"] for event in server.api("audit", **parameters)["events"]]


def post(server, body, status=200, **parameters):
    content = body if isinstance(body, str | bytes) else json.dumps(body)
    answer = server.client.post("/api/v1/labels", content=content, params=parameters)
    assert answer.status_code == status, answer.text
    return {key: value for key, value in answer.json().items() if value and key != "monitor"}


def test_waiting_events_have_their_fields_and_link_and_no_score(server):
    answer = server.client.get("/api/v1/audit")
    audit, first = answer.json(), answer.json()["events"][0]
    assert (audit["monitor"], audit["classes"], audit["quantifier"]) == (
        "mail",
        ["ham", "spam"],
        "auto",
    )
    assert audit["progress"] == {"waiting": BUDGET, "labelled": 0, "cannot_tell": 0}
    assert set(first) == {"id", "time", "probability", "fields", "link"}
    assert first["link"] == f"https://admin.example/items/{first['id']}"
    assert truth(first) in audit["classes"]
    assert 0 < first["probability"] <= 1
    assert server.api("audit", holder="kim")["events"][0] == {**first, "probability": None}
    assert answer.headers["Cache-Control"] == "no-store"


def test_only_the_write_token_reads_fields_and_links(audited):
    for keys, headers in (({"token": "read"}, READER), ({}, NOBODY)):
        with reviewing(audited, **keys) as server:
            answer = server.client.get("/api/v1/audit", headers=headers)
            assert len(answer.json()["events"]) == BUDGET
            assert "write_token" in answer.json()["withheld"]
            assert "This is" not in answer.text
            assert "admin.example" not in answer.text


def test_holders_get_different_events_and_a_plain_get_holds_none(server):
    every = waiting(server)
    assert waiting(server) == every
    assert waiting(server, holder="kim", limit=5) == every[:5]
    assert waiting(server, holder="lee", limit=5) == every[5:10]
    assert waiting(server, holder="kim", limit=5) == every[:5]


def test_holding_and_posting_need_the_write_token(server):
    row = {"id": waiting(server)[0], "label": "spam"}
    for headers, status in ((NOBODY, 401), (READER, 403)):
        assert server.client.get("/api/v1/audit?holder=x", headers=headers).status_code == status
        assert server.client.post("/api/v1/labels", json=row, headers=headers).status_code == status
    assert server.client.get("/api/v1/audit", headers=NOBODY).status_code == 401
    assert len(waiting(server, holder="kim")) == BUDGET


def test_every_form_of_body_and_of_label_counts_once(server):
    a, b, c, d, e = waiting(server, limit=5)
    lines = f'{{"id": "{d}", "label": 0}}\n{{"ID": " {e} ", "Label": true}}\n'
    forms = [[{"id": a, "label": "spam"}], {"id": b, "label": " HAM "}]
    forms += [{"labels": [{"id": c, "label": 1.0}]}, lines]
    assert [post(server, form) for form in forms] == [{"new": n} for n in (1, 1, 1, 2)]
    assert [post(server, form) for form in forms] == [{"unchanged": n} for n in (1, 1, 1, 2)]
    named = zip((a, b, c, d, e), ("spam", "ham", "spam", "ham", "spam"), strict=True)
    assert post(server, [{"id": id_, "label": label} for id_, label in named]) == {"unchanged": 5}
    assert server.api("audit")["progress"]["waiting"] == BUDGET - 5


def test_reviewers_at_once_never_share_an_event_on_any_database(tmp_path, database_url):
    def review(name):
        answered = []
        while ids := waiting(server, holder=name, limit=2):
            assert post(server, [{"id": each, "label": "ham"} for each in ids]) == {"new": len(ids)}
            answered += ids
        return answered

    with (
        reviewing(audited_project(tmp_path, database=database_url)) as server,
        ThreadPoolExecutor(3) as reviewers,
    ):
        assert sum(map(len, reviewers.map(review, ["kim", "Kim", "lee"]))) == BUDGET
        progress = server.api("audit")["progress"]
    assert progress == {"waiting": 0, "labelled": BUDGET, "cannot_tell": 0}


def test_ids_may_be_numbers_of_any_length(tmp_path):
    def numbered(event):
        return {**event, "id": 10**18 + int(event["id"].replace("-", ""))}

    with reviewing(audited_project(tmp_path, change=numbered)) as server:
        rows = [{"id": int(event_id), "label": "ham"} for event_id in waiting(server)]
        assert post(server, rows) == {"new": BUDGET}


def test_corrections_cannot_tell_withdrawals_and_blanks(server):
    a, b, c = waiting(server, limit=3)
    post(server, [{"id": a, "label": "ham"}, {"id": b, "label": "Cannot tell"}])
    post(server, {"id": c, "cannot_tell": True})
    assert post(server, {"id": a, "label": "spam"}) == {"corrected": 1}
    assert post(server, [{"id": a, "label": None}, {"id": a, "label": ""}]) == {"blank": 2}
    progress = {"waiting": BUDGET - 3, "labelled": 1, "cannot_tell": 2}
    assert server.api("audit")["progress"] == progress
    undone = [{"id": a, "label": "withdraw"}, {"id": b, "withdraw": True}]
    assert post(server, undone) == {"withdrawn": 2}
    assert waiting(server, limit=2) == [a, b]


def test_a_post_that_arrives_late_does_not_undo_a_later_one(server):
    (a,) = waiting(server, limit=1)
    first = {"id": a, "label": "ham", "labelled_at": "2026-01-02T00:00:00.001Z"}
    post(server, first)
    post(server, {"id": a, "withdraw": True, "labeled_at": 1_767_312_000.002})
    assert post(server, first) == {"outdated": 1}
    assert waiting(server, limit=1) == [a]


def test_each_bad_row_is_reported_and_its_neighbours_count(server):
    first, last, a = waiting(server, limit=3)
    bad = [
        ({"id": a, "label": "spma"}, "'spma' is no class"),
        ({"id": a, "label": ["spam"]}, "is no class"),
        ({"id": a, "lable": "spam"}, "no key 'label'"),
        ({"label": "spam"}, "no key 'id'"),
        ({"id": True, "label": "spam"}, "a text or a number"),
        ({"id": "x" * 201, "label": "spam"}, "limit of 200"),
        ({"id": "a\0", "label": "spam"}, "NUL"),
        ({"id": "\ud800", "label": "\ud800", "\ud800": 1}, "not UTF-8"),
        ({"id": "never drawn", "label": "spam"}, "join_for"),
        ({"id": a, "label": "spam", "reviewer": "r" * 101}, "limit of 100"),
        ({"id": a, "label": "spam", "probability": 0}, "above 0"),
        ({"id": a, "label": "spam", "probability": "half"}, "above 0"),
        ({"id": a, "label": "spam", "labelled_at": "noon"}, "write it as"),
        ({"id": a, "label": "spam", "labelled_at": "2999-01-01"}, "ahead of the daemon's clock"),
        ({"id": a, "label": "spam", "cannot_tell": True}, "only one of"),
        ({"id": a, "withdraw": "false"}, "true or false"),
        ({"id": a, "label": "spam", "monitor": "other"}, "for monitor 'other'"),
        (7, "must be an object"),
    ]
    rows = [{"id": first, "label": "ham"}, *(row for row, _ in bad), {"id": last, "label": "ham"}]
    receipt = post(server, "\n".join([*map(json.dumps, rows), "{broken"]), monitor="mail")
    assert (receipt["new"], receipt["refused"]) == (2, len(bad) + 1)
    expected = {number: words for number, (_, words) in enumerate(bad, 2)}
    expected[len(rows) + 1] = "not JSON"
    for problem, (number, words) in zip(receipt["problems"], expected.items(), strict=True):
        assert (problem["row"], words in problem["detail"]) == (number, True), problem
    assert "lable" in receipt["ignored_keys"]
    assert waiting(server, limit=1) == [a]


def test_a_post_that_stores_nothing_or_is_too_large_fails(server):
    assert "is no class" in post(server, {"id": "a", "label": "x"}, 400)["detail"]
    assert "empty" in post(server, "", 400)["detail"]
    assert post(server, []) == {}
    assert "10,000 rows" in post(server, [{}] * (MAX_LABELS + 1), 413)["detail"]
    assert "4,000,000 bytes" in post(server, " " * (MAX_BODY_BYTES + 1), 413)["detail"]


def test_a_bad_parameter_is_refused(server):
    for query in ("limt=1", "limit=1001", "limit=1&limit=2", "holder=%00", "monitor=x"):
        assert server.client.get(f"/api/v1/audit?{query}").status_code == 400, query


def test_the_reviewer_comes_from_the_row_the_object_or_the_address(server):
    a, b, c, d = ({"id": event_id, "label": "ham"} for event_id in waiting(server, limit=4))
    post(server, [{**a, "reviewer": None}, {**b, "reviewer": "kim"}], reviewer="model:one")
    post(server, {"reviewer": "model:two", "labels": [c, {**d, "reviewer": "lee"}]})
    assert sorted(name for _, name in stored_labels(server).values()) == [
        "kim",
        "lee",
        "model:one",
        "model:two",
    ]


def test_with_join_for_any_event_takes_a_label_even_before_it_comes(tmp_path):
    with reviewing(audited_project(tmp_path, 'join_for = "36000d"')) as server:
        undrawn = {f"0-1767225600-{n}" for n in range(BUDGET + 1)} - set(waiting(server))
        rows = [
            {"id": name, "label": "ham", "probability": 0.5} for name in (min(undrawn), "later")
        ]
        assert post(server, rows) == {"new": 1, "unmatched": 1}


def test_the_monitor_may_be_left_out_only_where_one_fits(audited):
    text = audited.config.read_text()
    second = text[text.index("[[monitor]]") :].replace('"mail"', '"chat"')
    audited.config.write_text(text + second.partition("[monitor.labels]")[0])
    with reviewing(audited) as server:
        row = {"id": waiting(server)[0], "label": "ham"}
        assert post(server, row) == {"new": 1}
    audited.config.write_text(text + second)
    with reviewing(audited) as server:
        assert server.client.get("/api/v1/audit").json()["monitors"] == ["mail", "chat"]
        assert "?monitor=NAME" in post(server, row, 400)["detail"]
        for body in ({**row, "monitor": "mail"}, {"monitor": "mail", "labels": [row]}):
            assert post(server, body) == {"unchanged": 1}


def test_a_monitor_without_ids_has_nothing_waiting_and_takes_no_label(eventful):
    with reviewing(eventful) as server:
        assert (server.api("audit")["budget"], waiting(server)) == (None, [])
        assert "fields = { id" in post(server, {"id": "a", "label": "ham"}, 400)["detail"]


def test_a_daemon_that_is_starting_asks_for_patience(server):
    server.snapshots.current = Snapshot()
    assert "starting" in post(server, {"id": "a", "label": "ham"}, 503, monitor="mail")["detail"]


def test_a_row_with_its_own_time_and_scores_needs_no_join(server):
    own = {"id": "elsewhere", "label": "spam", "ts": "2026-01-01T00:01:00Z", "score": [0.2, 0.8]}
    receipt = post(server, [own | {"id": "no score", "score": None}, own])
    assert (receipt["new"], receipt["refused"], "ignored_keys" in receipt) == (1, 1, False)
