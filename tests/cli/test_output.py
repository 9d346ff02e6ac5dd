import csv
import io
import json
from contextlib import redirect_stdout

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from monitor.cli.output import Format, in_percent, print_rows, progress_bar


def printed(rows, columns, format, **options):
    with redirect_stdout(io.StringIO()) as output:
        print_rows(rows, columns, format, **options)
    return output.getvalue()


def test_no_rows_still_give_a_header_or_an_array():
    assert printed([], ["a", "b"], Format.CSV) == "a,b\n"
    assert json.loads(printed([], ["a", "b"], Format.JSON)) == []


def test_unknown_is_never_written_as_a_number():
    row = {"a": None, "b": float("nan"), "c": np.float64(0.1), "d": np.True_, "at": 60}
    assert printed([row], list(row), Format.CSV, times=["at"]).splitlines()[1] == (
        ",,0.1,true,1970-01-01T00:01:00Z"
    )
    assert json.loads(printed([row], "abcd", Format.JSON)) == [
        {"a": None, "b": None, "c": 0.1, "d": True}
    ]


@pytest.mark.parametrize("format", [Format.CSV, Format.JSON])
def test_a_row_is_written_before_the_next_is_asked_for(format, capsys):
    def rows():
        yield {"a": "first"}
        assert "first" in capsys.readouterr().out
        yield {"a": "second"}

    assert print_rows(rows(), ["a"], format) == 2


@pytest.mark.parametrize("text", ["=1+1", "@SUM(A1)", "+cmd|x", "-2+3", "\t=1"])
def test_text_that_a_spreadsheet_would_run(text):
    assert list(csv.reader(io.StringIO(printed([{"a": text}], "a", Format.CSV))))[1] == [f"'{text}"]


def test_a_class_called_minus_one_keeps_its_name():
    assert printed([{"a": "-1", "b": -0.5}], "ab", Format.CSV) == "a,b\n-1,-0.5\n"


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
@example("a\rb")
@example('a,"b"\n')
def test_any_text_survives_csv_and_json(value):
    row = {"segment": f"region={value}", "events": 1}
    lines = io.StringIO(printed([row], list(row), Format.CSV), newline="")
    assert list(csv.reader(lines))[1:] == [[row["segment"], "1"]]
    assert json.loads(printed([row], list(row), Format.JSON)) == [row]


def test_a_table_does_not_pass_escape_sequences_to_the_terminal():
    table = printed([{"a": "\x1b[2J[red]x\n\u202e"}], "a", Format.TABLE)
    assert table.splitlines()[2:] == [r"\x1b[2J[red]x\n\u202e"]


def test_a_table_aligns_wide_letters_and_keeps_a_rare_rate_from_reading_zero():
    rows = [{"a": "東京", "b": 0.00002}, {"a": "x", "b": 0.5}]
    assert printed(rows, "ab", Format.TABLE).splitlines()[2:] == ["東京  2.0e-05", "x      0.5000"]


def test_a_table_has_fractions_as_it_was_released_unless_it_asks_for_percentages():
    row = {"prevalence": 0.00052, "lower": 0.00031, "upper": 0.0011, "naive": None}
    plain, asked = printed([row, in_percent(row)], list(row), Format.TABLE).splitlines()[2:]
    assert plain.split() == ["0.0005", "0.0003", "0.0011", "-"]
    assert asked.split() == ["0.052%", "0.031%", "0.11%", "-"]


def test_a_table_leaves_text_as_it_is_and_cuts_nothing(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    rows = [{"a": text, "b": "x" * 300} for text in ("1e5", "007", " yes")]
    lines = printed(rows, "ab", Format.TABLE).splitlines()
    assert lines[2:] == [f"{text}  {'x' * 300}" for text in ("1e5 ", "007 ", " yes")]


def test_a_table_without_rows_keeps_its_header():
    assert printed([], ["one", "b"], Format.TABLE) == "one  b\n---  -\n"


def test_a_progress_bar_shows_its_step_as_text(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    with progress_bar() as progress:
        progress("Estimating [red]", 0.5, "3 events")
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("Estimating [red]", "50%", "3 events"))
