import csv
import io
import json
import subprocess
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from monitor.cli.main import app
from monitor.errors import UserError
from monitor.reports import history
from testkit.project import PREVMON, make_events

COLUMNS = (
    "monitor,segment,quantifier,class,window_start,window_end,events,prevalence,lower,upper,"
    "fit_pvalue,labels,final,naive"
)


def run(project, line, *more):
    arguments = [*line.split(), *map(str, more), "-c", str(project.config)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def rows_of(project, line):
    return json.loads(run(project, f"{line} --format json").stdout)


def test_csv_and_json_give_every_row_of_the_view(eventful, monkeypatch):
    monkeypatch.setattr(history, "PAGE_ROWS", 7)
    view = eventful.history()
    rows = rows_of(eventful, "history")
    assert [dict(list(row.items())[:14]) for row in rows] == view
    text = run(eventful, "history --format csv").stdout
    assert text.startswith(f"{COLUMNS},")
    written = [row["prevalence"] for row in csv.DictReader(io.StringIO(text))]
    assert [float(value) if value else None for value in written] == [r["prevalence"] for r in view]


def test_filters_and_inclusive_times(eventful):
    rows = rows_of(
        eventful,
        "history --monitor mail --segment region=eu --quantifier cc --class spam "
        "--since 2026-01-01T02:00:00+01:00 --until 2026-01-01T01:10:00Z",
    )
    assert [row["window_end"][11:16] for row in rows] == ["01:00", "01:05", "01:10"]
    assert {(r["segment"], r["quantifier"], r["class"]) for r in rows} == {
        ("region=eu", "cc", "spam")
    }
    assert {row["final"] for row in rows_of(eventful, "history --final")} == {True}


@pytest.mark.parametrize("limit", [1, 12, 17, 100_000])
def test_a_limit_keeps_the_newest_rows(eventful, limit):
    ends = sorted(row["window_end"] for row in eventful.history())
    rows = rows_of(eventful, f"history --limit {limit}")
    assert sorted(row["window_end"] for row in rows) == ends[-limit:]


def test_no_match_keeps_the_header_and_says_what_there_is(eventful):
    result = run(eventful, "history --format csv --until 2020-01-01")
    assert result.stdout == f"{COLUMNS},misfit,fit_failed,note\n"
    assert "from 2026-01-01T00:05:00Z to 2026-01-01T03:00:00Z" in result.stderr


def test_the_table_marks_a_failed_fit_and_explains_a_missing_estimate(eventful):
    newest = run(eventful, "history")
    assert len(newest.stdout.splitlines()) == 52
    assert "FAILED" in newest.stdout.splitlines()[2]
    assert "newest 50 rows" in newest.stderr
    assert "FAILED" not in run(eventful, "history --until 2026-01-01T00:30").output
    assert "min_events" in run(eventful, "history --segment region=quiet").stdout


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("history --monitor post", "'mail'"),
        ("history --segment eu", "Did you mean 'region=eu'"),
        ("history --class Spam", "Did you mean 'spam'"),
        ("history --quantifier emq", "'auto', 'cc'"),
        ("history --since 01/09/2018", "is not a time"),
        ("history --plot chart.gif", r"\.png or \.svg"),
        ("history --plot /no/such/folder/chart.png", "No such file"),
        ("history --plot chart.png --until 2020-01-01", "nothing to plot"),
        ("rejects --reason bad_scor", "Did you mean 'bad_score'"),
        ("rejects --source queue", "Known: "),
    ],
)
def test_a_filter_that_names_nothing_says_what_exists(eventful, line, words):
    with pytest.raises(UserError, match=words):
        run(eventful, line)


def test_a_quantifier_that_left_the_configuration_keeps_its_history(project):
    project.configure(tables='[[monitor.quantifier]]\nmethod = "pcc"')
    project.append(make_events(300, 600))
    project.run_once()
    project.configure()
    assert len(rows_of(project, "history --quantifier pcc")) == 4
    assert rows_of(project, "history --quantifier auto") == []


def test_history_before_any_run_exits_with_2_and_makes_no_database(project):
    result = project.command("history")
    assert (result.returncode, result.stdout) == (2, "")
    assert "prevmon run" in result.stderr
    assert not list(project.folder.glob("*.db*"))


def test_a_closed_pipe_gives_no_traceback(eventful):
    arguments = [PREVMON, "history", "--format", "json"]
    with subprocess.Popen(
        arguments, cwd=eventful.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_plots(eventful, tmp_path):
    run(eventful, "history --plot", tmp_path / "chart.PNG")
    assert (tmp_path / "chart.PNG").read_bytes().startswith(b"\x89PNG")
    run(eventful, "history --plot", tmp_path / "chart.svg")
    texts = set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())
    assert {"mail: share of spam in all", "naive count", "fit check failed"} <= texts
    assert {"auto, with its interval", "cc, with its interval"} <= texts


def test_a_plot_of_one_window_of_a_segment_named_like_markup(project):
    name = "$\\frac{$ <b>\x01東京"
    project.configure(keys='segments = ["region"]')
    project.append(make_events(100, 60, regions=[name]))
    project.run_once()
    run(project, "history --plot", project.folder / "chart.svg", "--segment", f"region={name}")
    text = "".join(ElementTree.parse(project.folder / "chart.svg").getroot().itertext())
    assert name.replace("\x01", "\ufffd") in text


def test_rejects_show_reason_place_and_text_with_exact_totals(eventful):
    malformed, bad_score = sorted(rows_of(eventful, "rejects"), key=lambda row: row["place"])
    assert (malformed["reason"], malformed["text"]) == ("malformed", "not json")
    assert "a.jsonl" in malformed["place"]
    assert "9006" in malformed["place"]
    assert rows_of(eventful, "rejects --reason bad_score --since 1d") == [bad_score]
    assert rows_of(eventful, "rejects --reason future") == []
    assert rows_of(eventful, "rejects --until 1d") == []
    assert (
        "1 shown of 2 in all: bad_score 1, malformed 1" in run(eventful, "rejects --limit 1").stderr
    )
