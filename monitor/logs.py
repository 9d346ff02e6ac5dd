"""Logs for a terminal, the journal or a collector of JSON."""

import json
import logging
import os
import sys
import threading
import time
from datetime import UTC, datetime
from traceback import format_exception, format_exception_only, walk_tb
from typing import Literal

from cachetools import TTLCache

from monitor.times import Clock, format_time

LogFormat = Literal["text", "json"]

_JOURNAL_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}
_REPEAT_SECONDS = 60  # A lasting fault stays in sight without flooding the log.
_TRACEBACK_SECONDS, _TRACEBACKS_REMEMBERED = 3600, 1000
_CONTROLS = {code: repr(chr(code))[1:-1] for code in (*range(32), *range(127, 160))}


class _StandardError(logging.Handler):
    """The journal adds the time itself, and reads a priority from the start of each line."""

    def __init__(self) -> None:
        super().__init__()
        self.chosen: LogFormat | None = None
        self._journal = _is_journal()
        self._shown: TTLCache[object, bool] = TTLCache(_TRACEBACKS_REMEMBERED, _TRACEBACK_SECONDS)

    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because a progress bar replaces it to keep logs above itself.
        try:
            sys.stderr.write(self.format(record) + "\n")
        except (OSError, ValueError):
            self.handleError(record)

    def format(self, record: logging.LogRecord) -> str:
        exception = self._exception(record)
        if self.chosen == "json":
            lines = [_as_json(record, exception)]
        else:
            # Messages quote users' text, which must not forge a line or drive the terminal.
            lines = [record.getMessage(), *(exception.split("\n") if exception else ())]
            lines = [line.translate(_CONTROLS) for line in lines]
            if not self._journal:
                lines[0] = f"{format_time(record.created)} {record.levelname:<7} {lines[0]}"
        priority = f"<{_JOURNAL_PRIORITIES.get(record.levelno, 2)}>" if self._journal else ""
        return "\n".join(priority + line for line in lines)

    def _exception(self, record: logging.LogRecord) -> str:
        """A hundred monitors may repeat one failure, so its traceback comes only once an hour."""
        if not record.exc_info or (error := record.exc_info[1]) is None:
            return ""
        places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
        if (key := (type(error), *places[-1:])) in self._shown:
            return format_exception_only(error)[0].partition("\n")[0]
        self._shown[key] = True
        return "".join(format_exception(error)).rstrip("\n")


def _as_json(record: logging.LogRecord, exception: str) -> str:
    created = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
    fields = {
        "time": created.replace("+00:00", "Z"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": record.getMessage(),
    } | ({"exception": exception} if exception else {})
    # A file's name can hold a lone surrogate, which strict parsers refuse even when it is escaped.
    texts = {key: text.encode(errors="backslashreplace").decode() for key, text in fields.items()}
    return json.dumps(texts)


def configure_logging() -> None:
    """Our own messages from INFO up, and other libraries' errors, to standard error."""
    logging.basicConfig(level=logging.ERROR, handlers=[_StandardError()], force=True)
    logging.getLogger("monitor").setLevel(logging.INFO)
    # These report each failure at length, and we report it once ourselves.
    for library in ("pika", "nats", "psycopg", "sqlalchemy.pool"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def choose_format(chosen: LogFormat) -> None:
    """The first choice after `configure_logging` stays. A program's own logging is left alone."""
    for handler in _handlers():
        if handler.chosen is None:
            handler.chosen = chosen
            if chosen == "json":
                _log_what_python_would_print()


def logs_are_json() -> bool:
    return any(handler.chosen == "json" for handler in _handlers())


def _handlers() -> list[_StandardError]:
    return [each for each in logging.getLogger().handlers if isinstance(each, _StandardError)]


def _log_what_python_would_print() -> None:
    """Warnings, and exceptions that nothing caught."""

    def uncaught(where: str, error: BaseException | None) -> None:
        if not isinstance(error, SystemExit):
            logging.getLogger("monitor").critical("uncaught exception%s", where, exc_info=error)

    sys.excepthook = lambda _kind, error, _traceback: uncaught("", error)
    sys.unraisablehook = lambda raised: uncaught(" in a finaliser", raised.exc_value)
    threading.excepthook = lambda raised: uncaught(
        f" in the thread {threading.current_thread().name}", raised.exc_value
    )
    logging.captureWarnings(True)
    logging.getLogger("py.warnings").setLevel(logging.WARNING)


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
