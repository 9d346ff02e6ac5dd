"""How long a source waits for its broker, and how much it asks for."""

from collections.abc import Callable, Sequence
from typing import Any

TIMEOUT = 10.0
"""Seconds that a broker has to answer a request."""
STALL_SECONDS = 30
"""How long messages that are due may stay away. Longer than TIMEOUT, so that a client can retry."""
READ_WAIT = 0.25
"""Seconds that one read waits for messages. Short, since it delays commits and stopping."""
READ_BYTES = 4 << 20
"""The size that a read aims at. Several are in memory while they are decoded."""
SAMPLE_SIZE = 1_000
"""The most messages that a probe looks at."""

# Sizes are unknown at first, so the first read is small and the next ones grow by steps.
_FIRST_READ, _GROWTH = 64, 8
_MEASURE_EVERY = 16  # Measuring each message would add to the cost of each.


class ReadSize:
    """How many messages to ask for, so that a read holds about READ_BYTES."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.messages = _FIRST_READ

    def adapt_to(self, messages: Sequence[Any], size_of: Callable[[Any], int] = len) -> None:
        if sample := messages[::_MEASURE_EVERY]:
            fitting = int(READ_BYTES / (sum(map(size_of, sample)) / len(sample) + 1))
            self.messages = max(1, min(fitting, _GROWTH * self.messages, self._most))
