import json

import pytest

from monitor.events.batch import MAX_RECORD_BYTES, MAX_REJECT_TEXT, MessageChunk, Reject, TextChunk
from monitor.events.decoder import Decoder
from monitor.events.formats.json_syntax import MAX_DEPTH
from tests.events.decoding import (
    NOON,
    NOW,
    as_line,
    decode,
    decode_json,
    only_reject,
    refused,
    schema,
    values,
)


def with_extra(value):
    return b'{"ts":"%s","score":0.5,"x":%s}' % (NOON.encode(), value)


def test_a_field_whose_type_varies_from_line_to_line():
    scores = [0.25, "0.25", [0.75, 0.25], {"spam": 0.25, "ham": 0.75}, " 0,25 ", "25%", 1, True]
    batch = decode_json(*({"score": score} for score in scores))
    assert batch.scores.tolist() == [0.25] * 6 + [1]
    assert refused(batch) == [("e:8", "bad_score")]


def test_a_key_that_first_appears_late_in_a_file():
    batch = decode_json(*[{}] * 3000, {"region": "eu"}, segments=["region"])
    assert values(batch.segments["region"]) == [None] * 3000 + ["eu"]


def test_a_dotted_name_is_a_path_or_a_key_as_it_stands():
    batch = decode_json(
        {"out": {"p": 0.1}, "geo": {"land": {"iso": "de"}}},
        {"out.p": 0.2, "geo": "unknown"},
        {"out": 0.3},
        fields={"score": "out.p"},
        segments=["geo.land.iso"],
    )
    assert batch.scores.tolist() == [0.1, 0.2]
    assert values(batch.segments["geo.land.iso"]) == ["de", None]
    assert refused(batch) == [("e:3", "missing_score")]


def test_places_count_blank_and_malformed_lines():
    batch = decode_json({}, b"", b"{oops", b"  \r", {"score": 7}, b"[1]", b"null", {})
    assert len(batch) == 2
    assert refused(batch) == [
        ("e:3", "malformed"),
        ("e:5", "bad_score"),
        ("e:6", "malformed"),
        ("e:7", "malformed"),
    ]
    assert batch.rejects.examples[0].text == "{oops"


@pytest.mark.parametrize(
    "value", [b"NaN", b"-Infinity", b"1e999", b"9" * 5000, rb'"\udc00 NaN"', b"[[[{}]]]"]
)
def test_an_odd_value_in_a_field_that_is_not_used_does_no_harm(value):
    assert len(decode_json({}, with_extra(value), {})) == 3


def test_a_comma_after_a_line():
    assert len(decode_json(as_line({}) + b",", {})) == 2


def test_a_byte_order_mark_where_two_files_were_joined():
    assert len(decode_json({}, b"\xef\xbb\xbf" + as_line({}))) == 2


@pytest.mark.parametrize("line", [with_extra(b'"\xe9"'), as_line({}) * 2, as_line({})[:-1]])
def test_a_broken_line_takes_no_neighbour_with_it(line):
    batch = decode_json({}, line, {})
    assert (len(batch), refused(batch)) == (2, [("e:2", "malformed")])


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"a":', b"}")])
def test_json_nested_100_000_deep(opening, closing):
    def nested(depth):
        return with_extra(opening * depth + b"1" + closing * depth)

    batch = decode_json(nested(MAX_DEPTH - 1), nested(MAX_DEPTH), nested(100_000), {})
    assert (len(batch), refused(batch)) == (2, [("e:2", "too_deep"), ("e:3", "too_deep")])


def test_brackets_in_a_string_are_not_nesting():
    assert len(decode_json({"text": '\\"' + "[" * 1000})) == 1


def test_an_overlong_message_is_refused_with_bounded_text():
    bodies = [as_line({"x": "y" * MAX_RECORD_BYTES}), as_line({})]
    batch = decode(MessageChunk("topic", bodies, [17, 18]))
    assert (len(batch), refused(batch)) == (1, [("topic:17", "too_long")])
    assert len(batch.rejects.examples[0].text) == MAX_REJECT_TEXT


def test_a_message_may_span_lines_but_is_one_event():
    pretty = json.dumps({"ts": NOON, "score": 0.5}, indent=2).encode()
    batch = decode(MessageChunk("q", [pretty, b"", as_line({}) + b"\n" + as_line({})], "abc"))
    assert (len(batch), refused(batch)) == (1, [("q:b", "malformed"), ("q:c", "malformed")])


def test_a_flood_of_one_reject_hides_no_other_and_counts_stay_exact():
    batch = decode_json(*[{"score": 7}] * 5000, {"ts": "soon"})
    assert batch.rejects.counts == {"bad_score": 5000, "bad_time": 1}
    assert len(batch.rejects.examples) == 100
    assert refused(batch)[-1] == ("e:5001", "bad_time")


def test_a_misnamed_field_is_refused_with_the_likely_fix():
    reject = only_reject(decode_json({"ts": ..., "meta": {"Timestamp": NOON}}))
    assert "set fields.time = 'meta.Timestamp'" in reject.detail


def test_a_sources_own_reject_is_counted():
    reject = Reject("too_long", "e:9", "x", "too long")
    batch = decode(reject, classes=["a", "b", "c"])
    assert (batch.scores.shape, only_reject(batch)) == ((0, 3), reject)
    assert decode(Reject("malformed", "e:9", "x", "", count=7)).rejects.counts == {"malformed": 7}


def test_an_untimed_decoder_needs_no_time():
    chunk = TextChunk("e", 1, b'{"score":0.1}\n{"score":0.2,"ts":"soon"}')
    assert Decoder(schema(), timed=False).decode(chunk, NOW).scores.tolist() == [0.1, 0.2]
