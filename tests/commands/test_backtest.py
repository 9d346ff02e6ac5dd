import json

import numpy as np
import pytest

from monitor.commands.backtest import survey, trials
from monitor.commands.backtest.plot import plot_backtest
from monitor.commands.backtest.run import BacktestRequest, backtest
from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.estimation.recipe import ReferenceRows
from monitor.progress import no_progress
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


def unlabelled(events):
    return [event | {"truth": None} for event in events]


def drifted(events):
    return [event | {"score": event["score"] ** 0.3} for event in events]


@pytest.fixture
def few_splits(monkeypatch):
    monkeypatch.setattr(trials, "SPLITS", 1)
    monkeypatch.setattr("monitor.commands.backtest.resampled._USUAL_EVENT_COUNTS", (500,))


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
    monkeypatch.setattr(trials, "_assess_drawn", lambda events, half: (set(events.scores), half))
    drawn = list(trials.resampled_trials(rows, lambda half: set(half.scores[:, 1]), [1000]))
    assert len(drawn) == trials.SPLITS * trials.DRAWS_PER_SPLIT
    assert all(events and not events & half for events, half in (t.assessment for t in drawn))


def test_on_a_drifted_classifier_auto_is_right_by_the_labels_that_it_is_shown(project):
    project.configure(keys='fields = { label = "truth" }')
    project.append(drifted(make_events(6000, 3600)))
    result = run(project, methods=("auto:adapt=false", "auto"), windows=("5m",))
    assert recommended(result)["method"] == "auto"
    assert recommended(result)["error"] < 0.05
    assert result.rows[1]["bias"] > 0.15
    (blind,) = run(project, methods=("auto",), windows=("5m",), label_share=0).rows
    assert blind["error"] > 0.1
    assert result.remarks[-1].startswith(f"Without labels it is {100 * blind['error']:.1f} points")
    assert "fields.label" not in result.remarks[-1]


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
    with pytest.raises(UserError, match='pass --score-scale "percent"'):
        run(project, reference=reference)
    with pytest.raises(UserError, match="mend the list in --classes"):
        run(project, reference=reference, classes="ham,eggs")


def test_events_without_labels_are_refused_with_the_way_out(project):
    project.append(unlabelled(make_events(100, 300)))
    with pytest.raises(UserError, match="--label-field, or use --resample"):
        run(project, events=[str(project.folder / "events/a.jsonl")])


def test_labels_that_the_monitor_does_not_read_are_found_and_used(project):
    project.append(drifted(make_events(6000, 3600)))
    result = run(project)
    assert recommended(result)["rests_on"] == "labelled events, 10% of labels shown"
    assert {row["rests_on"] for row in result.rows if row["method"] == "cc"} == {"labelled events"}
    assert "6,000 labelled events were used, with their true class in 'truth'" in result.remarks[0]
    assert "it reads no labels" in result.remarks[-1]
    assert 'set fields.label = "truth"' in result.remarks[-1]


def test_a_field_that_holds_the_classifiers_verdict_is_not_taken_for_labels(project, few_splits):
    events = unlabelled(make_events(2000, 3600))
    project.append(e | {"label": "spam" if e["score"] > 0.7 else "ham"} for e in events)
    result = run(project)
    assert recommended(result)["rests_on"] == "resampled reference"
    assert "classifier's verdict" in result.remarks[0]


@pytest.mark.parametrize("resample", [False, True])
def test_resampling_recommends_nothing_when_the_scores_contradict_it(project, few_splits, resample):
    calm, later = make_events(20_000, 3600), make_events(1000, 300, start=START + 3600)
    project.append(unlabelled(calm))
    result = run(project, resample=resample)
    assert recommended(result) and "The events pass the fit check" in result.remarks[-1]
    project.append(unlabelled(drifted(later)))
    result = run(project, resample=resample)
    assert not any(row["recommended"] for row in result.rows)
    assert result.remarks[-1].startswith("No recommendation: the events contradict the reference")
    plot_backtest(result.rows, result.confidence, project.folder / "b.svg")
    assert "No recommendation" in (project.folder / "b.svg").read_text()


def test_labels_too_few_for_windows_still_show_a_drift_that_the_scores_hide(project, few_splits):
    events = make_events(8000, 86_400, rate=0.1)
    # Much of what scores like ham is spam now.
    truths = ["spam" if index % 3 == 0 else e["truth"] for index, e in enumerate(events)]
    project.append(e | {"truth": None if i % 20 else truths[i]} for i, e in enumerate(events))
    result = run(project)
    assert "too few" in result.remarks[0] and not any(row["recommended"] for row in result.rows)
    assert "of 400 labelled events are spam, where their scores read" in result.remarks[-1]


def test_hand_picked_labels_recommend_nothing(project):
    events = make_events(6000, 3600)
    project.append(e if e["score"] > 0.5 else e | {"truth": None} for e in events)
    result = run(project, windows=("10m",))
    assert not any(row["recommended"] for row in result.rows)
    assert "not like the stream" in result.remarks[-1]


def test_a_sample_of_a_long_stream_is_bounded_and_even(project, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLED_SCORES", 1000)
    for hour in range(4):
        project.append(make_events(1000, 3600, start=START + 3600 * hour), f"{hour}.jsonl")
    (monitor,) = load_config(project.config).monitors
    found = survey.survey([str(project.folder / "events")], monitor, no_progress, False)
    by_hour = np.bincount((found.sample.times // 10**6 - START) // 3600)
    assert found.counts.events == 4000 and by_hour.sum() <= 500
    assert by_hour.min() > 0.6 * by_hour.max() > 0
