"""What a command would print or log, as warnings to the caller."""

import logging
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from monitor.errors import EstimateWarning

_MOST_LOGGED = 20  # Each of a thousand segments may have something to log.


def warn(remarks: Iterable[str]) -> None:
    """Call it from the public function, so that each warning points to the caller's line."""
    for remark in dict.fromkeys(remarks):
        warnings.warn(remark, EstimateWarning, stacklevel=3)


class _Collector(logging.Handler):
    def __init__(self, remarks: list[str]) -> None:
        super().__init__(logging.WARNING)
        self._remarks, self._thread, self._room = remarks, threading.get_ident(), _MOST_LOGGED

    def emit(self, record: logging.LogRecord) -> None:
        if threading.get_ident() == self._thread and self._room:
            self._room -= 1
            self._remarks.append(record.getMessage())


@contextmanager
def collected_remarks() -> Iterator[list[str]]:
    """A list to add to. It also gets the warnings that this thread logs within the block."""
    remarks: list[str] = []
    logger, collector = logging.getLogger("monitor"), _Collector(remarks)
    logger.addHandler(collector)
    try:
        yield remarks
    finally:
        logger.removeHandler(collector)
