"""A rule's state for each segment, as JSON that is written only where it changed."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, Generic, TypeVar

import orjson
from pydantic import TypeAdapter

STATE_VERSION = 1
"""Raise it when a state's fields or their meaning change: the rules then replay recent panes."""

Piece = tuple[str, int, str]
"""A segment, a page number and JSON."""
State = TypeVar("State")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def from_json(kind: type[State], text: str) -> State:
    return _adapter(kind).validate_json(text)


def to_json(state: object) -> str:
    return orjson.dumps(state, option=orjson.OPT_NON_STR_KEYS).decode()


class Memory(Generic[State]):
    """Page 0 of each segment. Get a state from `edit` in order to change it."""

    def __init__(self, kind: type[State], stored: Iterable[Piece]) -> None:
        self._kind = kind
        self.states = {segment: from_json(kind, text) for segment, page, text in stored if not page}
        self._edited: set[str] = set()

    def edit(self, segment: str) -> State:
        self._edited.add(segment)
        if segment not in self.states:
            self.states[segment] = self._kind()
        return self.states[segment]

    def changes(self) -> Iterator[Piece]:
        """What was edited since the last call."""
        edited, self._edited = self._edited, set()
        return ((segment, 0, to_json(self.states[segment])) for segment in sorted(edited))
