import pytest

from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from tests.events.paths.forms import FORMS, TS, decode, schema_of

LOG = [
    {"ts": TS, "name": "latency", "score": 250.0, "m": {"live": True, "v": 2}},
    {"ts": TS, "name": "toxicity", "score": 0.1, "m": {"live": True, "v": 2}},
    {"ts": TS, "name": "toxicity", "score": 0.2, "m": {"live": False, "v": 3}},
    {"ts": TS, "name": "toxicity", "score": 9.0, "m": {"live": True, "v": 2}},
    {"ts": TS, "score": 0.3},
]


@pytest.mark.parametrize("form", FORMS)
def test_a_log_of_several_metrics_was_merged(form):
    for where, scores, skipped, refused in [
        ({"name": "toxicity"}, [0.1, 0.2], 2, 1),
        ({"name": ["toxicity", "other"], "m": {"live": False}}, [0.2], 4, 0),
        ({"m.v": 3}, [0.2], 4, 0),
    ]:
        batch = decode(LOG, form, where=where)
        assert batch.scores.tolist() == scores
        assert (batch.rejects.skipped, batch.rejects.counts.total()) == (skipped, refused)


def test_a_score_that_is_read_again_came_from_a_skipped_record():
    records = [LOG[0], {"ts": TS, "name": "toxicity", "score": "25%"}]
    assert decode(records, where={"name": "toxicity"}).scores.tolist() == [0.25]


def test_what_matches_nothing_shows_what_is_there():
    assert "'latency', 'toxicity'" in decode(LOG, where={"name": "toxic"}).rejects.why_skipped
    assert "'name'" in decode(LOG, where={"nmae": "toxicity"}).rejects.why_skipped


def test_plain_text_is_skipped_but_a_broken_event_is_not():
    chunk = TextChunk("f", 1, b'Starting up\n{"name": "toxicity", "sco\n{"kind": "health"}\n')
    rejects = Decoder(schema_of(where={"name": "toxicity"}, each="items")).decode(chunk, TS).rejects
    assert (rejects.skipped, rejects.counts) == (2, {"malformed": 1})


def test_only_the_conditions_change_the_digest():
    digests = [
        schema_of(where=where).json_for_digest()
        for where in ({"a": 1, "b.c": "x"}, {"b": {"c": ["x"]}, "a": 1}, {"a": 2}, {})
    ]
    assert digests[0] == digests[1] != digests[2]
    assert "where" not in digests[3]
