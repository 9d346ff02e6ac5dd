"""What keeps a monitor from being live, as the API and the metrics give it."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import UserError
from monitor.serve.condition.problems import Kind, Severity
from monitor.serve.condition.rhythm import Rhythm
from monitor.store import counts
from monitor.store.tables import monitors
from testkit.project import FILE_SOURCE, START, make_events
from tests.serve.served import serving
from tests.serve.streaming import (
    DAY,
    HOUR,
    NOW,
    SetClock,
    deliver,
    live_project,
    report_monitor,
    report_source,
)

ROOT = Path(__file__).parents[2]


def kinds(served):
    """The monitor's problems, once the metrics are seen to agree."""
    (monitor,) = served.api("monitors")["monitors"]
    found = [problem["kind"] for problem in monitor["problems"]]
    assert [sample.labels["kind"] for sample in served.samples("prevmon_problem")] == found
    assert served.samples("prevmon_live")[0].value == monitor["live"] == (not found)
    return found


def change_snapshot(served, **changes):
    (monitor,) = served.snapshots.current.monitors
    changed = [replace(monitor, **changes)]
    served.snapshots.current = replace(served.snapshots.current, monitors=changed)


def test_a_stray_reject_is_no_outage_but_a_run_of_them_is(tmp_path):
    project, clock = live_project(tmp_path), SetClock()
    with serving(project, clock) as served:
        clock.now += 10
        deliver(project, served, clock, ["not json"])
        assert kinds(served) == []
        with suppress(UserError):  # A single run says so too.
            deliver(project, served, clock, ["not json"] * 9)
        served.refresh()
        assert kinds(served) == ["all_refused"]
        clock.now += 10
        deliver(project, served, clock, make_events(400, 20, start=NOW, seed=2))
        assert "all_refused" not in kinds(served)


@pytest.mark.parametrize(
    ("window", "rule", "patience"),
    [
        ('size = "1d"', "", 2 * DAY),
        ('size = "1h"', '[[monitor.alert]]\nkind = "stale"\nfor = "3d"', 3 * DAY),
    ],
)
def test_a_stream_has_stopped_when_its_stale_rule_would_say_so(project, window, rule, patience):
    project.configure(window=window, tables=rule)
    clock = SetClock(START + DAY + HOUR)
    project.append(make_events(1500, DAY + HOUR))
    project.run_once(clock)
    with serving(project, clock) as served:
        clock.now += patience - HOUR
        assert kinds(served) == []
        clock.now += HOUR + 1
        assert kinds(served) == ["stopped"]


def test_long_windows_do_not_keep_a_silent_monitor_live(project):
    project.configure(window='size = "90d", step = "1d"')
    clock = SetClock(START + 30 * DAY)
    project.append(make_events(300, 3 * DAY))
    project.run_once(clock)
    with serving(project, clock) as served:
        assert kinds(served) == ["old_data"]
        clock.now += 3 * DAY
        assert kinds(served) == ["quiet"]


def test_a_long_window_does_not_keep_a_stopped_segment_live(project):
    project.configure(window='size = "90d", step = "1d"', keys='segments = ["region"]')
    clock = SetClock(START + 6 * DAY)
    project.append(make_events(100, DAY, regions=["gone"]) + make_events(300, 6 * DAY, seed=1))
    project.run_once(clock)
    with serving(project, clock) as served:
        for segment, expected in [("region=eu", []), ("region=gone", ["segment_stopped"])]:
            found = served.api("problems", monitor="mail", segment=segment)["problems"]
            assert [problem["kind"] for problem in found] == expected


def test_a_figure_from_before_a_pause_is_not_live_until_a_new_window_is_final(project):
    project.configure(window='size = "1d", lateness = "0s"')
    clock = SetClock(START + 30 * DAY + HOUR)
    project.append(make_events(200, DAY) + make_events(200, HOUR, start=clock.now - HOUR))
    project.run_once(clock)
    with serving(project, clock) as served:
        assert kinds(served) == ["catching_up"]
        clock.now += DAY
        deliver(project, served, clock, make_events(200, DAY, start=clock.now - DAY))
        assert kinds(served) == []


def test_a_short_patience_allows_the_usual_delay_of_events_and_estimates(project):
    project.configure(tables='[[monitor.alert]]\nkind = "stale"\nfor = "30s"')
    clock = SetClock(NOW + 60)
    project.append(make_events(600, HOUR))
    project.run_once(clock)
    with serving(project, clock) as served:
        change_snapshot(served, history_version=(0, NOW - 60))
        assert kinds(served) == []
        clock.now += 31
        assert kinds(served) == ["stopped"]


