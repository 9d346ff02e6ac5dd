"""Times and segments that are read from packed bytes must be those that a Polars column gives."""

import json
import random

import numpy as np
import polars as pl
import pytest

from monitor.events import packed_text
from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from monitor.events.fields.segments import read_values
from monitor.events.formats import json_regular
from monitor.events.packed_text import PackedText, as_held
from monitor.events.schema import EventSchema

ODD_VALUES = [None, "", " ", " eu ", "é😀", 'a"b', "a\0b", "x" * 8, 7, True, ["eu"]]
ODD_TIMES = [
    *(None, "", "soon", 1767225600, "1767225600", "2026-01-01", "2026-13-01T00:00:00Z"),
    *("2026-01-01 00:00:00", " 2026-01-01T00:00:00Z", "2026-01-01T00:00:00.5+01:00"),
]


def packed(values):
    width = -(-max(len(value.encode()) for value in values) // 8) * 8
    rows = b"".join(value.encode().ljust(width, b"?") for value in values)
    lengths = np.array([len(value.encode()) for value in values])
    return PackedText.cut_to(np.frombuffer(rows, np.uint8).reshape(-1, width).copy(), lengths)


def lines(seed, odd_share, odd_values=ODD_VALUES):
    rng = random.Random(seed)
    for second in range(1_000):
        fraction = rng.choice(["", ".25", ".123456"]) if seed % 2 else ""
        record = {
            "ts": f"2026-01-01T00:{second // 60:02}:{second % 60:02}{fraction}Z",
            "score": 0.25,
            "region": rng.choice(["eu", "us-east-1", "us-east-2", "São Paulo"]),
            "kind": rng.choice("aab"),
        }
        if rng.random() < odd_share:
            record |= rng.choice(
                [{"ts": rng.choice(ODD_TIMES)}, {"region": rng.choice(odd_values)}]
            )
        yield json.dumps(record, ensure_ascii=False) + "\n"


def outcome(decoder, chunk):
    batch = decoder.decode(chunk, now=2e9)
    regions = batch.segments["region"]
    return batch.times.tolist(), regions.codes.tolist(), regions.values, batch.rejects.examples


@pytest.mark.parametrize(
    "settings",
    [{}, {"timezone": "Asia/Tokyo"}, {"time_format": "%d.%m.%Y"}, {"where": {"kind": "a"}}],
)
@pytest.mark.parametrize("odd_share", [0, 0.06])
@pytest.mark.parametrize("seed", range(4))
def test_events_and_rejects_are_those_of_the_parser(monkeypatch, settings, odd_share, seed):
    schema = EventSchema(classes=("no", "yes"), segments=("region",), **settings)
    odd_values = ODD_VALUES if seed < 2 else [value for value in ODD_VALUES if value != "a\0b"]
    chunk = TextChunk("f", 1, "".join(lines(seed, odd_share, odd_values)).encode())
    parsed = outcome(Decoder(schema), chunk)

    monkeypatch.setattr(json_regular, "FEWEST_LINES", 1)
    assert outcome(Decoder(schema), chunk) == parsed
    if seed >= 2:
        assert isinstance(as_held(Decoder(schema).parse(chunk).columns, "region"), PackedText)


@pytest.mark.parametrize("others", [[], [None], ["", None, "12345678"], ["123456789"], ["a\0"]])
def test_any_values_can_follow_packed_ones(others):
    joined = packed(["ab", "", "é"]).followed_by(pl.Series(others, dtype=pl.String))
    assert packed_text.unpacked(joined).to_list() == ["ab", "", "é", *others]


def test_no_rows_are_an_empty_column():
    nothing = packed(["ab"])[np.arange(0)]
    assert nothing.unpacked().to_list() == []
    assert read_values(nothing)[0].values == []


@pytest.mark.parametrize(("slot_bits", "is_hashed"), [(16, True), (1, False)])
def test_values_whose_hashes_collide_are_told_apart(monkeypatch, slot_bits, is_hashed):
    monkeypatch.setattr(packed_text, "_SLOT_BITS", slot_bits)
    rng = random.Random(0)
    values = [f"customer-{rng.randrange(5_000)}" for _ in range(20_000)]
    assert (packed(values).distinct() is not None) == is_hashed
    coded, _ = read_values(packed(values))
    assert coded.values == list(dict.fromkeys(values))
    assert [coded.values[code] for code in coded.codes] == values
