"""Ids through a spreadsheet, and rows that cannot be used."""

import csv
import io
from types import SimpleNamespace

import openpyxl
import polars as pl
import pytest

from monitor.errors import UserError
from monitor.labels.audit_file import audit_csv, guarded, read_audit, save_audit

CONFIG = SimpleNamespace(name="mail", classes=("ham", "spam"))
FRAGILE = [
    *("007", "1234567890123456789", "1e5", "1.10", "12%", "3-4", "2026-01-02", "12:30", "MAR1"),
    *("TRUE", "=1+1", "+49 30", "-5", "@x", "'007", '=HYPERLINK("x")', "(12)"),
]
PLAIN = ["7", "1234", "order-7", "3f2a9c1e-0b4d-4e8a-9c11-5d6f7a8b9c0d", "Zürich 1", "a;=1", "a,b"]


def exported(ids, with_scores=False):
    events = pl.DataFrame({"id": ids}).with_columns(time=0, probability=0.25, scores=[0.3, 0.7])
    return audit_csv(events, CONFIG.classes, with_scores)


def rows_of(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


def read(tmp_path, text, ids):
    (tmp_path / "audit.csv").write_text(text)
    return read_audit(tmp_path / "audit.csv", CONFIG.name, CONFIG.classes, ids)


def test_only_ids_that_a_spreadsheet_would_alter_are_guarded():
    assert [text for text in FRAGILE if guarded(text) != f"'{text}"] == []
    assert [guarded(text) for text in PLAIN] == PLAIN
    assert b'"a;=1"' in exported(["a;=1"])


def test_scores_are_shown_only_on_request():
    assert exported(["a"]) == b"id,time,probability,label\na,1970-01-01T00:00:00Z,0.25,\n"
    assert rows_of(exported(["a"], with_scores=True))[1][3:] == ["spam", "0.7000", ""]


@pytest.mark.parametrize("form", ["csv", "semicolons in cp1252", "utf-16", "xlsx"])
@pytest.mark.parametrize("keeps_apostrophes", [True, False])
def test_ids_survive_a_spreadsheet(tmp_path, form, keeps_apostrophes):
    ids = [text for text in FRAGILE if keeps_apostrophes or text != "'007"] + PLAIN
    header, *rows = rows_of(exported(ids))
    for index, row in enumerate(rows):
        row[0] = row[0] if keeps_apostrophes else row[0].removeprefix("'")
        row[-1] = ("Ham ", "SPAM")[index % 2]
    path = tmp_path / "audit"
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in [header, *rows]:
            book.active.append([int(row[0]) if row[0] in ("7", "1234") else row[0], *row[1:]])
            book.active.cell(book.active.max_row, 1).data_type = "n" if row[0] in PLAIN[:2] else "s"
        book.save(path)
    else:
        encoding, separator = {"csv": ("utf-8", ","), "utf-16": ("utf-16", "\t")}.get(
            form, ("cp1252", ";")
        )
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=separator).writerows([header, *reversed(rows)])
    answers = read_audit(path, CONFIG.name, CONFIG.classes, ids)
    assert answers.problems == []
    assert answers.labels == {text: index % 2 for index, text in enumerate(ids)}


def test_number_that_gained_decimals_or_separators(tmp_path):
    answers = read(
        tmp_path, 'id,label\n7.0,ham\n"1,234",spam\n5.000,ham\n', ["7", "1234", "5", "5000"]
    )
    assert answers.labels == {"7": 0, "1234": 1}
    assert len(answers.problems) == 1


def test_accents_saved_as_separate_marks(tmp_path):
    assert read(tmp_path, "id,label\nZu\u0308rich,spam\n", ["Zürich"]).labels == {"Zürich": 1}


def test_each_bad_row_is_reported_by_its_number(tmp_path):
    text = "id,label\na,spam\nb,\nnope,ham\nc,eggs\n1.23457E+18,ham\nd,ham\nd,spam\n,ham\n7,ham\n"
    answers = read(tmp_path, text, ["a", "b", "c", "d", "007"])
    assert (answers.labels, answers.blank) == ({"a": 1}, ["b"])
    expected = [(4, "nope"), (5, "eggs"), (6, "lost digits"), (7, "7, 8"), (9, "no id"), (10, "7")]
    for problem, (row, words) in zip(answers.problems, expected, strict=True):
        assert words in problem.partition(f"row {row}: ")[2]


def test_file_without_a_label_column(tmp_path):
    with pytest.raises(UserError, match="no column 'label'"):
        read(tmp_path, "id,verdict\na,spam\n", ["a"])


def test_export_never_overwrites(tmp_path):
    save_audit(tmp_path / "audit.csv", b"labels")
    with pytest.raises(UserError, match="exists"):
        save_audit(tmp_path / "audit.csv", b"")
    assert (tmp_path / "audit.csv").read_bytes() == b"labels"
