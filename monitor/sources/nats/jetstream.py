"""A blocking view of one JetStream stream, over the asynchronous NATS client."""

import asyncio
import json
import math
import re
import ssl
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, DeliverPolicy
from nats.js.errors import APIError

from monitor.errors import UnavailableError, UserError
from monitor.sources.broker.client import MOMENT, READ_BYTES, TIMEOUT, BrokerErrors
from monitor.sources.nats.settings import NatsSourceConfig

_BAD_REQUEST, _NO_SUCH_STREAM, _NO_SUCH_MESSAGE = 400, 10059, 10037
# The server removes a consumer that is idle for this many seconds, so a crash leaves none behind.
_CONSUMER_LIFE = 60
_BRIEF_WAIT = 1  # Seconds to wait for an answer that the source can do without.
# How a pull ends when there is no more to give, in messages or in bytes. 408 follows the last one.
_EXHAUSTED = re.compile(r"40[48]|409 Batch Completed")
_TOO_LARGE = "409 Message Size Exceeds MaxBytes"
_CONSUMER_GONE = re.compile(r"503|409 (Consumer Deleted|Leadership Change)")
_BATCH_LIMIT = re.compile(r"409 Exceeded MaxRequestBatch of (\d+)")
# nats-py would try for ever with 0 attempts, and tries twice with 1.
_NO_RETRY = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}


