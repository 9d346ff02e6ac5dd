"""A blocking view of one JetStream stream, over the asynchronous NATS client."""

import asyncio
import inspect
import json
import ssl
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from monitor.sources.broker.source import READ_BYTES, TIMEOUT, Failures
from monitor.sources.nats.settings import NatsSourceConfig

T = TypeVar("T")

_NO_SUCH_STREAM = 10059
_NO_SUCH_MESSAGE = 10037
# The server removes a consumer that has not been asked for this long, so a crash leaves none.
_CONSUMER_LIFE = 60


class JetStream:
    """The client runs only during a call, on the caller's thread."""

    def __init__(self, config: NatsSourceConfig, failures: Failures) -> None:
        self._config = config
        self._failures = failures
        self._loop = asyncio.new_event_loop()
        self._client = Client()
        self._trouble: Exception | None = None
        self._work: asyncio.Task[Any] | None = None
        self._inbox = ""
        self._consumer = ""
        self._asked_at = 0.0
        self._delivered = 0
        self._batch: list[Msg] = []
        self._wanted = 0
        self._batch_ended = asyncio.Event()

    def connect(self) -> None:
        self._run(self._connect(self._client_options()))

    def info(self) -> dict[str, Any]:
        return self._request(f"STREAM.INFO.{self._config.stream}")

    def next_sequence(self, start: int) -> int | None:
        """The first message of ours from `start` on, by the word of the stream's leader."""
        query = {"seq": start, "next_by_subj": self._config.subject or ">"}
        answer = self._request(f"STREAM.MSG.GET.{self._config.stream}", query)
        return answer["message"]["seq"] if "message" in answer else None

    def fetch(self, start: int, count: int) -> list[Msg]:
        """Messages that are there now. `start` is where to begin if no consumer is under way."""
        if time.monotonic() - self._asked_at > _CONSUMER_LIFE / 2:
            self.drop_consumer()
        if not self._consumer:
            self._create_consumer(start)
        self._asked_at = time.monotonic()
        self._run(self._pull(count))
        batch, self._batch = self._batch, []
        self._delivered += len(batch)
        if batch and batch[-1].metadata.sequence.consumer != self._delivered:
            raise self._failures.unavailable("messages went missing on the way from the server")
        return batch

    def drop_consumer(self) -> None:
        consumer, self._consumer = self._consumer, ""
        if consumer:
            subject = f"$JS.API.CONSUMER.DELETE.{self._config.stream}.{consumer}"
            self._run(self._client.publish(subject, reply=self._client.new_inbox()))

    def answer_pings(self) -> None:
        self._run(asyncio.sleep(0.002))

    def close(self) -> None:
        with suppress(Exception):
            self.drop_consumer()
        with suppress(Exception):
            self._loop.run_until_complete(asyncio.wait_for(self._client.close(), 1))
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=0.1))
        self._loop.close()

    def _client_options(self) -> dict[str, Any]:
        options = {"name": "prevmon", "connect_timeout": TIMEOUT, **self._config.options}
        try:
            inspect.signature(self._client.connect).bind(**options)
            if "tls" in options:
                options["tls"] = _tls_context(**options["tls"])
        except (TypeError, OSError) as error:
            raise self._failures.mistake(
                error,
                "`options` takes the arguments of nats-py's connect, and "
                "tls = { cafile, certfile, keyfile, password }",
            ) from None
        # nats-py would try for ever with 0 attempts, and tries twice with 1.
        once = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}
        return {**options, **once, "error_cb": self._note_trouble, "closed_cb": self._interrupt}

    async def _connect(self, options: dict[str, Any]) -> None:
        try:
            await self._client.connect(self._config.url.get_secret_value(), **options)
        except (TypeError, ValueError, ImportError) as error:
            if isinstance(error, OSError):
                raise
            raise self._failures.mistake(error, "check `url` and `options`") from None
        self._inbox = self._client.new_inbox()
        await self._client.subscribe(f"{self._inbox}.*", cb=self._receive)

    def _create_consumer(self, start: int) -> None:
        settings = {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": max(start, 1),
            "filter_subject": self._config.subject or "",
            "ack_policy": "none",
            "inactive_threshold": _CONSUMER_LIFE * 10**9,
            "mem_storage": True,
            "num_replicas": 1,
        }
        stream = self._config.stream
        made = self._request(
            f"CONSUMER.CREATE.{stream}", {"stream_name": stream, "config": settings}
        )
        self._consumer, self._delivered, self._batch = made["name"], 0, []

    async def _pull(self, count: int) -> None:
        self._wanted = count
        self._batch_ended.clear()
        most_bytes = READ_BYTES + 2 * self._client.max_payload
        await self._client.publish(
            f"$JS.API.CONSUMER.MSG.NEXT.{self._config.stream}.{self._consumer}",
            json.dumps({"batch": count, "max_bytes": most_bytes, "no_wait": True}).encode(),
            reply=f"{self._inbox}.{self._consumer}",
        )
        with suppress(TimeoutError):
            await asyncio.wait_for(self._batch_ended.wait(), 1)

    async def _receive(self, message: Msg) -> None:
        # A status has no reply subject. Any of them means that no more is coming.
        if message.reply:
            if self._consumer and self._consumer in message.reply:
                self._batch.append(message)
            if len(self._batch) < self._wanted:
                return
        self._batch_ended.set()

    async def _note_trouble(self, error: Exception) -> None:
        self._trouble = error
        if "permissions violation" in str(error).lower():
            await self._interrupt()

    async def _interrupt(self) -> None:
        """The client lets a request that cannot be answered wait for its time-out."""
        if self._work and self._inbox:
            self._work.cancel()

    def _request(self, api: str, query: dict[str, Any] | None = None) -> dict[str, Any]:
        body = json.dumps(query).encode() if query else b""
        answer = json.loads(self._run(self._client.request(f"$JS.API.{api}", body, TIMEOUT)).data)
        error = answer.get("error")
        if not error or error.get("err_code") == _NO_SUCH_MESSAGE:
            return answer
        if error.get("err_code") == _NO_SUCH_STREAM:
            raise self._failures.missing("stream")
        if error.get("code") == 400 and not self._failures.has_worked:
            raise self._failures.mistake(error.get("description"), "check `stream` and `subject`")
        raise self._failures.unavailable(error.get("description"))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        self._work = self._loop.create_task(asyncio.wait_for(work, 2 * TIMEOUT))
        try:
            return self._loop.run_until_complete(self._work)
        except nats.errors.NoRespondersError:
            raise self._failures.unavailable("JetStream is not running there") from None
        except (nats.errors.Error, OSError, asyncio.CancelledError) as error:
            cause = self._trouble or self._client.last_error or error
            refused = isinstance(cause, ssl.SSLCertVerificationError) or any(
                word in str(cause).lower() for word in ("authorization", "permissions", "secure")
            )
            raise (self._failures.refused if refused else self._failures.unavailable)(
                cause
            ) from None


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
