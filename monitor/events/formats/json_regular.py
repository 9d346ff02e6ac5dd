"""Cutting the values out of JSON lines that share one shape, as most producers' lines do.

This is several times as fast as parsing them. Every byte is still checked: a line is regular if
it has the shape's joints, with a valid string or scalar in each gap. The other lines are left to
the parser, and so are those with an escape. The columns are what the parser would give.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from monitor.events.formats.byte_masks import ByteMask
from monitor.events.formats.json_scalars import Scalars
from monitor.events.formats.json_shapes import Shape, usual_shape
from monitor.events.formats.records import LineIndex
from monitor.events.formats.spans import all_at, bytes_at, text_between
from monitor.events.packed_text import WIDEST, Column, PackedText
from monitor.quantifiers.sample import Array

FEWEST_LINES = 3_000  # With fewer, the fixed cost of NumPy's calls outweighs the gain.

Schema = Mapping[str, Any]  # Polars types by key.
Frame = dict[str, Column]


class Regular(NamedTuple):
    frames: list[Frame]  # One for each schema.
    indexes: Array  # Each row's line.


def read_regular(lines: LineIndex, schemas: Sequence[Schema]) -> Regular | None:
    """The lines of the usual shape. None if they are too few, or need a parser for these types."""
    shape = usual_shape(lines) if len(lines) >= FEWEST_LINES else None
    if shape is None or not all(_can_cut(shape.record, pl.Struct(each)) for each in schemas):
        return None
    rows, joints = _find_joints(lines, shape)
    if 2 * len(rows) < len(lines):  # The sample has misled.
        return None
    values = _Values(lines.data, shape, joints)
    frames = [values.frame(shape.record, schema) for schema in schemas]
    if not (readable := values.scalars.readable).all():
        kept = np.flatnonzero(readable)
        frames, rows = [rows_of(frame, kept) for frame in frames], rows[kept]
    return Regular(frames, rows)


def rows_of(frame: Frame, rows: Array) -> Frame:
    positions = pl.Series(rows.astype(np.uint32))
    # A column at a time and in one piece, which is several times as fast as a Polars frame's way.
    return {
        key: column[rows] if isinstance(column, PackedText) else column.rechunk()[positions]
        for key, column in frame.items()
    }


def _can_cut(value: object, dtype: Any) -> bool:
    """Whether this part of a shape's record is absent, or has the form of the type."""
    if value is None:
        return True
    if isinstance(value, dict):
        fields = dtype.fields if isinstance(dtype, pl.Struct) else []
        return bool(fields) and all(_can_cut(value.get(f.name), f.dtype) for f in fields)
    if isinstance(value, list):
        return dtype == pl.List(pl.Float64) and {*map(type, value)} == {int}
    return bool(dtype == pl.String or (dtype == pl.Float64 and isinstance(value, int)))


def _find_joints(lines: LineIndex, shape: Shape) -> tuple[Array, Array]:
    """The lines that have the joints and plain text between them, and where each joint starts."""
    rows, joints = _guess_joints(lines, shape)
    widths = np.array([len(joint) for joint in shape.joints[:-1]])[:, None]
    rows, joints = _only(rows, joints, (joints[:-1] + widths <= joints[1:]).all(axis=0))
    fitting = all_at(lines.data, joints[:-1], shape.joints[:-1])
    for at, code in enumerate(shape.joints[-1][:-1]):  # Few bytes, and the line end is known.
        fitting &= lines.bytes[at:].take(joints[-1]) == code
    rows, joints = _only(rows, joints, fitting)

    specials = _specials(lines.data, lines.is_utf8)
    expected = _specials(b"".join(shape.joints), lines.is_utf8).total
    # No line that has the joints can have fewer, so a right total leaves none with more.
    if len(rows) == len(lines) and specials.total == expected * len(lines):
        return rows, joints
    counts = np.diff(specials.count_to(lines.ends), prepend=0)
    return _only(rows, joints, counts.take(rows) == expected)


