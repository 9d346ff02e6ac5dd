"""JSON Lines and queue messages to columns.

Every field is read as text, so that its type may vary from line to line. Scores are the
exception, for speed: they are read as the first record has them, and the rows where that gives no
valid score are read again as text. The guess decides how long a chunk takes, never its result.
benchmarks/speed/backfill.py measures this path.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import polars as pl

from monitor.events.columns import Columns, first_present
from monitor.events.fields.scores import ScoreReader
from monitor.events.formats import json_syntax
from monitor.events.formats.records import LineIndex, Records
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault
from monitor.events.schema import MAX_FIELD_DEPTH
from monitor.quantifiers.sample import Array

_UNPARSABLE = "the line holds a value that the JSON parser cannot take"

_Types = Mapping[str, Any]  # Polars types by field.
_Parsed = tuple[Columns, Array, list[Fault]]
"""The columns, each row's line, and the lines that have no row."""


def read_json(data: bytes, fields: Collection[str], scores: ScoreReader | None) -> Records:
    """The `fields` of JSON Lines as text, and the fields that `scores` reads."""
    lines = LineIndex(data)
    faults = json_syntax.past_limits(lines)
    scores_as_text = dict.fromkeys(scores.fields if scores else (), pl.String)
    guess = None
    if scores and len(lines) and not faults and scores_as_text.keys().isdisjoint(fields):
        guess = _guess_types(lines[0], scores)
    types = dict.fromkeys(fields, pl.String) | (guess or scores_as_text)
    columns, indexes, faults = _read(lines, types, faults)

    def reread(rows: Array) -> Columns:
        return _read(LineIndex(lines.select(indexes[rows])), scores_as_text, [])[0]

    return Records(
        columns,
        indexes,
        text=lines.__getitem__,
        names=lambda index: field_names(lines[index]),
        faults=faults,
        exact_names=True,
        reread=reread if guess else None,
    )


def _read(lines: LineIndex, types: _Types, refused: list[Fault]) -> _Parsed:
    """Parse all lines at once if that works, and else those that pass a closer look."""
    if not refused and json_syntax.all_look_like_objects(lines):
        columns = _try_parse(lines.data, types, len(lines))
        if columns is not None:
            return columns, np.arange(len(lines)), []
    good, indexes, malformed = json_syntax.sort_out(lines, refused)
    faults = [*refused, malformed]
    columns = _try_parse(good, types, len(indexes))
    if columns is None:
        good, indexes, unparsable = _without_unparsable(LineIndex(good), indexes)
        faults.append(unparsable)
        columns = _parse(good, types)
    return *_in_order(columns, indexes), faults


def _in_order(columns: Columns, indexes: Array) -> tuple[Columns, Array]:
    if (np.diff(indexes) > 0).all():
        return columns, indexes
    order = indexes.argsort(kind="stable")
    positions = pl.Series(order.astype(np.uint32))
    return {name: column.gather(positions) for name, column in columns.items()}, indexes[order]


def read_messages(
    bodies: Sequence[bytes], fields: Collection[str], scores: ScoreReader | None
) -> Records:
    """As `read_json`, for messages. Each is one record, which may span lines but not be empty."""
    data = b"\n".join([*bodies, b""])
    if np.count_nonzero(np.frombuffer(data, dtype=np.uint8) == ord("\n")) > len(bodies):
        # Like a newline, a tab is space between tokens and a fault within a string.
        data = b"".join([body.replace(b"\n", b"\t") + b"\n" for body in bodies])
    records = read_json(data, fields, scores)
    empty = np.ones(len(bodies), dtype=bool)
    for rows in (records.indexes, *(fault.rows for fault in records.faults)):
        empty[rows] = False
    fault = Fault(Reason.MALFORMED, np.flatnonzero(empty), lambda _: "the message is empty")
    return replace(records, text=bodies.__getitem__, faults=[*records.faults, fault])


def field_names(line: bytes, parents: bool = False) -> list[str]:
    """A line's fields, nested ones by their dotted names; with `parents`, the objects too."""
    names = []
    objects = [("", _load(line))]
    for prefix, members in objects:
        for key, value in members.items():
            name = prefix + key
            opened = isinstance(value, dict) and value and name.count(".") + 1 < MAX_FIELD_DEPTH
            if opened:
                objects.append((f"{name}.", value))
            if parents or not opened:
                names.append(name)
    return names


