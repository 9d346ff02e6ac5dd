"""A blocking view of one RabbitMQ queue or stream, with a time-out on every request."""

import asyncio
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any
from urllib.parse import urlencode

import pika
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.exceptions import AMQPError, ChannelClosedByClient

from monitor.sources.broker.client import CLOSE_WAIT, MOMENT, READ_BYTES, TIMEOUT, BrokerErrors
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig

_PREFETCH_BYTES = 32 << 20  # Several reads' worth, so that the broker sends on during a commit.
_OVERFLOW_FACTOR = 4  # Sizes vary, and shrinking the prefetch costs a reconnection.
_ACCESS_REFUSED, _NOT_FOUND, _NOT_ALLOWED, _NOT_IMPLEMENTED = 403, 404, 530, 540


class Inbox:
    """What a consumer has received and the source has not taken yet, as columns."""

    def __init__(self, on_overflow: Callable[["Inbox"], None]) -> None:
        self._on_overflow = on_overflow
        self.bodies: list[bytes] = []
        self.offsets: list[Any] = []  # A stream's offsets; None for each message of a queue.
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
        if self.size > _OVERFLOW_FACTOR * _PREFETCH_BYTES and len(self.bodies) > 1:
            self._on_overflow(self)

    def take(self) -> tuple[list[bytes], list[Any], int]:
        """The oldest few megabytes: bodies, offsets, and the last one's delivery tag."""
        count = max(1, len(self.bodies) * READ_BYTES // max(self.size, READ_BYTES))
        bodies, offsets = self.bodies[:count], self.offsets[:count]
        del self.bodies[:count], self.offsets[:count]
        self.size -= sum(map(len, bodies))
        return bodies, offsets, self.last_tag - len(self.bodies)


class AmqpConnection:
    """A connection that runs only during a call, on that thread.

    pika's own blocking connection would wait for ever for a broker that has stopped answering.
    """

    def __init__(self, config: RabbitMQSourceConfig, errors: BrokerErrors) -> None:
        self._config = config
        self._errors = errors
        self.prefetch = self._largest_prefetch = config.prefetch
        """How many messages the broker may send ahead. It has no limit in bytes, so this adapts."""

    def connect(self, on_close: ExitStack) -> None:
        self._loop = on_close.enter_context(closing(asyncio.new_event_loop()))
        self._close_reason: BaseException | str | None = None
        opened: list[object] = []
        self._connection = AsyncioConnection(
            self._parameters(), opened.append, self._note_closed, self._note_closed, self._loop
        )
        on_close.callback(self._disconnect)
        self.expect(lambda: opened)

    def fit_prefetch(self, sample: Sequence[bytes]) -> int:
        smallest = min(map(len, sample), default=0)
        self.prefetch = max(1, min(self._largest_prefetch, _PREFETCH_BYTES // (smallest + 1)))
        return self.prefetch

    def channel(self) -> Channel:
        channel = self._request(lambda callback: self._connection.channel(None, callback))
        channel.add_on_close_callback(self._note_closed)
        cancelled = partial(self._note_closed, reason="the broker cancelled the consumer")
        channel.add_on_cancel_callback(cancelled)
        return channel

    def counts(self, channel: Channel) -> Any:
        """The `message_count` and `consumer_count` of the queue or stream."""
        return self._request(channel.queue_declare, queue=self._config.origin, passive=True).method

    def consume(self, channel: Channel, inbox: Inbox, prefetch: int, start: object = None) -> None:
        """Have messages sent to `inbox`. `start` is a stream's offset, `first` or `last`."""
        self._request(channel.basic_qos, prefetch_count=prefetch)
        self._request(
            channel.basic_consume,
            queue=self._config.origin,
            on_message_callback=inbox.receive,
            arguments=None if start is None else {"x-stream-offset": start},
        )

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
            self.run(min(left, MOMENT + (timeout - left) / 10))

    def run(self, seconds: float = 0) -> None:
        """Let the client send and receive, for so long."""
        timer = self._loop.call_later(seconds, self._loop.stop)
        self._loop.run_forever()
        timer.cancel()
        self._raise_if_closed()

    def _disconnect(self) -> None:
        # An orderly close delivers the last acknowledgements, and frees the rest at once.
        with suppress(AMQPError):
            self._connection.close()
        deadline = time.monotonic() + CLOSE_WAIT
        while not self._connection.is_closed and time.monotonic() < deadline:
            with suppress(Exception):
                self.run(MOMENT)
        if not self._connection.is_closed:
            # The broker holds our messages until the socket goes, and pika has no public abort.
            with suppress(Exception):
                self._connection._terminate_stream(AMQPError("abandoned"))
        self.run(MOMENT)

    def _parameters(self) -> pika.URLParameters:
        url = self._config.url.get_secret_value()
        # pika reads each option from the query, a table as a Python literal.
        if self._config.options:
            url += ("&" if "?" in url else "?") + urlencode(self._config.options)
        try:
            return pika.URLParameters(url)
        except (ValueError, TypeError, SyntaxError, AttributeError, OSError) as error:
            raise self._errors.mistake(error, "`options` takes pika's URL parameters") from None

    def shrink_prefetch(self, inbox: Inbox) -> None:
        """Give up this connection, whose inbox overflows. The next asks for fewer messages."""
        fitting = len(inbox.bodies) * _PREFETCH_BYTES // inbox.size
        self._largest_prefetch = max(1, min(self._largest_prefetch, fitting))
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
