"""`prevmon quantify` by groups, as a gate, and from standard input."""

import gzip
import io
import json
import os
import pty
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from monitor.cli.quantify import quantify
from monitor.commands.grouping import MAX_GROUPS
from monitor.commands.quantify.limits import parse_limits
from monitor.commands.standard_input import standard_input
from monitor.errors import UserError
from testkit.project import draw_scores

ROOT = Path(__file__).parents[2]
APP = typer.Typer()
APP.command()(quantify)


def judged(system, rate, size=1_000, misses=0.1):
    """In exact proportions, with a judge that flags a tenth of the good answers."""
    bad = round(size * rate)
    label = np.arange(size) < bad
    flagged = np.arange(bad) >= round(bad * misses), np.arange(size - bad) % 10 == 0
    columns = {"system": system, "verdict": np.concatenate(flagged) * 1, "label": label * 1}
    return pl.DataFrame(columns)


EVENTS = pl.concat([judged("A", 0.1), judged("B", 0.1), judged("C", 0.3)]).drop("label")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    judged("A", 0.5, 400).write_csv("reference.csv")
    EVENTS.write_csv("events.csv")


def run(line, events="events.csv", reference="reference.csv", stdin=None, verdicts=True):
    form = "--prediction-field verdict" * verdicts
    arguments = shlex.split(f"{events} -r {reference} --format json {form} {line}")
    return CliRunner().invoke(APP, arguments, input=stdin, catch_exceptions=False)


def rows(result):
    found = json.loads(result.stdout)
    return {row.get("segment", "all"): row for row in found if row["class"] == "1"}


def outcomes(result):
    found = {name: word for word, name in re.findall(r"^(PASS|FAIL) (\S+):", result.stderr, re.M)}
    assert result.exit_code == ("FAIL" in found.values())
    return found


def append(text):
    with open("events.csv", "a") as file:
        file.write(text)


def test_each_group_is_estimated_as_if_it_were_alone_and_all_as_without_groups():
    grouped = rows(run("--by system"))
    assert list(grouped) == ["all", "system=A", "system=B", "system=C"]
    for segment, options in (("all", ""), ("system=C", "--where system=C")):
        judged("C", 0.5, 400).write_csv("reference.csv")
        alone = rows(run(options))["all"]
        assert list(grouped[segment]) == [*alone, "segment"]
        assert grouped[segment] == pytest.approx(alone | {"segment": segment})


def test_difference_is_sharper_than_two_intervals_and_says_what_it_assumes():
    judged("A", 0.5, 60).write_csv("reference.csv")
    result = run("--by system --against A")
    whole, a, b, c = rows(result).values()
    assert whole["difference"] is a["difference"] is None
    assert b["difference_lower"] < 0 < b["difference_upper"]
    assert c["lower"] < a["upper"]
    assert 0 < c["difference_lower"] < 0.2 < c["difference_upper"]
    assert "This assumes that the classifier errs alike in every group" in result.stderr


def test_labels_from_each_group_expose_one_that_fools_the_judge():
    events = pl.concat([judged("A", 0.1, 2_000), judged("B", 0.3, 2_000, misses=0.7)])
    some = pl.when(pl.int_range(pl.len()) % 7 == 0).then("label")
    events.with_columns(some).write_csv("events.csv")
    line = "--by system --against A --fail-above 8%"
    assert outcomes(run(line)) == {"system=B": "PASS"}
    result = run(f"{line} --label-field label")
    assert outcomes(result) == {"system=B": "FAIL"}
    assert rows(result)["system=B"]["lower"] < 0.3 < rows(result)["system=B"]["upper"]
    assert "errs alike" not in result.stderr


def test_a_reference_for_each_group_drops_the_assumption():
    pl.concat(judged(name, 0.5, 200) for name in "ABC").write_csv("reference.csv")
    assert "errs alike" not in run("--by system --against A --reference-by system").stderr


def test_crossed_fields_are_named_as_the_daemon_names_them():
    EVENTS.with_columns(language=pl.lit("de")).write_csv("events.csv")
    found = rows(run("--by system --by language --against system=A,language=de"))
    assert found["system=C,language=de"]["difference"] == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("against", ["", "--against A"])
@pytest.mark.parametrize(("option", "end"), [("--fail-above", "upper"), ("--fail-below", "lower")])
def test_gate_turns_exactly_at_the_bound_and_names_it(against, option, end):
    EVENTS.filter(pl.col("system") != "B").write_csv("events.csv")
    line = f"--by system {against}"
    bound = rows(run(line))["system=C"][f"difference_{end}" if against else end]
    step = 1e-6 if end == "upper" else -1e-6
    for limit, word in ((bound + step, "PASS"), (bound - step, "FAIL")):
        result = run(f"{line} {option} {limit}")
        assert outcomes(result)["system=C"] == word
        what = "difference in '1' from system=A" if against else "share of '1'"
        pattern = rf"system=C: the {end} bound of the {what} is ([+\d.]+).*limit of ([+\d.]+)"
        shown, shown_limit = map(float, re.search(pattern, result.stderr).groups())
        assert shown == pytest.approx(100 * bound, abs=0.06)
        assert (shown > shown_limit) == (bound > limit)


