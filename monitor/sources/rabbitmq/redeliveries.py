"""Follows the messages that a quorum queue delivers again, since it may drop them silently."""

import logging
from collections import Counter, deque

from monitor.logs import Throttle
from monitor.sources.protocol import Gap

log = logging.getLogger(__name__)

_MANY_DELIVERIES = 5  # More than a few restarts explain, and well below RabbitMQ 4's limit of 20.
_ADVICE = "To lift the limit, see `delivery-limit` in docs/queues.md"


class Redeliveries:
    """Outlives connections, to see whether the messages that one gave back come on the next."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._held: deque[tuple[int, int]] = deque()  # Delivery tags, with their bodies' hashes.
        self._given_back: Counter[int] = Counter()
        self._last_worn_tag = 0
        self._throttle = Throttle()

    @property
    def holds_worn_messages(self) -> bool:
        """Whether some that await their acknowledgement have used up many deliveries."""
        return bool(self._held) and self._held[0][0] <= self._last_worn_tag

    @property
    def awaits_messages(self) -> bool:
        return self._given_back.total() > 0

    def received(self, tag: int, earlier_deliveries: int, body: bytes) -> None:
        digest = hash(body)
        self._held.append((tag, digest))
        if self._given_back.get(digest):
            self._given_back[digest] -= 1
        if earlier_deliveries >= _MANY_DELIVERIES:
            self._last_worn_tag = tag
            if self._throttle.allows("worn"):
                log.warning(
                    "%s: a message was delivered %d times and never acknowledged. A quorum queue "
                    "drops it at its delivery limit, by default 20 since RabbitMQ 4. %s",
                    self._key,
                    earlier_deliveries,
                    _ADVICE,
                )

    def acknowledged(self, tag: int) -> None:
        while self._held and self._held[0][0] <= tag:
            self._held.popleft()

    def disconnected(self) -> None:
        self._given_back.update(digest for _, digest in self._held)
        self._held.clear()
        self._last_worn_tag = 0

    def forget_given_back(self) -> None:
        """For when other consumers may have got them."""
        self._given_back.clear()

    def take_gap(self) -> Gap | None:
        """Those that were given back and have not come again. Call it when none is left to come."""
        lost = self._given_back.total()
        self._given_back.clear()
        detail = (
            f"{self._key}: {lost:,} messages went back to the queue when the connection closed, "
            f"and did not come again: it dropped them, probably at its delivery limit. {_ADVICE}"
        )
        return Gap(detail, lost) if lost else None
