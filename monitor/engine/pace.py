"""Cuts work whose cost is unknown into pieces of about the same duration."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_GROWTH = 4  # One quick piece says little, since most of its items may have been trivial.


class Pace:
    """`size` is how many items to take next. It must have no bearing on the results."""

    def __init__(self, seconds: float, first: int, most: int) -> None:
        self.size, self._seconds, self._most = first, seconds, most

    @contextmanager
    def timing(self, items: int) -> Iterator[None]:
        """Learn from the piece that the block works on."""
        began = time.monotonic()
        yield
        fitting = items * self._seconds / max(time.monotonic() - began, 1e-6)
        if fitting < items or items * _GROWTH > self.size:
            self.size = int(max(min(fitting, items * _GROWTH, self._most), 1))