def _only(rows: Array, joints: Array, keep: Array) -> tuple[Array, Array]:
    if keep.all():
        return rows, joints
    return rows[keep], np.stack([starts[keep] for starts in joints])


def _guess_joints(lines: LineIndex, shape: Shape) -> tuple[Array, Array]:
    """The lines with the shape's number of marks, and where those put the joints, a row each."""
    is_mark = ByteMask.of(lines.bytes, shape.mark.decode())
    marks, rows = is_mark.positions(), np.arange(len(lines))
    *marks_before, expected = np.cumsum([joint.count(shape.mark) for joint in shape.joints])
    firsts, starts, ends = rows * expected, lines.starts, lines.ends
    if len(marks) != expected * len(lines):
        totals = is_mark.count_to(ends)
        rows = np.flatnonzero(np.diff(totals, prepend=0) == expected)
        firsts, starts, ends = totals.take(rows) - expected, starts.take(rows), ends.take(rows)
    joints = np.empty((len(shape.joints), len(rows)), dtype=np.intp)
    joints[0] = starts
    for at, joint in enumerate(shape.joints[1:-1], 1):
        found = marks[marks_before[at - 1] :].take(firsts)
        np.subtract(found, joint.index(shape.mark), out=joints[at])
    np.add(ends, 1 - len(shape.joints[-1]), out=joints[-1])
    return rows, joints


def _specials(data: bytes, is_utf8: bool) -> ByteMask:
    """The bytes that a string cannot hold as they are: controls, quotes and backslashes.

    Unless the data is UTF-8, so are those past ASCII.
    """
    codes = np.frombuffer(data, dtype=np.uint8 if is_utf8 else np.int8)
    # Flipping this bit moves the quote next to the control characters, which saves a comparison.
    if b"\\" not in data:
        return ByteMask(codes, lambda block: block ^ 2 <= 0x20)
    return ByteMask(codes, lambda block: (block ^ 2 <= 0x20) | (block == ord("\\")))


class _Values:
    """What lies between the joints of some lines."""

    def __init__(self, data: bytes, shape: Shape, joints: Array) -> None:
        self._data, self._scalar_fields = data, shape.scalars
        self._nulls = cache(
            lambda dtype: pl.Series([None], dtype=dtype).new_from_index(0, joints.shape[1])
        )
        widths = np.array([len(joint) for joint in shape.joints[:-1]])[:, None]
        self._starts, self._ends = joints[:-1] + widths, joints[1:]
        self.scalars = Scalars(data, self._starts[shape.scalars], self._ends[shape.scalars])

    def frame(self, record: dict[str, Any], schema: Schema) -> Frame:
        return {
            key: self._packed(record.get(key)) or self._column(record.get(key), dtype).alias(key)
            for key, dtype in schema.items()
        }

    def _packed(self, value: Any) -> PackedText | None:
        """None for what is not a short string."""
        if not isinstance(value, str):
            return None
        starts = self._starts[int(value)]
        lengths = self._ends[int(value)] - starts
        if (longest := int(lengths.max())) > WIDEST:
            return None
        width = 8 * max(math.ceil(longest / 8), 1)
        return PackedText.cut_to(bytes_at(self._data, starts, width), lengths)

    def _column(self, value: Any, dtype: Any) -> pl.Series:
        if value is None:
            return self._nulls(dtype)
        if isinstance(value, str):
            return text_between(self._data, self._starts[int(value)], self._ends[int(value)])
        if isinstance(value, dict):
            members = {f.name: self._column(value.get(f.name), f.dtype) for f in dtype.fields}
            return pl.DataFrame(members).to_struct()
        if isinstance(value, list):
            items = [self._column(item, pl.Float64) for item in value]
            return pl.select(pl.concat_arr(items)).to_series().arr.to_list()
        field = self._scalar_fields.index(value)
        return self.scalars.text(field) if dtype == pl.String else self.scalars.numbers(field)
