"""Collects Kafka messages into one chunk, with no Python code run for each message.

That is what keeps Kafka's row in benchmarks/source_speed.py near the bare client.
"""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from confluent_kafka import Message

from monitor.events.batch import MessageChunk
from monitor.events.formats.joined_bodies import JoinedBodies, count_newlines
from monitor.sources.broker.source import Places

POLL_SIZE = 1_000
"""Messages to take from the client at a time. So few are still in the processor's cache when
their bodies are joined, and the next poll reuses their memory."""


class _Poll(NamedTuple):
    start: int  # The index of its first message in the buffer.
    partitions: Sequence[int]
    offsets: Sequence[int]
    bodies: list[bytes] | bytes  # Joined by newlines, unless a body has one of its own.


class MessageBuffer:
    """Keeps the bodies of several polls, and lets go of their message objects."""

    def __init__(self) -> None:
        self.count = self.size = 0  # Of the messages, and of their bodies in bytes.
        self.notices: list[Message] = []  # Errors and ends of partitions.
        self.firsts: dict[int, Message] = {}
        self.lasts: dict[int, Message] = {}  # With `firsts`, each partition's outermost messages.
        self._polls: list[_Poll] = []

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
        bodies: list[Any] = list(map(Message.value, messages))
        try:
            text = b"\n".join(bodies)
        except TypeError:  # A tombstone's value is None.
            bodies = [body or b"" for body in bodies]
            text = b"\n".join(bodies)
        is_lines = count_newlines(text) < len(bodies)
        self._polls.append(_Poll(self.count, partitions, offsets, text if is_lines else bodies))
        self.count += len(bodies)
        self.size += len(text)

    def chunks(self, topic: str) -> list[MessageChunk]:
        places = Places(self._place, range(self.count))
        return [MessageChunk(topic, self._bodies(), places)] if self.count else []

    def _bodies(self) -> Sequence[bytes]:
        pieces = [poll.bodies for poll in self._polls]
        texts = [piece for piece in pieces if isinstance(piece, bytes)]
        if len(texts) == len(pieces):
            return JoinedBodies(b"\n".join([*texts, b""]), self.count)
        bodies: list[bytes] = []
        for piece in pieces:
            bodies += piece.split(b"\n") if isinstance(piece, bytes) else piece
        return bodies

    def _place(self, index: int) -> str:
        poll = self._polls[bisect_right(self._polls, index, key=attrgetter("start")) - 1]
        return f"{poll.partitions[index - poll.start]}@{poll.offsets[index - poll.start]}"
