"""The source that reads a RabbitMQ stream."""

from bisect import bisect_left
from itertools import pairwise

from monitor.events.batch import MessageChunk
from monitor.sources.broker.client import REPLICA_WAIT, SAMPLE_SIZE
from monitor.sources.broker.source import LogSource
from monitor.sources.cursor import Extent, Head
from monitor.sources.protocol import Probe, StoredPositions
from monitor.sources.rabbitmq.inbox import Inbox
from monitor.sources.rabbitmq.settings import MAX_PREFETCH, RabbitMQSourceConfig
from monitor.sources.rabbitmq.source import SIZE_SAMPLE, RabbitMQSource

_EMPTY_AFTER = 1.0  # Seconds of silence after which a stream that counts no messages is empty.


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
        first = self._peek("first", SIZE_SAMPLE)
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
            prefetch = self._amqp.prefetch = self._amqp.fitting_prefetch(first.bodies)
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
