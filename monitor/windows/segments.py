"""Segments, and the one place where their names are written and read."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from monitor.events.crossings import Crossing, fields_of
from monitor.events.lookalikes import usual_form

ALL = "all"  # The name of the segment that holds every event.
_OVERFLOW = ":overflow"


@dataclass(frozen=True, slots=True)
class Segment:
    """A part of the stream that has a series of its own.

    `Segment()` is `all`, and `Segment("region", "eu")` is `region=eu`. `Segment("region")` is
    `region:overflow`, which pools the values that found no place under `max_segments`.

    The field of `surface=feed,country=BR` is a `Crossing`, and its value is `feed,country=BR`.
    """

    field: str | None = None
    value: str | None = None

    @classmethod
    def parse(cls, name: str, fields: Collection[str] | None = None) -> Self:
        """The segment that is stored under this name. A field's own name never holds `=`.

        One field's value may look like a crossing's. The monitor's segment `fields` settle that.
        """
        if name == ALL:
            return cls()
        field, equals, value = name.partition("=")
        if not equals:
            return cls(name.removesuffix(_OVERFLOW))
        crossing = Crossing.named_by(name)
        return cls(
            crossing if crossing and (fields is None or crossing in fields) else field, value
        )

    @property
    def name(self) -> str:
        """As it is stored and shown."""
        if self.field is None:
            return ALL
        if self.value is None:
            return f"{self.field}{_OVERFLOW}"
        return f"{fields_of(self.field)[0]}={self.value}"

    @property
    def has_value(self) -> bool:
        """Whether it is one value of a field. Only such segments count against `max_segments`."""
        return self.value is not None


def usual_name(name: str) -> str:
    """The name that this segment's events would get now. The first release kept look-alikes."""
    field, equals, value = name.partition("=")
    return f"{field}{equals}{usual_form(value)}"
