"""Results that several threads need and only one should work out."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

_Result = TypeVar("_Result")


class Memo:
    """Keeps each key's result. Whoever gets one must not change it."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def get(self, key: Hashable, compute: Callable[[], _Result]) -> _Result:
        """Waits if another thread is at it. A failure is not kept, so the next one tries too."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._results:
                self._results[key] = compute()
            result: _Result = self._results[key]
            return result

    def get_by_identity(
        self, objects: Sequence[object], compute: Callable[[], _Result], key: Hashable = None
    ) -> _Result:
        """For these very objects. They are kept too, so that no other can take the id of one."""
        return self.get((key, *map(id, objects)), lambda: (compute(), objects))[0]
