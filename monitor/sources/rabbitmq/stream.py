"""A RabbitMQ stream, resumed by its offset."""

from bisect import bisect_left
from itertools import pairwise

from pika.channel import Channel

from monitor.clock import Clock
from monitor.events.batch import MessageChunk
from monitor.events.schema import EventSchema
from monitor.sources.broker.cursor import Cursor, Extent, Head, expired
from monitor.sources.broker.source import READ_WAIT, SAMPLE_SIZE, TIMEOUT, Failures, address_of
from monitor.sources.protocol import Gap, Probe, Read, RoundEnd, Source, StoredPositions
from monitor.sources.rabbitmq.amqp import Inbox, Link, Prefetch
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig

_LARGEST_CHUNK = 65_535
_EMPTY_AFTER = 1.0


class StreamSource(Source[RabbitMQSourceConfig]):
    """AMQP has no question for a stream's ends, so short-lived consumers look at them."""

    _link: Link
    _channel: Channel
    _cursor: Cursor

    def __init__(
        self, config: RabbitMQSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        url = config.url.get_secret_value()
        self._failures = Failures(config, address_of(url), url)
        self._prefetch = Prefetch(config.prefetch)
        self._inbox: Inbox | None = None
        self._lookout: Inbox | None = None
        """Waits for the first message of an empty stream."""
        self._aligned: Read | None = None
        self._end: int | None = None

    def open(self, stored: StoredPositions, once: bool) -> None:
        self._connect(once)
        self._channel = self._link.channel()
        self._cursor = Cursor(self._config.key, stored())
        self._attach()

    def begin_round(self) -> None:
        # This also finds out when the stream has been deleted.
        self._link.counts(self._channel)
        if self._lookout and self._lookout.bodies:
            self._channel.close()
            self._channel, self._lookout = self._link.channel(), None
            self._attach()
        elif self._inbox and self._inbox.bodies and not self._aligned:
            self._end = self._find_end()

    def read(self) -> Read | RoundEnd:
        if self._aligned:
            aligned, self._aligned = self._aligned, None
            return aligned
        inbox, due = self._inbox, self.backlog()
        if not inbox or not due:
            return RoundEnd()
        enough = min(due, max(1, self._prefetch.messages // 4))
        self._link.wait(lambda: inbox.is_full or len(inbox.bodies) >= enough, READ_WAIT)
        if not inbox.bodies:
            self._failures.note_silence()
            return Read()
        self._failures.note_progress()
        bodies, offsets, tag = inbox.take()
        # A stream keeps its messages: this only lets the broker send more.
        self._link.acknowledge(self._channel, tag)
        # A replica that lags starts at its own end, before the offset that was asked for.
        seen = bisect_left(offsets, self._cursor.offset)
        bodies, offsets = bodies[seen:], offsets[seen:]
        if not bodies:
            return Read()
        gaps = self._gaps(offsets)
        self._cursor.offset = offsets[-1] + 1
        return Read(
            [MessageChunk(self._config.origin, bodies, offsets)], self._cursor.moves(), gaps
        )

    def keep_alive(self) -> None:
        self._link.turn()

    def backlog(self) -> int | None:
        return None if self._end is None else max(0, self._end - self._cursor.offset)

    def probe(self) -> Probe:
        self._connect(once=True)
        sample = self._look("first", SAMPLE_SIZE)
        if not sample.bodies:
            return Probe(f"RabbitMQ stream {self._failures.place}: 0 messages")
        size = self._find_end() - sample.offsets[0]
        return Probe(
            f"RabbitMQ stream {self._failures.place}: {size:,} messages",
            [MessageChunk(self._config.origin, sample.bodies, sample.offsets)],
        )

    def close(self) -> None:
        self._inbox = self._lookout = self._aligned = self._end = None
        if hasattr(self, "_link"):
            self._link.close()
            del self._link

    def _connect(self, once: bool) -> None:
        self._failures.once = once
        self._link = Link(self._config, self._failures, self._prefetch)
        self._link.connect()

    def _attach(self) -> None:
        """The broker would clamp an offset that is out of range, so it is checked first."""
        first, gaps = self._look("first", 5), []
        if first.bodies:
            head = Head.of(first.offsets[0], first.bodies[0])
            end = self._find_end()
            if end < self._cursor.offset:
                # A replica may be a moment behind its leader.
                self._link.turn(1)
                end = self._find_end()
            gaps = self._cursor.align(
                Extent(head.offset, end, head), self._config.start == "latest"
            )
            prefetch = self._prefetch.choose(first.bodies)
            self._inbox = self._link.consume(self._channel, prefetch, self._cursor.offset)
            self._end = end
        else:
            # Silence is weak evidence of an empty stream, so the stored position stays.
            self._lookout = self._link.consume(self._channel, 1, "first")
            self._end = 0
        self._aligned = Read((), self._cursor.moves(), gaps)
        self._failures.has_worked = True

    def _find_end(self) -> int:
        last = self._look("last", _LARGEST_CHUNK, surely_filled=True)
        return last.offsets[-1] + 1

    def _look(self, where: str, count: int, surely_filled: bool = False) -> Inbox:
        link, channel = self._link, self._link.channel()
        # The broker's count is some seconds old, so it cannot show that a stream is empty.
        filled = surely_filled or link.counts(channel).message_count > 0
        inbox = link.consume(channel, count, where)
        if (
            not link.wait(lambda: bool(inbox.bodies), TIMEOUT if filled else _EMPTY_AFTER)
            and filled
        ):
            raise self._failures.unavailable(f"no message within {TIMEOUT:.0f} s")
        if None in inbox.offsets:
            raise self._failures.mistake("it is no stream", "name it with `queue`, not `stream`")
        # A chunk is sent in one piece, so all of it arrives before this answer.
        link.counts(channel)
        # After a mere cancel, pika would reject late deliveries, which a stream does not allow.
        channel.close()
        return inbox

    def _gaps(self, offsets: list[int]) -> list[Gap]:
        """Other clients' bookkeeping takes offsets too. Only those before the head have expired."""
        if offsets[-1] + 1 - self._cursor.offset == len(offsets):
            return []
        head = self._look("first", 1, surely_filled=True).offsets[0]
        return [
            expired(self._config.key, before + 1, after)
            for before, after in pairwise([self._cursor.offset - 1, *offsets])
            if after > before + 1 and head >= after
        ]
