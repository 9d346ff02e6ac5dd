"""`GET /segments` and `GET /series`."""

import pytest

from monitor.reports import segments as report
from monitor.store import estimates, history, segments
from monitor.times import format_time
from testkit.project import START, Project, make_events
from testkit.stored_history import TOO_FEW, store_history
from tests.serve.served import recorded_statements, serving

STEP = 300
SERIES = {"monitor": "mail", "quantifier": "auto", "class_": "spam"}


def end(number):
    return START + STEP * number


def windows(first, last, rate):
    return {end(number): rate for number in range(first, last + 1)}


def by_name(served, **parameters):
    return {
        row["segment"]: row for row in served.api("segments", **SERIES, **parameters)["segments"]
    }


def test_each_segment_has_its_last_estimate_and_its_state_on_every_database(tmp_path, database_url):
    with serving(Project(tmp_path, database_url)) as served:
        (monitor,) = served.monitors
        stored = {
            "all": windows(1, 200, 0.05),
            "r=stopped": windows(1, 49, 0.2) | windows(50, 50, 0.3) | windows(51, 51, None),
            "r=trickle": windows(1, 9, 0.4) | windows(10, 200, None),
            "r=tiny": windows(150, 200, None),
            "r=pruned": windows(1, 3, 0.5),
            **{f"s={n}": windows(100 + n, 100 + n, n / 100) for n in range(60)},
        }
        store_history(monitor, stored)
        with served.database.write() as connection:
            ids = segments.note_panes(connection, monitor.id, {"r=new": end(200), "r=pruned": 0})
            estimates.prune(connection, [ids["r=pruned"]], end(4))
        rows = by_name(served)
        expected = {
            "all": ("current", 0.05, 200, 200),
            "r=new": ("starting", None, None, None),
            "r=pruned": ("stopped", None, None, None),
            "r=stopped": ("stopped", 0.3, 50, 51),
            "r=tiny": ("no_estimate", None, 200, 200),
            "r=trickle": ("no_estimate", 0.4, 9, 200),
            **{f"s={n}": ("stopped", n / 100, 100 + n, 100 + n) for n in range(60)},
        }
        assert list(rows) == sorted(expected)
        for name, (state, rate, *numbers) in expected.items():
            columns = "state", "prevalence", "window_end", "last_window_end", "searched_since"
            times = [number and format_time(end(number)) for number in numbers]
            assert [rows[name][column] for column in columns] == [state, rate, *times, None], name
        assert rows["r=trickle"]["last_window_note"] == TOO_FEW
        assert rows["r=pruned"]["last_events_by"] == format_time(end(2))

        thinned = served.api("series", **SERIES, segment="r=stopped", buckets=2)
        assert [row["prevalence"] for row in thinned["rows"]] == [0.2, 0.2, 0.3, None]
        gap = {"kind": "gap", "first": format_time(end(51)), "last": format_time(end(200))}
        assert gap in thinned["stretches"]


def test_a_search_that_is_cut_short_says_so_and_one_segment_alone_goes_further(
    project, monkeypatch
):
    monkeypatch.setattr(report, "SEARCH_STEPS", 300)
    trickle = windows(1, 1, 0.4) | windows(2, 200, None)
    with serving(project) as served:
        stored = {"all": windows(1, 200, 0.1), **dict.fromkeys(["r=a", "r=b", "r=c"], trickle)}
        store_history(served.monitors[0], stored)
        row = by_name(served)["r=a"]
        assert (row["prevalence"], row["searched_since"]) == (None, format_time(end(101)))
        row = by_name(served, segment="r=a")["r=a"]
        assert (row["prevalence"], row["searched_since"]) == (0.4, None)


def test_the_work_for_stopped_and_small_segments_does_not_grow_with_history(project, monkeypatch):
    monkeypatch.setattr(report, "SEARCH_STEPS", 40)
    steps, costs = [], []
    listed = segments.listed

    def counting(connection, monitor_id):
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 10)
        return listed(connection, monitor_id)

    with serving(project) as served:
        for first, last in ((1, 100), (101, 1000)):
            stored = {
                "all": windows(first, last, 0.1),
                "r=stopped": windows(first, last - 50, 0.3),
                "r=tiny": windows(first, last, None),
            }
            store_history(served.monitors[0], stored)
            with monkeypatch.context() as patched:
                patched.setattr(segments, "listed", counting)
                steps.clear()
                assert by_name(served)["r=stopped"]["prevalence"] == 0.3
                costs.append(len(steps))
    assert 0 < costs[1] <= 1.2 * costs[0]


@pytest.mark.parametrize("kind", ["eventful", "tagged"])
def test_current_segments_have_the_rows_of_current_and_pages_lose_none(kind, request):
    with serving(request.getfixturevalue(kind)) as served:
        rows = served.api("segments")["segments"]
        now = [row for row in rows if row["state"] in ("current", "no_estimate")]
        trimmed = [{name: row[name] for name in history.COLUMNS} for row in now]
        assert trimmed == served.api("current")["rows"] != []
        paged, page = [], {"next": None}
        while not paged or page["next"]:
            page = served.api("segments", limit=1, **({"cursor": page["next"]} if paged else {}))
            paged += page["segments"]
        assert paged == rows

        last = now[-1]
        series = {name: last[name] for name in ("monitor", "segment", "quantifier", "class")}
        assert served.api("segments", **series)["segments"] == [last]
        drawn = served.api("series", **series)["rows"]
        assert drawn == [r | {"gap_before": False} for r in served.api("history", **series)["rows"]]


def test_before_any_window_is_final_the_nearest_stands_in(project):
    with serving(project) as served:
        assert served.api("segments")["segments"] == served.api("series", **SERIES)["rows"] == []
        project.append(make_events(200, 100))
        project.run_once()
        row = by_name(served)["all"]
        assert (row["state"], row["final"], row["events"]) == ("current", False, 200)


def test_a_series_is_read_again_unless_the_request_accepts_an_earlier_one(served):
    def is_read(**parameters):
        with recorded_statements() as statements:
            assert served.api("series", **SERIES, **parameters)["rows"]
        return bool(statements)

    assert [is_read(), is_read(), is_read(max_age=600), is_read(max_age=600)] == [1, 1, 1, 0]


def test_alerts_are_stretches_of_their_own_segment_within_the_range(served):
    def alerts(**parameters):
        stretches = served.api("series", **SERIES, **parameters)["stretches"]
        return [(each["first"], each["last"]) for each in stretches if each["kind"] == "alert"]

    fired = min(alert["fired_at"] for alert in served.api("alerts", segment="all")["alerts"])
    assert alerts()[0][0] == fired
    assert alerts(since=format_time(end(20)), until=format_time(end(21))) == [
        (format_time(end(20)), format_time(end(21)))
    ]
    assert alerts(until=format_time(end(10))) == alerts(since="2031-01-01") == []
    assert alerts(segment="region=quiet") == []


def test_an_alert_about_one_label_is_not_marked_on_another(tagged):
    with serving(tagged) as served:
        config, marked = served.monitors[0].config, set()
        for name in config.classes:
            series = served.api("series", **SERIES | {"monitor": config.name, "class_": name})
            marked |= {name for each in series["stretches"] if each["kind"] == "alert"}
        alerted = {alert["class"] for alert in served.api("alerts", segment="all")["alerts"]}
        assert set() < marked == alerted < set(config.classes)
