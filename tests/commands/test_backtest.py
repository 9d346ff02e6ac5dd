import json

import numpy as np
import pytest

from monitor.commands.backtest import trials
from monitor.commands.backtest.run import BacktestRequest, backtest
from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.estimation.recipe import ReferenceRows
from testkit.project import START, make_events


def run(project, **changes):
    defaults = {"monitor": None, "reference": None, "classes": None, "events": (), "windows": ()}
    defaults |= {"resample": False, "methods": ("cc", "auto"), "label_field": None}
    defaults |= {"label_share": 0.1}
    config = load_config(project.config)
    return backtest(BacktestRequest(config=config, **defaults | changes))


def recommended(result):
    (row,) = (row for row in result.rows if row["recommended"])
    return row


def test_the_command_resamples_plots_and_touches_no_database(project):
    arguments = ["-m", "cc", "-m", "auto", "--window", "500", "--format", "json", "--plot", "b.svg"]
    result = project.command("backtest", *arguments)
    auto, counting = json.loads(result.stdout)
    assert (auto["method"], auto["recommended"], counting["recommended"]) == ("auto", True, False)
    assert auto["error"] < counting["error"] / 2
    assert auto["coverage"] > 0.9 > counting["coverage"]
    assert "Use auto" in result.stderr
    assert "Recommended: auto" in (project.folder / "b.svg").read_text()
    assert not list(project.folder.glob("*.db*"))


def test_resampled_windows_are_kept_apart_from_the_rows_fitted_on(monkeypatch):
    scores = np.linspace(0.01, 0.99, 200)
    rows = ReferenceRows(
        np.column_stack([1 - scores, scores]), np.arange(200) % 2, np.full(200, "")
    )
    monkeypatch.setattr(trials, "pane_of", lambda batches, *_: set(batches[0].scores))
    drawn = list(trials.resampled_trials(rows, lambda half: set(half.scores[:, 1]), [1000]))
    assert len(drawn) == trials.SPLITS * trials.DRAWS_PER_SPLIT
    assert all(trial.pane and not trial.pane & trial.reference for trial in drawn)


def test_on_a_drifted_classifier_auto_is_right_by_the_labels_that_it_is_shown(project):
    project.configure(keys='fields = { label = "truth" }')
    project.append(e | {"score": e["score"] ** 0.3} for e in make_events(6000, 3600))
    result = run(project, methods=("auto:adapt=false", "auto"), windows=("5m",))
    assert recommended(result)["method"] == "auto"
    assert recommended(result)["error"] < 0.05
    assert result.rows[1]["bias"] > 0.15
    (unlabelled,) = run(project, methods=("auto",), windows=("5m",), label_share=0).rows
    assert unlabelled["error"] > 0.1


def test_a_rate_that_moves_fast_calls_for_the_short_window(project):
    for index in range(12):
        project.append(make_events(400, 300, (0.1, 0.5)[index % 2], START + 300 * index, index))
    result = run(project, label_field="truth", windows=("5m", "30m"))
    assert (recommended(result)["method"], recommended(result)["window"]) == ("auto", "5m")


def test_the_monitors_quantifiers_are_added_and_those_that_learn_see_labels(project, monkeypatch):
    monkeypatch.setattr("monitor.commands.backtest.run.USUAL_METHODS", ("auto", "cc"))
    table = '[[monitor.quantifier]]\nname = "mine"\nmethod = "anchored"'
    project.configure(keys='fields = { label = "truth" }', tables=table)
    project.append(make_events(600, 900))
    result = run(project, methods=(), windows=("5m",))
    assert {row["method"] for row in result.rows} == {"auto", "cc", "mine"}
    (shown,) = (remark for remark in result.remarks if "--label-share" in remark)
    assert shown.startswith("10% of the labels were shown to auto, mine.")


def test_with_a_reference_alone_advice_says_where_a_setting_goes(project):
    reference = project.folder / "percent.csv"
    reference.write_text("label,score\n" + "ham,12\nspam,87\n" * 10)
    with pytest.raises(UserError, match=r'score_scale = "percent" \(in a configuration file\)'):
        run(project, reference=reference)
    with pytest.raises(UserError, match="mend the list in --classes"):
        run(project, reference=reference, classes="ham,eggs")


def test_events_without_labels_are_refused_with_the_way_out(project):
    project.append(make_events(100, 300))
    with pytest.raises(UserError, match="--label-field, or use --resample"):
        run(project, events=[str(project.folder / "events/a.jsonl")])
