"""Every record is an event or a reject, whatever its neighbours and wherever chunks are cut.

FUZZ_EXAMPLES=5000 turns these into a long fuzzing run.
"""

import csv
import io
import os
from datetime import date, time, timedelta
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.events.batch import FrameChunk, MessageChunk, TableDialect, TextChunk
from monitor.events.decoder import Decoder
from monitor.events.formats.detection import Layout
from monitor.events.formats.framing import LastRecord, StreamCursor
from monitor.events.formats.lines import unify_line_ends
from monitor.events.formats.quoting import strict_rows
from monitor.events.formats.reading import frame
from monitor.events.formats.streams import ByteStream
from tests.events.decoding import NOON, NOW, events, schema

many = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "12")))

DECODERS = st.sampled_from(
    [
        Decoder(schema(segments=["region"])),
        Decoder(schema(classes=["ham", "spam", "eggs"], segments=["m.v", "m"])),
        Decoder(schema(score_scale="logit", timezone="Europe/Berlin", reference_by="region")),
        Decoder(schema(fields={"score": "m.v"}, time_format="%d/%m/%Y %H:%M")),
        Decoder(schema(fields={"score_class": "label"})),
        Decoder(schema(classes=["ham", "spam", "eggs"], fields={"score_class": "label"})),
        Decoder(schema(fields={"prediction": "label", "id": "region"})),
        Decoder(
            schema(
                fields={"weight": "w", "label": "label", "label_probability": "p_ham"},
                weight_kind="sampling",
            )
        ),
    ]
)
ODD = [
    *["null", "true", "false", '""', '" "', '"x"', '"NA"', "[]", "{}", "NaN", "-Infinity", "-0"],
    *["1e999", "1E-400", "7", "7.0", '"007"', "18446744073709551616", "9" * 39, "9" * 50, "-0.0"],
    *[r'"\ud800"', r'"\udc00"', r'"\ud800\ue000"', r'"\ud83d\ude00"', r'"\u0000"', '"é,;"'],
    *['"a\\nb"', '"\\"q\\""', '[[1],{"a":[{}]}]', '{"v":0.25}', '{"v":"x"}', '{"v":[0.5,0.5]}'],
]
TIMES = [f'"{NOON}"'] * 12 + [
    *['"2026-03-01 12:00:00.5+01:00"', '"2026-03-01T12:00:00.1234"', '"2026-02-30T12:00:00Z"'],
    *["1772366400", "1772366400123.5", '"1772366400123456789"', '"01/03/2026 12:00"'],
    *['"1/3/2026 9:05"', '"Sun, 01 Mar 2026 12:00:00 GMT"', '"2026-03-29 02:30:00"', "4102444800"],
]
NUMBERS = [
    "0.25",
    "0.75",
    "0.5",
    "0",
    "1",
    "0.30000000000000004",
    "2.5e-1",
    '"0,75"',
    '"25%"',
    "93",
]
VECTORS = [
    *["[0.25,0.75]", "[0.2,0.3,0.5]", '["0.25",0.75]', "[null,1]", "[true,0]", "[0.333,0.666]"],
    *['{"ham":0.25,"spam":0.75}', '{"spam":0.3,"ham":0.2,"eggs":0.5}', '{"SPAM":1,"ham":0}'],
    *['{"ham":0.5,"spam":0.5,"Ham":0.1}', '{"ham":0,"spam":1,"x":{"spam":0.5}}', '"[0.5 0.5]"'],
    *['{"x":{"ham":0.1,"spam":0.9},"ham":0.5,"spam":0.5}', '{"ham":0,"ham":1,"spam":1}', "[0.5]"],
    *['{"x":"a, \\"ham\\": 1","ham":0.5,"spam":0.5}', '{"0":0.5,"1":0.5}', "[[0.5],0.5]"],
    *['[{"label":"ham","score":0.75}]', '[["spam",0.25],["ham",0.75]]', "[[0.25,0.75]]"],
    '"0.5,0.5"',
]
POOLS = {
    "ts": TIMES,
    "score": NUMBERS + VECTORS,
    **dict.fromkeys(["p_ham", "p_spam", "p_eggs", "w", "m.v"], NUMBERS),
    "region": ['"eu"', '"us"', '" eu"'],
    "label": ['"ham"', '"SPAM"', "1", '["spam","ham"]'],
    "m": ['{"v":0.75}', '{"v":{"ham":1,"spam":0}}'],
}


