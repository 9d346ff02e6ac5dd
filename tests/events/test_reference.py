import gzip
import io
import json
import math

import numpy as np
import openpyxl
import polars as pl
import pytest

from monitor.errors import UserError
from monitor.events.formats import tables
from monitor.events.formats.tables import LINE, read_table
from monitor.events.reference import read_reference, reference_classes
from monitor.events.schema import Fields
from tests.events.decoding import schema

CLASSES = ["sain", "gâté"]
ROWS = [("sain", 1.5e-12), ("gâté", 0.75), ("sain", 0.25), ("gâté", 1.0)] * 5
CSV = "label,score\n" + "".join(f"{label},{score}\n" for label, score in ROWS)
RECORDS = [{"label": label, "score": score} for label, score in ROWS]


def workbook(*sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


def parquet(records):
    out = io.BytesIO()
    pl.DataFrame(records).write_parquet(out)
    return out.getvalue()


FORMS = {
    "clean": CSV,
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "UTF-16, big-endian": ("\ufeff" + CSV).encode("utf-16-be"),
    "UTF-8 that looks messy": "ÉÂÔ charset=cp1252\n" + CSV.upper(),
    "backslash escapes": CSV.replace("\n", ',"a \\"b\\", c"\n'),
    "Windows-1252": CSV.replace(",", ";").replace(".", ",").encode("cp1252"),
    "CR line ends": CSV.replace("\n", "\r").encode("utf-8-sig"),
    "gzip": gzip.compress(CSV.encode()),
    "title and total": "[draft] Scores\n\n" + CSV.upper() + "Total,10\n",
    "0 and 1": CSV.replace("sain", "0.0").replace("gâté", "1.0"),
    "TRUE and FALSE": CSV.replace("sain", "FALSE").replace("gâté", "TRUE"),
    "JSON Lines": "\n".join(map(json.dumps, RECORDS)),
    "JSON array": json.dumps(RECORDS, indent=2),
    "Parquet": parquet(RECORDS),
    "xlsx": workbook([["Notes"], ["none"]], [["Title"], [], ["Label", "Score"], *ROWS, []]),
}


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "reference"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_gives_what_the_clean_file_gives(file, form):
    reference = read_reference(file(FORMS[form]), schema(classes=CLASSES))
    assert reference.scores.tolist() == [[1 - score, score] for _, score in ROWS]
    assert reference.labels.tolist() == [0, 1] * 10
    assert reference.warnings == ()


@pytest.mark.parametrize(
    ("scale", "written"),
    [
        ("percent", lambda p: 100 * p),
        ("logit", lambda p: math.log(p / (1 - p))),
        ("log_probability", math.log),
    ],
)
def test_percentages_logits_and_log_probabilities_are_not_half_read(file, scale, written):
    scores = [0.005, 0.6, 0.99, 0.3] * 5
    path = file("label,score\n" + "".join(f"ham,{written(score)}\n" for score in scores))
    with pytest.raises(UserError, match=rf'line \d[^;]* score_scale = "{scale}"'):
        read_reference(path, schema())
    np.testing.assert_allclose(read_reference(path, schema(score_scale=scale)).scores[:, 1], scores)


@pytest.mark.parametrize("scale", ["percent", "logit"])
def test_probabilities_under_another_score_scale_are_noticed(file, scale):
    with pytest.raises(UserError, match="between 0 and 1"):
        read_reference(file(CSV), schema(classes=CLASSES, score_scale=scale))


def test_a_few_incomplete_rows_are_left_out_with_a_warning(file):
    reference = read_reference(file(CSV + "sain,NaN\n,0.5\n"), schema(classes=CLASSES))
    assert len(reference.labels) == 20
    assert "2 of 22 rows, the first on line 22" in reference.warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("label,score\n", "no rows"),
        (CSV.replace("label", "truth"), "no column 'label', only 'truth', 'score'"),
        (CSV.replace("score", "p"), "fields.score"),
        (CSV + "\npourri,0.5\n", "line 23: label is 'pourri'"),
        (CSV + "sain,high\n", "line 22: score is 'high'"),
        (CSV + "sain,0,5\n", "line 22: the row has more fields"),
        (CSV + "sain,\n" * 10, "10 of 30 rows"),
        (CSV.partition("\n")[2], "no header"),
        ('{"label":"sain","score":0.5}\n{"label"\n', "line 2: not JSON"),
        ("[" * 100_000, "JSON"),
        (FORMS["xlsx"][:500], "workbook cannot be read"),
        (FORMS["Parquet"][:-20], "damaged"),
        (FORMS["gzip"][:-20], "gzip file that ends too early"),
        (gzip.compress(FORMS["gzip"]), "compressed twice"),
        (bytes(range(256)) * 3, "reference: "),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "bytes",  # gzip holds the time
)
def test_an_unusable_file_is_refused_with_its_cause_and_place(file, content, cause):
    with pytest.raises(UserError, match=cause):
        read_reference(file(content), schema(classes=CLASSES))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_comes_late_in_a_large_file(file, encoding):
    text = "label,note\n" + f"sain,{'x' * 1000}\n" * 11_000 + "gâté,\n"
    assert read_table(file(text.encode(encoding)), ["label"])["label"][-1] == "gâté"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"nowhere\.csv: cannot be read: No such file"):
        read_reference(tmp_path / "nowhere.csv", schema())


