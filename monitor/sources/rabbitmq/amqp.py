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
from pika.spec import Basic

from monitor.sources.broker.client import CLOSE_WAIT, MOMENT, TIMEOUT, BrokerErrors
from monitor.sources.rabbitmq.inbox import Inbox, count_that_fits
from monitor.sources.rabbitmq.settings import RabbitMQSourceConfig

_ACCESS_REFUSED, _NOT_FOUND, _NOT_ALLOWED, _NOT_IMPLEMENTED = 403, 404, 530, 540
_NO_STREAM = "invalid arg 'x-stream-offset'"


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
        self.has_single_active_consumer = False  # Known of a quorum queue, after a `get`.
        self._close_reason: BaseException | str | None = None
        opened: list[object] = []
        self._connection = AsyncioConnection(
            self._parameters(), opened.append, self._note_closed, self._note_closed, self._loop
        )
        on_close.callback(self._disconnect)
        self.expect(lambda: opened)

    def fitting_prefetch(self, sample: Sequence[bytes]) -> int:
        return min(self._largest_prefetch, count_that_fits(min(map(len, sample), default=0)))

    def channel(self) -> Channel:
        channel = self._request(lambda callback: self._connection.channel(None, callback))
        channel.add_on_close_callback(self._note_closed)
        cancelled = partial(self._note_closed, reason="the broker cancelled the consumer")
        channel.add_on_cancel_callback(cancelled)
        return channel

    def counts(self, channel: Channel) -> Any:
        """The `message_count` and `consumer_count` of the queue or stream."""
        return self._request(channel.queue_declare, queue=self._config.origin, passive=True).method

    def is_classic_queue(self) -> bool:
        """Raises for a stream. AMQP cannot ask for the type, but refusing an offset names it."""
        channel = self._request(lambda callback: self._connection.channel(None, callback))
        answers: list[Any] = []
        channel.add_on_close_callback(lambda _, reason: answers.append(reason))
        self._request(channel.basic_qos, prefetch_count=1)
        channel.basic_consume(
            self._config.origin,
            lambda *_: None,
            arguments={"x-stream-offset": "next"},
            callback=answers.append,
        )
        self.expect(lambda: answers)
        if not isinstance(refusal := answers[0], BaseException):
            # A stream, or a broker from before streams. Only a stream refuses a single get.
            channel.close()
            self.sample(1)
        elif _NO_STREAM not in str(refusal):
            self._note_closed(channel, refusal)
            self._raise_if_closed()
        return "of queue type rabbit_classic_queue" in str(refusal)

    def get(self, channel: Channel, inbox: Inbox, count: int) -> None:
        """Up to `count` messages, asked for one by one, and not acknowledged.

        A quorum queue with a single active consumer gives none, and closes the channel.
        """
        empty: list[object] = []
        channel.add_callback(empty.append, [Basic.GetEmpty])
        while (got := len(inbox.bodies)) < count and not empty and channel.is_open:
            channel.basic_get(self._config.origin, inbox.receive)
            self.expect(lambda: empty or len(inbox.bodies) > got or channel.is_closed)

    def sample(self, count: int) -> Inbox:
        """Up to `count` of a queue's messages, which it gets back at once."""
        channel, inbox = self.channel(), Inbox(self.shrink_prefetch)
        self.get(channel, inbox, count)
        if channel.is_open:
            channel.close()
        self.expect(lambda: channel.is_closed)
        return inbox

    def consume(self, channel: Channel, inbox: Inbox, prefetch: int, start: object = None) -> str:
        """The tag of a new consumer. `start` is a stream's offset, `first` or `last`."""
        self._request(channel.basic_qos, prefetch_count=prefetch)
        return self._request(
            channel.basic_consume,
            queue=self._config.origin,
            on_message_callback=inbox.receive,
            arguments=None if start is None else {"x-stream-offset": start},
        ).method.consumer_tag

    def cancel(self, channel: Channel, consumer: str) -> None:
        """The channel keeps the messages that the consumer has got."""
        self._request(channel.basic_cancel, consumer_tag=consumer)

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
        fitting = count_that_fits(inbox.size / len(inbox.bodies))
        self._largest_prefetch = min(self._largest_prefetch, fitting)
        self._note_closed(inbox, "messages have grown large; going on with a smaller prefetch")
        self._loop.stop()

    def _note_closed(self, _closed: object, reason: BaseException | str) -> None:
        if "with single active consumer" in str(reason):
            self.has_single_active_consumer = True
        elif not isinstance(reason, ChannelClosedByClient):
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
        if _NO_STREAM in str(text):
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
