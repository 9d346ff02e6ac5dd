"""`prevmon quantify`, on files as users have them."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import typer
from scipy.special import logit
from typer.testing import CliRunner

from monitor.cli.quantify import quantify
from monitor.errors import UserError
from monitor.quantifiers import EMQ, PAC, Auto, HDy
from testkit.project import Project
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
