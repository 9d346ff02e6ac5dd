"""Labels that answer one class, some or all, by every way that they come."""

import csv
import io
import json

import polars as pl
import pytest

from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.events.columns import null_column
from monitor.events.multi_label import read_answers
from monitor.store import tables
from monitor.store.database import open_for_writing
from tests.cli.running import rows_of, run
from tests.serve.audited import reviewing
from tests.tagged import CLASSES, stored, tagged_events, write_table

EVENTS = {event["id"]: event for event in tagged_events(3)}
IDS = list(EVENTS)
NONE, UNKNOWN = -1, -2


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"label_spam": "TRUE", "label_adult": "0.0"}, [NONE, 1, 0]),
        ({"label": '["Spam", "adult"]'}, [0, 1, 1]),
        ({"label": "['spam']", "label_spam": "no"}, [0, 0, 0]),
        ({"label": "[]"}, [0, 0, 0]),
        ({"label": '{"toxic": true, "adult": null}'}, [1, NONE, NONE]),
        ({"label": '{"toxic": 1, "spam": 0, "adult": 1, "other": 1}'}, [1, 0, 1]),
        ({"label": '{"toxic": 1, "spma": 0, "adult": 1}'}, [UNKNOWN] * 3),
        ({"label": "", "label_toxic": "NA"}, [NONE] * 3),
        ({"class": "spam", "label": "yes", "label_toxic": "1"}, [NONE, 1, NONE]),
        ({"class": "spam", "label": "not spam"}, [NONE, 0, NONE]),
        ({"class": "spma", "label": "yes"}, [UNKNOWN] * 3),
        ({"label": "spam"}, [UNKNOWN] * 3),
        ({"label": "none"}, [UNKNOWN] * 3),
        ({"label": '["spma"]'}, [UNKNOWN] * 3),
        ({"label_spam": "0.7"}, [NONE, UNKNOWN, NONE]),
    ],
)
def test_a_class_that_a_label_does_not_answer_is_never_taken_for_no(record, expected):
    def column_of(name):
        return pl.Series([record[name]]) if name in record else null_column(1)

    answers = read_answers(column_of, "label", CLASSES, column_of("class"))
    assert [each.indexes[0] for each in answers] == expected


def test_a_label_source_answers_each_class_once_and_refuses_a_record_once(tagged):
    source = '[[monitor.labels.source]]\nkind = "file"\npath = "labels.*"\n'
    tagged.config.write_text(tagged.config.read_text() + source)
    records = [
        {"id": IDS[0], "label": ["spam"]},
        {"id": IDS[1], "class": "adult", "label": "cannot tell"},
        {"id": IDS[2], "label": "spam"},
    ]
    (tagged.folder / "labels.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    write_table(tagged.folder / "labels.csv", [{"id": IDS[3], "label_toxic": "", "label_adult": 1}])
    tagged.run_once()
    assert stored(tagged) == {
        **{(IDS[0], name): int(name == "spam") for name in CLASSES},
        (IDS[1], "adult"): -1,
        (IDS[3], "adult"): 1,
    }
    (reject,) = rows_of(tagged, "rejects")
    assert "label_toxic" in reject["detail"]
    first = tagged.history("segment = 'all'")[:3]
    assert {row["class"]: row["labels"] for row in first} == {"toxic": 1, "spam": 1, "adult": 2}


def test_an_export_asks_each_class_in_turn_and_its_answers_go_to_that_class(tagged):
    rows = list(csv.DictReader(io.StringIO(run(tagged, "audit export --pending").stdout)))
    assert [row["class"] for row in rows] == list(CLASSES) * 10
    more = run(tagged, "audit export --class adult -n 50").stdout
    rows += csv.DictReader(io.StringIO(more))
    for row in rows:
        row["label"] = "yes" if EVENTS[row["id"]][f"is_{row['class']}"] else "no"
    write_table(tagged.folder / "done.csv", [*rows, rows[0] | {"class": "toxik"}])
    with pytest.raises(UserError, match=r"^[^\n]*row 82: class is 'toxik'[^\n]*\nmend"):
        run(tagged, "audit import", tagged.folder / "done.csv")
    expected = {(row["id"], row["class"]): int(row["label"] == "yes") for row in rows}
    assert stored(tagged, "audit_events") == expected
    totals = tagged.query(
        "SELECT class, SUM(labels) AS n FROM prevalence_history WHERE segment = 'all' GROUP BY 1"
    )
    assert {row["class"]: row["n"] for row in totals} == {"toxic": 10, "spam": 10, "adult": 60}


def test_a_posted_row_with_a_fault_in_one_class_stores_none_and_a_flag_keeps_to_its_class(tagged):
    rows = [
        {"id": IDS[0], "label": ["toxic"]},
        {"id": IDS[0], "class": "spam", "withdraw": True},
        {"id": IDS[1], "label_spam": True},
        {"id": IDS[2], "label_spam": True, "label_adult": "perhaps"},
        {"id": IDS[3], "class": "toxik", "cannot_tell": True},
        {"id": IDS[4]},
    ]
    with reviewing(tagged) as served:
        receipt = served.client.post("/api/v1/labels", json=rows).json()
    assert [problem["row"] for problem in receipt["problems"]] == [4, 5, 6]
    assert (receipt["new"], receipt["withdrawn"], receipt["ignored_keys"]) == (4, 1, [])
    assert stored(tagged) == {
        (IDS[0], "toxic"): 1,
        (IDS[0], "spam"): -2,
        (IDS[0], "adult"): 0,
        (IDS[1], "spam"): 1,
    }


def test_a_later_class_s_label_that_never_found_its_event_is_listed_as_a_reject(tagged):
    write_table(tagged.folder / "late.csv", [{"id": "nobody", "label_adult": 1}])
    run(tagged, "audit import", tagged.folder / "late.csv")
    with open_for_writing(load_config(tagged.config).database) as db, db.write() as connection:
        connection.execute(tables.labels.update().values(waiting_since=0))
    tagged.run_once()
    (reject,) = rows_of(tagged, "rejects --monitor mail")
    assert (reject["monitor"], reject["reason"]) == ("mail", "unmatched_label")
