import shutil
import subprocess
from dataclasses import replace

import pytest

from monitor.serve.metrics import render_counts, render_windows
from monitor.store import outbox
from monitor.store.database import DatabaseUnavailableError
from testkit.project import START, make_events
from tests.serve.served import recorded_statements, samples, serving

SEGMENTED = 'segments = ["region"]'


def segments_of(served, name="prevmon_window_events"):
    return {sample.labels["segment"] for sample in served.samples(name)}


def test_metrics_equal_the_newest_final_window_of_history(served, eventful):
    final = [row for row in eventful.history() if row["final"]]
    end = max(row["window_end"] for row in final)
    assert end < max(row["window_end"] for row in eventful.history())
    series = ("monitor", "segment", "quantifier", "class")
    for name, column, labels in [
        ("prevmon_prevalence_ratio", "prevalence", series),
        ("prevmon_prevalence_lower_ratio", "lower", series),
        ("prevmon_prevalence_upper_ratio", "upper", series),
        ("prevmon_naive_ratio", "naive", ("monitor", "segment", "class")),
        ("prevmon_window_events", "events", series[:2]),
        ("prevmon_fit_pvalue", "fit_pvalue", series[:2]),
    ]:
        expected = {
            (frozenset((label, row[label]) for label in labels), row[column])
            for row in final
            if row["window_end"] == end
        }
        shown = [(frozenset(s.labels.items()), s.value) for s in served.samples(name)]
        assert set(shown) == expected
        assert len(shown) == len(expected)


def test_one_basis_of_three_holds_and_a_count_has_none(every_basis):
    with serving(every_basis) as served:
        bases, notes, volumes, events = (
            {tuple(s.labels[key] for key in keys): s.value for s in served.samples(name)}
            for name, *keys in [
                ("prevmon_estimate_basis", "segment", "quantifier", "basis"),
                ("prevmon_estimate_has_note", "segment", "quantifier"),
                ("prevmon_window_volume", "segment"),
                ("prevmon_window_events", "segment"),
            ]
        )
    holding = {"all": "hedged", "region=eu": "labels", "region=us": "label_shift"}
    assert bases == {
        (segment, "auto", basis): basis == holds
        for segment, holds in holding.items()
        for basis in holding.values()
    }
    assert len(notes) == 6 and [key for key in notes if notes[key]] == [("all", "auto")]
    assert volumes == events | {("region=eu",): 2.5 * events["region=eu",]}


def test_a_row_of_the_first_release_has_an_estimate_but_no_basis_or_volume(served):
    (monitor,) = served.snapshots.current.monitors
    old = replace(monitor, current=[{**monitor.current[0], "basis": None, "volume": None}])
    text = render_windows([old]).decode()
    assert samples(text, "prevmon_prevalence_ratio")
    assert "basis" not in text and "volume" not in text


def test_counters_and_alerts_are_right_at_once_after_a_restart(served):
    assert [sample.value for sample in served.samples("prevmon_events_total")] == [9005]
    rejects = served.samples("prevmon_events_rejected_total")
    assert {s.labels["reason"]: s.value for s in rejects if s.value} == {
        "malformed": 1,
        "bad_score": 1,
    }
    alerts = served.samples("prevmon_alert_firing")
    assert {s.labels["kind"]: s.value for s in alerts if s.labels["segment"] == "all"} == {
        "misfit": 1,
        "threshold": 0,
    }


def test_a_failed_fit_has_a_flag_and_a_size(served):
    assert {sample.value for sample in served.samples("prevmon_fit_failed")} == {1}
    assert all(sample.value > 0.1 for sample in served.samples("prevmon_misfit_ratio"))


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool")
def test_promtool_is_silent(served):
    text = served.client.get("/metrics").content
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, b"", b"")


def test_one_none_value_or_a_lone_surrogate_in_a_label_fails_no_scrape(served):
    (monitor,) = served.snapshots.current.monitors
    name = 'region=\ud800"\\\n'
    odd = replace(
        monitor,
        current=[{**monitor.current[0], "segment": name, "lower": None, "upper": float("nan")}],
        firing=[{**monitor.firing[0], "class": None}],
    )
    text = (render_windows([odd]) + render_counts([odd], {})).decode()
    (estimate,) = samples(text, "prevmon_prevalence_ratio")
    assert estimate.labels["segment"] == 'region=\\ud800"\\\n'
    assert "lower_ratio" not in text
    assert "upper_ratio" not in text
    assert any(sample.value for sample in samples(text, "prevmon_alert_firing"))


def test_an_unset_gauge_is_absent_and_does_not_read_0(project):
    with serving(project) as served:
        assert "_ratio" not in served.client.get("/metrics").text
        assert not served.samples("prevmon_window_events")
        project.append(make_events(8, 900))
        project.run_once()
        served.refresh()
        assert served.samples("prevmon_window_events")[0].value == 6
        assert not served.samples("prevmon_prevalence_ratio")
        assert not served.samples("prevmon_fit_failed")
        assert not served.samples("prevmon_estimate_basis")


def test_a_segment_that_has_gone_leaves_the_metrics(project):
    project.configure(keys=SEGMENTED)
    project.append(make_events(600, 900))
    project.run_once()
    with serving(project) as served:
        assert segments_of(served) == {"all", "region=eu", "region=us"}
        project.append(make_events(600, 1800, start=START + 900, regions=["us"]))
        project.run_once()
        served.refresh()
        assert segments_of(served) == {"all", "region=us"}
        assert "region=eu" not in served.client.get("/metrics").text


def test_100_000_distinct_values_do_not_all_enter(project):
    project.configure(keys=f"{SEGMENTED}\nmax_segments = 20")
    project.append(
        f'{{"ts": {START + 299}, "score": 0.3, "region": "r{n}"}}' for n in range(100_000)
    )
    project.append(make_events(100, 1, start=START + 300))
    project.run_once()
    with serving(project) as served:
        segments = segments_of(served)
    assert "region:overflow" in segments
    assert len(segments) <= 22


def test_a_late_event_amends_the_window_in_the_metrics(project):
    project.append(make_events(900, 900))
    project.run_once()
    with serving(project) as served:
        project.append(make_events(7, 60, seed=3))
        project.run_once()
        served.refresh()
        assert served.samples("prevmon_window_events")[0].value == 607


def test_a_scrape_touches_no_database(served):
    with recorded_statements() as statements:
        assert served.samples("prevmon_prevalence_ratio")
        assert not statements
        served.refresh()
    assert statements
    assert not any("estimates" in statement for statement in statements)


def test_a_refresh_that_finds_nothing_new_keeps_the_snapshot(served):
    before = served.snapshots.current
    served.refresh()
    assert served.snapshots.current is before


def test_a_failed_refresh_keeps_the_old_snapshot(served, monkeypatch):
    def away(*_):
        raise DatabaseUnavailableError("away")

    monkeypatch.setattr(outbox, "waiting", away)
    with pytest.raises(DatabaseUnavailableError):
        served.refresh()
    assert served.samples("prevmon_prevalence_ratio")


def test_a_monitor_that_was_reloaded_away_leaves_the_metrics(served):
    served.snapshots.refresh([])
    assert not served.samples("prevmon_prevalence_ratio")
    assert not served.samples("prevmon_events_total")