def record(random):
    """Field names with their values as JSON."""
    chances = {"ts": 0.95, "score": 0.7}
    pairs = [
        (name, random.choice(ODD if random.random() < 0.12 else pool))
        for name, pool in POOLS.items()
        if random.random() < chances.get(name, 0.6)
    ]
    if pairs and random.random() < 0.1:
        name = random.choice(pairs)[0]
        pairs.append((name, random.choice(POOLS[name])))
    return random.sample(pairs, len(pairs))


def damaged(line, random, chance):
    if random.random() >= chance:
        return line
    at = random.randrange(len(line) + 1)
    noise = random.choice(
        [*(bytes([byte]) for byte in b'"\\,:{}[] \t\r\0\xff.e-0x\x0c'), b"", b"\xef\xbb\xbf"]
    )
    return random.choice(
        [line[:at], line[:at] + noise + line[at + random.randrange(2) :], line + noise]
    )


def json_lines(random):
    chance = random.choice([0, 0.3])
    lines = [
        "{" + ",".join(f'"{name}":{value}' for name, value in record(random)) + "}"
        for _ in range(8)
    ]
    return [damaged(line.encode(), random, chance) for line in lines]


def cells(random):
    fields = dict(record(random))
    return [fields.get(name, "").strip('"').replace("\\n", "\n") for name in POOLS]


def check_same(whole, pieces):
    apart = [reject for piece in pieces for reject in piece.rejects.examples]
    assert whole.rejects.examples == apart
    assert events(whole) == [event for piece in pieces for event in events(piece)]
    assert whole.rejects.counts.total() == len(apart)
    for field, coded in whole.segments.items():
        seen = [value for piece in pieces for value in piece.segments[field].values]
        assert list(coded.values) == list(dict.fromkeys(seen))


randoms = st.randoms(use_true_random=True)


@many
@given(DECODERS, randoms)
def test_a_json_line_is_read_the_same_alone_and_among_others(decoder, random):
    lines = json_lines(random)
    whole = decoder.decode(TextChunk("e", 1, b"\n".join(lines)), NOW)
    alone = [decoder.decode(TextChunk("e", n, line), NOW) for n, line in enumerate(lines, 1)]
    check_same(whole, alone)
    assert len(whole) + whole.rejects.counts.total() >= sum(line.startswith(b"{") for line in lines)


@many
@given(DECODERS, randoms)
def test_every_message_is_an_event_or_a_reject(decoder, random):
    bodies = [line.replace(b",", b",\n", random.randrange(2)) for line in json_lines(random)]
    whole = decoder.decode(MessageChunk("q", bodies, range(8)), NOW)
    check_same(whole, [decoder.decode(MessageChunk("q", [bodies[n]], [n]), NOW) for n in range(8)])
    assert len(whole) + whole.rejects.counts.total() == len(bodies)


@many
@given(DECODERS, randoms, st.sampled_from(",;\t|"))
def test_a_table_row_is_read_the_same_alone_and_among_others(decoder, random, separator):
    dialect = TableDialect(separator, tuple(POOLS), trust_quotes=True)
    rows = []
    for _ in range(8):
        out = io.StringIO()
        writer = csv.writer(out, delimiter=separator, lineterminator=random.choice(["\n", "\r\n"]))
        writer.writerow(
            [*cells(random), random.choice(["", "x"])][: random.choice([2, 10, 10, 10, 11])]
        )
        row = out.getvalue().encode()
        # A quote left open would rightly reach into the next row, so only a last row has one.
        rows.append(
            row if b'"' in row else damaged(row[:-1], random, 0.3).replace(b'"', b'x"') + b"\n"
        )
    rows.append(damaged(rows[0].replace(b"\n", b""), random, 1))
    rows[-1] += b"\n"

    def decode(line, data):
        strict = strict_rows(unify_line_ends(data, at_end=True), dialect, LastRecord.TAKE)
        unclosed = [(line + index, text) for index, text in strict.unclosed]
        return decoder.decode(TextChunk("e", line, strict.data, dialect), NOW), unclosed

    whole, unclosed = decode(1, b"".join(rows))
    firsts = [1 + len(b"".join(rows[:n]).splitlines()) for n in range(len(rows))]
    alone = [decode(n, row) for n, row in zip(firsts, rows, strict=True)]
    check_same(whole, [batch for batch, _ in alone])
    assert unclosed == [line for _, lines in alone for line in lines]


