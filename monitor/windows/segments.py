"""Segments, and the one place where their names are written and read."""

from dataclasses import dataclass
from typing import Self

ALL = "all"  # The name of the segment that holds every event.
_OVERFLOW = ":overflow"


@dataclass(frozen=True, slots=True)
class Segment:
    """A part of the stream that has a series of its own.

    `Segment()` is `all`, and `Segment("region", "eu")` is `region=eu`. `Segment("region")` is
    `region:overflow`, which pools the values that found no place under `max_segments`.
    """

    field: str | None = None
    value: str | None = None

    @classmethod
    def parse(cls, name: str) -> Self:
        """The segment that is stored under this name. A field's own name never holds `=`."""
        if name == ALL:
            return cls()
        field, equals, value = name.partition("=")
        return cls(field, value) if equals else cls(name.removesuffix(_OVERFLOW))

    @property
    def name(self) -> str:
        """As it is stored and shown."""
        if self.field is None:
            return ALL
        return f"{self.field}{_OVERFLOW}" if self.value is None else f"{self.field}={self.value}"

    @property
    def has_value(self) -> bool:
        """Whether it is one value of a field. Only such segments count against `max_segments`."""
        return self.value is not None
