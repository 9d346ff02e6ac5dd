"""A blocking view of one RabbitMQ queue or stream, with a time-out on every request."""

import asyncio
import logging
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode

import pika
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.exceptions import AMQPError, ChannelClosedByClient

from monitor.sources.broker.source import READ_BYTES, TIMEOUT, Failures
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig

# pika logs each failure several times, with tracebacks. The errors raised here say it once.
logging.getLogger("pika").setLevel(logging.CRITICAL)

_PREFETCH_BYTES = 32 << 20
_ACCESS_REFUSED, _NOT_FOUND, _NOT_ALLOWED, _NOT_IMPLEMENTED = 403, 404, 530, 540


class Inbox:
    """What a consumer has received and the source has not taken yet, as columns."""

    def __init__(self, overflow: Callable[["Inbox"], None] = lambda _: None) -> None:
        self._overflow = overflow
        self.bodies: list[bytes] = []
        self.offsets: list[Any] = []
        """A stream's offsets; None for each message of a queue."""
        self.size = 0
        self.last_tag = 0

    @property
    def is_full(self) -> bool:
        return self.size >= READ_BYTES

    def receive(self, channel: object, method: Any, properties: Any, body: bytes) -> None:
        headers = properties.headers
        self.offsets.append(headers.get("x-stream-offset") if headers else None)
        self.bodies.append(body)
        self.size += len(body)
        self.last_tag = method.delivery_tag
        if self.size > 4 * _PREFETCH_BYTES and len(self.bodies) > 1:
            self._overflow(self)

    def take(self) -> tuple[list[bytes], list[Any], int]:
        """The oldest few megabytes: bodies, offsets, and the last one's delivery tag."""
        count = max(1, len(self.bodies) * READ_BYTES // max(self.size, READ_BYTES))
        bodies, offsets = self.bodies[:count], self.offsets[:count]
        del self.bodies[:count], self.offsets[:count]
        self.size -= sum(map(len, bodies))
        return bodies, offsets, self.last_tag - len(self.bodies)


class Prefetch:
    """The broker limits what it sends ahead by count only, so the count must suit the size."""

    def __init__(self, most: int) -> None:
        self._most = self.messages = most

    def choose(self, sample: Sequence[bytes]) -> int:
        smallest = min(map(len, sample), default=0)
        self.messages = max(1, min(self._most, _PREFETCH_BYTES // (smallest + 1)))
        return self.messages

    def shrink_for(self, inbox: Inbox) -> None:
        self._most = max(1, min(self._most, len(inbox.bodies) * _PREFETCH_BYTES // inbox.size))


class Link:
    """The client runs only during a call, on the caller's thread."""

    _connection: AsyncioConnection

    def __init__(
        self, config: RabbitMQSourceConfig, failures: Failures, prefetch: Prefetch
    ) -> None:
        self._config = config
        self._prefetch = prefetch
        self._failures = failures
        self._loop = asyncio.new_event_loop()
        self._trouble: BaseException | str | None = None

    def connect(self) -> None:
        parameters = self._parameters()

        def start(callback: Callable[..., None]) -> None:
            self._connection = AsyncioConnection(
                parameters, callback, self._note_closed, self._note_closed, self._loop
            )

        self.ask(start)

    def channel(self) -> Channel:
        channel = self.ask(lambda callback: self._connection.channel(on_open_callback=callback))
        channel.add_on_close_callback(self._note_closed)
        channel.add_on_cancel_callback(
            partial(self._note_closed, reason="the broker cancelled the consumer")
        )
        return channel

    def counts(self, channel: Channel) -> Any:
        """Its `message_count` and `consumer_count`."""
        return self.ask(channel.queue_declare, queue=self._config.origin, passive=True).method

    def consume(self, channel: Channel, prefetch: int, start: int | str | None = None) -> Inbox:
        inbox = Inbox(self._overflow)
        self.ask(channel.basic_qos, prefetch_count=prefetch)
        self.ask(
            channel.basic_consume,
            queue=self._config.origin,
            on_message_callback=inbox.receive,
            arguments=None if start is None else {"x-stream-offset": start},
        )
        return inbox

    def acknowledge(self, channel: Channel, tag: int) -> None:
        self._raise_trouble()
        channel.basic_ack(tag, multiple=True)
        self.turn()

    def ask(self, request: Callable[..., object], **arguments: object) -> Any:
        """Send a request and wait for its answer. Earlier deliveries arrive before it."""
        self._raise_trouble()
        answers: list[Any] = []
        request(callback=answers.append, **arguments)
        if not self.wait(lambda: bool(answers), TIMEOUT):
            raise self._failures.unavailable(f"no answer within {TIMEOUT:.0f} s")
        return answers[0]

    def wait(self, done: Callable[[], bool], timeout: float) -> bool:
        """Run the client until `done`, for `timeout` seconds at most."""
        deadline = time.monotonic() + timeout
        while not done() and (left := deadline - time.monotonic()) > 0:
            self.turn(min(left, 0.002 + (timeout - left) / 10))
        return done()

    def turn(self, seconds: float = 0) -> None:
        """Let the client send and receive."""
        timer = self._loop.call_later(seconds, self._loop.stop)
        self._loop.run_forever()
        timer.cancel()
        self._raise_trouble()

    def close(self) -> None:
        # An orderly close delivers the last acknowledgements, and frees the rest at once.
        if hasattr(self, "_connection"):
            with suppress(AMQPError):
                self._connection.close()
            deadline = time.monotonic() + 2
            while not self._connection.is_closed and time.monotonic() < deadline:
                with suppress(Exception):
                    self.turn(0.005)
            if not self._connection.is_closed:
                # The broker holds our messages until the socket goes, and pika has no public abort.
                with suppress(Exception):
                    self._connection._terminate_stream(AMQPError("abandoned"))
            with suppress(Exception):
                self.turn(0.001)
        self._loop.close()

    def _parameters(self) -> pika.URLParameters:
        url = self._config.url.get_secret_value()
        # pika reads each option from the query, a table as a Python literal.
        if self._config.options:
            url += ("&" if "?" in url else "?") + urlencode(self._config.options)
        try:
            return pika.URLParameters(url)
        except (ValueError, TypeError, SyntaxError, AttributeError, OSError) as error:
            raise self._failures.mistake(error, "`options` takes pika's URL parameters") from None

    def _overflow(self, inbox: Inbox) -> None:
        self._prefetch.shrink_for(inbox)
        self._note_closed(inbox, "messages have grown large; going on with a smaller prefetch")
        self._loop.stop()

    def _note_closed(self, _closed: object, reason: BaseException | str) -> None:
        if not isinstance(reason, ChannelClosedByClient):
            self._trouble = self._trouble or reason

    def _raise_trouble(self) -> None:
        if self._trouble is None:
            return
        cause = _innermost(self._trouble)
        code, text = getattr(cause, "reply_code", None), getattr(cause, "reply_text", cause)
        if code == _NOT_FOUND and "home node" not in str(text):
            raise self._failures.missing("queue" if self._config.queue else "stream")
        if code == _NOT_IMPLEMENTED and "stream" in str(text):
            raise self._failures.mistake("it is a stream", "name it with `stream`, not `queue`")
        if "invalid arg 'x-stream-offset'" in str(text):
            raise self._failures.mistake("it is no stream", "name it with `queue`, not `stream`")
        if (
            code in (_ACCESS_REFUSED, _NOT_ALLOWED)
            or isinstance(cause, ssl.SSLCertVerificationError)
            or any(word in str(cause) for word in ("ACCESS_REFUSED", "NOT_ALLOWED"))
        ):
            raise self._failures.refused(text)
        raise self._failures.unavailable(text)


def _innermost(error: object) -> object:
    """pika wraps a failure to connect in an error for each stage and attempt."""
    inner = [*getattr(error, "args", ()), getattr(error, "exception", None)]
    inner += getattr(error, "exceptions", ())
    causes = [cause for cause in inner if isinstance(cause, BaseException)]
    return _innermost(causes[-1]) if causes else error
