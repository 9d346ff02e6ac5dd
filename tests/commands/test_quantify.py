"""`prevmon quantify`, on files as users have them."""

import gzip
import io
import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer
from scipy.special import logit
from typer.testing import CliRunner

from monitor.cli.quantify import quantify
from monitor.errors import UserError
from monitor.quantifiers import EMQ, PAC, Auto, HDy
from testkit.project import Project, draw_scores
from tests.quantifiers.simulated import reference, window

NAMES = np.array(["ham", "spam"])
RANDOM = np.random.default_rng(0)
SCORES, LABELS = reference(RANDOM, 1_000)
EVENTS = window(RANDOM, [0.9, 0.1], 5_000)[:, 1]


def write(name, **columns):
    frame = pl.DataFrame(columns)
    (frame.write_csv if name.endswith(".csv") else frame.write_ndjson)(name)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("reference.csv", score=SCORES[:, 1], label=NAMES[LABELS])
    write("events.csv", score=EVENTS)


def run(*options, events=("events.csv",)):
    """The rows by quantifier and class, and the remarks."""
    app = typer.Typer()
    app.command()(quantify)
    arguments = ["--reference", "reference.csv", "--format", "json", *options, *events]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    rows = json.loads(result.stdout)
    return {(row["quantifier"], row["class"]): row for row in rows}, result.stderr


def spam(*options, **files):
    return run("--method", "pac", *options, **files)[0]["pac", "spam"]


def test_file_without_times_gets_an_estimate_and_leaves_no_database(tmp_path):
    before = set(tmp_path.iterdir())
    rows, _ = run()
    row = rows["auto", "spam"]
    assert row["lower"] < 0.1 < row["upper"] < row["naive"]
    assert (row["events"], row["rejects"]) == (5_000, 0)
    assert row["fit_pvalue"] > 0.001
    assert set(tmp_path.iterdir()) == before


def test_installed_command_prints_a_table_or_one_clear_error(tmp_path):
    (tmp_path / "project").mkdir()
    project = Project(tmp_path / "project")
    arguments = ["quantify", "--reference", "../reference.csv"]
    done = project.command(*arguments, "../events.csv")
    assert done.stdout.split()[:5] == ["quantifier", "class", "prevalence", "lower", "upper"]
    refused = project.command(*arguments, "missing.csv")
    assert (refused.returncode, refused.stderr) == (2, "prevmon: no file matches 'missing.csv'\n")


def test_methods_and_their_parameters_agree_with_the_library():
    wanted = {"smm": PAC(), "hdy:bins=4": HDy(bins=4), "auto:shrink=false": Auto(shrink=False)}
    wanted["emq:calib_function=bcts,tol=1e-6"] = EMQ(calib_function="bcts")
    rows, _ = run("--confidence", "0.8", *(f"--method={name}" for name in wanted))
    for name, quantifier in wanted.items():
        estimate = quantifier.fit(SCORES, LABELS).estimate(EVENTS, confidence=0.8)
        for column in ("prevalence", "lower", "upper"):
            assert rows[name, "spam"][column] == pytest.approx(
                getattr(estimate, column)[1], abs=2e-4
            )


def test_many_classes_past_what_a_pane_keeps():
    scores, labels = reference(RANDOM, 300, 3)
    events = window(RANDOM, [0.7, 0.2, 0.1], 40_000)
    names = ["p_a", "p_b", "p_c"]
    write(
        "reference.csv",
        label=np.array(list("abc"))[labels],
        **dict(zip(names, scores.T, strict=True)),
    )
    write("events.jsonl", **dict(zip(names[::-1], events.T[::-1], strict=True)))
    rows, _ = run("-m", "pac", events=["events.jsonl"])
    found = [rows["pac", name]["prevalence"] for name in "abc"]
    assert found == pytest.approx(PAC().fit(scores, labels).predict(events), abs=0.005)


def test_several_files_are_one_window_and_none_counts_twice():
    write("a.jsonl", score=EVENTS[:2_000])
    write("b.jsonl", score=EVENTS[2_000:])
    assert spam(events=["*.jsonl"]) == spam(events=["a.jsonl", "b.jsonl", "./a.jsonl"]) == spam()


def test_other_field_names_and_scale():
    expected = spam()["prevalence"]
    write("reference.csv", margin=logit(SCORES[:, 1]), truth=NAMES[LABELS])
    write("events.csv", margin=logit(EVENTS))
    row = spam("--score-field=margin", "--label-field=truth", "--score-scale=logit")
    assert row["prevalence"] == pytest.approx(expected)


def test_bare_predictions_say_that_the_fit_cannot_be_checked():
    write("reference.csv", verdict=NAMES[SCORES.argmax(axis=1)], label=NAMES[LABELS])
    write("events.csv", verdict=NAMES[(EVENTS > 0.5).astype(int)])
    rows, remarks = run("--prediction-field", "verdict")
    assert rows["auto", "spam"]["prevalence"] == pytest.approx(0.1, abs=0.025)
    assert rows["auto", "spam"]["fit_pvalue"] is None
    assert "No fit check" in remarks


