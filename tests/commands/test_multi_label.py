"""`quantify`, `check` and `backtest` on multi-label events, and what a reference may hold."""

import json

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.events.reference import read_reference
from tests.cli.running import rows_of, run
from tests.tagged import CLASSES, RATES, TaggedProject, tagged_events, write_table


def quantify(project, *options):
    files = [str(project.folder / "events" / "*"), "-r", str(project.folder / "reference.csv")]
    arguments = ["quantify", *files, "--multi-label", "--format", "json", *options]
    rows = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    return {row["class"]: row["prevalence"] for row in rows}


def test_quantify_does_not_make_the_rates_sum_to_one(tmp_path):
    project = TaggedProject(tmp_path)
    project.append(tagged_events(5))
    assert quantify(project) == pytest.approx(RATES, abs=0.06)


def test_lists_of_predicted_and_of_true_classes_are_read_like_columns(tmp_path):
    def listed(event):
        predicted = [name for name in CLASSES if event[f"p_{name}"] > 0.5]
        return {"tags": predicted, "label": [name for name in CLASSES if event[f"is_{name}"]]}

    project = TaggedProject(tmp_path)
    reference = (json.dumps(listed(event)) + "\n" for event in tagged_events(5, seed=1))
    (project.folder / "reference.csv").write_text("".join(reference))
    project.append({"tags": listed(event)["tags"]} for event in tagged_events(5))
    found = quantify(project, "--prediction-field", "tags", "--classes", ",".join(CLASSES))
    assert found == pytest.approx(RATES, abs=0.06)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"label_toxic": 1}, "class 'spam': there is no column 'label_spam'"),
        ({"label_spam": 0.7}, "line 2: '0.7' does not say whether 'spam' holds"),
        ({"label": "spam"}, "line 2: 'spam' does not say whether 'spam' holds"),
    ],
)
def test_a_reference_that_leaves_a_class_in_doubt_is_refused(tmp_path, labels, message):
    project = TaggedProject(tmp_path)
    write_table(tmp_path / "reference.csv", [labels | {f"p_{name}": 0.5 for name in CLASSES}] * 5)
    spam = load_config(project.config).monitors[0].by_class()[1]
    with pytest.raises(UserError, match=message):
        read_reference(spam.reference, spam)


def test_check_reads_the_stream_once_and_says_which_class_misfits(tagged):
    findings = rows_of(tagged, "check")
    assert sum(finding["subject"] == "source" for finding in findings) == 1
    (misfit,) = (each["message"] for each in findings if "no mixture" in each["message"])
    assert misfit.startswith("adult: ")


def test_a_backtest_is_of_one_class_and_its_own_labels(tagged):
    with pytest.raises(UserError, match="choose a class with --class"):
        run(tagged, "backtest")
    options = "--label-field is -m pac --window 10m"
    errors = [rows_of(tagged, f"backtest --class {name} {options}")[0]["error"] for name in CLASSES]
    assert max(errors[:2]) < 0.06 < errors[2]


def test_a_monitor_that_lacks_the_key_is_told_of_it(tmp_path):
    with pytest.raises(UserError, match="in several classes, set multi_label"):
        TaggedProject(tmp_path, keys="").run_once()
