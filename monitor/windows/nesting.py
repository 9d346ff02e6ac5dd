"""Which segments lie inside another, and which can share no event, as their names tell."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from monitor.events.crossings import Crossing, escaped, fields_of
from monitor.windows.segments import ALL, Segment

_PAIR = re.compile(r"([^,=]+)=((?:[^\\,=]|\\.)+),?")


class Part(NamedTuple):
    """The same part of two segments, by its name within each: `a=1,b=x` and `a=2,b=x`."""

    name: str
    against_name: str


def are_disjoint(first: str, second: str) -> bool:
    """Whether no event can be in both."""
    if first != second and Segment.parse(first).field == Segment.parse(second).field:
        return True
    own, other = _values(first), _values(second)
    return any(own[field] != other[field] for field in own.keys() & other.keys())


def parts_by_field(segment: str, against: str, names: Iterable[str]) -> dict[str, list[Part]]:
    """Among `names`, the parts of two segments, by the field or crossing that divides both.

    The parts of `all` are all other segments. Those of `surface=feed` are its crossed segments.
    """
    own, other = _values(segment), _values(against)
    is_overflow = not own and {segment, against} != {ALL}
    if is_overflow or own.keys() != other.keys():
        return {}
    found: dict[str, set[Part]] = defaultdict(set)
    for name in names:
        field = Segment.parse(name).field
        if field is None:
            continue
        if not own:
            found[field].add(Part(name, name))
            continue
        values = _values(name)
        if own.items() < values.items() or other.items() < values.items():
            found[field].add(Part(_name(values | own), _name(values | other)))
    return {str(field): sorted(found[field]) for field in sorted(found)}


def _values(name: str) -> dict[str, str]:
    """The value of each field, as a crossed name spells it. `all` and an overflow have none."""
    segment = Segment.parse(name)
    if segment.field is None or segment.value is None:
        return {}
    if isinstance(segment.field, Crossing):
        return dict(_PAIR.findall(name))
    # Alone, a value is escaped only if it could be taken for a crossing.
    is_escaped = "," in segment.value and "=" in segment.value
    return {fields_of(segment.field)[0]: segment.value if is_escaped else escaped(segment.value)}


def _name(values: dict[str, str]) -> str:
    return ",".join(f"{field}={value}" for field, value in values.items())