def test_a_bad_group_fails_although_the_whole_passes():
    assert outcomes(run("--fail-above 25%")) == {"all": "PASS"}
    found = outcomes(run("--fail-above 25% --by system"))
    assert found == {"system=A": "PASS", "system=B": "PASS", "system=C": "FAIL"}


def test_refused_records_count_against_their_own_group():
    append("B,no idea\n" * 200)
    result = run("--by system --fail-above 20%")
    assert rows(result)["system=B"]["upper"] < 0.2
    assert [row["rejects"] for row in rows(result).values()] == [200, 0, 200, 0]
    assert outcomes(result) == {"system=A": "PASS", "system=B": "FAIL", "system=C": "FAIL"}
    worst = (1_000 * rows(result)["system=B"]["upper"] + 200) / 1_200
    assert f"{worst:.1%} at worst with 200 records" in result.stderr


def test_refused_records_of_the_baseline_count_against_a_difference():
    line = "--by system --against A --fail-below -8%"
    assert outcomes(run(line))["system=B"] == "PASS"
    append("A,\n" * 100)
    assert outcomes(run(line))["system=B"] == "FAIL"
    append("A,\nB,\n" * 99_000)
    assert re.search(r"system=B: .* or -100(\.0)? points at worst", run(line).stderr)


@pytest.mark.parametrize("stray", [",1\n", "too,many,cells\n"])
def test_records_of_no_known_group_count_against_every_group(stray):
    append(stray)
    assert outcomes(run("--by system --fail-above 20%"))["system=A"] == "PASS"
    append(stray * 199)
    result = run("--by system --fail-above 20%")
    assert set(outcomes(result).values()) == {"FAIL"}
    assert ("200 of 3,200 events have no 'system'" in result.stderr) == (stray == ",1\n")


def test_a_group_whose_every_record_is_refused_does_not_vanish():
    append("D,timeout\n" * 3 + "Total,3003\n")
    result = run("--by system --fail-above 90%")
    assert re.search("FAIL system=Total: .* a row of totals, remove it", result.stderr)
    assert outcomes(result)["system=D"] == "FAIL"
    assert rows(result)["system=D"]["prevalence"] is None
    assert set(outcomes(run("--by system --against D --fail-above 90%")).values()) == {"FAIL"}


def test_repeated_ids_are_counted():
    EVENTS.with_columns(item=pl.int_range(3_000) % 900).write_csv("events.csv")
    assert "in 300 of 3,000 events" in run("--by system --id-field item -m ac").stderr
    assert "No event has an id" in run("--id-field itme -m ac").stderr


@pytest.mark.parametrize(
    ("record", "failing"), [("B,timeout,500", "B"), (",1,500", "AB"), ("B,timeout,", "")]
)
def test_a_record_that_is_left_out_counts_by_its_weight(record, failing):
    EVENTS.filter(pl.col("system") != "C").with_columns(n=1).write_csv("events.csv")
    append(f"{record}\n")
    found = outcomes(run("--by system --fail-above 20% --weight-field n --weight-kind count -m ac"))
    assert found == {f"system={name}": "FAIL" if name in failing else "PASS" for name in "AB"}


def test_a_weight_of_zero_is_no_refusal():
    empty = EVENTS.head(500).with_columns(n=0)
    pl.concat([EVENTS.with_columns(n=2), empty]).write_csv("events.csv")
    result = run("--by system --fail-above 20% --weight-field n --weight-kind count")
    assert outcomes(result)["system=A"] == "PASS"
    assert [rows(result)["system=A"][name] for name in ("events", "rejects")] == [2_000, 0]


def test_a_group_without_an_estimate_fails():
    result = run("--by system --reference-by system --fail-above 90%")
    assert outcomes(result) == {"system=A": "PASS", "system=B": "FAIL", "system=C": "FAIL"}
    assert "system=B: '1' cannot be judged" in result.stderr


def test_an_interval_that_the_fit_check_contradicts_does_not_pass():
    random, labels = np.random.default_rng(0), np.arange(1_000) % 2
    pl.DataFrame({"score": draw_scores(labels, random), "label": labels}).write_csv("reference.csv")
    pl.DataFrame({"score": random.uniform(0.3, 0.5, 1_000)}).write_csv("events.csv")
    result = run("-m pac --fail-above 99%", verdicts=False)
    assert outcomes(result) == {"all": "FAIL"}
    assert "cannot be judged by the limit of 99%: the fit check fails" in result.stderr