def _load(line: bytes) -> dict[str, Any]:
    try:
        record = orjson.loads(json_syntax.mend(line))
    except orjson.JSONDecodeError:
        return {}
    return record if isinstance(record, dict) else {}


def _guess_types(line: bytes, scores: ScoreReader) -> dict[str, Any] | None:
    """Types under which a valid score is the one that reading as text would give."""
    record = _load(line)
    if shape := _shape(_value(record, scores.field), scores):
        return {scores.field: shape}
    if all(_is_number(record.get(name)) for name in scores.class_fields):
        return {scores.field: pl.String} | dict.fromkeys(scores.class_fields, pl.Float64)
    return None


def _value(record: Any, name: str) -> object:
    for key in [name] if name in record else name.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return record


def _shape(value: object, scores: ScoreReader) -> Any:
    if _is_number(value) and len(scores.classes) == 2:
        return pl.Float64
    if isinstance(value, list) and all(map(_is_number, value)):
        return pl.List(pl.Float64)
    if isinstance(value, dict) and all(_is_number(value.get(name)) for name in scores.classes):
        return pl.Struct(dict.fromkeys(scores.classes, pl.Float64))
    return None


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _try_parse(data: bytes, types: _Types, expected_rows: int) -> Columns | None:
    try:
        columns = _parse(data, types)
    except pl.exceptions.PolarsError:
        return None
    return columns if all(len(column) == expected_rows for column in columns.values()) else None


def _parse(data: bytes, types: _Types) -> Columns:
    """A dotted name is a key as it stands, or else a path. A value of another type is null."""
    if not data:
        return {name: pl.Series(name, dtype=dtype) for name, dtype in types.items()}
    # A key that is both a value and the way to another needs a pass for each.
    passes: list[dict[tuple[str, ...], str]] = [{}]
    for name in types:
        for path in dict.fromkeys([(name,), tuple(name.split("."))]):
            fitting = next((paths for paths in passes if not _conflicts(path, paths)), None)
            if fitting is None:
                passes.append(fitting := {})
            fitting[path] = name
    found: dict[str, list[tuple[int, pl.Series]]] = {name: [] for name in types}
    for paths in passes:
        # A dotted key goes before the path, so a guessed type must not make it seem absent.
        schema = _schema(
            {path: pl.String if "." in path[0] else types[name] for path, name in paths.items()}
        )
        frame = pl.read_ndjson(data, schema=schema, ignore_errors=True)
        for path, name in paths.items():
            column = frame.get_column(path[0])
            for key in path[1:]:
                column = column.struct.unnest().get_column(key)
            found[name].append((len(path), column))
    return {
        name: first_present([column for _, column in sorted(ways, key=lambda way: way[0])])
        for name, ways in found.items()
    }


def _conflicts(path: tuple[str, ...], others: Collection[tuple[str, ...]]) -> bool:
    return any(path[: len(other)] == other[: len(path)] for other in others)


def _schema(types: Mapping[tuple[str, ...], Any]) -> dict[str, Any]:
    return {
        key: types[(key,)]
        if (key,) in types
        else pl.Struct(_schema({path[1:]: kind for path, kind in types.items() if path[0] == key}))
        for key in dict.fromkeys(path[0] for path in types)
    }


def _without_unparsable(lines: LineIndex, indexes: Array) -> tuple[bytes, Array, Fault]:
    """Drop the lines that are valid JSON but that Polars still refuses, found by bisection."""

    def parsable(rows: Array) -> Array:
        if _try_parse(lines.select(rows), {"": pl.String}, len(rows)) is not None:
            return rows
        if len(rows) == 1:
            return rows[:0]
        return np.concatenate([parsable(half) for half in np.array_split(rows, 2)])

    rows = parsable(np.arange(len(lines)))
    fault = Fault(Reason.MALFORMED, np.sort(np.delete(indexes, rows)), lambda _: _UNPARSABLE)
    return lines.select(rows), indexes[rows], fault
