"""Gives freed memory back to the operating system."""

import ctypes
import sys

# glibc keeps what a thread has freed for that thread, so the peaks of ingest and of evaluation
# would add up. Other C libraries have no such function.
_trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def release_freed_memory() -> None:
    if _trim is not None:
        _trim(0)
