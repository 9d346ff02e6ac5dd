"""Doing some of a command's work on a second core, in a copy of its process."""

import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TypeVar

_Result = TypeVar("_Result")


def can_fork() -> bool:
    """Whether there is a second core, and no other thread whose locks a copy would wait for."""
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2:
        return False
    try:
        return len(os.listdir("/proc/self/task")) == 1  # Python does not know libraries' threads.
    except OSError:
        return False


@contextmanager
def forked(work: Callable[[], _Result]) -> Iterator[Callable[[], _Result]]:
    """Start the work, and give a function that waits for its result. Check `can_fork` first.

    If the copy fails or is killed, that function does the work itself, so errors are raised here.
    The work must have no effects, and no database connection may be open.
    """
    receiving, sending = multiprocessing.Pipe(duplex=False)
    copy = multiprocessing.get_context("fork").Process(
        target=_send_result, args=(work, receiving, sending)
    )

    def result() -> _Result:
        with suppress(EOFError, OSError):
            return receiving.recv()
        return work()

    with receiving:
        with sending, suppress(OSError):  # There may be no room for another process.
            copy.start()
        try:
            yield result
        finally:
            if copy.pid:
                copy.kill()
                copy.join()


def _send_result(work: Callable[[], object], receiving: Connection, sending: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The original answers Ctrl-C, and ends this.
    receiving.close()  # So that sending fails if the original is gone.
    gc.freeze()  # A scan would write to the memory that the two share.
    with suppress(Exception):
        sending.send(work())
