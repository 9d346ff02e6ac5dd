"""A Redis stream, resumed after the last entry's id. It needs no consumer group."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis
from redis import exceptions as redis_errors
from redis.backoff import NoBackoff
from redis.retry import Retry

from monitor.clock import Clock
from monitor.events.schema import EventSchema
from monitor.sources.broker.cursor import Cursor
from monitor.sources.broker.source import SAMPLE_SIZE, TIMEOUT, Failures, ReadSize, address_of
from monitor.sources.protocol import Probe, Read, RoundEnd, Source, StoredPositions
from monitor.sources.redis.cursor import StreamState, advance, id_of, realign
from monitor.sources.redis.entries import Entry, EntryReader
from monitor.sources.redis.settings import RedisSourceConfig

log = logging.getLogger(__name__)


class RedisSource(Source[RedisSourceConfig]):
    _client: Redis
    _cursor: Cursor

    def __init__(
        self, config: RedisSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        url = config.url.get_secret_value()
        self._failures = Failures(config, address_of(url), url)
        self._entries = EntryReader(config, schema)
        # Redis serves nobody else during a request, so each is kept to some milliseconds.
        self._size = ReadSize(most=10_000)
        self._state: StreamState | None = None
        self._end = 0
        self._aligned: Read | None = None
        self._is_missing = False

    def open(self, stored: StoredPositions, once: bool) -> None:
        self._connect(once)
        self._cursor = Cursor(self._config.key, stored())

    def begin_round(self) -> None:
        with self._explained():
            self._state = state = self._look()
        cursor, gaps = self._cursor, []
        if state:
            gaps = realign(cursor, state, self._config.start == "latest")
        elif cursor.is_new:
            if self._failures.once and self._config.start == "earliest":
                raise self._failures.missing("stream")
            cursor.passed = 0
        # The position outlives the stream: a server that was restarted empty may get it back.
        if not state and not self._is_missing:
            log.warning("The stream %s does not exist; waiting for it", self._failures.place)
        self._is_missing = not state
        self._end = state.extent.end if state else 0
        moves = cursor.moves()
        self._aligned = Read((), moves, gaps) if moves or gaps else None
        self._failures.has_worked = True

    def read(self) -> Read | RoundEnd:
        if self._aligned:
            aligned, self._aligned = self._aligned, None
            return aligned
        cursor, asked = self._cursor, self._size.messages
        if cursor.offset >= self._end:
            return RoundEnd()
        with self._explained():
            # One transaction, so that the counts describe the stream that the entries came from.
            transaction = self._client.pipeline()
            transaction.xinfo_stream(self._config.stream)
            transaction.xrange(self._config.stream, id_of(cursor.offset), count=asked)
            info, entries = transaction.execute()
        self._state = state = StreamState.of(info)
        self._end = min(self._end, state.extent.end)
        if gaps := realign(cursor, state, latest=False):
            return Read((), cursor.moves(), gaps)
        gaps = advance(cursor, state, len(entries), entries[-1][0] if entries else None, asked)
        self._size.learn([b"".join(fields) for _, fields in entries[::16]])
        return Read(self._entries.chunks(entries), cursor.moves(), gaps)

    def backlog(self) -> int | None:
        if not self._state:
            return 0 if self._is_missing else None
        if self._cursor.offset >= self._state.extent.end:
            return 0
        if self._state.added is None or self._cursor.passed is None:
            return None
        return max(0, min(self._state.length, self._state.added - self._cursor.passed))

    def probe(self) -> Probe:
        self._connect(once=True)
        with self._explained():
            state = self._look()
            if not state:
                raise self._failures.missing("stream")
            sample: Any = self._client.xrange(self._config.stream, count=SAMPLE_SIZE)
        description = f"Redis stream {self._failures.place}: {state.length:,} entries"
        return Probe(description, self._entries.chunks(sample))

    def close(self) -> None:
        self._state = self._aligned = None
        if hasattr(self, "_client"):
            with suppress(redis_errors.RedisError, OSError):
                self._client.close()
            del self._client

    def _connect(self, once: bool) -> None:
        self._failures.once = once
        defaults = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
        ours = {"retry": Retry(NoBackoff(), 0), "decode_responses": False}
        options: dict[str, Any] = {**defaults, **self._config.options, **ours}
        with self._explained():
            try:
                self._client = Redis.from_url(self._config.url.get_secret_value(), **options)
                self._client.set_response_callback("XRANGE", _unparsed)
                self._client.connection_pool.release(self._client.connection_pool.get_connection())
            except (TypeError, ValueError) as error:
                raise self._failures.mistake(
                    error, "`options` takes redis-py's arguments; those for TLS need rediss://"
                ) from None

    def _look(self) -> StreamState | None:
        try:
            info: Any = self._client.xinfo_stream(self._config.stream)
        except redis_errors.ResponseError as error:
            if "no such key" not in str(error):
                raise
            return None
        return StreamState.of(info)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (redis_errors.AuthenticationError, redis_errors.NoPermissionError) as error:
            raise self._failures.refused(error) from None
        except (redis_errors.RedisError, OSError) as error:
            if "WRONGTYPE" in str(error):
                raise self._failures.mistake("that key is no stream", "check `stream`") from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise self._failures.refused(error) from None
            raise self._failures.unavailable(error) from None


def _unparsed(response: list[Entry], **_: object) -> list[Entry]:
    """The client would build a dictionary for each entry."""
    return response