class JetStream:
    """A connection, and an ephemeral pull consumer. It runs only during a call, on that thread.

    Messages are pulled by hand: the client's `fetch` cannot limit a batch's bytes, and costs more
    for each message (`benchmarks/source_speed.py --source nats-fetch`).
    """

    def __init__(self, config: NatsSourceConfig, errors: BrokerErrors) -> None:
        self._config = config
        self._errors = errors
        self._loop = asyncio.new_event_loop()
        self._client = Client()
        self._manager = self._client.jsm(timeout=TIMEOUT)
        self._reported: Exception | None = None
        self._work: asyncio.Task[Any] | None = None
        self._inbox = ""
        self._consumer = ""
        self._consumer_life: float = _CONSUMER_LIFE
        self._asked_at = 0.0
        self._delivered = 0
        self._batch: list[Msg] = []
        self._wanted = 0
        self._largest_pull = math.inf  # The server's `max_request_batch`, once it has said so.
        self._pulls = 0
        self._status = ""
        self._batch_ended = asyncio.Event()

    def connect(self) -> None:
        options = {"name": "prevmon", "connect_timeout": TIMEOUT, **self._config.options}
        options |= {**_NO_RETRY, "error_cb": self._note_error, "closed_cb": self._interrupt}
        try:
            if "tls" in options:
                options["tls"] = _tls_context(**options["tls"])
            self._run(self._client.connect(self._config.url.get_secret_value(), **options))
        except UserError:
            raise  # It is a ValueError too, and says what is wrong already.
        except (TypeError, ValueError, ImportError, OSError) as error:
            raise self._errors.mistake(
                error,
                "check `url` and `options`, which takes the arguments of nats-py's connect, and "
                "tls = { cafile, certfile, keyfile, password }",
            ) from None
        self._inbox = self._client.new_inbox()
        self._run(self._client.subscribe(f"{self._inbox}.*", cb=self._receive))

    def info(self) -> dict[str, Any]:
        """The stream's state. The client's `stream_info` drops `first_ts`, which positions hash."""
        subject = f"$JS.API.STREAM.INFO.{self._config.stream}"
        answer = json.loads(self._run(self._client.request(subject, timeout=TIMEOUT)).data)
        if "error" in answer:
            raise self._translate(APIError(**answer["error"]))
        # The server refuses a consumer that would outlive the stream's limit.
        limit = answer["config"].get("consumer_limits", {}).get("inactive_threshold")
        self._consumer_life = min(_CONSUMER_LIFE, limit / 1e9 if limit else math.inf)
        return answer

    def has_message(self, start: int, end: int) -> bool:
        """Whether the stream's leader holds a message of ours from `start` up to before `end`."""
        stream, subject = self._config.stream, self._config.subject or ">"
        message = self._run(self._manager.get_msg(stream, start, subject, next=True))
        return message is not None and message.seq < end

    def fetch(self, start: int, count: int) -> list[Msg]:
        """Messages that are there now. `start` is where to begin if no consumer is under way."""
        if time.monotonic() - self._asked_at > self._consumer_life / 2:
            self.drop_consumer()
        if not self._consumer:
            self._create_consumer(start)
        self._asked_at = time.monotonic()
        self._run(self._pull_up_to(count))
        batch, self._batch = self._batch, []
        self._delivered += len(batch)
        if batch and batch[-1].metadata.sequence.consumer != self._delivered:
            raise self._errors.unavailable("messages went missing on the way from the server")
        if _CONSUMER_GONE.match(status := self._status):
            self.drop_consumer()
        elif status and not (_EXHAUSTED.match(status) or (status == _TOO_LARGE and batch)):
            raise self._errors.unavailable(f"the server answered a pull with {status}")
        return batch

    def drop_consumer(self) -> None:
        consumer, self._consumer = self._consumer, ""
        if consumer:
            # If this fails, the consumer has gone already, or the server will remove it.
            with suppress(UnavailableError):
                self._run(self._manager.delete_consumer(self._config.stream, consumer), _BRIEF_WAIT)

    def answer_pings(self) -> None:
        self._run(asyncio.sleep(MOMENT))

    def close(self) -> None:
        with suppress(Exception):
            self.drop_consumer()
        with suppress(Exception):
            self._loop.run_until_complete(asyncio.wait_for(self._client.close(), _BRIEF_WAIT))
        # The client's tasks may swallow a cancellation, so it is repeated.
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=MOMENT))
        self._loop.close()

    def _create_consumer(self, start: int) -> None:
        request = self._manager.add_consumer(
            self._config.stream,
            deliver_policy=DeliverPolicy.BY_START_SEQUENCE,
            opt_start_seq=max(start, 1),
            filter_subject=self._config.subject,
            ack_policy=AckPolicy.NONE,
            inactive_threshold=self._consumer_life,
            mem_storage=True,
            num_replicas=1,
        )
        self._consumer, self._delivered, self._batch = self._run(request).name, 0, []

    async def _pull_up_to(self, count: int) -> None:
        """With a second's worth of pulls, if the server limits their size."""
        size, self._status, deadline = 0, "", time.monotonic() + _BRIEF_WAIT
        while (had := len(self._batch)) < count and size < READ_BYTES:
            await self._pull(int(min(count - had, self._largest_pull)))
            limit = _BATCH_LIMIT.match(self._status)
            if limit and 0 < int(limit[1]) < self._largest_pull:
                self._largest_pull = int(limit[1])
            elif not count > len(self._batch) >= self._wanted or time.monotonic() > deadline:
                return
            size += sum(len(message.data) for message in self._batch[had:])

    async def _pull(self, count: int) -> None:
        self._wanted, self._status = len(self._batch) + count, ""
        self._pulls += 1
        self._batch_ended.clear()
        most_bytes = READ_BYTES + 2 * self._client.max_payload
        await self._client.publish(
            f"$JS.API.CONSUMER.MSG.NEXT.{self._config.stream}.{self._consumer}",
            json.dumps({"batch": count, "max_bytes": most_bytes, "no_wait": True}).encode(),
            reply=f"{self._inbox}.{self._pulls}",
        )
        with suppress(TimeoutError):
            await asyncio.wait_for(self._batch_ended.wait(), _BRIEF_WAIT)

    async def _receive(self, message: Msg) -> None:
        if message.reply:
            if self._consumer and self._consumer in message.reply:
                self._batch.append(message)
            if len(self._batch) >= self._wanted:
                self._batch_ended.set()
        elif message.subject == f"{self._inbox}.{self._pulls}":  # A status, of the present pull.
            headers = message.headers or {}
            self._status = f"{headers.get('Status')} {headers.get('Description', '')}".strip()
            self._batch_ended.set()

    async def _note_error(self, error: Exception) -> None:
        self._reported = error
        if "permissions violation" in str(error).lower():
            await self._interrupt()

    async def _interrupt(self) -> None:
        """End a request that cannot be answered. The client would let it wait for its time-out."""
        if self._work and self._inbox:
            self._work.cancel()

    def _run(self, work: Coroutine[Any, Any, Any], seconds: float | None = None) -> Any:
        """The result of `work`, or None if the server has no such message."""
        # Longer than the client's own time-out, whose error says more.
        self._work = self._loop.create_task(asyncio.wait_for(work, seconds or 2 * TIMEOUT))
        try:
            return self._loop.run_until_complete(self._work)
        except (nats.errors.Error, OSError, asyncio.CancelledError) as error:
            if isinstance(error, APIError) and error.err_code == _NO_SUCH_MESSAGE:
                return None
            raise self._translate(error) from None

    def _translate(self, error: BaseException) -> Exception:
        if isinstance(error, APIError) and error.code:
            if error.err_code == _NO_SUCH_STREAM:
                return self._errors.missing("stream")
            if error.code == _BAD_REQUEST and not self._errors.has_worked:
                return self._errors.mistake(error.description, "check `stream` and `subject`")
            return self._errors.unavailable(error.description)
        if isinstance(error, APIError | nats.errors.NoRespondersError):
            return self._errors.unavailable("JetStream is not running there")
        cause = self._reported or self._client.last_error or error
        if isinstance(cause, ssl.SSLCertVerificationError) or any(
            word in str(cause).lower() for word in ("authorization", "permissions", "secure")
        ):
            return self._errors.refused(cause)
        return self._errors.unavailable(cause)


def _tls_context(
    cafile: str | None = None,
    certfile: str | None = None,
    keyfile: str | None = None,
    password: str = "",
) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=cafile)
    if certfile:
        context.load_cert_chain(certfile, keyfile, password)
    return context
