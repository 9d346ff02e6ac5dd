import base64
import json
import random

import polars as pl
import pytest

from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from monitor.events.formats.json_records import field_names, read_json
from monitor.events.formats.tables import parse_table
from monitor.events.paths.listing import batch_paths, paths_in
from monitor.events.paths.lookup import find
from monitor.events.paths.typed import typed_if_uniform
from tests.events.paths.forms import FORMS, TS, decode, schema_of, values_of

SHAPES = [
    ("r[0].s.x", lambda p: [{"s": {"x": p}}, {"s": {"x": 0.5}}]),
    ("r.0.s.x", lambda p: [{"s": {"x": p}}]),
    ("r[-1][1]", lambda p: [[0.5, 0.5], [0.5, p]]),
    ("r.gen_ai.score.value", lambda p: {"gen_ai.score": {"value": p}}),
    ('r.a["b.c"]', lambda p: {"a": {"b.c": p}}),
    ("r.a.self-harm/intent", lambda p: {"a": {"self-harm/intent": p}}),
    ("r.out.p", lambda p: {"out": json.dumps({"p": p}, indent=2) + "\n"}),
    ("r.p[0]", lambda p: base64.b64encode(json.dumps({"p": [p]}).encode()).decode()),
    ("r.p", lambda p: f'```json\n{{"p": {p}}}\n```'),
    ("r.@base64.@lines[1]", lambda p: base64.b64encode(f"0.5\r\n{p}\n".encode()).decode()),
    ("r.1", lambda p: {"0": 0.5, "1": p}),
    ("r.a.b", lambda p: [{"key": "z", "value": 0.5}, {"key": "a.b", "value": p}]),
    ("r.p", lambda p: [{"key": "p", "value": {"doubleValue": p}}]),
    ("r.p.value.doubleValue", lambda p: [{"key": "p", "value": {"doubleValue": p}}]),
    ("r.p", lambda p: [{"key": "p", "value": {"string_value": None, "double_value": p}}]),
    ("r.out.data[1]", lambda p: [{"name": "in", "data": [0.5]}, {"name": "out", "data": [0.5, p]}]),
    ("r.spam", lambda p: [["ham", "0.5"], ["spam", str(p)]]),
]


@pytest.mark.parametrize("form", FORMS)
def test_a_path_ended_at_lists_dotted_keys_strings_and_pairs(form):
    for path, shape in SHAPES:
        records = [{"ts": TS, "r": shape(0.25)}, {"ts": TS}, {"ts": TS, "r": shape(0.75)}]
        if form == "pandas" and path == "r.out.p":
            continue  # Python's own escapes are not read.
        batch = decode(records, form, fields={"score": path})
        assert batch.scores.tolist() == [0.25, 0.75], path
        assert batch.rejects.counts == {"missing_score": 1}, path


def test_a_record_was_read_by_the_shape_of_its_neighbours():
    shapes = [
        {"a": {"b": {"c": 0.1}}},
        {"a": {"b.c": 0.2}},
        {"a.b": {"c": 0.3}},
        {"a.b.c": 0.4},
        {"a": '{"b": "{\\"c\\": 0.5}"}'},
        {"a": [{"name": "b", "value": {"c": 0.6}}]},
        {"a": '{"b": {"c": 0.9'},
        {"a": "{not JSON}"},
        {"a": 7},
    ]
    for first in range(len(shapes)):
        records = [{"ts": TS, **shape} for shape in shapes[first:] + shapes[:first]]
        batch = decode(records, fields={"score": "a.b.c"})
        assert sorted(batch.scores) == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]
        assert batch.rejects.counts == {"missing_score": 3}


def test_items_of_other_types_shifted_a_list():
    lists = [
        [7, {"p": 0.1}],
        [None, {"p": 0.2}, "x"],
        [[1, 2], {"p": 0.3}],
        [{"p": 0.9}],
        {"p": 0.9},
        0.9,
    ]
    batch = decode(
        [{"ts": TS, "r": r} for r in lists], fields={"score": "r[1].p"}, segments=["r[0].p", "r.p"]
    )
    assert batch.scores.tolist() == [0.1, 0.2, 0.3]
    lists = [[7, [0.1]], ["x", [0.2, {}]], [[0.9]], [0.9, 0.9], 0.9]
    assert decode(
        [{"ts": TS, "r": r} for r in lists], fields={"score": "r.1.0"}
    ).scores.tolist() == [0.1, 0.2]