def test_the_first_method_decides_and_is_named():
    first, second = (
        run(f"{methods} --fail-above 22%") for methods in ("-m ac -m cc", "-m cc -m ac")
    )
    assert (first.exit_code, second.exit_code) == (0, 1)
    assert "passed, by the 95% interval of ac." in first.stderr
    assert "cc, which does not correct" in second.stderr


@pytest.mark.parametrize("names", [["pass", "fail"], ["a", "b", "c"]])
def test_a_class_that_only_the_alphabet_suggests_is_not_gated(names):
    labels = pl.Series(names * 100)
    pl.DataFrame({"verdict": labels, "label": labels}).write_csv("reference.csv")
    pl.DataFrame({"verdict": names[:1] * 190 + names[1:2] * 10}).write_csv("events.csv")
    with pytest.raises(UserError, match="say which class the limit is for"):
        run("--fail-above 30%")
    for name, status in zip(names, (1, 0), strict=False):
        result = run(f"--fail-above 30% --class {name}")
        assert result.exit_code == status
        assert [row["class"] for row in json.loads(result.stdout)] == [name]


@pytest.mark.parametrize(
    ("names", "output", "line", "gated"),
    [
        ("pass,fail", "verdict", "--classes pass,fail", None),
        ("pass,fail", "verdict", "--class PASS", "pass"),
        ("true,false", "verdict", "--classes true,false", "true"),
        ("true,false", "score", "--classes true,false", None),
        ("pass,fail", "score", "", "fail"),
        ("pass,fail", "p_pass p_fail", "", None),
        ("yes,no", "p_yes p_no", "", "yes"),
    ],
)
def test_the_order_of_classes_or_columns_never_chooses_the_gated_one(names, output, line, gated):
    first, second = names.split(",")
    score, label = pl.col("verdict") * 0.8 + 0.1, pl.col("label", "verdict")
    judged("A", 0.3, 200).with_columns(
        label.replace_strict({0: first, 1: second}),
        **{"score": score, f"p_{first}": 1 - score, f"p_{second}": score},
    ).select("label", *output.split()).write_csv("reference.csv")
    given = {"events": "reference.csv", "verdicts": output == "verdict"}
    if gated is None:
        with pytest.raises(UserError, match="say which class"):
            run(f"--fail-above 50% {line}", **given)
        return
    said = run(f"-m ac --fail-above 50% {line}", **given).stderr
    assert f"the share of '{gated}'" in said
    assert ("A single score" in said) == (output == "score")


def test_a_single_score_on_the_events_alone_is_remarked_on():
    reference = judged("A", 0.5, 200).select("label", p_0=1 - pl.col("verdict"), p_1="verdict")
    reference.write_csv("reference.csv")
    EVENTS.select(score="verdict").write_csv("events.csv")
    assert "the probability of '1'" in run("-m ac", verdicts=False).stderr


def test_verdicts_in_place_of_scores_get_their_option_named():
    with pytest.raises(UserError, match='pass --prediction-field "verdict"'):
        run("", verdicts=False)


def test_multi_label_classes_are_gated_each_by_itself():
    def two(frame, *names):
        return frame.with_columns(
            *(pl.col(name).alias(f"{name}_rude") for name in names),
            *((1 - pl.col(name)).alias(f"{name}_long") for name in names),
        ).drop(names)

    two(judged("A", 0.5, 400), "verdict", "label").write_csv("reference.csv")
    two(EVENTS, "verdict").write_csv("events.csv")
    line = "--multi-label --by system --against A --fail-above 10%"
    with pytest.raises(UserError, match="'rude', 'long'"):
        run(line)
    failures = re.findall("FAIL.* in ('.*') ", run(f"{line} --class rude --class long").stderr)
    assert failures == ["'rude'"]


@pytest.mark.parametrize(
    ("text", "value"), [("5%", 0.05), ("0.05", 0.05), (".5 %", 0.005), ("-2%", -0.02), ("0", 0)]
)
def test_limits_are_shares_or_percentages(text, value):
    assert parse_limits(text, None, of_difference=True)[0].value == value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--fail-above 5", "5% or 0.05"),
        ("--fail-above 1", "1% or 0.01"),
        ("--fail-above ''", "write a share"),
        ("--fail-below nan", "write a share"),
        ("--fail-above 100%", "could never fail"),
        ("--fail-below 0", "could never fail"),
        ("--fail-above 0", "could never pass"),
        ("--fail-below -1%", "only a difference can be negative"),
        ("--fail-above 1% --fail-below 2%", "nothing can pass both"),
        ("--class 1 --fail-above 1% --class 0 --fail-above 99%", "--fail-above is given 2 times"),
        ("--by system --against A --against C", "--against is given 2 times"),
        ("--against A", "pass --by"),
        ("--by system --against Z", "no system 'Z'. Known: 'A', 'B', 'C'"),
        ("--by system --against A --where system=A", "only group"),
        ("--by sytsem", "no event has a value in 'sytsem'"),
        ("--by system,verdict", "name each field by itself"),
        ("--by ''", "^--by: "),
        ("--class 2", "no class '2'"),
    ],
)
def test_mistakes_are_errors_and_never_outcomes(line, message):
    with pytest.raises(UserError, match=message):
        run(line)


