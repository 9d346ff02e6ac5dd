"""Having Polars parse some fields of JSON Lines, so that a bad line spoils no other."""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.events.columns import first_present, stored
from monitor.events.formats import json_syntax
from monitor.events.formats.json_regular import Frame, Regular, Schema, read_regular, rows_of
from monitor.events.formats.records import LineIndex
from monitor.events.packed_text import Column, PackedColumns, PackedText, unpacked
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault
from monitor.quantifiers.sample import Array

_UNPARSABLE = "the line holds a value that the JSON parser cannot take"

_Types = Mapping[str, Any]  # Polars types by field.
_Pass = dict[tuple[str, ...], str]  # The fields that one parse reads, by their paths.


class Parsed(NamedTuple):
    columns: PackedColumns
    indexes: Array  # Each row's line.
    faults: list[Fault]  # The lines that have no row.
    unsettled: dict[str, Array]
    """For each path, a mask of the rows where it may lead through something other than objects."""


class _Rows(NamedTuple):
    frames: list[Frame]  # One for each pass.
    indexes: Array
    faults: list[Fault]


def parse_lines(
    lines: LineIndex, types: _Types, refused: list[Fault], nested: bool = True
) -> Parsed:
    """The fields of the well-formed lines. A value of another type is null.

    A name is a key as it stands, or else, if `nested`, a path through objects.
    """
    passes = _passes(types, nested)
    # A dotted key goes before the path, so a guessed type must not make it seem absent.
    schemas = [
        _schema({path: pl.String if "." in path[0] else types[name] for path, name in own.items()})
        for own in passes
    ]
    regular = None if refused else read_regular(lines, schemas)
    rows = _with_others(regular, lines, schemas) if regular else _parse(lines, schemas, refused)
    frames, indexes, faults = _in_order(rows)
    if not len(indexes):
        empty = {name: pl.Series(name, dtype=dtype) for name, dtype in types.items()}
        return Parsed(PackedColumns(empty), indexes, faults, {})
    columns, holders = _fields(types, passes, frames)
    unsettled = {
        name: _unsettled(lines.data, name, columns[name], holders.get(name))
        for name in columns
        if nested and ("." in name or "[" in name) and columns[name].has_nulls()
    }
    return Parsed(columns, indexes, faults, unsettled)


def _passes(types: _Types, nested: bool) -> list[_Pass]:
    """A key that is both a value and the way to another needs a pass for each."""
    passes: list[_Pass] = [{}]
    for name in types:
        for path in dict.fromkeys([(name,), tuple(name.split(".")) if nested else (name,)]):
            fitting = next((paths for paths in passes if not _conflicts(path, paths)), None)
            if fitting is None:
                passes.append(fitting := {})
            fitting[path] = name
    return passes


def _with_others(regular: Regular, lines: LineIndex, schemas: Sequence[Schema]) -> _Rows:
    """The regular lines, and after them what the parser makes of the others."""
    if len(regular.indexes) == len(lines):
        return _Rows(*regular, [])
    others = np.delete(np.arange(len(lines)), regular.indexes)
    parsed = _parse(LineIndex(lines.select(others)), schemas, [])

    def renumbered(fault: Fault) -> Fault:
        return Fault(
            fault.reason, others[fault.rows], lambda at: fault.explain(int(others.searchsorted(at)))
        )

    return _Rows(
        [
            {key: _stacked(column, second[key]) for key, column in first.items()}
            for first, second in zip(regular.frames, parsed.frames, strict=True)
        ],
        np.concatenate([regular.indexes, others[parsed.indexes]]),
        [renumbered(fault) for fault in parsed.faults],
    )


def _stacked(first: Column, second: Column) -> Column:
    second = unpacked(second)
    return (
        first.followed_by(second) if isinstance(first, PackedText) else pl.concat([first, second])
    )


def _parse(lines: LineIndex, schemas: Sequence[Schema], refused: list[Fault]) -> _Rows:
    """Parse all lines at once if that works, and else those that pass a closer look."""
    if not refused and json_syntax.all_look_like_objects(lines):
        frames = _try_read(lines.data, schemas, len(lines))
        if frames is not None:
            return _Rows(frames, np.arange(len(lines)), [])
    good, indexes, malformed = json_syntax.sort_out(lines, refused)
    faults = [*refused, malformed]
    frames = _try_read(good, schemas, len(indexes))
    if frames is None:
        good, indexes, unparsable = _without_unparsable(LineIndex(good), indexes)
        faults.append(unparsable)
        frames = _read(good, schemas)
    return _Rows(frames, indexes, faults)


def _in_order(rows: _Rows) -> _Rows:
    if (rows.indexes[1:] > rows.indexes[:-1]).all():
        return rows
    order = rows.indexes.argsort(kind="stable")
    return _Rows([rows_of(frame, order) for frame in rows.frames], rows.indexes[order], rows.faults)


def _try_read(data: bytes, schemas: Sequence[Schema], rows: int) -> list[Frame] | None:
    try:
        frames = _read(data, schemas)
    except pl.exceptions.PolarsError:
        return None
    return frames if all(len(c) == rows for frame in frames for c in frame.values()) else None


def _read(data: bytes, schemas: Sequence[Schema]) -> list[Frame]:
    frames = [
        pl.read_ndjson(data, schema=each, ignore_errors=True) if data else pl.DataFrame(schema=each)
        for each in schemas
    ]
    return [
        dict(zip(schema, frame.get_columns(), strict=True))
        for schema, frame in zip(schemas, frames, strict=True)
    ]


def _fields(
    types: _Types, passes: list[_Pass], frames: list[Frame]
) -> tuple[PackedColumns, dict[str, pl.Series]]:
    """Each field's column, and for a path the column of the object that holds its last key."""
    found: dict[str, list[tuple[int, Column]]] = {name: [] for name in types}
    holders: dict[str, pl.Series] = {}
    for paths, frame in zip(passes, frames, strict=True):
        for path, name in paths.items():
            column = frame[path[0]]
            if isinstance(column, pl.Series):
                column = stored(column)
                for key in path[1:]:
                    holders[name], column = column, stored(column.struct.unnest().get_column(key))
            found[name].append((len(path), column))
    columns = PackedColumns()
    for name, ways in found.items():
        candidates = [column for _, column in sorted(ways, key=lambda way: way[0])]
        is_alone = len(candidates) == 1
        columns[name] = candidates[0] if is_alone else first_present([*map(unpacked, candidates)])
    return columns, holders


def _unsettled(data: bytes, path: str, column: pl.Series, holder: pl.Series | None) -> Array:
    """Where the object that would hold the last key is there, the field is just absent."""
    keys = path.split(".")
    has_dotted_key = len(keys) > 2 and any(
        not (outer + inner).isascii() or "/" in outer + inner or f"{outer}.{inner}".encode() in data
        for outer, inner in pairwise(keys)
    )
    if holder is None or "[" in path or has_dotted_key:
        return column.is_null().to_numpy()
    return (column.is_null() & holder.is_null()).to_numpy()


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
        if _try_read(lines.select(rows), [{"": pl.String}], len(rows)) is not None:
            return rows
        if len(rows) == 1:
            return rows[:0]
        return np.concatenate([parsable(half) for half in np.array_split(rows, 2)])

    rows = parsable(np.arange(len(lines)))
    fault = Fault(Reason.MALFORMED, np.sort(np.delete(indexes, rows)), lambda _: _UNPARSABLE)
    return lines.select(rows), indexes[rows], fault
