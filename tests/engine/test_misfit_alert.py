"""`misfit` goes by the error that a drift could cause, from files to stored alerts."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from typer.testing import CliRunner

from monitor.cli.main import app
from testkit.project import START, Project, make_events

RULE = '[[monitor.alert]]\nkind = "misfit"\n'
BOTH = f'{RULE}name = "error"\n{RULE}name = "share"\nmin_misfit = 0.05\n'
COUNTED = 'weight_kind = "count"\nfields = { weight = "times" }'
HOURLY = 'size = "1h", lateness = "0s"'
CALM, EVASION, NUDGE = (0.0, 0.0), (0.0, -0.7), (0.2, 0.0)
"""How far the negatives and the positives have moved, in standard deviations."""


class Traffic:
    """Hourly events of a classifier whose classes are `separation` deviations apart."""

    def __init__(self, folder, separation, window=HOURLY, keys="", tables=BOTH):
        self.project = Project(folder, window=window, keys=f"{COUNTED}\n{keys}", tables=tables)
        self.rng, self.separation, self.hour = np.random.default_rng(0), separation, 0
        self.write_reference()

    def write_reference(self, moves=CALM):
        labels = np.arange(80_000) % 2
        columns = {"label": np.where(labels, "spam", "ham"), "score": self.scores(labels, moves)}
        frame = pl.DataFrame(columns).with_columns(model=pl.int_range(len(labels)) // 2 % 2)
        frame.write_csv(self.project.folder / "reference.csv")

    def scores(self, labels, moves):
        evidence = self.rng.normal((labels - 0.5) * self.separation + np.array(moves)[labels])
        return expit(self.separation * evidence.round(1))

    def add(self, hours, moves, rate, events, model=0):
        for _ in range(hours):
            labels = (self.rng.random(events) < rate).astype(int)
            counted = zip(*np.unique(self.scores(labels, moves), return_counts=True), strict=True)
            common = {"ts": START + 3600 * self.hour, "model": model}
            self.project.append({"score": s, "times": int(n)} | common for s, n in counted)
            self.hour += 1

    def alerts(self):
        self.project.run_once()
        return self.project.query("SELECT * FROM alerts ORDER BY fired_at, alert")


def hours(alert):
    return [at and (at - START) // 3600 for at in (alert["fired_at"], alert["resolved_at"])]


@pytest.mark.parametrize("keys", ["", 'reference_by = "model"'])
def test_a_rare_class_that_evades_fires_though_few_scores_moved(tmp_path, keys):
    traffic = Traffic(tmp_path, 3.0, keys=keys)
    for moves in CALM, EVASION, CALM:
        traffic.add(5, moves, rate=0.02, events=100_000)
    (alert,) = traffic.alerts()
    details = json.loads(alert["details"])
    assert (alert["alert"], alert["class"]) == ("error", "")
    assert hours(alert) in ([8, 13], [9, 13])
    assert details["misfit"] < 0.02 and details["error"] == pytest.approx(0.01, abs=0.005)
    assert "could put the rate of spam off by " in alert["message"]


def test_negatives_that_move_harmlessly_fire_only_a_written_min_misfit(tmp_path):
    traffic = Traffic(tmp_path, 4.0)
    traffic.add(12, NUDGE, rate=0.1, events=10_000)
    assert [alert["alert"] for alert in traffic.alerts()] == ["share"]


def test_min_error_sets_what_matters(tmp_path):
    traffic = Traffic(tmp_path, 3.0, tables=f'{RULE}{RULE}name = "strict"\nmin_error = 0.05')
    traffic.add(6, NUDGE, rate=0.1, events=50_000)
    assert [alert["alert"] for alert in traffic.alerts()] == ["strict"]


def test_an_evasion_too_slight_for_one_window_fires_once_the_windows_agree(tmp_path):
    traffic = Traffic(tmp_path, 3.0)
    traffic.add(40, EVASION, rate=0.02, events=13_000)
    alert, *_ = traffic.alerts()
    assert "taken together" in alert["message"]


def test_one_odd_pane_does_not_fire_on_top_of_a_harmless_misfit(tmp_path):
    traffic = Traffic(tmp_path, 4.0, 'size = "4h", step = "1h", lateness = "0s"', tables=RULE)
    for length, moves in (9, NUDGE), (1, (3.0, 0.0)), (12, NUDGE):
        traffic.add(length, moves, rate=0.1, events=5000)
    assert traffic.alerts() == []


def test_sliding_windows_give_the_same_alert_in_one_run_or_many(tmp_path):
    found = []
    for name in "whole", "pieces":
        traffic = Traffic(tmp_path / name, 3.0, 'size = "3h", step = "1h", lateness = "0s"')
        for moves in EVASION, EVASION, EVASION, CALM, CALM, CALM, CALM, CALM:
            traffic.add(2, moves, rate=0.02, events=60_000)
            if name == "pieces":
                traffic.project.run_once()
        found.append(traffic.alerts())
    assert found[0] == found[1] and all(hours(*found[0]))


def test_a_renewed_reference_ends_it(tmp_path):
    traffic = Traffic(tmp_path, 3.0, 'size = "2h", step = "1h", lateness = "0s"', tables=RULE)
    traffic.add(6, EVASION, rate=0.1, events=20_000)
    assert traffic.alerts()[0]["resolved_at"] is None
    traffic.write_reference(EVASION)
    traffic.add(6, EVASION, rate=0.1, events=20_000)
    (alert,) = traffic.alerts()
    assert "fit the reference well enough" in alert["resolution"]


def test_an_imported_audit_ends_it_with_no_new_event(project):
    project.configure(keys='fields = { id = "id" }', tables=RULE)
    events = [e | {"score": e["score"] ** 0.3} for e in make_events(6000, 3600)]
    project.append(events)
    project.run_once()
    (alert,) = project.query("SELECT * FROM alerts WHERE resolved_at IS NULL")
    assert "Label a sample" in alert["message"]

    def audit(*arguments):
        result = CliRunner().invoke(app, ["audit", *arguments, "-c", str(project.config)])
        assert result.exit_code == 0, result.output
        return result.stdout

    truth = {event["id"]: event["truth"] for event in events}
    exported = csv.DictReader(io.StringIO(audit("export", "--budget", "600")))
    done = project.folder / "done.csv"
    done.write_text("id,label\n" + "".join(f"{r['id']},{truth[r['id']]}\n" for r in exported))
    audit("import", str(done))
    project.run_once()
    (alert,) = project.query("SELECT * FROM alerts")
    assert alert["resolution"].startswith("Labels have taken over")
