"""A classic or quorum queue. It has no positions: what is not acknowledged comes again."""

import time
from collections.abc import Sequence
from typing import Any

from pika.channel import Channel
from pika.spec import Basic

from monitor.clock import Clock
from monitor.events.batch import MessageChunk
from monitor.events.schema import EventSchema
from monitor.sources.broker.source import READ_WAIT, TIMEOUT, Failures, address_of
from monitor.sources.protocol import Probe, Read, RoundEnd, Source, StoredPositions
from monitor.sources.rabbitmq.amqp import Inbox, Link, Prefetch
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig

_SAMPLE_SIZE = 100
_CRASH_NOTICED_WITHIN = 3.0


class QueueSource(Source[RabbitMQSourceConfig]):
    _link: Link
    _channel: Channel
    _inbox: Inbox

    def __init__(
        self, config: RabbitMQSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        url = config.url.get_secret_value()
        self._failures = Failures(config, address_of(url), url)
        self._prefetch = Prefetch(config.prefetch)
        # Delivery tags count a channel's messages from 1, so they serve as positions within it.
        self._returned = self._acknowledged = 0
        self._end: int | None = None

    def open(self, stored: StoredPositions, once: bool) -> None:
        self._connect(once)
        self._returned = self._acknowledged = 0
        # A crashed worker's messages come back only when the broker has noticed its death.
        deadline = time.monotonic() + (_CRASH_NOTICED_WITHIN if once else 0)
        while self._link.counts(self._channel).consumer_count and time.monotonic() < deadline:
            self._link.turn(0.1)
        # A stream would quietly skip its backlog for this consumer, but refuses a single get.
        first = self._get(5)
        self._inbox = self._link.consume(self._channel, self._prefetch.choose(first))
        self._inbox.bodies[:0] = first
        self._inbox.size += sum(map(len, first))
        self._inbox.last_tag = max(self._inbox.last_tag, len(first))
        self._failures.has_worked = True

    def begin_round(self) -> None:
        self._end = self._present_end()
        if self._failures.once:
            # No later round would find what a quorum queue has handed out but not yet sent.
            self._link.wait(lambda: self._inbox.is_full, READ_WAIT)
            self._end = self._present_end()

    def read(self) -> Read | RoundEnd:
        inbox, end = self._inbox, self._end or 0
        if self._returned >= end:
            return RoundEnd()
        room = self._acknowledged + self._prefetch.messages
        if self._returned >= room:
            self._link.turn(0.005)
            return Read()
        # A part of the prefetch lets the broker send the next while this one is committed.
        enough = min(end, room, self._returned + max(1, self._prefetch.messages // 4))
        self._link.wait(lambda: inbox.is_full or inbox.last_tag >= enough, READ_WAIT)
        if inbox.bodies:
            return self._take()
        # Other consumers, or a time to live, may have taken what was counted.
        self._end = min(end, self._present_end())
        return Read()

    def acknowledge(self, receipts: Sequence[Any]) -> None:
        tag = max(filter(None, receipts), default=0)
        if tag > self._acknowledged:
            self._acknowledged = tag
            self._link.acknowledge(self._channel, tag)

    def keep_alive(self) -> None:
        self._link.turn()

    def backlog(self) -> int | None:
        return None if self._end is None else max(0, self._end - self._returned)

    def probe(self) -> Probe:
        self._connect(once=True)
        ready = self._link.counts(self._channel).message_count
        sample = self._get(_SAMPLE_SIZE)
        self.close()
        return Probe(
            f"RabbitMQ queue {self._failures.place}: {ready:,} messages",
            [MessageChunk(self._config.origin, sample, range(1, len(sample) + 1))]
            if sample
            else [],
        )

    def close(self) -> None:
        self._end = None
        if hasattr(self, "_link"):
            self._link.close()
            del self._link

    def _connect(self, once: bool) -> None:
        self._failures.once = once
        self._link = Link(self._config, self._failures, self._prefetch)
        self._link.connect()
        self._channel = self._link.channel()

    def _get(self, count: int) -> list[bytes]:
        """Up to `count` messages, asked for one by one, and not acknowledged."""
        inbox, empty = Inbox(), list[object]()
        self._channel.add_callback(empty.append, [Basic.GetEmpty])
        asked = 0

        def answered() -> bool:
            return bool(empty) or len(inbox.bodies) == asked

        while asked < count and not empty:
            self._channel.basic_get(self._config.origin, inbox.receive)
            asked += 1
            if not self._link.wait(answered, TIMEOUT):
                raise self._failures.unavailable(f"no answer within {TIMEOUT:.0f} s")
        return inbox.bodies

    def _present_end(self) -> int:
        ready = self._link.counts(self._channel).message_count
        # Messages that had left the queue, but not its channel, arrive before a second answer.
        self._link.counts(self._channel)
        return self._inbox.last_tag + ready

    def _take(self) -> Read:
        bodies, _, self._returned = self._inbox.take()
        places = range(self._returned + 1 - len(bodies), self._returned + 1)
        return Read([MessageChunk(self._config.origin, bodies, places)], receipt=self._returned)
