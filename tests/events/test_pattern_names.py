"""Polars takes a name such as ^a.*$ or * for a pattern. Here it must be a name like any other."""

import json

import polars as pl
import pytest

from monitor.events.batch import FrameChunk, TextChunk
from monitor.events.decoder import Decoder
from monitor.events.reference import read_reference
from monitor.events.schema import EventSchema
from tests.events.decoding import NOON, NOW, decode_table, events, schema

NAMES = ["^a.*$", "*"]
PLAIN = "odd_name"
# Settings, and the values of the field. In both, ODD stands for the name.
ROLES = {
    "time": ({"fields": {"time": "ODD"}}, [NOON, "1772366400", "1 Mar 2026", "x", None]),
    "score": ({"fields": {"score": "ODD"}}, ["0,5", "50%", "[0.2, 0.8]", "x", "7", None]),
    "prediction": ({"fields": {"prediction": "ODD"}}, ["ham", " Spam", "x", None]),
    "score_class": ({"fields": {"score_class": "ODD"}}, ["ham", "x", "[1]", None]),
    "weight": ({"fields": {"weight": "ODD"}, "weight_kind": "count"}, ["1", "1,000", "x", None]),
    "id": ({"fields": {"id": "ODD"}}, ["a", " b", "x" * 999, None]),
    "label": ({"fields": {"label": "ODD"}}, ["ham", "x", None]),
    "segment": ({"segments": ["ODD"]}, ["a", " b", "x" * 999, None]),
    "where": ({"where": {"ODD": ["a", 1]}}, ["a", "1", "b", None]),
    "class": ({"classes": ["ham", "ODD"]}, ["0,5", "x", None]),
    "unused": ({}, ["a", None]),
}


def named(value, name):
    return json.loads(json.dumps(value).replace("ODD", name))


def decoded(rows, settings, form):
    if form == "csv":
        batch = decode_table(pl.DataFrame(rows).write_csv(), **settings)
    else:
        lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
        frame = FrameChunk("e", pl.DataFrame(rows), range(len(rows)))
        chunk = TextChunk("e", 1, lines) if form == "json" else frame
        batch = Decoder(schema(**settings)).decode(chunk, NOW)
    return events(batch), batch.rejects.counts


@pytest.mark.parametrize("form", ["json", "csv", "frame"])
@pytest.mark.parametrize("role", ROLES)
def test_events(role, form):
    settings, values = ROLES[role]
    rows = [{"ts": NOON, "score": 0.5, "ham": 0.5, "ODD": value} for value in values]
    if role == "class":
        rows = [row | {"score": None} for row in rows]
    expected = decoded(named(rows, PLAIN), named(settings, PLAIN), form)
    assert expected[0]
    for name in NAMES:
        assert decoded(named(rows, name), named(settings, name), form) == expected


@pytest.mark.parametrize("form", ["json", "frame"])
@pytest.mark.parametrize(
    ("settings", "values"),
    [
        ({"classes": ["ham", "ODD"]}, [{"score": {"ham": "0,2", "ODD": "0,8"}}]),
        ({"classes": ["ham", "ODD"]}, [{"score": {"ham": 0.2, "ODD": s}} for s in (0.8, None)]),
        ({}, [{"score": {"ODD": "spam", "score": "0,8"}}]),
        ({}, [{"score": [{"label": "spam", "ODD": "0,8"}]}]),
        ({"segments": ["a.ODD"]}, [{"a": {"ODD": " x"}}, {"a": {"ODD": None}}, {"a": None}]),
        ({"segments": ["a[0].ODD[1]"]}, [{"a": [{"ODD": ["x", "y"]}]}]),
        ({"each": "ODD"}, [{"ODD": [{"score": 0.5}, {"score": 2.0}]}, {"ODD": None}]),
        ({"each": "a", "segments": ["ODD"]}, [{"a": [{"score": 0.5, "ODD": "x"}]}]),
    ],
)
def test_nested_events(settings, values, form):
    rows = [{"ts": NOON, "score": 0.5} | value for value in values]
    expected = decoded(named(rows, PLAIN), named(settings, PLAIN), form)
    assert expected[0]
    name = NAMES[0]  # In a path, * is every item.
    assert decoded(named(rows, name), named(settings, name), form) == expected


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("settings", "columns"),
    [
        ({"fields": {"score": "ODD"}}, {"ODD": ["0,1", "0,9"]}),
        ({"fields": {"prediction": "ODD"}}, {"ODD": ["ham", "spam"]}),
        (
            {"fields": {"prediction": "p", "label": "ODD"}},
            {"ODD": ["ham", "spam"], "p": ["ham", "spam"]},
        ),
        ({"fields": {"label": "ODD"}}, {"ODD": ["ham", "spam"], "score": [0.1, 0.9]}),
        ({"fields": {"score_class": "ODD"}}, {"ODD": ["ham", "spam"], "score": [0.8, 0.9]}),
        ({"reference_by": "ODD"}, {"ODD": ["a", "a"], "score": [0.1, 0.9]}),
        ({"reference_weight": "ODD"}, {"ODD": [1.5, 2.0], "score": [0.1, 0.9]}),
        ({"where": {"ODD": ["a"]}}, {"ODD": ["a", "a"], "score": [0.1, 0.9]}),
        (
            {"classes": ["ham", "spam", "ODD"]},
            {
                "label": ["ham", "spam", "ODD"],
                "ham": [0.8, 0.1, 0.1],
                "spam": [0.1, 0.8, 0.1],
                "ODD": [0.1, 0.1, 0.8],
            },
        ),
        ({}, {"^weight ODD$": [1, 2], "^class ODD$": ["ham", "spam"], "score": [0.1, 0.9]}),
    ],
)
def test_reference(tmp_path, settings, columns, suffix):
    def read(name):
        table = pl.DataFrame(named({"label": ["ham", "spam"]} | columns, name))
        path = tmp_path / f"reference.{suffix}"
        getattr(pl.concat([table] * 30), f"write_{suffix}")(path)
        reference = read_reference(path, schema(**named(settings, name)))
        return reference.scores.tolist(), reference.labels.tolist()

    assert [read(name) for name in NAMES] == [read(PLAIN)] * len(NAMES)


def test_a_parquet_file_is_searched_for_other_outputs(project):
    columns = {"ts": [NOON], "score": [0.5], "^a$": [["ham", "spam"]], "^b$": ["ham"]}
    pl.DataFrame(columns).write_parquet(project.folder / "events" / "a.parquet")
    project.run_once()
    assert project.total() == 1


@pytest.mark.parametrize("name", NAMES)
def test_a_shown_field_beside_a_reject(name):
    class Showing(EventSchema):
        def extra_fields(self):
            return [name]

    lines = [{"ts": NOON, "score": 0.5, name: "x"}, {"score": 0.5}]
    chunk = TextChunk("e", 1, "".join(json.dumps(line) + "\n" for line in lines).encode())
    batch = Decoder(Showing(classes=("ham", "spam")), show=[name]).decode(chunk, NOW)
    assert [json.loads(each) for each in batch.shown] == [{name: "x"}]
