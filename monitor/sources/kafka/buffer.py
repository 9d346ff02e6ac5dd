"""Collects Kafka messages into one chunk, with no Python code run for each message.

That is what keeps Kafka's row in benchmarks/source_speed.py near the bare client.
"""

from collections.abc import Sequence
from typing import Any

from confluent_kafka import Message

from monitor.events.batch import MessageChunk
from monitor.sources.broker.source import Places

POLL_SIZE = 500
"""Messages to take from the client at a time. Holding thousands keeps Python's garbage collector
busy, and makes each cost three times as much."""


class MessageBuffer:
    """Keeps the bodies of several polls, and lets go of their message objects."""

    def __init__(self) -> None:
        self.bodies: list[bytes] = []
        self.notices: list[Message] = []  # Errors and ends of partitions.
        self.firsts: dict[int, Message] = {}
        self.lasts: dict[int, Message] = {}  # With `firsts`, each partition's outermost messages.
        self._partitions: list[int] = []
        self._offsets: list[int] = []

    def add(self, messages: list[Any]) -> None:
        if any(map(Message.error, messages)):
            self.notices += filter(Message.error, messages)
            messages = [message for message in messages if not message.error()]
        if not messages:
            return
        partitions: list[Any] = list(map(Message.partition, messages))
        offsets: Sequence[Any] = range(messages[0].offset(), messages[-1].offset() + 1)
        # A run from one partition, without holes, needs no look at each message's offset.
        if len(offsets) == len(messages) == partitions.count(partitions[0]):
            lasts = {partitions[0]: messages[-1]}
        else:
            lasts = dict(zip(partitions, messages, strict=True))
            offsets = list(map(Message.offset, messages))
        self.lasts.update(lasts)
        for partition in lasts.keys() - self.firsts.keys():
            self.firsts[partition] = messages[partitions.index(partition)]
        self._partitions += partitions
        self._offsets += offsets
        bodies: list[Any] = list(map(Message.value, messages))
        self.bodies += bodies if all(bodies) else [body or b"" for body in bodies]

    def chunks(self, topic: str) -> list[MessageChunk]:
        places = Places(self._place, range(len(self.bodies)))
        return [MessageChunk(topic, self.bodies, places)] if self.bodies else []

    def _place(self, index: int) -> str:
        return f"{self._partitions[index]}@{self._offsets[index]}"