def test_the_shortcut_for_records_of_one_shape_changes_no_value():
    rng, taken = random.Random(2), 0
    makers = [
        lambda v: {"a": v()},
        lambda v: {"a.a": v(), "A": v(), "0": v()},
        lambda v: [v(), v()],
        lambda v: [v()],
        lambda v: [{"key": "a", "value": v()}, {"name": "b", "a": v()}],
        lambda v: [{"key": "a", "value": {"intValue": "7"}}],
        lambda v: json.dumps({"a": v()}),
    ]

    def value(shape):
        if not shape:
            return rng.choice([7.0, "x", None, True])
        return makers[shape[0]](lambda: value(shape[1:]))

    for _ in range(40):
        paths = rng.sample(["a.a.a", "a.0.a", "a[1][0]", "a.a.0", "a.b.a", "a.0.0"], 2)
        shapes = [rng.choices(range(len(makers)), k=2)] * 9 + [rng.choices(range(len(makers)), k=2)]
        text = pl.Series([json.dumps({"a": value(s)}) for s in shapes[: rng.choice([9, 10])]])
        typed = typed_if_uniform(text, paths, ())
        if typed is not text:
            taken += 1
            fast, slow = (
                {p: c.to_list() for p, c in find(own, paths).items() if c.count()}
                for own in (typed, text)
            )
            assert fast == slow, text.to_list()
    assert taken > 8


def test_quotes_and_controls_beside_a_value_hid_or_forged_it():
    odd = {'x": 1, "p': 0.9, "back\\": "\x01\t\r\n\x7f", "text": 'a,"b\\":', "huge": 1e300}
    records = [{"ts": TS, "r": [{"p": 0.25, **odd, "who": 'é"\\\x02z'}]}]
    batch = decode(records, fields={"score": "r[0].p"}, segments=["r[0].who"])
    assert batch.scores.tolist() == [0.25]
    assert values_of(batch, "r[0].who") == ['é"\\\x02z']


def test_json_in_a_string_may_be_nested_past_any_stack():
    deep = '{"p": 0.5, "q": ' + "[" * 100_000 + "]" * 100_000 + "}"
    batch = decode([{"ts": TS, "r": deep}, {"ts": TS, "r": '{"p": 0.25}'}], fields={"score": "r.p"})
    assert batch.scores.tolist() == [0.25]


def test_a_listed_path_did_not_read_its_value():
    rng = random.Random(1)

    def value(depth):
        kind = rng.randrange(5) if depth else 5
        members = {f"{key}{depth}": value(depth - 1) for key in ("a", "b.c") if depth}
        pairs = [{"key": key, "value": member} for key, member in members.items()]
        return [members, [members], json.dumps(members), pairs, "x", str(rng.random())][kind]

    for _ in range(15):
        record = {"r": value(3)}
        line = json.dumps(record).encode()
        columns = read_json(line, field_names(line), None).columns
        assert {path: column[0] for path, column in columns.items()} == paths_in(record)


def test_batches_are_listed_but_pairs_are_not():
    record = {"logs": [{"records": [{"at": 1, "tags": [{"key": "k", "value": 1}]}]}]}
    assert batch_paths(record) == ["logs[*].records[*]", "logs[*]"]


def test_a_reference_could_not_have_the_path_of_the_events():
    for data in (b'{"label": "ham", "r": [{"p": 0.25}]}\n', b'label,r\nham,"[{""p"": 0.25}]"\n'):
        assert parse_table(data, ["label", "r[0].p"], True)["r[0].p"].to_list() == ["0.25"]


def test_partition_values_were_no_fields():
    origin = "out/Region=north%20america/v=__HIVE_DEFAULT_PARTITION__/ts=2026-03-02/a=b.jsonl"
    chunk = TextChunk(origin, 1, b'{"score": 0.25}\n{"score": 0.5, "region": "eu"}\n')
    batch = Decoder(schema_of(segments=["region", "v", "a"])).decode(chunk, TS)
    assert values_of(batch, "region") == ["north america", "eu"]
    assert values_of(batch, "v") == values_of(batch, "a") == [None, None]
    assert batch.times.tolist() == [1_772_409_600_000_000] * 2
