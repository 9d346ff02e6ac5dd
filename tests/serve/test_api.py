import base64

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from monitor.serve.api import models
from monitor.serve.api.segments import Segments
from monitor.serve.api.series import Series
from monitor.store import rejects
from monitor.store.database import DatabaseUnavailableError
from monitor.store.history import VIEW_COLUMNS
from testkit.project import make_events
from tests.serve.served import NOTE, eventful_project, serving


def every_page(served, **parameters):
    page = served.api("history", **parameters)
    rows = page["rows"]
    while page["next"]:
        assert len(page["rows"]) == parameters["limit"]
        page = served.api("history", cursor=page["next"], **parameters)
        assert page["rows"]
        rows += page["rows"]
    return rows


def as_in_the_view(rows):
    return [{column: row[column] for column in VIEW_COLUMNS} for row in rows]


def test_pages_add_up_to_the_view_on_every_database(tmp_path, database_url):
    project = eventful_project(tmp_path, database_url, regions=("eu", "EU", "é'\"%"))
    view = project.history()
    with serving(project) as served:
        for limit in (37, len(view), 5000):
            assert as_in_the_view(every_page(served, limit=limit)) == view
        narrow = {"segment": "region=EU", "quantifier": "cc", "class": "spam", "final": True}
        since, until = "2026-01-01T01:00:00Z", "2026-01-01T02:00:00Z"
        rows = every_page(served, limit=3, since=since, until=until, every="10m", **narrow)
        assert len(rows) == 7
        assert as_in_the_view(rows) == [
            row
            for row in view
            if narrow.items() <= row.items()
            and since <= row["window_end"] <= until
            and row["window_end"].endswith("0:00Z")
        ]
        end = served.api("monitors")["monitors"][0]["final_window_end"]
        assert served.api("current")["rows"] == served.api("history", since=end, until=end)["rows"]
        assert served.api("scores", monitor="mail")["window_end"] == end
        assert served.api("alerts")["alerts"]
        (monitor,) = served.snapshots.current.monitors
        at = monitor.sources["events/*"].last_reject
        with served.database.read() as connection:
            ours = connection, monitor.registered.id, "events/*"
            assert [rejects.count_after(*ours, time) for time in (0, at)] == [2, 0]


def test_answers_are_what_the_openapi_description_promises(served):
    described = served.client.get("/openapi.json").json()
    answers = {
        "monitors": models.Status,
        "current": models.Rows,
        "history": models.HistoryPage,
        "alerts": models.Alerts,
        "rules": models.Rules,
        "problems": models.MonitorProblems,
        "scores": models.Scores,
        "segments": Segments,
        "series": Series,
    }
    assert set(described["paths"]) >= {
        f"/api/v1/{name}" for name in (*answers, "audit", "labels", "events")
    }
    for name, model in answers.items():
        promised = described["paths"][f"/api/v1/{name}"]["get"]["responses"]["200"]
        assert promised["content"]["application/json"]["schema"]["$ref"].endswith(model.__name__)
        mail = {"monitor": "mail"}
        series = {**mail, "quantifier": "auto", "class": "spam"}
        answer = served.api(
            name, **{"scores": mail, "problems": mail, "series": series}.get(name, {})
        )
        assert model.model_validate(answer).model_dump(mode="json", by_alias=True) == answer


def test_rows_say_what_they_rest_on(every_basis):
    with serving(every_basis) as served:
        answer = served.api("current", class_="spam")
        (old,) = served.api("history", quantifier="auto", limit=1)["rows"]
    assert models.Rows.model_validate(answer).model_dump(mode="json", by_alias=True) == answer
    assert [(r["basis"], r["volume"] / r["events"], r["note"]) for r in answer["rows"]] == [
        *[("hedged", 1, NOTE), (None, 1, None)],
        *[("labels", 2.5, None), (None, 2.5, None)],
        *[("label_shift", 1, None), (None, 1, None)],
    ]
    assert old["prevalence"] > 0 and (old["basis"], old["volume"]) == (None, None)


