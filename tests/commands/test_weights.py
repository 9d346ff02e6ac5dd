"""A reference from a review queue, and events with views, through every command."""

import json
import time

import numpy as np
import polars as pl
import pytest

from monitor.commands.backtest.run import BacktestRequest, backtest
from monitor.commands.check import check_configuration
from monitor.commands.init.proposal import Hints
from monitor.commands.init.writing import write_configuration
from monitor.config.loading import load_config
from monitor.errors import UserError
from testkit.project import START, Project
from tests.commands.test_quantify import run as quantify
from tests.quantifiers.simulated import review_queue, scores_of

RANDOM = np.random.default_rng(0)
SCORES, LABELS, WEIGHTS = review_queue(RANDOM)
TRUTH = (RANDOM.random(7_200) < 0.02).astype(int)
EVENTS = scores_of(RANDOM, TRUTH)[:, 1]
VIEWS = np.floor(RANDOM.lognormal(2, 1.5, len(EVENTS))).astype(int)  # Some are 0.
WEIGHTED = ('reference_weight = "weight"',)
COUNTED = (*WEIGHTED, 'fields.weight = "views"', 'weight_kind = "count"')
EXPOSED = (*WEIGHTED, 'fields.weight = "views"', 'weight_kind = "exposure"')


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path)
    project.config.unlink()
    labels = np.array(["ham", "spam"])[LABELS]
    rows = pl.DataFrame({"label": labels, "score": SCORES[:, 1], "weight": WEIGHTS})
    rows.write_csv("reference.csv")
    times = START + np.arange(len(EVENTS)) // 4
    pl.DataFrame({"ts": times, "score": EVENTS, "views": VIEWS}).write_csv("events.csv")
    return project


def init(project, **hints):
    reference = project.folder / "reference.csv"
    text, remarks = write_configuration(
        project.config, reference, ["events.csv"], None, Hints(**hints), time.time()
    )
    return text, " ".join(remarks[:-1])  # The last is about cycles.


def configure(project, settings):
    """What `init` writes, with these of its comments switched on."""
    text, _ = init(project)
    for line in settings:
        text = text.replace(f"# {line}", line)
    project.config.write_text(text)
    return load_config(project.config)


def check(config):
    """The messages by subject and status."""
    found = {}
    for finding in check_configuration(config, None, time.time):
        key = finding.subject, finding.status
        found[key] = f"{found.get(key, '')} {finding.message}"
    return found


def test_quantify_names_the_unused_column_and_is_right_with_it():
    rows, remarks = quantify()
    assert 'pass --reference-weight "weight"' in remarks
    assert "selected by score" in remarks
    rows, remarks = quantify("--reference-weight", "weight", "-m", "auto", "-m", "cc")
    row = rows["auto", "spam"]
    assert row["lower"] < TRUTH.mean() < row["upper"] < 0.04
    assert "weight" not in remarks
    assert list(row)[-3:] == ["fit_pvalue", "basis", "volume"]
    assert (row["basis"], rows["cc", "spam"]["basis"]) == ("label_shift", None)
    assert row["volume"] == len(EVENTS)


def test_quantify_takes_views_as_exposures_and_suggests_that_for_counts():
    options = ["--reference-weight=weight", "--weight-field=views"]
    assert 'pass --weight-kind "exposure"' in quantify(*options, "--weight-kind=count")[1]
    rows, remarks = quantify(*options, "--weight-kind=exposure")
    row = rows["auto", "spam"]
    assert row["lower"] < np.average(TRUTH, weights=VIEWS) < row["upper"]
    assert (row["events"], row["rejects"], row["volume"]) == ((VIEWS > 0).sum(), 0, VIEWS.sum())
    assert "fit check" not in remarks


def test_init_names_the_unused_column_and_the_three_kinds(project):
    text, warnings = init(project)
    assert "'weight' is not used" in warnings
    assert "selected by score" in warnings
    kinds = [line.split('"')[1] for line in text.splitlines() if line.startswith("# weight_kind")]
    assert kinds == ["exposure", "count", "sampling"]


def test_init_takes_the_column(project):
    with pytest.raises(UserError, match="--reference-weight: there is no 'ipw'"):
        init(project, reference_weight="ipw")
    assert init(project, reference_weight="Weight")[1] == ""
    assert load_config(project.config).monitors[0].reference_weight == "weight"


def test_check_names_the_unused_column_and_the_cause_of_the_misfit(project):
    found = check(configure(project, ()))
    assert 'set reference_weight = "weight"' in found["reference", "warning"]
    assert "selected by score" in found["fit", "warning"]


def test_check_doubts_views_that_are_counted(project):
    found = check(configure(project, COUNTED))
    assert '"exposure" if a record is one item' in found["weights", "warning"]
    assert 'set weight_kind = "exposure"' in found["fit", "warning"]


def test_check_the_daemon_and_quantify_agree(project):
    found = check(configure(project, EXPOSED))
    assert {status for _, status in found} == {"ok"}
    assert "as weighted, worth about" in found["reference", "ok"]
    stated = float(found["interval", "ok"].split(" points wide")[0].split()[-1])
    project.run_once()
    printed = project.command("history", "--class", "spam", "--format", "json").stdout
    whole = max(json.loads(printed), key=lambda row: row["events"])
    assert whole["volume"] == VIEWS.sum()
    options = ["--reference-weight=weight", "--weight-field=views", "--weight-kind=exposure"]
    assert whole["upper"] == pytest.approx(quantify(*options)[0]["auto", "spam"]["upper"], abs=1e-3)
    assert 0.5 < stated / (100 * (whole["upper"] - whole["lower"])) < 2


def test_backtest_resamples_the_stream_and_not_the_queue(project):
    def bias_of_counting(weight):
        request = BacktestRequest(
            *(None, None, project.folder / "reference.csv", None, (), True),
            *(["cc", "pac"], ["1000"], None, 0.0, weight),
        )
        rows = {row["method"]: row for row in backtest(request).rows}
        assert rows["pac"]["coverage"] > 0.9
        return rows["cc"]["bias"]

    # In the stream 8% of the ham is flagged, and in the queue nearly half.
    assert 0.02 < bias_of_counting("weight") < 0.08 < 0.2 < bias_of_counting(None)
