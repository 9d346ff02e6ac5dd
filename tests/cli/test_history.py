import csv
import io
import subprocess

from monitor.reports import history
from testkit.project import PREVMON
from tests.cli.running import rows_of, run
from tests.serve.served import NOTE

COLUMNS = (
    "monitor,segment,quantifier,class,window_start,window_end,events,prevalence,lower,upper,"
    "fit_pvalue,labels,final,naive"
)


def test_csv_and_json_give_every_row_of_the_view(eventful, monkeypatch):
    monkeypatch.setattr(history, "PAGE_ROWS", 7)
    view = eventful.history()
    rows = rows_of(eventful, "history")
    assert [{column: row[column] for column in view[0]} for row in rows] == view
    text = run(eventful, "history --format csv").stdout
    assert text.startswith(f"{COLUMNS},")
    written = [row["prevalence"] for row in csv.DictReader(io.StringIO(text))]
    assert [float(value) if value else None for value in written] == [r["prevalence"] for r in view]


def test_no_match_keeps_the_header_and_says_what_there_is(eventful):
    result = run(eventful, "history --format csv --until 2020-01-01")
    assert result.stdout == f"{COLUMNS},misfit,fit_failed,note,basis,volume\n"
    assert "from 2026-01-01T00:05:00Z to 2026-01-01T03:00:00Z" in result.stderr


def test_the_table_marks_a_failed_fit_and_explains_a_missing_estimate(eventful):
    newest = run(eventful, "history")
    assert len(newest.stdout.splitlines()) == 52
    assert "FAILED" in newest.stdout.splitlines()[2]
    assert "newest 50 rows" in newest.stderr
    assert "FAILED" not in run(eventful, "history --until 2026-01-01T00:30").output
    assert "min_events" in run(eventful, "history --segment region=quiet").stdout


def test_every_format_gives_the_basis_the_volume_and_the_note(every_basis):
    line = "history --segment all --quantifier auto --class spam"
    rows = rows_of(every_basis, line)
    assert [(row["basis"], row["volume"], row["note"]) for row in rows[5::10]] == [
        (None, None, None),
        ("labels", 500, None),
        ("hedged", 500, NOTE),
        ("hedged", 500, NOTE),
    ]
    written = list(csv.DictReader(io.StringIO(run(every_basis, f"{line} --format csv").stdout)))
    assert [row["basis"] or None for row in written] == [row["basis"] for row in rows]
    assert float(written[-1]["volume"]) == 500
    header, _, first, *_, last = run(every_basis, line).stdout.splitlines()
    assert header.split()[-4:] == ["final", "basis", "volume", "note"]
    assert first.split()[-3:] == ["-", "-", "-"]
    assert last.split(maxsplit=14)[-3:] == ["hedged", "500", NOTE]


def test_the_table_explains_only_its_own_bases_and_does_not_doubt_labels(every_basis):
    def remarks(segment, since="2026-01-01T02:30"):
        line = f"history --quantifier auto --segment {segment} --since {since}"
        return run(every_basis, line).stderr

    on_labels, assumed, hedged = map(remarks, ("region=eu", "region=us", "all"))
    assert all("FAILED" in each for each in (on_labels, assumed, hedged))
    assert on_labels.startswith("labels: ") and "far off" not in on_labels
    assert assumed.startswith("label_shift: ") and "far off" in assumed
    assert hedged.startswith("hedged: ") and "prevmon audit" in hedged
    assert "earlier release" not in hedged
    assert "earlier release" in remarks("all --limit 100", "2026-01-01")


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
