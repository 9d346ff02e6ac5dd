"""How many files each source may keep open, so that together they stay within the limit."""

import resource
import threading
from collections.abc import Sized
from weakref import WeakKeyDictionary

MAX_OPEN_FILES = 32  # Of one source.
_IN_USE = 2  # What a source opens for a moment beside those it keeps, as to compare two files.

_kept: WeakKeyDictionary[object, Sized] = WeakKeyDictionary()
_lock = threading.Lock()


def join(source: object, kept: Sized) -> None:
    """Give the source a share. `kept` is its collection of open files."""
    with _lock:
        _kept[source] = kept


def leave(source: object) -> None:
    with _lock:
        _kept.pop(source, None)


def allowance(source: object) -> int:
    """An equal share of half the process's descriptors. The rest are for sockets and databases."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return MAX_OPEN_FILES
    with _lock:
        sources = max(len(_kept), 1)
        of_others = sum(len(kept) for other, kept in _kept.items() if other is not source)
    budget = max(limit // 2 - _IN_USE * sources, limit // 4)
    # Those that came first may hold more than their share until their next round.
    return max(0, min(MAX_OPEN_FILES, max(budget // sources, 1), budget - of_others))
