"""Where a RabbitMQ consumer's messages wait for the source."""

from collections.abc import Callable
from typing import Any

from monitor.sources.broker.client import READ_BYTES

PREFETCH_BYTES = 32 << 20  # Several reads' worth, so that the broker sends on during a commit.
_OVERFLOW_FACTOR = 4  # Sizes vary, and shrinking the prefetch costs a reconnection.


def count_that_fits(size: float) -> int:
    """How many messages of this size may be in flight."""
    return max(1, int(PREFETCH_BYTES // (size + 1)))


class Inbox:
    """What a consumer has received and the source has not taken yet, as columns."""

    def __init__(
        self,
        on_overflow: Callable[["Inbox"], None],
        on_redelivery: Callable[[int, int, bytes], None] | None = None,
    ) -> None:
        """`on_redelivery` gets the tag, the earlier deliveries and the body, from quorum queues."""
        self._on_overflow = on_overflow
        self._on_redelivery = on_redelivery
        self.bodies: list[bytes] = []
        self.offsets: list[Any] = []  # A stream's offsets; None for each message of a queue.
        self.size = 0
        self.last_tag = 0

    @property
    def is_full(self) -> bool:
        return self.size >= READ_BYTES

    def receive(self, channel: object, method: Any, properties: Any, body: bytes) -> None:
        headers = properties.headers
        self.offsets.append(headers.get("x-stream-offset") if headers else None)
        self.bodies.append(body)
        self.size += len(body)
        self.last_tag = method.delivery_tag
        if method.redelivered and headers and self._on_redelivery:
            earlier = headers.get("x-delivery-count")
            if isinstance(earlier, int):
                self._on_redelivery(self.last_tag, earlier, body)
        if self.size > _OVERFLOW_FACTOR * PREFETCH_BYTES and len(self.bodies) > 1:
            self._on_overflow(self)

    def take(self) -> tuple[list[bytes], list[Any], int]:
        """The oldest few megabytes: bodies, offsets, and the last one's delivery tag."""
        count = max(1, len(self.bodies) * READ_BYTES // max(self.size, READ_BYTES))
        bodies, offsets = self.bodies[:count], self.offsets[:count]
        del self.bodies[:count], self.offsets[:count]
        self.size -= sum(map(len, bodies))
        return bodies, offsets, self.last_tag - len(self.bodies)
