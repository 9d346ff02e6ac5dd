"""Segments by several fields at once, as in `surface=feed,country=BR`."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

from pydantic import TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator

from monitor.settings import Name

MAX_CROSSED_FIELDS = 4
MAX_SEGMENT_NAME = 400  # The width of the database's column.
_MAX_CROSSING_NAME = 300  # Which leaves room for values.
_NAMES = TypeAdapter(list[Name])
_SPECIAL = re.compile(r"[\\,=]")
_PAIR = r"([^,=]+)=(?:[^\\,=]|\\[\\,=])+"
_CROSSED_NAME = re.compile(rf"{_PAIR}(?:,{_PAIR})+")


class Crossing(str):
    """Stands wherever a segment field does, under the name `surface,country`."""

    __slots__ = ()

    @classmethod
    def of(cls, fields: Sequence[str]) -> Self:
        if not 2 <= len(fields) <= MAX_CROSSED_FIELDS:
            raise ValueError(
                f'cross 2 to {MAX_CROSSED_FIELDS} fields, as in ["surface", "country"]'
            )
        for field in fields:
            if "," in field or "=" in field:
                raise ValueError(f"{field!r} holds ',' or '=', so it cannot be crossed")
            if fields.count(field) > 1:
                raise ValueError(f"{field!r} is crossed with itself")
        if len(crossing := cls(",".join(fields))) > _MAX_CROSSING_NAME:
            raise ValueError(f"the crossed fields' names are over {_MAX_CROSSING_NAME} characters")
        return crossing

    @classmethod
    def named_by(cls, segment: str) -> Self | None:
        """The crossing whose segments have names of this form, if any does."""
        if "," not in segment or not _CROSSED_NAME.fullmatch(segment):
            return None
        return cls(",".join(re.findall(f"{_PAIR},?", segment)))

    @property
    def fields(self) -> list[str]:
        return self.split(",")

    def value(self, values: Sequence[str]) -> str:
        """What follows the first `=` of a segment's name: `feed,country=BR`."""
        pairs = (f"{f}={escaped(v)}" for f, v in zip(self.fields, values, strict=True))
        return ",".join(pairs).partition("=")[2]


def escaped(value: str) -> str:
    """With a backslash before each character that parts the fields of a name."""
    return _SPECIAL.sub(r"\\\g<0>", value)


def fields_of(segment_field: str) -> list[str]:
    """The fields of an event that an entry of `segments` reads."""
    return segment_field.fields if isinstance(segment_field, Crossing) else [segment_field]


def refuse_reordered(segment_fields: Iterable[str]) -> None:
    """Two crossings of the same fields would give every series twice."""
    seen: dict[frozenset[str], str] = {}
    for each in segment_fields:
        if (first := seen.setdefault(frozenset(fields_of(each)), each)) != each:
            raise ValueError(f"{fields_of(each)} repeats {fields_of(first)} in another order")


def _field_or_crossing(written: Any, as_name: ValidatorFunctionWrapHandler) -> str:
    if isinstance(written, Crossing):
        return written
    if not isinstance(written, list | tuple):
        return as_name(written)
    fields = _NAMES.validate_python(written)
    return fields[0] if len(fields) == 1 else Crossing.of(fields)


SegmentField = Annotated[Name, WrapValidator(_field_or_crossing)]
"""An entry of `segments`: a field, or a list of fields to cross."""
