"""Logs for a terminal or the journal."""

import logging
import os
import sys
import time

from monitor.times import Clock, format_time

_JOURNAL_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}
_REPEAT_SECONDS = 60  # A lasting fault stays in sight without flooding the log.
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


class _Formatter(logging.Formatter):
    """The journal adds the time itself, and reads a priority from the start of each line."""

    def __init__(self, journal: bool) -> None:
        super().__init__()
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        # Messages quote users' text, which must not forge a line or drive the terminal.
        lines = [record.getMessage().translate(_CONTROLS)]
        if record.exc_info:
            traceback = self.formatException(record.exc_info)
            lines += [line.translate(_CONTROLS) for line in traceback.split("\n")]
        if self._journal:
            priority = _JOURNAL_PRIORITIES.get(record.levelno, 2)
            return "\n".join(f"<{priority}>{line}" for line in lines)
        return f"{format_time(record.created)} {record.levelname:<7} " + "\n".join(lines)


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar replaces it to keep logs above itself.
        try:
            sys.stderr.write(self.format(record) + "\n")
        except (OSError, ValueError):
            self.handleError(record)


def configure_logging() -> None:
    """Our own messages from INFO up, and other libraries' errors, to standard error."""
    handler = _StandardError()
    handler.setFormatter(_Formatter(journal=_is_journal()))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("monitor").setLevel(logging.INFO)
    # These report each failed connection at length, and we report it once ourselves.
    for library in ("pika", "nats", "sqlalchemy.pool"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def _is_journal() -> bool:
    """Children inherit JOURNAL_STREAM, so it counts only if it names our standard error."""
    if "JOURNAL_STREAM" not in os.environ:
        return False
    stream = os.fstat(2)
    return os.environ["JOURNAL_STREAM"] == f"{stream.st_dev}:{stream.st_ino}"


class Throttle:
    """Lets a repeated message through at most once a minute, for each of a few keys."""

    def __init__(self, clock: Clock = time.monotonic) -> None:
        self._clock = clock
        self._last: dict[str, float] = {}

    def allows(self, key: str) -> bool:
        now = self._clock()
        if key in self._last and now - self._last[key] < _REPEAT_SECONDS:
            return False
        self._last[key] = now
        return True
