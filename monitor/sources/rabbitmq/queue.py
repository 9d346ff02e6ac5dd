"""The source that reads a classic or quorum queue of RabbitMQ."""

import time
from collections.abc import Sequence
from typing import Any

from pika.spec import Basic

from monitor.events.batch import MessageChunk
from monitor.sources.broker.limits import READ_WAIT
from monitor.sources.protocol import Probe, Read, RoundEnd, StoredPositions
from monitor.sources.rabbitmq.amqp import SIZE_SAMPLE, Inbox
from monitor.sources.rabbitmq.source import RabbitMQSource

_PROBED_MESSAGES = 100  # Few, since each takes a round trip and is marked as redelivered.
_CRASH_NOTICED_WITHIN = 3.0  # Seconds that a single run waits for other consumers to go.


class QueueSource(RabbitMQSource):
    """A queue has no positions: what is not acknowledged comes again.

    Delivery tags count a channel's messages from 1, so they mark progress within a connection.
    """

    def open(self, stored: StoredPositions, once: bool) -> None:
        super().open(stored, once)
        self._returned = self._acknowledged = self._end = 0
        # A crashed worker's messages come back only when the broker has noticed its death.
        deadline = time.monotonic() + (_CRASH_NOTICED_WITHIN if once else 0)
        while self._amqp.counts(self._channel).consumer_count and time.monotonic() < deadline:
            self._amqp.run(0.1)
        # A stream would quietly skip its backlog for a consumer, but refuses a single get.
        self._inbox = self._get(SIZE_SAMPLE)
        prefetch = self._prefetch.choose(self._inbox.bodies)
        self._amqp.consume(self._channel, prefetch, inbox=self._inbox)
        self._errors.has_worked = True

    def begin_round(self) -> None:
        self._end = self._present_end()
        if self._errors.once:
            # No later round would find what a quorum queue has handed out but not yet sent.
            self._amqp.wait(lambda: self._inbox.is_full, READ_WAIT)
            self._end = self._present_end()

    def read(self) -> Read | RoundEnd:
        if self._returned >= self._end:
            return RoundEnd()
        room = self._acknowledged + self._prefetch.messages - self._returned
        if room <= 0:
            # An empty read makes the ingest loop commit, which lets the broker send more.
            self._amqp.run(0.005)
            return Read()
        self._await_messages(self._inbox, min(room, self._end - self._returned))
        if not self._inbox.bodies:
            # Other consumers, or a time to live, may have taken what was counted.
            self._end = min(self._end, self._present_end())
            return Read()
        bodies, _, self._returned = self._inbox.take()
        return Read(self._chunks(bodies, self._returned), receipt=self._returned)

    def acknowledge(self, receipts: Sequence[Any]) -> None:
        tag = max(filter(None, receipts), default=0)
        if tag > self._acknowledged:
            self._acknowledged = tag
            self._amqp.acknowledge(self._channel, tag)

    def backlog(self) -> int | None:
        return max(0, self._end - self._returned)

    def _sample(self) -> Probe:
        ready = self._amqp.counts(self._channel).message_count
        sample = self._get(_PROBED_MESSAGES)
        self.close()  # This gives the sample back to the queue.
        description = f"RabbitMQ queue {self._errors.place}: {ready:,} messages"
        return Probe(description, self._chunks(sample.bodies, sample.last_tag))

    def _get(self, count: int) -> Inbox:
        """Up to `count` messages, asked for one by one, and not acknowledged."""
        inbox, empty = Inbox(), list[object]()
        self._channel.add_callback(empty.append, [Basic.GetEmpty])
        while (got := len(inbox.bodies)) < count and not empty:
            self._channel.basic_get(self._config.origin, inbox.receive)
            self._amqp.expect(lambda: empty or len(inbox.bodies) > got)
        return inbox

    def _present_end(self) -> int:
        """The delivery tag that the queue's last message will get."""
        ready = self._amqp.counts(self._channel).message_count
        # Messages that had left the queue, but not its channel, arrive before a second answer.
        self._amqp.counts(self._channel)
        return self._inbox.last_tag + ready

    def _chunks(self, bodies: list[bytes], last_tag: int) -> list[MessageChunk]:
        tags = range(last_tag + 1 - len(bodies), last_tag + 1)
        return [MessageChunk(self._config.origin, bodies, tags)] if bodies else []
