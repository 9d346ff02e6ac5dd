"""Runs `prevmon` with a wall clock that can be moved from outside, by Debian's libfaketime."""

import os
import select
import sys
import time
from pathlib import Path


def library() -> Path | None:
    return next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


class ShiftedClock:
    """Start `command` with `environment`. Only that process's wall clock moves."""

    command = (sys.executable, "-P", __file__)

    def __init__(self, file: Path):
        self._file = file
        self.shift(0)
        self.environment = os.environ | {
            "LD_PRELOAD": str(library()),
            "FAKETIME_TIMESTAMP_FILE": str(file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def shift(self, seconds: int):
        """From the true time. The process sees it within two seconds."""
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+}")
        draft.replace(self._file)


if __name__ == "__main__":
    # libfaketime 0.9.10 fails the system call behind `sleep` when it leaves the monotonic clock.
    time.sleep = lambda seconds: select.select([], [], [], seconds) and None
    from monitor.cli.main import main

    main()
