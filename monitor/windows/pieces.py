"""Panes and pages differ in size, so what is handled at once is bounded in bytes."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def pieces_by_size(
    items: Iterable[_Item], size_of: Callable[[_Item], int], size: int, count: int | None = None
) -> Iterator[list[_Item]]:
    """Consecutive items. A piece ends once it has `size` bytes, or `count` items."""
    piece, held = [], 0
    for item in items:
        piece.append(item)
        held += size_of(item)
        if held >= size or len(piece) == count:
            yield piece
            piece, held = [], 0
    if piece:
        yield piece
