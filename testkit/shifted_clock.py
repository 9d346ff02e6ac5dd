"""Runs `prevmon` with a wall clock that can be moved from outside.

Only Python's `time.time` moves. Under libfaketime, librdkafka's timed waits would spin, since the
kernel judges their deadlines by the true time. A real step of the clock moves both.
"""

import sys
import threading
import time
from pathlib import Path


class ShiftedClock:
    """`command` stands for `prevmon`."""

    def __init__(self, file: Path):
        self._file = file
        self.command = (sys.executable, "-P", __file__, str(file))
        self.shift(0)

    def shift(self, seconds: int):
        """From the true time. The process sees it within a tenth of a second."""
        draft = self._file.with_suffix(".new")
        draft.write_text(str(seconds))
        draft.replace(self._file)


def _follow(file: Path):
    true_time, shift = time.time, int(file.read_text())

    def watch():
        nonlocal shift
        while True:
            time.sleep(0.05)
            shift = int(file.read_text())

    threading.Thread(target=watch, daemon=True).start()
    time.time = lambda: true_time() + shift


if __name__ == "__main__":
    _follow(Path(sys.argv.pop(1)))  # Before the imports, which bind `time.time` as a default.
    from monitor.cli.main import main

    main()
