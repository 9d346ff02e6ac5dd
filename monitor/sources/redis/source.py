"""The source that reads a Redis stream."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from redis import Redis
from redis import exceptions as redis_errors
from redis.backoff import NoBackoff
from redis.retry import Retry

from monitor.events.batch import Chunk
from monitor.sources.broker.client import SAMPLE_SIZE, TIMEOUT
from monitor.sources.broker.source import LogSource
from monitor.sources.protocol import Probe
from monitor.sources.redis.cursor import StreamState, advance, id_of, realign
from monitor.sources.redis.entries import EntryReader
from monitor.sources.redis.settings import RedisSourceConfig

log = logging.getLogger(__name__)


class RedisSource(LogSource[RedisSourceConfig]):
    """Resumes after the last entry's id, so it needs no consumer group."""

    _state: StreamState | None = None
    _was_missing = False

    def begin_round(self) -> None:
        self._state = state = self._stream_state()
        if state:
            realign(self._cursor, state, self._config.start == "latest")
        elif self._cursor.is_new:
            if self._errors.once and self._config.start == "earliest":
                raise self._errors.missing("stream")
            self._cursor.passed = 0
        # The position outlives the stream: a server that was restarted empty may get it back.
        if not state and not self._was_missing:
            log.warning("The stream %s does not exist; waiting for it", self._errors.place)
        self._was_missing = not state
        self._end = state.extent.end if state else 0
        self._errors.has_worked = True

    def backlog(self) -> int | None:
        state, cursor = self._state, self._cursor
        if not state or cursor.offset >= state.extent.end:
            return 0
        if state.added is None or cursor.passed is None:
            return None
        return max(0, min(state.length, state.added - cursor.passed))

    def _connect(self) -> None:
        self._entries = EntryReader(self._config, self._schema)
        defaults = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}
        fixed = {"retry": Retry(NoBackoff(), 0), "decode_responses": False}
        options: dict[str, Any] = {**defaults, **self._config.options, **fixed}
        with self._translating_errors():
            try:
                self._client = Redis.from_url(self._config.url.get_secret_value(), **options)
                self._on_close.callback(self._client.close)
                # The client would build a dictionary for each entry: see EntryReader.
                self._client.set_response_callback("XRANGE", lambda entries, **_: entries)
                self._client.client().close()  # This connects, and needs the right to no command.
            except (TypeError, ValueError) as error:
                raise self._errors.mistake(
                    error, "`options` takes redis-py's arguments; those for TLS need rediss://"
                ) from None

    def _sample(self) -> Probe:
        state = self._stream_state()
        if not state:
            raise self._errors.missing("stream")
        with self._translating_errors():
            sample: Any = self._client.xrange(self._config.stream, count=SAMPLE_SIZE)
        description = f"Redis stream {self._errors.place}: {state.length:,} entries"
        return Probe(description, self._entries.chunks(sample))

    def _fetch(self) -> list[Chunk]:
        cursor, asked = self._cursor, self._read_size
        with self._translating_errors():
            # One transaction, so that the counts describe the stream that the entries came from.
            transaction = self._client.pipeline()
            transaction.xinfo_stream(self._config.stream)
            transaction.xrange(self._config.stream, id_of(cursor.offset), count=asked)
            info, entries = transaction.execute()
        self._state = state = StreamState.of(info)
        self._end = min(self._end, state.extent.end)
        realign(cursor, state, latest=False)
        if cursor.gaps:
            return []  # The entries may be from an offset that no longer holds.
        last_id = entries[-1][0] if entries else None
        cursor.gaps += advance(cursor, state, len(entries), last_id, asked)
        self._fit_read_size(entries, lambda entry: sum(map(len, entry[1])))
        return self._entries.chunks(entries)

    def _stream_state(self) -> StreamState | None:
        """None if there is no such stream."""
        with self._translating_errors():
            try:
                info: Any = self._client.xinfo_stream(self._config.stream)
            except redis_errors.ResponseError as error:
                if "no such key" not in str(error):
                    raise
                return None
        return StreamState.of(info)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (redis_errors.AuthenticationError, redis_errors.NoPermissionError) as error:
            raise self._errors.refused(error) from None
        except (redis_errors.RedisError, OSError) as error:
            if "WRONGTYPE" in str(error):
                raise self._errors.mistake("that key is no stream", "check `stream`") from None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise self._errors.refused(error) from None
            raise self._errors.unavailable(error) from None