def test_counts_narrow_the_interval_and_sampling_weights_do_not():
    write("events.csv", score=EVENTS[:200], n=np.full(200, 100))
    counted, sampled = (
        spam("--weight-field=n", f"--weight-kind={k}") for k in ("count", "sampling")
    )
    assert (counted["events"], sampled["events"]) == (20_000, 200)
    assert sampled["upper"] == pytest.approx(spam()["upper"])
    assert counted["upper"] < sampled["upper"] - 0.02


def test_each_model_is_corrected_by_its_own_reference_rows():
    write(
        "reference.csv",
        score=np.append(SCORES[:, 1], SCORES[:, 1] ** 0.2),
        label=np.tile(NAMES[LABELS], 2),
        model=np.repeat(["old", "new"], len(LABELS)),
    )
    write("events.csv", score=EVENTS**0.2, model=["new"] * 4_900 + ["beta"] * 100)
    rows, remarks = run("--reference-by", "model")
    assert rows["auto", "spam"]["prevalence"] == pytest.approx(0.1, abs=0.02)
    assert "2.0% of the events have no reference" in remarks
    write("events.csv", score=EVENTS, model=["beta"] * 5_000)
    with pytest.raises(UserError, match=r"no estimate.*'beta'"):
        run("--reference-by", "model")


def test_one_bad_row_in_200_does_not_spoil_the_estimate():
    clean = spam()
    write("events.csv", score=np.append(EVENTS, np.resize([87.0, -2.3, np.nan], 25)))
    assert spam() == clean | {"rejects": 25}


def test_40_percent_of_scores_go_missing():
    write("events.jsonl", id=range(5_000), score=[*EVENTS[:3_000].tolist(), *[None] * 2_000])
    rows, remarks = run(events=["events.jsonl"])
    assert rows["auto", "spam"]["rejects"] == 2_000
    assert "40.0% of the records were refused (2,000 missing_score)" in remarks
    assert "events.jsonl:3001" in remarks


def test_scores_unlike_the_reference_are_flagged():
    write("events.csv", score=EVENTS**0.3)
    assert "fit check fails" in run()[1]


def test_refusal_of_every_event_names_the_option_that_mends_it():
    write("events.jsonl", score=50 + EVENTS * 50)
    with pytest.raises(UserError, match=r"every event was refused.*--score-scale"):
        run(events=["events.jsonl"])


def test_header_alone_is_no_events():
    write("events.csv", score=EVENTS[:0])
    with pytest.raises(UserError, match="no events in"):
        run()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--classes=spam,ham", "wrong order"),
        ("--classes=spam", "--classes: "),
        ("--classes=ham,spam,ham", "listed twice"),
        ("--method=emk", "did you mean 'emq'"),
        ("--method=emq:bcts", "write parameters as in"),
        ("--method=hdy:bins=many", "bins must be"),
        ("--confidence=95", "--confidence must be"),
        ("--weight-field=n", "--weight-field needs --weight-kind"),
        ("--score-field=", "--score-field: "),
    ],
)
def test_bad_option_is_named(option, message):
    with pytest.raises(UserError, match=message):
        run(option)


def test_file_names_and_values_that_look_like_settings_are_left_alone():
    with pytest.raises(UserError, match=r"^no file matches 'fields\.csv'$"):
        run(events=["fields.csv"])
    write("fields.jsonl", score=[*map(str, EVENTS[:500]), "score_scale"])
    assert "fields.jsonl:501: score is 'score_scale', which" in run(events=["fields.jsonl"])[1]


def test_the_detail_of_a_reject_names_the_option():
    write("events.jsonl", score=[*EVENTS[:500], 87.0])
    assert 'for percentages pass --score-scale "percent"' in run(events=["events.jsonl"])[1]


def test_a_note_names_the_option():
    write("reference.csv", score=SCORES[:, 1], label=NAMES[LABELS], model=["old"] * len(LABELS))
    write("events.csv", score=EVENTS, model=["new"] * len(EVENTS))
    with pytest.raises(UserError, match="have a --reference-by value that the reference lacks"):
        run("--reference-by", "model")


def test_globs_that_overlap_count_each_file_once():
    write("a.jsonl", score=EVENTS[:2_000])
    write("b.jsonl", score=EVENTS[2_000:])
    assert spam(events=["a.jsonl", "*.jsonl"]) == spam()


