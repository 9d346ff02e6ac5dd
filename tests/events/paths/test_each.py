import pytest
from pydantic import ValidationError

from monitor.events.batch import MessageChunk, TextChunk
from monitor.events.decoder import Decoder
from tests.events.paths.forms import FORMS, TS, decode, schema_of, values_of

EACH = "logs[*].records[*]"
BATCHES = [
    {
        "ts": TS,
        "id": "a",
        "logs": [
            {"host": "h1", "records": [{"score": 0.1}, {"score": 7.0}]},
            {"host": "h2", "records": []},
            {"host": "h3", "records": [{"score": 0.2, "id": "own", "host": "mine"}]},
        ],
    },
    {"ts": TS, "id": "b", "logs": []},
    {"ts": TS, "id": "c"},
    {"ts": TS + 1, "id": "d", "logs": [{"records": [{"score": 0.3}, {"score": 0.4}]}]},
]


@pytest.mark.parametrize("form", FORMS)
def test_a_batch_was_one_refused_record(form):
    segments = ["host", "logs[*].host", "$.id"]
    batch = decode(BATCHES, form, each=EACH, fields={"id": "id"}, segments=segments)
    assert batch.scores.tolist() == [0.1, 0.2, 0.3, 0.4]
    assert (batch.times // 10**6 - TS).tolist() == [0, 0, 1, 1]
    assert values_of(batch, "host") == ["h1", "mine", None, None]
    assert values_of(batch, "logs[*].host") == ["h1", "h3", None, None]
    assert values_of(batch, "$.id") == ["a", "a", "d", "d"]
    assert batch.ids.to_list() == ["a[0][0]", "own", "d[0][0]", "d[0][1]"]
    line = 2 if form in ("csv", "pandas") else 1
    places = [(reject.reason, reject.place) for reject in batch.rejects.examples]
    assert places == [("bad_score", f"f:{line}[0][1]"), ("malformed", f"f:{line + 2}")]
    assert "7" in batch.rejects.examples[0].text


def test_items_shared_the_place_of_their_record():
    batch = decode(BATCHES, each=EACH, fields={"id": "@place"}, where={"score": [0.2, 0.4]})
    assert batch.ids.to_list() == [f"f:1[2][0]@{TS}", f"f:4[0][1]@{TS + 1}"]


@pytest.mark.parametrize("form", FORMS)
def test_lists_side_by_side_are_read_together_only_if_equally_long(form):
    records = [
        {"ts": TS, "p": [[0.9, 0.1], [0.8, 0.2]], "in": [{"r": "eu"}, {"r": "us"}]},
        {"ts": TS, "p": [[0.7, 0.3]], "in": [{"r": "eu"}, {"r": "us"}]},
    ]
    for each, score in [("p", "p"), ("p[*]", "p[*]"), ("p", "p[*][1]")]:
        batch = decode(records, form, each=each, fields={"score": score}, segments=["in[*].r"])
        assert batch.scores.tolist() == [0.1, 0.2, 0.3]
        assert values_of(batch, "in[*].r") == ["eu", "us", None]


def test_an_item_without_a_score_took_that_of_its_batch():
    batch = decode([{"ts": TS, "score": 0.9, "items": [{"score": 0.1}, {}, None]}], each="items")
    assert batch.scores.tolist() == [0.1]
    assert batch.rejects.counts == {"missing_score": 2}


def test_a_broken_line_among_batches_keeps_its_place():
    good = b'{"ts": %d, "items": [{"score": 0.1}, {"score": 0.2}]}\n' % TS
    chunk = TextChunk("f", 10, good + b'{"ts": \n\n' + good + b'{"ts": 1, "other": [{"a": 1}]}\n')
    batch = Decoder(schema_of(each="items")).decode(chunk, TS)
    assert len(batch) == 4
    broken, other = batch.rejects.examples
    assert (broken.place, broken.text, other.place) == ("f:11", '{"ts": ', "f:14")
    assert "set each = 'other[*]'" in other.detail


def test_a_message_that_is_a_list_was_refused():
    event = b'{"ts": %d, "score": 0.25}' % TS
    chunk = MessageChunk("q", [b"[%b,\n%b]" % (event, event), event, b"[1,", b""], range(4))
    batch = Decoder(schema_of(each="[*]")).decode(chunk, TS)
    assert (len(batch), batch.rejects.counts) == (3, {"malformed": 2})


def test_a_score_that_is_no_field_of_the_item_is_pointed_out():
    records = [{"ts": TS, "score": [0.1], "rows": [{"a": 1}], "p": [0.2]}]
    for each, path in [("rows", "score[*]"), ("p", "p[*]")]:
        field = "score" if each == "rows" else "prob"
        [reject] = decode(records, each=each, fields={"score": field}).rejects.examples
        assert f"set fields.score = '{path}'" in reject.detail
        assert len(decode(records, each=each, fields={"score": path})) == 1


def test_a_star_without_each_is_explained():
    with pytest.raises(ValidationError, match=r'set each = "results\[\*\]"'):
        schema_of(fields={"score": "results[*].score"})
