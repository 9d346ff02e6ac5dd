"""What the rules can see, in the metrics and the API."""

from dataclasses import replace

import pytest

from monitor.alerts.sensitivity import Sensitivity
from monitor.serve.rule_metrics import render_rules
from testkit.project import START, make_events
from tests.serve.served import recorded_statements, samples, serving

MINUTES = 'size = "5m", step = "1m", lateness = "0s"'
RULES = (
    '[[monitor.alert]]\nkind = "change"\n'
    '[[monitor.alert]]\nkind = "threshold"\nabove = 0.6\nsegments = ["all", "region=eu"]\n'
)


def by_rule(served, name, segment="all"):
    found = served.samples(f"prevmon_alert_{name}")
    return {s.labels["alert"]: s.value for s in found if s.labels["segment"] == segment}


def rules(served, segment="all"):
    return {rule["alert"]: rule for rule in served.api("rules", segment=segment)["rules"]}


def test_a_rule_is_unknown_then_warms_up_then_states_its_smallest_move(project):
    project.configure(MINUTES, 'segments = ["region"]', tables=RULES)
    with serving(project) as served:
        assert "prevmon_alert_blind" not in served.client.get("/metrics").text
        assert [(r["state"], r["warming_up"]) for r in rules(served).values()] == [
            ("unknown", None)
        ] * 2

        project.append(make_events(600, 360))
        project.run_once()
        served.refresh()
        assert by_rule(served, "warming_up") == {"change": 1, "threshold": 0}
        assert by_rule(served, "blind") == {"change": 1, "threshold": 0}
        [row] = served.api("current", segment="all", class_="spam")["rows"]
        to_the_level = pytest.approx(0.6 - row["prevalence"])
        assert by_rule(served, "smallest_move_ratio") == {"threshold": to_the_level}
        assert rules(served)["change"]["state"] == "warming_up"
        assert rules(served)["change"]["blind"]

        project.append(make_events(8000, 4800, start=START + 360, seed=1))
        project.run_once()
        served.refresh()
        whole, part = rules(served)["change"], rules(served, "region=us")["change"]
        assert (whole["state"], whole["blind"]) == ("watching", None)
        assert 0 < whole["smallest_move"] < part["smallest_move"]
        assert by_rule(served, "smallest_move_ratio")["change"] == whole["smallest_move"]
        assert by_rule(served, "blind", "region=eu") == {"threshold": 0}
        assert rules(served, "region=us").keys() == {"change"}
        assert rules(served, "region=mars")["change"]["state"] == "blind"

        with recorded_statements() as statements:
            served.refresh()
        assert sum("alert_states" in statement for statement in statements) == 1


def test_a_rule_without_an_estimate_is_blind_and_not_warming_up(project):
    project.configure(tables='[[monitor.alert]]\nkind = "threshold"\nabove = 0.6')
    project.append(make_events(8, 900))
    project.run_once()
    with serving(project) as served:
        assert by_rule(served, "blind") == {"threshold": 1}
        assert by_rule(served, "warming_up") == {"threshold": 0}
        assert by_rule(served, "smallest_move_ratio") == {}
        assert "no estimate" in rules(served)["threshold"]["blind"]


def test_a_segment_that_is_too_small_or_absent_counts_as_blind(project):
    rule = (
        '[[monitor.alert]]\nkind = "threshold"\nabove = 0.6\nsegments = ["region", "region=mars"]'
    )
    project.configure(keys='segments = ["region"]', tables=rule)
    project.append(make_events(600, 900) + make_events(5, 60, regions=["quiet"]))
    project.run_once()
    with serving(project) as served:
        assert by_rule(served, "blind", "region=mars") == {"threshold": 1}
        states = {s.labels["state"]: s.value for s in served.samples("prevmon_alert_segments")}
        assert states == {"watching": 2, "warming_up": 0, "blind": 1}


def test_1000_segments_are_summed_up_in_four_series(served):
    (monitor,) = served.snapshots.current.monitors
    seen = [Sensitivity("all", "spam", 0.01, season=86_400)]
    seen += [Sensitivity(f"region={n}", "spam", n / 1000) for n in range(601)]
    seen += [Sensitivity(f"region=b{n}", "spam", blind="Why.") for n in range(399)]
    text = render_rules([replace(monitor, current=[], sensitivities={"threshold": seen})]).decode()
    assert sum(not line.startswith("#") for line in text.splitlines()) == 8
    states = {s.labels["state"]: s.value for s in samples(text, "prevmon_alert_segments")}
    assert states == {"watching": 601, "warming_up": 0, "blind": 399}
    assert samples(text, "prevmon_alert_segments_median_move_ratio")[0].value == 0.3
    assert samples(text, "prevmon_alert_season_seconds")[0].value == 86_400