def test_a_window_without_an_estimate_says_why(served):
    rows = served.api("history", segment="region=quiet")["rows"]
    assert {(row["events"], row["prevalence"], row["fit_failed"]) for row in rows} == {
        (5, None, None)
    }
    assert all("min_events" in row["note"] for row in rows)


def test_alerts_come_newest_first_and_say_when_some_are_left_out(served):
    alerts = served.api("alerts")["alerts"]
    times = [alert["fired_at"] for alert in alerts]
    assert times == sorted(times, reverse=True)
    assert {alert["kind"] for alert in served.api("alerts", firing=True)["alerts"]} == {"misfit"}
    assert served.api("alerts", limit=1) == {"alerts": alerts[:1], "truncated": True}
    assert not served.api("alerts", until="2026-01-01T00:30:00Z")["alerts"]


def test_scores_follow_the_mixture_only_while_the_fit_is_sound(served):
    def distance(**window):
        scores = served.api("scores", monitor="mail", **window)
        assert np.sum(scores["by_class"]) == pytest.approx(1)
        return np.abs(np.sum(scores["by_class"], axis=0) - scores["observed"]).sum() / 2

    assert distance(window_end="2026-01-01T01:30:00Z") < 0.1
    assert distance() > 0.3
    for missing in ("segment=region%3Dquiet", "window_end=2020-01-01"):
        assert served.client.get(f"/api/v1/scores?monitor=mail&{missing}").status_code == 404


def test_scores_of_a_window_with_two_models_name_the_one_shown(project):
    header, *rows = (project.folder / "reference.csv").read_text().split()
    parts = [f"{row},{'v1' if number % 4 < 2 else 'v2'}" for number, row in enumerate(rows)]
    (project.folder / "reference.csv").write_text("\n".join([f"{header},region", *parts]))
    project.configure(keys='reference_by = "region"')
    project.append(make_events(900, 900, regions=("v1", "v2", "v2")))
    project.run_once()
    with serving(project) as served:
        assert served.api("scores", monitor="mail")["part"] == "v2"


def test_bad_requests_say_what_is_wrong(served):
    forged = base64.urlsafe_b64encode(b'["mail","all",99999999999999999999,"cc","ham"]').decode()
    for query, words in {
        "history?monitor=mial": "Did you mean 'mail'",
        "history?segment=eu": "Did you mean 'region=eu'",
        "history?quantifier=emq": "'auto', 'cc'",
        "history?class=eggs": "'ham', 'spam'",
        "history?segmnet=all": "segmnet: no such parameter",
        "history?class=ham&class=spam": "more than once",
        "history?since=yesterday": "is not a time",
        "history?since=1d&until=2d": "later than",
        "history?every=5": "is not a duration",
        "history?limit=0": "limit",
        "history?limit=20001": "20000",
        "history?cursor=abc": "previous page",
        f"history?cursor={forged}": "previous page",
        "history?segment=%00": "NUL",
        "alerts?monitor=other": "'mail'",
        "current?class=eggs": "'ham', 'spam'",
        "scores": "monitor",
    }.items():
        response = served.client.get(f"/api/v1/{query}")
        assert response.status_code == 400, query
        assert words in response.json()["detail"]


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    path=st.sampled_from(["history", "alerts", "current", "scores"]),
    name=st.sampled_from(
        ["segment", "quantifier", "class", "since", "until", "every", "cursor", "window_end"]
    ),
    value=st.text(max_size=30) | st.sampled_from(["0001-01-01", "9999-12-31T23:59-23:00", "0s"]),
)
def test_no_parameter_causes_a_server_error(served, path, name, value):
    response = served.client.get(f"/api/v1/{path}", params={"monitor": "mail", name: value})
    assert response.status_code in (200, 400, 404)


def test_while_the_database_is_away_only_its_queries_fail(served, monkeypatch):
    def away():
        raise DatabaseUnavailableError("database x: away")

    monkeypatch.setattr(served.database, "read", away)
    assert served.client.get("/api/v1/history").status_code == 503
    assert served.api("current")["rows"]
    assert served.api("monitors")["monitors"][0]["sources"][0]["events"] == 9005
