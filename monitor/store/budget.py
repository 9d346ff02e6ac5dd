"""Shares a process's database connections among its threads, however many monitors it has.

Only a thread that holds no connection ever waits for one, so there can be no deadlock. Whatever
it takes inside that one was set aside with it.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_STANDING = 2  # The locks of presence and of delivery, which are held for long and never queue.
_PER_LOCK = 3  # An evaluation's lock, its audit's lock, and a reader.
_SHARE_FOR_LOCKS = 2 / 3
FEWEST_CONNECTIONS = 8  # Enough for one evaluation and three transactions.


class Places:
    """A semaphore that serves in order of arrival, so that a busy thread cannot starve another."""

    def __init__(self, count: int) -> None:
        self.count = self._free = count
        self._waiting: deque[threading.Event] = deque()
        self._lock = threading.Lock()

    @property
    def is_awaited(self) -> bool:
        return bool(self._waiting)

    def take(self, seconds: float | None) -> bool:
        """False if none was free within that time."""
        with self._lock:
            if self._free:
                self._free -= 1
                return True
            self._waiting.append(given := threading.Event())
        try:
            given.wait(seconds)
        finally:
            with self._lock:
                if not given.is_set():
                    self._waiting.remove(given)
        return given.is_set()

    def give_back(self) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set()
            else:
                self._free += 1


class ConnectionBudget:
    """Holders of locks and plain transactions queue apart, so evaluation cannot starve ingest."""

    def __init__(self, connections: int) -> None:
        shared = connections - _STANDING
        self.locks = Places(int(shared * _SHARE_FOR_LOCKS / _PER_LOCK))
        self.transactions = Places(shared - _PER_LOCK * self.locks.count)
        self._admitted: set[int] = set()

    @contextmanager
    def admitted(self, places: Places | None, seconds: float | None = None) -> Iterator[None]:
        """Hold one of these places, if the thread has none yet. May raise `NoPlaceError`."""
        thread = threading.get_ident()
        if thread in self._admitted:
            yield
            return
        if places and not places.take(seconds):
            raise NoPlaceError
        self._admitted.add(thread)
        try:
            yield
        finally:
            self._admitted.discard(thread)
            if places:
                places.give_back()


class NoPlaceError(Exception):
    """Every connection stayed busy for as long as the caller would wait."""
