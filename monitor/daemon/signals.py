"""Signals as requests that the main loop picks up."""

import signal
import threading
from types import FrameType


class SignalRequests:
    """SIGTERM and SIGINT ask to stop, and SIGHUP to reload."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.reload = threading.Event()
        self.interrupted = False
        self._exits_at_once = False

    def exit_at_once(self) -> None:
        """Until `wait_for_work`: fitting a large reference is slow, and leaves nothing to save."""
        self._exits_at_once = True

    def wait_for_work(self) -> None:
        """From now on a stop is a request again."""
        self._exits_at_once = False

    def listen(self) -> None:
        """Call from the main thread, before anything slow, so that no signal comes too early."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._receive)

    def _receive(self, number: int, _frame: FrameType | None) -> None:
        if self._exits_at_once and number != signal.SIGHUP:
            raise SystemExit(128 + number if number == signal.SIGINT else 0)
        if number == signal.SIGINT:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait
        request = self.reload if number == signal.SIGHUP else self.stop
        # The interrupted code may hold the event's lock, so setting it here could deadlock.
        threading.Thread(target=request.set).start()
