"""JSON Lines and queue messages to columns.

Every field is read as text, so that its type may vary from line to line. Scores are the
exception, for speed: they are read as the first record has them, and the rows where that gives no
valid score are read again as text. The guess decides how long a chunk takes, never its result.
benchmarks/speed/backfill.py measures this path.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np
import polars as pl

from monitor.events.columns import Columns, first_present, spread
from monitor.events.formats import json_syntax
from monitor.events.formats.byte_masks import ByteMask
from monitor.events.formats.joined_bodies import JoinedBodies, count_newlines, join_lines
from monitor.events.formats.json_parsing import Parsed, parse_lines
from monitor.events.formats.records import LineIndex, Records
from monitor.events.paths.listing import loaded, paths_in
from monitor.events.paths.lookup import find
from monitor.events.paths.typed import typed_if_uniform
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault
from monitor.quantifiers.sample import Array

# JSON behind a Schema Registry header, a zero and an id, can be read without its schema.
_REGISTRY_JSON = re.compile(rb'\x00.{4}(?:\[\s*)?\{\s*"', re.DOTALL)
_LIST_LINE = re.compile(rb"(?m)^[ \t]*\[.*")


class ScoreTypes(Protocol):
    """What the parse needs of a `ScoreReader`."""

    fields: tuple[str, ...]

    def guess_types(self, lookup: Callable[[str], object]) -> dict[str, Any] | None: ...


def read_json(
    data: bytes,
    fields: Collection[str],
    scores: ScoreTypes | None,
    lists: bool = False,
    line_ends: ByteMask | None = None,
) -> Records:
    """The `fields` of JSON Lines as text, and the fields that `scores` reads.

    With `lists` a line may be a list, which has no fields and is reached through `whole`.
    """
    written = LineIndex(data, line_ends)
    lines = LineIndex(_LIST_LINE.sub(rb'{"":\g<0>}', data)) if lists else written
    faults = json_syntax.past_limits(lines)
    scores_as_text = dict.fromkeys(scores.fields if scores else (), pl.String)
    guess = None
    if scores and len(lines) and not faults and scores_as_text.keys().isdisjoint(fields):
        guess = scores.guess_types(partial(_value, _load(lines[0])))
    types = dict.fromkeys(fields, pl.String) | (guess or scores_as_text)
    columns, indexes, faults, _ = _read(
        lines, types or {"": pl.String}, faults, scores_as_text.keys() - fields
    )

    def reread(rows: Array) -> Columns:
        return _read(LineIndex(lines.select(indexes[rows])), scores_as_text, [], ())[0]

    return Records(
        columns,
        indexes,
        text=written.__getitem__,
        names=lambda index: field_names(lines[index]),
        whole=lambda: written.as_text().gather(indexes),
        faults=faults,
        exact_names=True,
        reread=reread if guess else None,
    )


def read_messages(
    bodies: Sequence[bytes],
    fields: Collection[str],
    scores: ScoreTypes | None,
    lists: bool = False,
) -> Records:
    """As `read_json`, for messages. Each is one record, which may span lines but not be empty."""
    data = join_lines(bodies)
    plain = bodies
    if b"\0" in data:
        plain = [body[5:] if _REGISTRY_JSON.match(body) else body for body in bodies]
        data = join_lines(plain)
    if not isinstance(bodies, JoinedBodies) and count_newlines(data) > len(bodies):
        # Like a newline, a tab is space between tokens and a fault within a string.
        data = b"".join([body.replace(b"\n", b"\t") + b"\n" for body in plain])
    records = read_json(data, fields, scores, lists)
    empty = np.ones(len(bodies), dtype=bool)
    for rows in (records.indexes, *(fault.rows for fault in records.faults)):
        empty[rows] = False
    fault = Fault(Reason.MALFORMED, np.flatnonzero(empty), lambda _: "the message is empty")
    return replace(records, text=bodies.__getitem__, faults=[*records.faults, fault])


def field_names(line: bytes, parents: bool = False) -> list[str]:
    """The paths of a line's values; with `parents`, of its objects and lists too."""
    return list(paths_in(_load(line), parents))


def _load(line: bytes) -> dict[str, Any]:
    record = loaded(line)
    return record if isinstance(record, dict) else {}


def _read(
    lines: LineIndex, types: Mapping[str, Any], refused: list[Fault], scores: Collection[str]
) -> Parsed:
    """Parse the fields, and follow a path further in the lines where objects alone end it."""
    columns, indexes, faults, unsettled = parse_lines(lines, types, refused)
    open_rows = {name: rows for name, rows in unsettled.items() if types[name] == pl.String}
    if open_rows and len(rows := np.flatnonzero(np.any(list(open_rows.values()), axis=0))):
        records = lines.as_text().gather(indexes[rows])
        found = find(typed_if_uniform(records, open_rows, scores), open_rows)
        for name, column in found.items():
            columns[name] = first_present([columns[name], spread(column, rows, len(indexes))])
    return Parsed(columns, indexes, faults, {})


def _value(record: Any, name: str) -> object:
    for key in [name] if name in record else name.split("."):
        record = record.get(key) if isinstance(record, dict) else None
    return record
