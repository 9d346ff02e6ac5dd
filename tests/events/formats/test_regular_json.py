"""Lines of one shape are cut and not parsed, and must read exactly as the parser reads them."""

import json
import math
import random
import struct
from decimal import Context, Decimal

import numpy as np
import polars as pl
import pytest

from monitor.events.formats import json_regular
from monitor.events.formats.byte_masks import ByteMask
from monitor.events.formats.decimals import read_decimals
from monitor.events.formats.json_parsing import parse_lines
from monitor.events.formats.records import LineIndex

TEXT, NUMBER = pl.String, pl.Float64
# In a layout, @ is any string and # any scalar.
LAYOUTS = [
    ('{"t":"@","s":#,"r":"@"}', {"t": TEXT, "s": NUMBER, "r": TEXT, "absent": TEXT}),
    ('{"s": #, "w": #, "note": "a, @"}\r', {"s": NUMBER, "w": TEXT, "note": TEXT}),
    ('{"s":#}', {"s": TEXT}),
    (' { "é,:" : "@" ,\t"e":[],"s":[#, #,#] } ', {"é,:": TEXT, "s": pl.List(NUMBER)}),
    ('{"s":{"a":#,"b":#},"x":[{"y":"@"},#]}', {"s": pl.Struct({"b": NUMBER, "c": NUMBER})}),
    ('{"a":{"b":#,"c":{"d":"@"}},"e.f":#}', {"a.b": NUMBER, "a.c.d": TEXT, "e.f": NUMBER}),
    ('{"a":{"b":#},"^c.*$":"@","*":#}', {"a.x.y": TEXT, "z.y": NUMBER, "*": TEXT, "": TEXT}),
    ('{"^c.*$":"@","a.b":"@"}', {"^c.*$": TEXT, "a.b": TEXT}),
    ('{"":#,"column_0":"r1"}', {"column_0": TEXT, "": TEXT}),
]
ODD_SCALARS = (  # noqa: SIM905
    "null|true|false|-0|-0.0|0|0.0|1.50|100|1e3|1E+2|1e-7|0e0|-0e0|1e21|1e400|9007199254740993|"
    "1767225600.00390625|1125899906842624.25|0.000000000000001|18446744073709551616|"
    "123456789012345678901234|1234567890123456789012345678901234567890123|NaN|Infinity|-Infinity|"
    '01|-01|00|1.|.5|-.5|+1|-|1..2|1.2.3|1e|1e+|--1|1-1|0x1|1_0|nul|True|"1"|[]|{}|[1]|é|| 1|1 |1 2'
).split("|")
ODD_STRINGS = ["", " ", "é😀", "a,b", 'a"b', r"a\"b", r"\u00e9", "\\", "\t", "\0", "\x7f", "null"]
ODD_BYTES = b'"\\,:{}[] \t\r\n\0-.e01x\xff\xc3'


def scalar(rng):
    kind = rng.randrange(30)
    if kind == 0:
        return rng.choice(ODD_SCALARS)
    if kind < 8:
        return str(rng.randrange(-(10 ** rng.randrange(20)), 10 ** rng.randrange(20)))
    if kind < 20:
        return f"{rng.uniform(-1, 1) * 10 ** rng.randrange(11):.{rng.randrange(1, 14)}f}"
    if kind == 20:
        return repr(struct.unpack("f", struct.pack("f", rng.random() ** 4))[0])
    return repr(rng.random() ** 2 if kind < 26 else 1767225600 + rng.random())


def line_of(layout, rng, damage):
    def string():
        return rng.choice(ODD_STRINGS) if rng.random() < 0.02 else "x" * rng.randrange(20)

    values = {"@": string, "#": lambda: scalar(rng)}
    line = bytearray("".join(values[c]() if c in values else c for c in layout).encode())
    if rng.random() < damage:
        at = rng.randrange(len(line))
        line[at : at + rng.choice([0, 1, 1, 99])] = rng.choices(ODD_BYTES, k=rng.randrange(2))
    return bytes(line) + b"\n"


def outcome(data, types):
    columns, indexes, faults, unsettled = parse_lines(LineIndex(data), types, [])
    return (
        {name: (column.dtype, [*map(repr, column.to_list())]) for name, column in columns.items()},
        indexes.tolist(),
        [(f.reason, row, f.explain(row)) for f in faults for row in f.rows.tolist()],
        {name: mask.tolist() for name, mask in unsettled.items()},
    )