def test_a_source_that_falls_silent_beside_another_is_named_unless_it_is_an_archive(project):
    names = "main", "other", "archive"
    project.configure(source="\n".join(FILE_SOURCE.replace("*", name) for name in names))
    clock = SetClock()
    for name in names:
        project.append(make_events(100, HOUR), name)
    with serving(project, clock) as served:

        def flow(seconds, *sources):
            """Only the totals and the watermark move, which spares a run for each arrival."""
            clock.now += seconds
            with served.database.write() as connection:
                for name in sources:
                    one = {(counts.EVENT, ""): 1}
                    counts.add(connection, served.monitors[0].id, f"events/{name}", one, clock.now)
                connection.execute(monitors.update().values(watermark=clock.now))
            served.refresh()
            (monitor,) = served.api("monitors")["monitors"]
            return [each["source"] for each in monitor["problems"] if each["source"]]

        project.run_once(clock)
        assert not any(flow(10, "main", "other") for _ in range(12))
        assert flow(600, "main") == []
        assert flow(1, "main") == ["events/other"]
        assert flow(1, "other") == []


def test_a_restart_is_not_blamed_on_the_producer(live):
    with serving(live, SetClock(NOW + DAY)) as served:
        report_monitor(served, last_success=None)
        assert kinds(served) == ["catching_up"]
        report_source(served, up=False, error="no answer")
        assert kinds(served) == ["source_down", "stopped"]


def test_a_backfill_is_catching_up_for_as_long_as_its_evaluation_takes(live):
    with serving(live, SetClock(NOW + DAY)) as served:
        change_snapshot(served, history_version=(0, START))
        assert kinds(served) == ["stopped"]
        report_monitor(served, progress=0.4)
        assert kinds(served) == ["catching_up"]


def test_each_fault_of_the_daemon_or_the_stream_has_its_problem(live):
    with serving(live, SetClock()) as served:
        health, snapshot = served.health, served.snapshots.current
        (totals,) = snapshot.monitors[0].sources.values()
        lossy = replace(totals, last_gap=NOW)
        busy = Rhythm(NOW - 61, NOW - 61, arrivals=10, longest_pause=10)
        unestimated = [{**row, "prevalence": None} for row in snapshot.monitors[0].current]
        evaluated = {"history_version": (0, NOW + 301)}
        for expected, change, values in [
            ("stalled", served.report, {"stalled": "mail: evaluation is stuck"}),
            ("evaluation_failing", served.report, {"failing": "a monitor was replayed"}),
            ("clock_in_doubt", served.report, {"clock_doubt": "it jumped"}),
            ("reload_refused", served.report, {"reload_error": "a typo"}),
            ("starting", served.report, {"monitors": []}),
            ("starting", report_monitor, {"last_success": None}),
            ("no_progress", report_monitor, {"seconds_without_progress": 36}),
            ("label_source_down", report_source, {"label": "labels:x", "up": False, "error": "no"}),
            (None, report_source, {"label": "labels:x", "missing": "no file matches"}),
            (None, report_monitor, {"progress": 0.5, "evaluation_failures": 1}),
            ("quiet", change_snapshot, {"rhythm": busy}),
            ("watermark_held", change_snapshot, {"watermark": NOW - 400}),
            ("catching_up", change_snapshot, {"history_version": (0, START)}),
            ("watermark_ahead", change_snapshot, {"watermark": NOW + 301, **evaluated}),
            ("many_refused", change_snapshot, {"firing": [{"kind": "rejects"}]}),
            ("no_estimate", change_snapshot, {"current": unestimated}),
            ("events_lost", change_snapshot, {"sources": {"events/*": lossy}}),
        ]:
            served.health, served.snapshots.current = health, snapshot
            change(**values) if change == served.report else change(served, **values)
            assert kinds(served) == ([expected] if expected else []), values
        served.snapshots.current = replace(snapshot, waiting_since={"pager": NOW - 31})
        assert kinds(served) == ["notifications_stuck"]


def test_an_outage_of_the_database_is_not_blamed_on_the_producer(live):
    with serving(live, SetClock(NOW + DAY)) as served:
        served.report(database_up=False)
        assert kinds(served) == ["database_away"]


@given(st.lists(st.integers(1, 2000), min_size=1, max_size=40), st.integers(0, 3 * DAY))
def test_no_pause_is_unusual_that_was_seen_and_a_backfill_teaches_none(pauses, lag):
    rhythm, now, patience = Rhythm().after(NOW, NOW - lag, 600), NOW, 600
    for pause in pauses:
        now += pause
        rhythm = rhythm.after(now, now - lag, patience)
    usual = [pause for pause in pauses if pause <= patience]
    assert not any(map(rhythm.is_unusual, usual))
    assert rhythm.is_unusual(6 * patience) == (lag <= patience and len(usual) >= 10)
    assert not rhythm.gaining
    assert rhythm.after(now + 10, now - lag + HOUR, patience).gaining


def test_the_manual_lists_every_kind_in_order_and_names_rules_that_exist():
    manual = (ROOT / "docs/status-page.md").read_text()
    table = manual[manual.index("| Badge | `kind` |") :].partition("\n\n")[0]
    assert re.findall(r"^\| ([\w ]+) \| `(\w+)`", table, re.M)[1:] == [
        (kind.label, kind.key) for kind in Kind
    ]
    severities = [kind.severity for kind in Kind]
    assert severities == sorted(severities, key=list(Severity).index)
    rules = (ROOT / "deploy/prometheus/prevmon.rules.yml").read_text()
    assert set(re.findall(r"Prevmon\w+", table)) <= set(re.findall(r"alert: (\w+)", rules))
