"""An application that posts events, and repeats each request until it is acknowledged."""

import http.client
import threading
import time
import uuid
from collections import deque
from contextlib import closing
from typing import ClassVar
from urllib.parse import urlsplit

from monitor.config.root import ServerConfig
from monitor.serve.server import start_server
from testkit.servers import wait_until

WRITE_TOKEN = "a-token-for-tests"
_BATCH = 5_000


def post(connection, body, monitor=None, key=None):
    """The status and the body of the answer."""
    headers = {"Authorization": f"Bearer {WRITE_TOKEN}"} | ({"Idempotency-Key": key} if key else {})
    connection.request(
        "POST", f"/api/v1/events{f'?monitor={monitor}' * bool(monitor)}", body, headers
    )
    answer = connection.getresponse()
    return answer.status, answer.read()


class HttpFeed:
    """`publish` returns at once. A thread then posts to the workers that `urls()` gives, in turn.

    Each request has an Idempotency-Key. `server.write_token` must be `WRITE_TOKEN`.
    """

    port = None
    _by_name: ClassVar[dict] = {}

    def __init__(self):
        self.name = f"prevmon-test-{uuid.uuid4().hex[:12]}"
        self.urls = list
        self.monitor = None  # Needed only if several monitors take posts.
        self.retries = 0
        self.refusals = []  # Answers that no retry can mend.
        self._outstanding, self._closed = deque(), threading.Event()
        self._server = self._inbox = None
        self._by_name[self.name] = self
        threading.Thread(target=self._send, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def source(self, port=None):
        return {"kind": "http", "name": self.name}

    def publish(self, bodies):
        bodies = list(bodies)
        for start in range(0, len(bodies), _BATCH):
            self._outstanding.append((uuid.uuid4().hex, b"\n".join(bodies[start : start + _BATCH])))

    @classmethod
    def serve(cls, settings, source):
        """Put a server before a source that no daemon runs, and let the next request reach it."""
        feed = cls._by_name[settings["name"]]
        feed._inbox = source.inbox
        if feed._server is None:
            config = ServerConfig(listen="127.0.0.1:0", write_token=WRITE_TOKEN)
            inboxes = lambda: {"test": feed._inbox}  # noqa: E731
            feed._server = start_server(config, None, None, time.time, inboxes=inboxes)
            feed.urls = lambda: [feed._server.url]
        wait_until(lambda: len(source.inbox) or not feed._outstanding, "the request to arrive")

    def close(self):
        self._closed.set()
        self._by_name.pop(self.name, None)
        if self._server:
            self._server.stop()

    def _send(self):
        turn = 0
        while not self._closed.is_set():
            if not (self._outstanding and (urls := self.urls())):
                self._closed.wait(0.01)
                continue
            turn += 1
            key, body = self._outstanding[0]
            address = urlsplit(urls[turn % len(urls)]).netloc
            try:
                with closing(http.client.HTTPConnection(address, timeout=10)) as connection:
                    status, answer = post(connection, body, self.monitor, key)
            except (OSError, http.client.HTTPException):
                status = 503
            if status in (429, 503):
                self.retries += 1
                self._closed.wait(0.05)
                continue
            if status != 200:
                self.refusals.append(answer.decode())
            self._outstanding.popleft()