@pytest.fixture
def compare(monkeypatch):
    """Asserts that both ways agree, and gives the number of lines that were cut."""

    def both_ways(data, types):
        cut = []

        def counting(*arguments):
            regular = json_regular.read_regular(*arguments)
            cut.append(len(regular.indexes) if regular else 0)
            return regular

        monkeypatch.setattr("monitor.events.formats.json_parsing.read_regular", counting)
        monkeypatch.setattr(json_regular, "FEWEST_LINES", np.inf)
        parsed = outcome(data, types)
        monkeypatch.setattr(json_regular, "FEWEST_LINES", 1)
        assert outcome(data, types) == parsed
        return cut[-1]

    return both_ways


@pytest.mark.parametrize(("layout", "types"), LAYOUTS)
@pytest.mark.parametrize("damage", [0, 0.08])
def test_cut_lines_read_as_parsed_ones(compare, monkeypatch, layout, types, damage):
    rng = random.Random(layout)
    monkeypatch.setattr("monitor.events.formats.json_shapes._FEWEST_ALIKE", 8)
    data = b"".join(line_of(layout, rng, damage) for _ in range(2_000))
    assert compare(data, types) > 1_400


@pytest.mark.parametrize("dtype", [TEXT, NUMBER])
@pytest.mark.parametrize("usual", ["1", "0.123456789", "0.12345678901234567"])
def test_every_odd_scalar_reads_as_it_is_parsed(compare, dtype, usual):
    lines = [f'{{"s":{value}}}\n' for odd in ODD_SCALARS for value in (*[usual] * 20, odd)]
    assert compare("".join(lines).encode(), {"s": dtype}) > 20 * len(ODD_SCALARS)


@pytest.mark.parametrize("odd", ODD_STRINGS)
def test_one_odd_string_among_regular_lines(compare, odd):
    lines = [f'{{"a":"{value}","b":1}}\n' for value in ("x", odd, *"x" * 50)]
    assert compare("".join(lines).encode(), {"b": NUMBER}) >= 51


def test_a_surplus_comma_and_a_missing_one_do_not_shift_values(compare):
    lines = [json.dumps({"a": at, "b": f"r{at}"}) for at in range(100)]
    lines[1], lines[4] = '{"a": 1, "b": "r,1"}', '{"a": 4}'
    assert compare("\n".join(lines).encode(), {"a": NUMBER, "b": TEXT}) >= 96


@pytest.mark.parametrize(
    "line",
    [
        '{"a":1,"a":2}',
        '{"a":1,}',
        '{"a":1}{"a":2}',
        '{"a":1},',
        "[1,2]",
        "{}",
        '\ufeff{"a":1}',
        r'{"\u0061":1}',
        '{"a":[1]}',
        '{"a":{"b":1}}',
        '{"a\t":1}',
    ],
)
def test_shapes_that_are_left_to_the_parser(compare, line):
    assert compare(f"{line}\n".encode() * 50, {"a": TEXT}) == 0


def test_decimals_are_rounded_correctly_even_next_to_a_tie():
    rng, written = random.Random(0), []
    for _ in range(20_000):
        number = rng.random() * 10 ** rng.randrange(-4, 19)
        tie = (Decimal(number) + Decimal(math.nextafter(number, math.inf))) / 2
        written.append(f"{Context(rng.randrange(15, 20)).plus(tie):f}"[:24])
    lines = LineIndex("\n".join([" " * 24, *written]).encode())
    numbers = read_decimals(lines.data, lines.starts[1:], lines.ends[1:]).numbers
    is_read = ~np.isnan(numbers)
    assert is_read.mean() > 0.75
    assert numbers[is_read].tolist() == np.array([*map(float, written)])[is_read].tolist()


def test_line_ends_that_were_found_in_other_bytes_are_not_used():
    data, other = b"a\nbc\n", b"ab\nc\n"
    found = ByteMask.of(np.frombuffer(data, np.uint8), "\n")
    assert found.is_of(data)
    assert LineIndex(data, found).ends.tolist() == [1, 4]
    assert LineIndex(other, found).ends.tolist() == [2, 4]
