"""The sources that read RabbitMQ: one for classic and quorum queues, and one for streams."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from pika.spec import Basic

from monitor.events.batch import MessageChunk
from monitor.sources.broker.client import MOMENT, READ_WAIT, REPLICA_WAIT, SAMPLE_SIZE
from monitor.sources.broker.source import BrokerSource, LogSource
from monitor.sources.cursor import Extent, Head
from monitor.sources.protocol import Probe, Read, RoundEnd, StoredPositions
from monitor.sources.rabbitmq.amqp import AmqpConnection, Inbox
from monitor.sources.rabbitmq.settings import MAX_PREFETCH, RabbitMQSourceConfig

_SIZE_SAMPLE = 5  # Messages whose sizes set the prefetch. A queue takes a round trip for each.
_PROBED_MESSAGES = 100  # Few, since each of a queue's is marked as redelivered.
_CRASH_NOTICED_WITHIN = 3.0  # Seconds that a single run waits for a queue's other consumers to go.
_EMPTY_AFTER = 1.0  # Seconds of silence after which a stream that counts no messages is empty.


class RabbitMQSource(BrokerSource[RabbitMQSourceConfig]):
    """Holds the connection, and the channel that messages are consumed on."""

    _inbox: Inbox

    def keep_alive(self) -> None:
        self._amqp.run()

    @cached_property
    def _amqp(self) -> AmqpConnection:
        """Kept when the source closes, so that it reconnects with the prefetch that it learnt."""
        return AmqpConnection(self._config, self._errors)

    def _connect(self) -> None:
        self._amqp.connect(self._on_close)
        self._channel = self._amqp.channel()

    def _await_messages(self, due: int) -> None:
        """Wait for a quarter of the prefetch at most, so that the broker sends on meanwhile."""
        inbox, enough = self._inbox, min(due, max(1, self._amqp.prefetch // 4))
        self._amqp.wait(lambda: inbox.is_full or len(inbox.bodies) >= enough, READ_WAIT)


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
            self._amqp.run(READ_WAIT)
        # A stream would quietly skip its backlog for a consumer, but refuses a single get.
        self._inbox = self._get(_SIZE_SAMPLE)
        self._amqp.consume(self._channel, self._inbox, self._amqp.fit_prefetch(self._inbox.bodies))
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
        room = self._acknowledged + self._amqp.prefetch - self._returned
        if room <= 0:
            # An empty read makes the ingest loop commit, which lets the broker send more.
            self._amqp.run(MOMENT)
            return Read()
        self._await_messages(min(room, self._end - self._returned))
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
        inbox, empty = Inbox(self._amqp.shrink_prefetch), list[object]()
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


class StreamSource(RabbitMQSource, LogSource[RabbitMQSourceConfig]):
    """Resumes by offset. AMQP cannot ask for a stream's ends, so brief consumers peek at them."""

    _is_end_fresh: bool

    def open(self, stored: StoredPositions, once: bool) -> None:
        super().open(stored, once)
        self._attach()

    def begin_round(self) -> None:
        # This also finds out when the stream has been deleted.
        self._amqp.counts(self._channel)
        if self._inbox.bodies and self._is_empty:
            self._channel.close()
            self._channel = self._amqp.channel()
            self._attach()
        elif self._inbox.bodies and not self._is_end_fresh:
            self._end = self._find_end()
        self._is_end_fresh = False

    def _sample(self) -> Probe:
        sample = self._peek("first", SAMPLE_SIZE)
        size = self._find_end() - sample.offsets[0] if sample.bodies else 0
        chunks = [MessageChunk(self._config.origin, sample.bodies, sample.offsets)] if size else []
        return Probe(f"RabbitMQ stream {self._errors.place}: {size:,} messages", chunks)

    def _fetch(self) -> list[MessageChunk]:
        self._await_messages(self._end - self._cursor.offset)
        self._errors.check_progress(bool(self._inbox.bodies))
        if not self._inbox.bodies:
            return []
        bodies, offsets, tag = self._inbox.take()
        # A stream keeps its messages: this only lets the broker send more.
        self._amqp.acknowledge(self._channel, tag)
        # A replica that lags starts at its own end, before the offset that was asked for.
        seen = bisect_left(offsets, self._cursor.offset)
        bodies, offsets = bodies[seen:], offsets[seen:]
        if not bodies:
            return []
        if offsets[-1] + 1 - self._cursor.offset != len(offsets):
            self._note_skipped(offsets)
        self._cursor.offset = offsets[-1] + 1
        return [MessageChunk(self._config.origin, bodies, offsets)]

    def _attach(self) -> None:
        """Begin to consume. The broker would clamp an offset that is out of range, so check it."""
        first = self._peek("first", _SIZE_SAMPLE)
        self._is_empty = not first.bodies
        self._is_end_fresh = True  # The next round need not look for the end again.
        self._inbox = Inbox(self._amqp.shrink_prefetch)
        if self._is_empty:
            # Silence is weak evidence, so the position stays. This consumer waits for any message.
            self._amqp.consume(self._channel, self._inbox, 1, "first")
        else:
            self._end = self._find_end()
            if self._end < self._cursor.offset:
                # A replica may be a moment behind its leader.
                self._amqp.run(REPLICA_WAIT)
                self._end = self._find_end()
            head = Head.of(first.offsets[0], first.bodies[0])
            extent = Extent(head.offset, self._end, head)
            self._cursor.align(extent, self._config.start == "latest")
            prefetch = self._amqp.fit_prefetch(first.bodies)
            self._amqp.consume(self._channel, self._inbox, prefetch, self._cursor.offset)
        self._errors.has_worked = True

    def _find_end(self) -> int:
        return self._peek("last", MAX_PREFETCH, surely_filled=True).offsets[-1] + 1

    def _peek(self, where: str, count: int, surely_filled: bool = False) -> Inbox:
        """Up to `count` messages from the `first` or the `last` chunk that the broker stores."""
        amqp, channel, inbox = self._amqp, self._amqp.channel(), Inbox(self._amqp.shrink_prefetch)
        # The broker's count is some seconds old, so it cannot show that a stream is empty.
        is_filled = surely_filled or amqp.counts(channel).message_count > 0
        amqp.consume(channel, inbox, count, where)
        if is_filled:
            amqp.expect(lambda: inbox.bodies, "message")
        else:
            amqp.wait(lambda: inbox.bodies, _EMPTY_AFTER)
        if None in inbox.offsets:
            raise self._errors.mistake("it is no stream", "name it with `queue`, not `stream`")
        # A chunk is sent in one piece, so all of it arrives before this answer.
        amqp.counts(channel)
        # After a mere cancel, pika would reject late deliveries, which a stream does not allow.
        channel.close()
        return inbox

    def _note_skipped(self, offsets: list[int]) -> None:
        """Other clients' bookkeeping takes offsets too. Only those before the head have expired."""
        head = self._peek("first", 1, surely_filled=True).offsets[0]
        for before, after in pairwise([self._cursor.offset - 1, *offsets]):
            if before + 1 < after <= head:
                self._cursor.note_expired(before + 1, after)