def test_too_many_groups_are_refused():
    EVENTS.head(MAX_GROUPS + 1).with_row_index("id").write_csv("events.csv")
    with pytest.raises(UserError, match="more than 1,000 groups by 'id'"):
        run("--by id")


def test_one_file_is_the_events_and_by_its_labelled_rows_the_reference():
    events = judged("A", 0.3, 2_000).with_columns(
        pl.when(pl.int_range(2_000) % 7 == 0).then("label")
    )
    events.write_csv("one.csv")
    events.drop_nulls().write_csv("cut.csv")
    together, apart = (run("", "'o*.csv'", name) for name in ("./one.csv", "cut.csv"))
    assert rows(together) == rows(apart)
    assert "The reference is the 286 events that have a label" in together.stderr
    assert "--label-field" not in together.stderr
    assert "Warning" not in together.stderr
    assert rows(run("--label-field label", "one.csv", "one.csv")) == rows(together)
    for name, is_twice in (("one.csv", False), ("cut.csv", True), ("reference.csv", False)):
        assert ("count twice" in run("--label-field label", "one.csv", name).stderr) == is_twice
    with pytest.raises(UserError, match="have no label"):
        run("", reference="one.csv")


def test_one_file_whose_labels_follow_the_verdicts_is_warned_of():
    row, flagged = pl.int_range(2_000), pl.col("verdict") == 1
    chosen = (row % 21 == 0) | (flagged & (row % 3 == 0))
    events = judged("A", 0.3, 2_000).with_columns(
        pl.when(chosen).then("label"), weight=pl.when(flagged).then(3).otherwise(21)
    )
    events.write_csv("one.csv")
    assert "every estimate is biased" in run("", "one.csv", "one.csv").stderr
    weighted = run("--reference-weight weight", "one.csv", "one.csv")
    assert "biased" not in weighted.stderr
    assert rows(weighted)["all"]["prevalence"] == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("form", ["csv", "ndjson", "json", "parquet", "gzip"])
def test_standard_input_is_read_as_a_file_is(form):
    def written(frame):
        if form == "gzip":
            return gzip.compress(frame.write_csv().encode())
        getattr(frame, f"write_{form}")(buffer := io.BytesIO())
        return buffer.getvalue()

    line = "--by system -m ac"
    expected = run(line).stdout
    assert run(line, events="-", stdin=written(EVENTS)).stdout == expected
    assert run(line, reference="-", stdin=written(pl.read_csv("reference.csv"))).stdout == expected


@pytest.mark.parametrize(
    ("events", "reference", "stdin", "message"),
    [
        ("-", "-", "verdict\n1\n", "not both"),
        ("-", "reference.csv", "", "^standard input is empty"),
        ("-", "reference.csv", "system,verdict\n", "no events in standard input"),
        ("-", "reference.csv", "system,verdict\nA,maybe\n", "standard input:2"),
        (
            "-",
            "reference.csv",
            gzip.compress(b"verdict\n1\n" * 99)[:-9],
            "^standard input: .*early",
        ),
        ("events.csv", "-", "verdict,truth\n1,1\n", "^standard input: there is no column"),
    ],
    ids=["both", "empty", "header", "refused", "cut", "reference"],
)
def test_faults_of_standard_input_name_it(events, reference, stdin, message):
    with pytest.raises(UserError, match=message):
        run("", events, reference, stdin)


def test_a_terminal_is_not_waited_for(monkeypatch):
    keyboard, terminal = pty.openpty()
    with open(keyboard), open(terminal) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(UserError, match="a terminal"), standard_input():
            pass


def test_the_manuals_job_fails_on_the_worse_prompt():
    page = (ROOT / "docs/quantify.md").read_text(encoding="utf-8")
    script, output = re.search(r"```sh\n(set -.*?)```.*?```text\n(.*?)```", page, re.S).groups()
    Path("examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    result = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert result.returncode == 1
    ending = "\n".join(result.stderr.splitlines()[-output.count("\n") :])
    printed, documented = (re.split(r"([+-]?\d+\.\d+)", text.strip()) for text in (ending, output))
    assert printed[::2] == documented[::2]
    assert [*map(float, printed[1::2])] == pytest.approx([*map(float, documented[1::2])], abs=0.5)