def test_a_run_imports_no_sql_layer():
    script = (
        "import sys; from monitor.cli.main import app; "
        "app(['quantify', '-r', 'reference.csv', 'events.csv'], standalone_mode=False); "
        "print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    imported = set(done.stdout.split())
    assert "monitor.estimation.assessment" in imported, done.stderr
    assert not imported & {"sqlalchemy", "monitor.store", "monitor.engine"}


def drifted(share_labelled=0.1, count=5_000):
    """Scores that fail the fit check, at a rate of 10%, and the true class of a random share."""
    rng = np.random.default_rng(1)
    truth = (rng.random(count) < 0.1).astype(int)
    scores = draw_scores(truth, rng) ** 0.5
    return scores, np.where(rng.random(count) < share_labelled, NAMES[truth], None).tolist()


def write_as(name, frame):
    writers = {
        "csv": frame.write_csv,
        "tsv": partial(frame.write_csv, separator="\t"),
        "jsonl": frame.write_ndjson,
        "json": frame.write_json,
        "parquet": frame.write_parquet,
    }
    data = io.BytesIO()
    writers[name.split(".")[1]](data)
    Path(name).write_bytes(
        gzip.compress(data.getvalue()) if name.endswith(".gz") else data.getvalue()
    )


@pytest.mark.parametrize("field", ["label", "True Label"])
@pytest.mark.parametrize("ending", ["csv", "tsv", "csv.gz", "jsonl", "json", "parquet"])
def test_an_unused_label_field_is_named_and_the_advice_works(ending, field):
    scores, labels = drifted()
    name = f"labelled.{ending}"
    write_as(name, pl.DataFrame({"score": scores, field: labels}))
    rows, remarks = run(events=[name])
    assert rows["auto", "spam"]["basis"] == "hedged"
    assert f'pass --label-field "{field}"' in remarks

    rows, remarks = run("--label-field", field, events=[name])
    assert rows["auto", "spam"]["basis"] == "labels"
    assert rows["auto", "spam"]["prevalence"] == pytest.approx(0.1, abs=0.04)
    assert "--label-field" not in remarks


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_one_label_at_the_end_of_the_last_file_is_noticed(ending, monkeypatch):
    monkeypatch.setattr("monitor.events.formats.framing.CHUNK_BYTES", 20_000)
    monkeypatch.setattr("monitor.events.formats.parquet._CELLS_PER_SLICE", 4_000)
    labels = [None] * (len(EVENTS) - 1) + ["spam"]
    write_as(f"late.{ending}", pl.DataFrame({"score": EVENTS, "truth": labels}))
    assert '--label-field "truth"' in run(events=["events.csv", f"late.{ending}"])[1]


@pytest.mark.parametrize("values", [["/home", "/about"], ["", "n/a"]], ids=["other", "empty"])
def test_a_field_that_holds_no_classes_is_not_taken_for_labels(values):
    write("events.csv", score=EVENTS, label=np.resize(values, len(EVENTS)))
    assert "--label-field" not in run()[1]


def test_labels_are_not_advised_for_methods_that_would_ignore_them():
    write("events.csv", score=EVENTS, label=np.resize(NAMES, len(EVENTS)))
    assert "--label-field" in run()[1]
    assert "--label-field" not in run("-m", "pac", "-m", "auto:adapt=false")[1]


def test_the_field_of_the_predictions_is_not_taken_for_labels():
    write("reference.csv", y=NAMES[SCORES.argmax(axis=1)], label=NAMES[LABELS])
    write("events.csv", y=NAMES[(EVENTS > 0.5).astype(int)])
    assert "--label-field" not in run("--prediction-field", "y")[1]


def test_a_label_field_that_no_event_has_is_named():
    assert "No event has a class in 'verdict'" in run("--label-field", "verdict")[1]


@pytest.mark.parametrize(
    ("options", "basis", "meaning"),
    [
        (["--label-field=review"], "labels", "The labels correct for that"),
        ([], "hedged", "The misfit widened the interval, and labels"),
        (["--method=auto:adapt=false"], "label_shift", "may be wrong by more than its interval"),
    ],
)
def test_what_a_failed_fit_check_means_follows_the_basis(options, basis, meaning):
    scores, labels = drifted()
    write("events.csv", score=scores, review=labels)
    rows, remarks = run(*options)
    assert {row["basis"] for row in rows.values()} == {basis}
    assert meaning in remarks
    assert ("may be wrong" in remarks) == (basis == "label_shift")
    assert remarks.count("The fit check fails") == remarks.count("mix of the reference's") == 1


def test_methods_with_different_bases_are_told_apart():
    write("events.csv", score=drifted()[0])
    remarks = run("-m", "auto", "-m", "pac")[1]
    assert "widened the interval of auto," in remarks
    assert "The estimate of pac may be wrong" in remarks


def write_labels_chosen_by_score():
    scores, labels = drifted(share_labelled=1)
    chances = np.where(scores > 0.7, 0.5, 0.05)
    chosen = np.random.default_rng(2).random(len(scores)) < chances
    write("events.csv", score=scores, label=np.where(chosen, labels, ""), chance=chances)


@pytest.mark.parametrize("method", ["auto", "anchored:adapt=false"])
def test_hand_picked_labels_are_noted_once_with_the_option_that_mends_it(method):
    write_labels_chosen_by_score()
    remarks = run("--label-field=label", "-m", method)[1]
    assert remarks.count("not look like a random sample") == 1
    assert "--label-probability-field" in remarks
    assert "fields." not in remarks


def test_labels_with_known_chances_are_used():
    write_labels_chosen_by_score()
    assert run("--label-field=label")[0]["auto", "spam"]["basis"] == "hedged"
    rows, remarks = run("--label-field=label", "--label-probability-field=chance")
    assert rows["auto", "spam"]["basis"] == "labels"
    assert rows["auto", "spam"]["prevalence"] == pytest.approx(0.1, abs=0.03)
    assert "random sample" not in remarks
