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

from monitor.sources.broker.errors import BrokerErrors
from monitor.sources.broker.limits import READ_BYTES, TIMEOUT
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig

# pika logs each failure several times, with tracebacks. The errors raised here say it once.
logging.getLogger("pika").setLevel(logging.CRITICAL)

SIZE_SAMPLE = 5  # Messages whose sizes set the prefetch. A queue takes a round trip for each.
_PREFETCH_BYTES = 32 << 20  # Several reads' worth, so that the broker sends on during a commit.
_CLOSE_SECONDS = 2  # Short, since closing delays both a restart and the daemon's exit.
_ACCESS_REFUSED, _NOT_FOUND, _NOT_ALLOWED, _NOT_IMPLEMENTED = 403, 404, 530, 540


class Inbox:
    """What a consumer has received and the source has not taken yet, as columns."""

    def __init__(self) -> None:
        self.on_overflow: Callable[[Inbox], None] = lambda _: None
        """Called when it holds far more than the prefetch was meant to let in."""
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
            self.on_overflow(self)

    def take(self) -> tuple[list[bytes], list[Any], int]:
        """The oldest few megabytes: bodies, offsets, and the last one's delivery tag."""
        count = max(1, len(self.bodies) * READ_BYTES // max(self.size, READ_BYTES))
        bodies, offsets = self.bodies[:count], self.offsets[:count]
        del self.bodies[:count], self.offsets[:count]
        self.size -= sum(map(len, bodies))
        return bodies, offsets, self.last_tag - len(self.bodies)


class Prefetch:
    """How many messages the broker may send ahead. It has no limit in bytes, so this adapts."""

    def __init__(self, most: int) -> None:
        self._most = self.messages = most

    def choose(self, sample: Sequence[bytes]) -> int:
        smallest = min(map(len, sample), default=0)
        self.messages = max(1, min(self._most, _PREFETCH_BYTES // (smallest + 1)))
        return self.messages

    def shrink_for(self, inbox: Inbox) -> None:
        self._most = max(1, min(self._most, len(inbox.bodies) * _PREFETCH_BYTES // inbox.size))


class AmqpConnection:
    """A connection that runs only during a call, on that thread.

    pika's own blocking connection would wait for ever for a broker that has stopped answering.
    """

    _connection: AsyncioConnection

    def __init__(
        self, config: RabbitMQSourceConfig, errors: BrokerErrors, prefetch: Prefetch
    ) -> None:
        self._config = config
        self._prefetch = prefetch
        self._errors = errors
        self._loop = asyncio.new_event_loop()
        self._close_reason: BaseException | str | None = None

    def connect(self) -> None:
        parameters = self._parameters()

        def start(callback: Callable[..., None]) -> None:
            self._connection = AsyncioConnection(
                parameters, callback, self._note_closed, self._note_closed, self._loop
            )

        self._request(start)

    def channel(self) -> Channel:
        channel = self._request(
            lambda callback: self._connection.channel(on_open_callback=callback)
        )
        channel.add_on_close_callback(self._note_closed)
        channel.add_on_cancel_callback(
            partial(self._note_closed, reason="the broker cancelled the consumer")
        )
        return channel

    def counts(self, channel: Channel) -> Any:
        """The `message_count` and `consumer_count` of the queue or stream."""
        return self._request(channel.queue_declare, queue=self._config.origin, passive=True).method

    def consume(
        self,
        channel: Channel,
        prefetch: int,
        start: int | str | None = None,
        inbox: Inbox | None = None,
    ) -> Inbox:
        """Have messages sent to `inbox`, or to a new one. `start` is an offset in a stream."""
        inbox = inbox or Inbox()
        inbox.on_overflow = self._overflow
        self._request(channel.basic_qos, prefetch_count=prefetch)
        self._request(
            channel.basic_consume,
            queue=self._config.origin,
            on_message_callback=inbox.receive,
            arguments=None if start is None else {"x-stream-offset": start},
        )
        return inbox

    def acknowledge(self, channel: Channel, tag: int) -> None:
        self._raise_if_closed()
        channel.basic_ack(tag, multiple=True)
        self.run()

    def _request(self, request: Callable[..., object], **arguments: object) -> Any:
        """Send a request and wait for its answer. Earlier deliveries arrive before it."""
        self._raise_if_closed()
        answers: list[Any] = []
        request(callback=answers.append, **arguments)
        self.expect(lambda: answers)
        return answers[0]

    def expect(self, done: Callable[[], object], what: str = "answer") -> None:
        """Run the client until `done`, and fail if that takes too long."""
        self.wait(done, TIMEOUT)
        if not done():
            raise self._errors.unavailable(f"no {what} within {TIMEOUT:.0f} s")

    def wait(self, done: Callable[[], object], timeout: float) -> None:
        """Run the client until `done`, for `timeout` seconds at most."""
        deadline = time.monotonic() + timeout
        while not done() and (left := deadline - time.monotonic()) > 0:
            # Look often at first, and less often the longer it takes.
            self.run(min(left, 0.002 + (timeout - left) / 10))

    def run(self, seconds: float = 0) -> None:
        """Let the client send and receive, for so long."""
        timer = self._loop.call_later(seconds, self._loop.stop)
        self._loop.run_forever()
        timer.cancel()
        self._raise_if_closed()

    def close(self) -> None:
        # An orderly close delivers the last acknowledgements, and frees the rest at once.
        if hasattr(self, "_connection"):
            with suppress(AMQPError):
                self._connection.close()
            deadline = time.monotonic() + _CLOSE_SECONDS
            while not self._connection.is_closed and time.monotonic() < deadline:
                with suppress(Exception):
                    self.run(0.005)
            if not self._connection.is_closed:
                # The broker holds our messages until the socket goes, and pika has no public abort.
                with suppress(Exception):
                    self._connection._terminate_stream(AMQPError("abandoned"))
            with suppress(Exception):
                self.run(0.001)
        self._loop.close()

    def _parameters(self) -> pika.URLParameters:
        url = self._config.url.get_secret_value()
        # pika reads each option from the query, a table as a Python literal.
        if self._config.options:
            url += ("&" if "?" in url else "?") + urlencode(self._config.options)
        try:
            return pika.URLParameters(url)
        except (ValueError, TypeError, SyntaxError, AttributeError, OSError) as error:
            raise self._errors.mistake(error, "`options` takes pika's URL parameters") from None

    def _overflow(self, inbox: Inbox) -> None:
        self._prefetch.shrink_for(inbox)
        self._note_closed(inbox, "messages have grown large; going on with a smaller prefetch")
        self._loop.stop()

    def _note_closed(self, _closed: object, reason: BaseException | str) -> None:
        if not isinstance(reason, ChannelClosedByClient):
            self._close_reason = self._close_reason or reason

    def _raise_if_closed(self) -> None:
        if self._close_reason is None:
            return
        cause = _innermost(self._close_reason)
        code, text = getattr(cause, "reply_code", None), getattr(cause, "reply_text", cause)
        if code == _NOT_FOUND and "home node" not in str(text):
            raise self._errors.missing("queue" if self._config.queue else "stream")
        if code == _NOT_IMPLEMENTED and "stream" in str(text):
            raise self._errors.mistake("it is a stream", "name it with `stream`, not `queue`")
        if "invalid arg 'x-stream-offset'" in str(text):
            raise self._errors.mistake("it is no stream", "name it with `queue`, not `stream`")
        if (
            code in (_ACCESS_REFUSED, _NOT_ALLOWED)
            or isinstance(cause, ssl.SSLCertVerificationError)
            or any(word in str(cause) for word in ("ACCESS_REFUSED", "NOT_ALLOWED"))
        ):
            raise self._errors.refused(text)
        raise self._errors.unavailable(text)


def _innermost(error: object) -> object:
    """pika wraps a failure to connect in an error for each stage and attempt."""
    inner = [*getattr(error, "args", ()), getattr(error, "exception", None)]
    inner += getattr(error, "exceptions", ())
    causes = [cause for cause in inner if isinstance(cause, BaseException)]
    return _innermost(causes[-1]) if causes else error
