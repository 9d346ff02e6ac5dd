"""Ids through a spreadsheet, and rows that cannot be used."""

import csv
import io

import openpyxl
import polars as pl
import pytest

from monitor.errors import UserError
from monitor.events.schema import EventSchema
from monitor.labels.audit_file import audit_csv, read_audit, save_audit
from monitor.labels.schema import LabelFields, LabelSchema
from monitor.labels.spreadsheets import guarded

CONFIG = LabelSchema.of(EventSchema(classes=("ham", "spam")), LabelFields())
FRAGILE = [
    *("007", "1234567890123456789", "1e5", "1.10", "12%", "3-4", "2026-01-02", "12:30", "MAR1"),
    *("TRUE", "=1+1", "+49 30", "-5", "@x", "'007", '=HYPERLINK("x")', "(12)"),
]
PLAIN = ["7", "1234", "order-7", "3f2a9c1e-0b4d-4e8a-9c11-5d6f7a8b9c0d", "Zürich 1", "a;=1", "a,b"]


def exported(ids, with_scores=False, fields=None, link=None):
    events = pl.DataFrame({"id": ids}).with_columns(time=0, probability=0.25, scores=[0.3, 0.7])
    events = events.with_columns(fields=pl.Series([fields or {}] * len(ids), dtype=pl.Object))
    return audit_csv(events.with_columns(link=pl.lit(link, pl.String)), CONFIG.classes, with_scores)


def rows_of(content):
    return list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))


def read(tmp_path, text, ids):
    (tmp_path / "audit.csv").write_text(text)
    return read_audit(tmp_path / "audit.csv", CONFIG, ids, now=2e9)


def by_id(answers):
    return {label.id: label.label for label in answers.labels.values()}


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
    answers = read_audit(path, CONFIG, ids, now=2e9)
    assert answers.problems == {}
    assert by_id(answers) == {text: index % 2 for index, text in enumerate(ids)}


def test_number_that_gained_decimals_or_separators(tmp_path):
    answers = read(
        tmp_path, 'id,label\n7.0,ham\n"1,234",spam\n5.000,ham\n', ["7", "1234", "5", "5000"]
    )
    assert by_id(answers) == {"7": 0, "1234": 1, "5.000": 0}


def test_accents_saved_as_separate_marks(tmp_path):
    assert by_id(read(tmp_path, "id,label\nZu\u0308rich,spam\n", ["Zürich"])) == {"Zürich": 1}


def test_each_bad_row_is_reported_by_its_number(tmp_path):
    text = "id,label\na,spam\nb,\nnope,ham\nc,eggs\n1.23457E+18,ham\nd,ham\nd,spam\n,ham\n7,ham\n"
    answers = read(tmp_path, text, ["a", "b", "c", "d", "007"])
    assert (by_id(answers), answers.blank) == ({"a": 1, "nope": 0, "7": 0}, 1)
    expected = {5: "eggs", 6: "lost digits", 7: "7, 8", 9: "no id"}
    assert answers.problems.keys() == expected.keys()
    assert all(words in answers.problems[row] for row, words in expected.items())


def test_labelled_at_settles_two_labels_for_one_id(tmp_path):
    text = "id,label,labelled_at\na,spam,2026-01-02\na,ham,2026-01-01\nb,?,\n"
    assert by_id(read(tmp_path, text, [])) == {"a": 1, "b": -1}


def test_shown_text_stays_text_and_does_not_hide_the_answer(tmp_path):
    fields = {"text": '=HYPERLINK("x")\nsecond line, "quoted"', "Label": "spam"}
    content = exported(["a", "b"], fields=fields, link="https://admin.example/a")
    header, first, second = rows_of(content)
    assert header == ["id", "time", "probability", "text", "event.Label", "link", "label"]
    assert first[3] == f"'{fields['text']}"
    with io.StringIO() as file:
        csv.writer(file).writerows([header, [*first[:2], "25 %?", *first[3:-1], "ham"], second])
        assert by_id(read(tmp_path, file.getvalue(), ["a", "b"])) == {"a": 0}


def test_file_without_a_label_column(tmp_path):
    with pytest.raises(UserError, match="no column 'label'"):
        read(tmp_path, "id,verdict\na,spam\n", ["a"])


def test_export_never_overwrites(tmp_path):
    save_audit(tmp_path / "audit.csv", b"labels")
    with pytest.raises(UserError, match="exists"):
        save_audit(tmp_path / "audit.csv", b"")
    assert (tmp_path / "audit.csv").read_bytes() == b"labels"