@many
@given(DECODERS, randoms)
def test_every_row_of_text_columns_is_an_event_or_a_reject(decoder, random):
    rows = [[cell or None for cell in cells(random)] for _ in range(8)]
    frame = pl.DataFrame(rows, schema=dict.fromkeys(POOLS, pl.String), orient="row")
    whole = decoder.decode(FrameChunk("r", frame, range(8)), NOW)
    check_same(
        whole, [decoder.decode(FrameChunk("r", frame[n : n + 1], [n]), NOW) for n in range(8)]
    )
    assert len(whole) + whole.rejects.counts.total() == 8


@many
@given(DECODERS, st.lists(st.binary(max_size=30) | st.text('{}[]",:\\ \r\t1a').map(str.encode)))
def test_arbitrary_bytes_are_refused_without_a_crash(decoder, lines):
    data = b"\n".join(lines)
    table = Layout("table", TableDialect(",", ("ts", "score", "region")))
    steps = frame(ByteStream(io.BytesIO(data)), "e", table, StreamCursor(), LastRecord.TAKE, [])
    rows = [chunk for step in filter(None, steps) for chunk in step.chunks]
    for chunk in (TextChunk("e", 1, data), *rows):
        batch = decoder.decode(chunk, NOW)
        assert len(batch) == 0
        for reject in batch.rejects.examples:
            assert b"\0" not in (reject.text + reject.detail).encode()


@many
@given(DECODERS, randoms)
def test_the_types_guessed_from_the_first_line_decide_nothing(decoder, random):
    lines = [line for _ in range(10) for line in json_lines(random)]
    firsts = ["", '"score":1', '"score":[1]', '"score":{"ham":1,"spam":0,"eggs":0}', '"m":{"v":1}']
    firsts += ['"p_ham":1,"p_spam":0,"p_eggs":0', '"m":{"v":{"ham":1,"spam":0}}']
    as_text, *guessed = (
        decoder.decode(TextChunk("e", 1, b"\n".join([b"{%s}" % first.encode(), *lines])), NOW)
        for first in [firsts[0], *random.sample(firsts[1:], 3)]
    )
    for batch in guessed:
        assert batch.rejects.examples[1:] == as_text.rejects.examples[1:]
        assert events(batch) == events(as_text)


TYPED = [
    pl.Series([True, None]),
    pl.Series([None, None]),
    pl.Series([b"\xff", b"0.5"]),
    pl.Series([2**100, -1], dtype=pl.Int128),
    pl.Series([float("inf"), 1e300]),
    pl.Series([Decimal("1.50"), None]),
    pl.Series([timedelta(1), None]),
    pl.Series([time(12), None]),
    pl.Series([date(2026, 3, 1), date.min]),
    pl.Series([[], [None, None]]),
    pl.Series([[[0.5], [0.5]], None]),
    pl.Series([[{"a": 1}, {"a": 2}], []]),
    pl.Series([[{"k": None, "v": [1]}], []]),
    pl.Series([{"ham": [1], "spam": {"x": b"1"}}, None]),
    pl.Series(["eu", None], dtype=pl.Enum(["eu"])),
]


@pytest.mark.parametrize("column", TYPED, ids=lambda column: str(column.dtype))
def test_a_column_of_any_type_in_any_role_gives_events_or_rejects(column):
    fields = {"weight": "w", "id": "id", "label": "y", "label_probability": "q"}
    decoder = Decoder(schema(fields=fields, weight_kind="sampling", segments=["region"]))
    good = pl.DataFrame({"ts": [NOON] * 2, "score": 0.5, "w": 1, "y": "ham"})
    for names in (["ts"], ["score"], ["w"], ["q"], ["id", "y", "region"]):
        frame = good.with_columns(column.alias(name) for name in names)
        batch = decoder.decode(FrameChunk("p", frame, [1, 2]), NOW)
        assert len(batch) + batch.rejects.counts.total() == 2
