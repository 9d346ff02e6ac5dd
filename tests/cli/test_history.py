import csv
import io
import subprocess

from monitor.reports import history
from testkit.project import PREVMON
from tests.cli.running import rows_of, run

COLUMNS = (
    "monitor,segment,quantifier,class,window_start,window_end,events,prevalence,lower,upper,"
    "fit_pvalue,labels,final,naive"
)


def test_csv_and_json_give_every_row_of_the_view(eventful, monkeypatch):
    monkeypatch.setattr(history, "PAGE_ROWS", 7)
    view = eventful.history()
    rows = rows_of(eventful, "history")
    assert [dict(list(row.items())[:14]) for row in rows] == view
    text = run(eventful, "history --format csv").stdout
    assert text.startswith(f"{COLUMNS},")
    written = [row["prevalence"] for row in csv.DictReader(io.StringIO(text))]
    assert [float(value) if value else None for value in written] == [r["prevalence"] for r in view]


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
