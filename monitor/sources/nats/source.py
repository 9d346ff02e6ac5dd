"""A NATS JetStream stream, resumed by its sequence number."""

import time
from operator import attrgetter

from nats.aio.msg import Msg

from monitor.clock import Clock
from monitor.events.batch import MessageChunk
from monitor.events.schema import EventSchema
from monitor.sources.broker.cursor import Cursor, Extent, Head, expired
from monitor.sources.broker.source import (
    READ_WAIT,
    SAMPLE_SIZE,
    Failures,
    Places,
    ReadSize,
    address_of,
)
from monitor.sources.nats.jetstream import JetStream
from monitor.sources.nats.settings import NatsSourceConfig
from monitor.sources.protocol import Gap, Probe, Read, RoundEnd, Source, StoredPositions


class NatsSource(Source[NatsSourceConfig]):
    _stream: JetStream
    _cursor: Cursor

    def __init__(
        self, config: NatsSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        url = config.url.get_secret_value()
        self._failures = Failures(config, address_of(url), url)
        self._size = ReadSize(most=10_000)
        self._end: int | None = None
        self._aligned: Read | None = None
        # With a subject, the sequence numbers that we do not get may be others' messages.
        self._counted = config.subject is None

    def open(self, stored: StoredPositions, once: bool) -> None:
        self._connect(once)
        self._cursor = Cursor(self._config.key, stored())

    def begin_round(self) -> None:
        extent = self._extent()
        if extent.end < self._cursor.offset:
            # A leader that has just been elected may not have applied everything yet.
            time.sleep(1)
            extent = self._extent()
        gaps = self._cursor.align(extent, self._config.start == "latest", self._counted)
        if gaps:
            self._stream.drop_consumer()
        moves = self._cursor.moves()
        self._aligned = Read((), moves, gaps) if moves or gaps else None
        self._end = extent.end

    def read(self) -> Read | RoundEnd:
        if self._aligned:
            aligned, self._aligned = self._aligned, None
            return aligned
        due = self.backlog()
        if not due:
            return RoundEnd()
        start = self._cursor.offset
        messages = self._stream.fetch(start, min(due, self._size.messages))
        self._failures.has_worked = True
        if messages:
            self._cursor.offset = _sequence(messages[-1].reply) + 1
        elif not self._skip_what_is_not_there(start + due):
            return Read()
        self._failures.note_progress()
        gaps = self._gaps(start, messages)
        return Read(self._chunks(messages), self._cursor.moves(), gaps)

    def keep_alive(self) -> None:
        self._stream.answer_pings()

    def backlog(self) -> int | None:
        return None if self._end is None else max(0, self._end - self._cursor.offset)

    def probe(self) -> Probe:
        self._connect(once=True)
        extent = self._extent()
        sample = self._stream.fetch(extent.first, SAMPLE_SIZE)
        description = f"NATS stream {self._failures.place}: {extent.end - extent.first:,} messages"
        return Probe(description, self._chunks(sample))

    def close(self) -> None:
        self._aligned = self._end = None
        if hasattr(self, "_stream"):
            self._stream.close()
            del self._stream

    def _connect(self, once: bool) -> None:
        self._failures.once = once
        self._stream = JetStream(self._config, self._failures)
        self._stream.connect()
        retention = self._stream.info()["config"]["retention"]
        if retention != "limits":
            raise self._failures.mistake(
                f"its retention is {retention!r}, which deletes messages as they are read",
                "read a stream with the retention 'limits', for example one that sources this one",
            )

    def _extent(self) -> Extent:
        state = self._stream.info()["state"]
        end = state["last_seq"] + 1
        if not state["messages"]:
            return Extent(end, end, None)
        return Extent(state["first_seq"], end, Head.of(state["first_seq"], state["first_ts"]))

    def _skip_what_is_not_there(self, end: int) -> bool:
        """After an empty fetch: reach the end, unless a message is due after all."""
        following = self._stream.next_sequence(self._cursor.offset)
        if following is not None and following < end:
            # The consumer lags or has vanished. A new one begins at the position.
            self._stream.drop_consumer()
            self._failures.note_silence()
            time.sleep(READ_WAIT)
            return False
        self._cursor.offset = end
        return True

    def _gaps(self, start: int, messages: list[Msg]) -> list[Gap]:
        key, end = self._config.key, self._cursor.offset
        missing = end - start - len(messages)
        if missing <= 0:
            return []
        if self._counted:
            detail = f"{key}: {missing} messages between {start} and {end - 1} were deleted unread"
            return [Gap(detail, missing)]
        dropped_to = min(self._extent().first, _sequence(messages[0].reply) if messages else end)
        return [expired(key, start, dropped_to, counted=False)] if dropped_to > start else []

    def _chunks(self, messages: list[Msg]) -> list[MessageChunk]:
        if not messages:
            return []
        bodies = list(map(attrgetter("data"), messages))
        self._size.learn(bodies[::16])
        places = Places(_sequence, list(map(attrgetter("reply"), messages)))
        return [MessageChunk(self._config.stream, bodies, places)]


def _sequence(reply: str) -> int:
    """A delivery's reply subject holds its place in the stream, in one of two layouts."""
    tokens = reply.split(".")
    return int(tokens[5 if len(tokens) == 9 else 7])
