"""The source of kind `http`. A request is answered when the loop acknowledges its read."""

from collections import deque
from collections.abc import Sequence
from typing import cast

from monitor.errors import UnavailableError
from monitor.events.batch import TextChunk
from monitor.events.schema import EventSchema
from monitor.sources.http.inbox import MAX_WAITING_BYTES, Inbox, NotStoredError
from monitor.sources.http.posts import Post
from monitor.sources.http.settings import HttpSourceConfig
from monitor.sources.protocol import Probe, Read, RoundEnd, Source, StoredPositions
from monitor.times import Clock

_ROUND_BYTES = 4 << 20  # As much as a chunk of a file, which spreads the cost of a commit as well.


class HttpSource(Source[HttpSourceConfig]):
    """The server puts requests in `inbox`. A round is those that share one commit."""

    def __init__(
        self, config: HttpSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        self.inbox = Inbox()
        self._unread: deque[Post] = deque()
        self._unanswered: list[Post] = []

    def open(self, stored: StoredPositions, once: bool) -> None:
        self.inbox.set_open(True)
        self.inbox.fault = None

    def begin_round(self) -> None:
        self._unread += self.inbox.take(_ROUND_BYTES)

    def read(self) -> Read | RoundEnd:
        if not self._unread:
            return RoundEnd()
        self._unanswered.append(post := self._unread.popleft())
        return Read([self.chunk_of(post)], receipt=post)

    def chunk_of(self, post: Post) -> TextChunk:
        return TextChunk(f"{self._config.label} request {post.name}", 1, post.data)

    def acknowledge(self, receipts: Sequence[object]) -> None:
        for post in cast(Sequence[Post], receipts):
            post.answer.set_result(post.receipt)
        self._unanswered = [post for post in self._unanswered if not post.answer.done()]

    def backlog(self) -> int:
        return sum(post.lines for post in self._unread) + self.inbox.records

    def probe(self) -> Probe:
        return Probe(f"the daemon takes POST /api/v1/events?monitor={self._monitor_name}")

    def close(self) -> None:
        """Every request gets an answer. The commit of one that was read may have been applied."""
        self.inbox.set_open(False)
        why = self.inbox.fault or "ingest was interrupted"
        for post in self._unanswered:
            if not post.answer.done():
                post.answer.set_exception(UnavailableError(why))
        for post in (*self._unread, *self.inbox.take(MAX_WAITING_BYTES + 1)):
            post.answer.set_exception(NotStoredError(why))
        self._unanswered, self._unread = [], deque()
