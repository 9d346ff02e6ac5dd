"""Where requests wait between the server's thread and the ingest loop's."""

import threading
from collections import deque

from monitor.errors import UnavailableError
from monitor.sources.http.posts import Post

MAX_WAITING_BYTES = 64_000_000  # A few seconds of work.


class FullError(Exception):
    """More is posted than can be stored."""


class NotStoredError(UnavailableError):
    """Nothing of the request was stored, nor will be."""


class Inbox:
    """A bounded queue that takes requests only while its source is open. Thread-safe."""

    def __init__(self) -> None:
        self._waiting: deque[Post] = deque()
        self._changed = threading.Condition()
        self._bytes = self.records = 0
        self.is_open = False
        self.fault: str | None = None
        """Why nothing can be stored at present, so that a client need not wait to hear it."""

    def __len__(self) -> int:
        return len(self._waiting)

    def put(self, post: Post) -> bool:
        """False if it is closed. Raises FullError, or NotStoredError while there is a fault."""
        with self._changed:
            if fault := self.fault:
                raise NotStoredError(fault)
            if not self.is_open:
                return False
            if self._bytes + len(post.data) > MAX_WAITING_BYTES:
                raise FullError
            self._waiting.append(post)
            self._bytes += len(post.data)
            self.records += post.lines
            self._changed.notify()
            return True

    def wait_for(self, count: int, seconds: float) -> None:
        """Until so many requests are waiting."""
        with self._changed:
            self._changed.wait_for(lambda: len(self._waiting) >= count, seconds)

    def take(self, most_bytes: int) -> list[Post]:
        """The oldest, until they have that size. They can no longer be withdrawn."""
        taken: list[Post] = []
        with self._changed:
            while self._waiting and most_bytes > 0:
                post = self._waiting.popleft()
                self._bytes -= len(post.data)
                self.records -= post.lines
                if post.answer.set_running_or_notify_cancel():
                    taken.append(post)
                    most_bytes -= len(post.data)
        return taken

    def set_open(self, is_open: bool) -> None:
        """Once it is closed, what is waiting can still be taken."""
        with self._changed:
            self.is_open = is_open
