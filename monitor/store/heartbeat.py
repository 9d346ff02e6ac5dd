"""Tells slow work from a frozen worker, whose sessions the server ends after `takeover_after`."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from monitor.store.drivers import ServerConnection

_BEATS_PER_TAKEOVER = 4  # A connection gets its first within two of them.
# A thread that has sent no statement for this long is hung, and loses its locks like a frozen one.
HUNG_AFTER_SECONDS = 3_600


@dataclass(slots=True)
class _Holder:
    last_active: float = field(default_factory=time.monotonic)


class Heartbeat:
    """While this process runs, it keeps the sessions alive that its threads are holding."""

    def __init__(self, engine: sa.Engine, takeover_after: int) -> None:
        self._pause = takeover_after / _BEATS_PER_TAKEOVER
        self._held: dict[object, tuple[ServerConnection, _Holder, float]] = {}
        self._threads = threading.local()
        self._closed = threading.Event()
        sa.event.listen(engine, "checkout", self._taken)
        sa.event.listen(engine, "checkin", lambda _, record: self._held.pop(record, None))
        sa.event.listen(engine, "after_cursor_execute", self._note_activity)
        threading.Thread(target=self._run, name="heartbeat", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _taken(self, connection: ServerConnection, record: object, _proxy: object) -> None:
        self._note_activity()
        self._held[record] = (connection, self._threads.holder, time.monotonic())

    def _note_activity(self, *_: Any) -> None:
        vars(self._threads).setdefault("holder", _Holder()).last_active = time.monotonic()

    def _run(self) -> None:
        while not self._closed.wait(self._pause):
            now = time.monotonic()
            for connection, holder, since in self._held.copy().values():
                if now - since >= self._pause and now - holder.last_active < HUNG_AFTER_SECONDS:
                    # On a thread of its own, or one silent connection would starve the others.
                    threading.Thread(target=connection.heartbeat, daemon=True).start()