@pytest.mark.parametrize("form", ["clean", "gzip", "JSON Lines", "Parquet", "xlsx"])
def test_the_limit_on_rows(file, monkeypatch, form):
    monkeypatch.setattr(tables, "MAX_TABLE_ROWS", 19)
    with pytest.raises(UserError, match="limit of 19"):
        read_table(file(FORMS[form]))


def test_a_plain_score_column_stands_for_the_events_own_name(file):
    settings = schema(classes=CLASSES, fields={"score": "result.prob"})
    assert read_reference(file(CSV), settings).scores[1, 1] == 0.75
    assert reference_classes(file(CSV), settings.fields) == tuple(CLASSES)


def test_bare_predictions_and_reference_by(file):
    path = file("label,verdict,Model\nham,SPAM,007\nspam,spam,7\nham,ham,\n")
    reference = read_reference(path, schema(fields={"prediction": "verdict"}, reference_by="model"))
    assert reference.scores.tolist() == [[0, 1], [0, 1], [1, 0]]
    assert reference.groups.tolist() == ["007", "7", ""]
    assert reference_classes(path, Fields(prediction="verdict")) == ("ham", "spam")


@pytest.mark.parametrize("write", [parquet, json.dumps])
def test_nested_scores(file, write):
    path = file(write([{"label": "b", "out": {"p": {"c": 0.5, "a": 0.2, "b": 0.3}}}]))
    settings = schema(classes=["a", "b", "c"], fields={"score": "out.p"})
    assert read_reference(path, settings).scores.tolist() == [[0.2, 0.3, 0.5]]
    assert reference_classes(path, settings.fields) == ("c", "a", "b")


@pytest.mark.parametrize(
    ("content", "classes"),
    [
        ("label,score\nzebra,0.1\nant,0.9\nANT,0.8\nant,0.7\n", ("zebra", "ant")),
        ("label,score\n1.0,0.1\n0.0,0.9\n", ("0", "1")),
        ("label,p_z,P_A,p_m\na,0.2,0.3,0.5\n", ("z", "a", "m")),
        ("label,p_ham,p_spam\n0,0.8,0.2\n1,0.1,0.9\n", ("ham", "spam")),
        ("label,p_ant\nzebra,0.1\nant,0.9\n", ("zebra", "ant")),
        ("label,score,p_value,p_x\nb,0.1,1,1\na,0.9,1,1\n", ("b", "a")),
        ("label,score\nc,[1 0 0]\na,[0 1 0]\nb,[0 0 1]\n", ("c", "a", "b")),
    ],
)
def test_classes_are_inferred_in_the_order_of_their_scores(file, content, classes):
    assert reference_classes(file(content)) == classes


def test_a_reference_of_one_class_names_no_classes(file):
    with pytest.raises(UserError, match="at least 2 classes"):
        reference_classes(file("label,score\nham,0.1\n"))


@pytest.mark.parametrize(
    "content",
    [
        "Audit\n\n ID ;note\n007;\n\n12;x\n",
        workbook([["Audit"], [], [" ID ", "note"], ["007"], [], [12, "x"]]),
    ],
    ids=["csv", "xlsx"],
)
def test_a_table_is_text_with_its_line_numbers(file, content):
    assert read_table(file(content), ["id"]).to_dicts() == [
        {"id": "007", "note": None, LINE: 4},
        {"id": "12", "note": "x", LINE: 6},
    ]


def test_labels_as_numpy_savetxt_writes_them(tmp_path):
    path = tmp_path / "reference.csv"
    np.savetxt(path, [[0, 0.25], [1, 0.75]], delimiter=",", header="label,score")
    assert read_reference(path, schema()).labels.tolist() == [0, 1]
