"""Crossed segments, and values that look alike."""

import unicodedata
from collections import Counter

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.loading import load_config
from monitor.errors import UserError
from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from monitor.events.schema import EventSchema
from monitor.windows.segments import Segment
from testkit.project import START, make_events

CROSSED = 'segments = ["surface", ["surface", "country"]]'
WINDOW = 'size = "1h", min_events = 5'
QUICK = 'quantifier = [{ method = "pcc" }]'
SAO_PAULO = "São Paulo"
DECOMPOSED = unicodedata.normalize("NFD", SAO_PAULO)


def events_of(project):
    return {row["segment"]: row["events"] for row in project.history("class = 'spam'")}


def decode(segments, records):
    lines = b"\n".join(orjson.dumps({"ts": START, "score": 0.5} | each) for each in records)
    schema = EventSchema(classes=("a", "b"), segments=segments)
    return Decoder(schema).decode(TextChunk("", 1, lines), START)


def test_each_combination_gets_a_series_and_a_rule_can_name_it(project):
    rule = '[[monitor.alert]]\nkind = "threshold"\nabove = 0.5\nclass = "spam"\nsegments = '
    project.configure(
        WINDOW,
        CROSSED,
        tables=f'{rule}[["surface", "country"]]\nname = "any"\n{rule}"surface"\nname = "plain"\n'
        f'{rule}"surface=feed,country=BR"\nname = "one"',
    )
    places = [("feed", "BR", 0.9), ("feed", "US", 0.1), ("chat", "BR", 0.9), ("feed", None, 0.1)]
    for seed, (surface, country, rate) in enumerate(places):
        events = make_events(200, 3600, rate, seed=seed)
        project.append(event | {"surface": surface, "country": country} for event in events)
    project.append(make_events(30, 1, start=START + 3660))
    project.run_once()
    rows = [row for row in project.history("class = 'spam'") if row["final"]]
    assert {row["segment"]: (row["events"], round(row["prevalence"])) for row in rows[1:]} == {
        "surface=chat": (200, 1),
        "surface=chat,country=BR": (200, 1),
        "surface=feed": (600, 0),
        "surface=feed,country=BR": (200, 1),
        "surface=feed,country=US": (200, 0),
    }
    assert {tuple(row.values()) for row in project.query("SELECT alert, segment FROM alerts")} == {
        ("any", "surface=chat,country=BR"),
        ("any", "surface=feed,country=BR"),
        ("one", "surface=feed,country=BR"),
        ("plain", "surface=chat"),
    }


def test_a_crossing_has_an_overflow_of_its_own(project):
    project.configure(WINDOW, f"{CROSSED}\nmax_segments = 3\n{QUICK}")
    events = enumerate(make_events(40, 60))
    project.append(event | {"surface": "feed", "country": i % 4} for i, event in events)
    project.run_once()
    assert events_of(project) == {
        "all": 40,
        "surface=feed": 40,
        "surface=feed,country=0": 10,
        "surface=feed,country=1": 10,
        "surface,country:overflow": 20,
    }


_VALUES = st.lists(st.sampled_from(["x", ",", "=", "\\", ",b="]), min_size=1, max_size=3)


@given(st.lists(st.tuples(_VALUES.map("".join), _VALUES.map("".join)), min_size=1, max_size=30))
def test_commas_and_equals_signs_in_values_never_give_two_segments_one_name(pairs):
    pairs += [("x", "x"), ("x,b=x", "x"), ("x", "x,b=x")]
    batch = decode(["a", ["a", "b"]], [{"a": a, "b": b} for a, b in pairs])
    sizes = Counter()
    for field, column in batch.segments.items():
        names = [Segment(field, column.values[code]).name for code in column.codes]
        assert {Segment.parse(name, batch.segments).field for name in names} == {field}
        sizes.update(names)
    expected = Counter(pairs) + Counter(a for a, _ in pairs)
    assert sorted(sizes.values()) == sorted(expected.values())


def test_without_a_crossing_a_value_that_looks_like_one_keeps_its_name_and_its_rule(project):
    assert decode(["dn"], [{"dn": "kim,ou=eu"}]).segments["dn"].values == ["kim,ou=eu"]
    project.configure(keys='segments = ["dn"]\nalert = [{ kind = "misfit", segments = "dn" }]')
    assert load_config(project.config).monitors[0].alerts[0].covers("dn=kim,ou=eu")


def test_a_combination_too_long_to_store_is_a_reject_of_its_own():
    batch = decode([["a", "b"]], [{"a": "x" * 200, "b": "y" * length} for length in (195, 196)])
    assert (len(batch), batch.rejects.counts) == (1, {"bad_segment": 1})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('segments = [["a", "b"], ["b", "a"]]', "in another order"),
        ('segments = [["a", "a"]]', "crossed with itself"),
        ('segments = [["a,b", "c"]]', "cannot be crossed"),
        ("segments = [[]]", "cross 2 to 4 fields"),
        (
            'segments = ["a", "b"]\nalert = [{ kind = "misfit", segments = "a=1,b=2" }]',
            "no segment 'a=1,b=2'",
        ),
    ],
)
def test_a_crossing_that_cannot_work_is_refused(project, keys, message):
    project.configure(keys=keys)
    with pytest.raises(UserError, match=message):
        load_config(project.config)


def test_values_that_differ_in_unicode_form_or_kind_of_space_are_one_segment():
    alike = [DECOMPOSED, "São\u00a0Paulo", "São\u3000Paulo", "\ufeffSão Paulo\u200b", SAO_PAULO]
    others = ["Sao Paulo", "m²", "m2", "\u200b"]
    column = decode(["city"], [{"city": city} for city in alike + others]).segments["city"]
    assert column.values == [SAO_PAULO, "Sao Paulo", "m²", "m2"]
    assert column.codes.tolist() == [0] * 5 + [1, 2, 3, -1]


def test_a_series_stored_under_a_look_alike_name_goes_on(project, monkeypatch):
    project.configure(WINDOW, f'segments = ["region"]\n{QUICK}')
    project.append(make_events(20, 60, regions=[DECOMPOSED]))
    with monkeypatch.context() as first_release:
        first_release.setattr("monitor.events.fields.segment_columns.usual_form", str)
        project.run_once()
    project.append(make_events(30, 60, regions=[DECOMPOSED, SAO_PAULO]))
    project.run_once()
    assert events_of(project) == {"all": 50, f"region={DECOMPOSED}": 50}
