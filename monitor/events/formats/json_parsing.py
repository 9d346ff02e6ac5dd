"""Having Polars parse some fields of JSON Lines, so that a bad line spoils no other."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.events.columns import first_present
from monitor.events.formats import json_syntax
from monitor.events.formats.records import LineIndex
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault
from monitor.quantifiers.sample import Array

_UNPARSABLE = "the line holds a value that the JSON parser cannot take"

_Types = Mapping[str, Any]  # Polars types by field.
_Found = tuple[dict[str, pl.Series], dict[str, Array]]


class Parsed(NamedTuple):
    columns: dict[str, pl.Series]
    indexes: Array  # Each row's line.
    faults: list[Fault]  # The lines that have no row.
    unsettled: dict[str, Array]
    """For each path, a mask of the rows where it may lead through something other than objects."""


def parse_lines(
    lines: LineIndex, types: _Types, refused: list[Fault], nested: bool = True
) -> Parsed:
    """Parse all lines at once if that works, and else those that pass a closer look.

    A name is a key as it stands, or else, if `nested`, a path through objects.
    """
    if not refused and json_syntax.all_look_like_objects(lines):
        found = _try_parse(lines.data, types, nested, len(lines))
        if found is not None:
            return Parsed(found[0], np.arange(len(lines)), [], found[1])
    good, indexes, malformed = json_syntax.sort_out(lines, refused)
    faults = [*refused, malformed]
    found = _try_parse(good, types, nested, len(indexes))
    if found is None:
        good, indexes, unparsable = _without_unparsable(LineIndex(good), indexes)
        faults.append(unparsable)
        found = _parse(good, types, nested)
    return _in_order(Parsed(found[0], indexes, faults, found[1]))


def _in_order(parsed: Parsed) -> Parsed:
    if (np.diff(parsed.indexes) > 0).all():
        return parsed
    order = parsed.indexes.argsort(kind="stable")
    positions = pl.Series(order.astype(np.uint32))
    return Parsed(
        {name: column.gather(positions) for name, column in parsed.columns.items()},
        parsed.indexes[order],
        parsed.faults,
        {name: mask[order] for name, mask in parsed.unsettled.items()},
    )


def _try_parse(data: bytes, types: _Types, nested: bool, expected_rows: int) -> _Found | None:
    try:
        found = _parse(data, types, nested)
    except pl.exceptions.PolarsError:
        return None
    return found if all(len(column) == expected_rows for column in found[0].values()) else None


def _parse(data: bytes, types: _Types, nested: bool) -> _Found:
    """A value of another type is null."""
    if not data:
        return {name: pl.Series(name, dtype=dtype) for name, dtype in types.items()}, {}
    # A key that is both a value and the way to another needs a pass for each.
    passes: list[dict[tuple[str, ...], str]] = [{}]
    for name in types:
        for path in dict.fromkeys([(name,), tuple(name.split(".")) if nested else (name,)]):
            fitting = next((paths for paths in passes if not _conflicts(path, paths)), None)
            if fitting is None:
                passes.append(fitting := {})
            fitting[path] = name
    found: dict[str, list[tuple[int, pl.Series]]] = {name: [] for name in types}
    holders: dict[str, pl.Series] = {}
    for paths in passes:
        # A dotted key goes before the path, so a guessed type must not make it seem absent.
        schema = _schema(
            {path: pl.String if "." in path[0] else types[name] for path, name in paths.items()}
        )
        frame = pl.read_ndjson(data, schema=schema, ignore_errors=True)
        by_key = dict(zip(schema, frame.get_columns(), strict=True))
        for path, name in paths.items():
            column = by_key[path[0]]
            for key in path[1:]:
                holders[name], column = column, column.struct.unnest().get_column(key)
            found[name].append((len(path), column))
    columns = {
        name: first_present([column for _, column in sorted(ways, key=lambda way: way[0])])
        for name, ways in found.items()
    }
    unsettled = {
        name: _unsettled(data, name, column, holders.get(name))
        for name, column in columns.items()
        if nested and ("." in name or "[" in name) and column.has_nulls()
    }
    return columns, unsettled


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
        if _try_parse(lines.select(rows), {"": pl.String}, False, len(rows)) is not None:
            return rows
        if len(rows) == 1:
            return rows[:0]
        return np.concatenate([parsable(half) for half in np.array_split(rows, 2)])

    rows = parsable(np.arange(len(lines)))
    fault = Fault(Reason.MALFORMED, np.sort(np.delete(indexes, rows)), lambda _: _UNPARSABLE)
    return lines.select(rows), indexes[rows], fault
