"""The source that reads a NATS JetStream stream."""

import logging
import time
import zlib
from operator import attrgetter

from nats.aio.msg import Msg

from monitor.events.batch import MessageChunk
from monitor.logs import Throttle
from monitor.sources.broker.client import READ_WAIT, REPLICA_WAIT, SAMPLE_SIZE
from monitor.sources.broker.source import LogSource, Places
from monitor.sources.cursor import Extent, Head
from monitor.sources.nats.jetstream import JetStream
from monitor.sources.nats.settings import NatsSourceConfig
from monitor.sources.nats.subjects import can_match
from monitor.sources.protocol import Gap, Probe

log = logging.getLogger(__name__)

_sequence_of = attrgetter("metadata.sequence.stream")


class NatsSource(LogSource[NatsSourceConfig]):
    """Resumes by sequence number. With a `subject`, the numbers that it skips may be no loss."""

    _searched: Extent | None = None
    """The stream as last seen, while `subject` has yet to match any of its messages."""
    _searched_to = 0
    """From the position up to here, no message had it. Those may expire, and are no gap."""

    def begin_round(self) -> None:
        extent = self._extent()
        if not self._has_matched(extent):
            self._hold_position(extent)
            return
        searched, self._searched = self._searched, None
        if searched and searched.end <= extent.end and not self._cursor.is_of_another_log(extent):
            self._cursor.offset = max(self._cursor.offset, min(self._searched_to, extent.first))
        if extent.end < self._cursor.offset:
            # A leader that has just been elected may not have applied everything yet.
            time.sleep(REPLICA_WAIT)
            extent = self._extent()
        self._cursor.align(extent, self._config.start == "latest", not self._config.subject)
        if self._cursor.gaps:
            self._stream.drop_consumer()
        self._end = extent.end

    def backlog(self) -> int | None:
        end = self._searched.end if self._searched else self._end
        return max(0, end - self._cursor.offset)

    def keep_alive(self) -> None:
        self._stream.answer_pings()

    def _connect(self) -> None:
        self._stream = JetStream(self._config, self._errors)
        self._on_close.callback(self._stream.close)
        self._stream.connect()
        self._throttle = Throttle()
        retention = self._stream.info()["config"]["retention"]
        if retention != "limits":
            raise self._errors.mistake(
                f"its retention is {retention!r}, which deletes messages as they are read",
                "read a stream with the retention 'limits', for example one that sources this one",
            )

    def _sample(self) -> Probe:
        extent = self._extent()
        description = f"NATS stream {self._errors.place}: {extent.end - extent.first:,} messages"
        if self._config.subject and not self._holds_subject(extent) and extent.head:
            return Probe(description, warning=self._unmatched)
        return Probe(description, self._chunks(self._stream.fetch(extent.first, SAMPLE_SIZE)))

    def _has_matched(self, extent: Extent) -> bool:
        """Whether `subject` is known to be spelt right, so that others may be passed over."""
        if not self._config.subject:
            return True
        digest = zlib.crc32(self._config.subject.encode())
        if self._cursor.matched != digest and self._holds_subject(extent):
            self._cursor.matched = digest
        return self._cursor.matched == digest

    def _holds_subject(self, extent: Extent) -> bool:
        """Raises if the stream never will."""
        if extent.head and self._stream.has_message(extent.first, extent.end):
            return True
        subject, settings = self._config.subject or ">", self._stream.info()["config"]
        if not can_match(subject, settings):
            taken = ", ".join(settings.get("subjects", ()))
            cause = f"`subject` {subject!r} is none of those that the stream takes ({taken})"
            raise self._errors.mistake(cause, "correct it")
        return False

    def _hold_position(self, extent: Extent) -> None:
        if self._cursor.is_new:
            self._cursor.align(extent, self._config.start == "latest")
        self._searched, self._end = extent, 0
        if extent.first <= max(self._cursor.offset, self._searched_to):
            self._searched_to = extent.end
        if extent.head and self._throttle.allows("subject"):
            log.warning("%s: %s", self._config.key, self._unmatched)

    @property
    def _unmatched(self) -> str:
        return (
            f"no message of the stream has the subject {self._config.subject!r}. Check its "
            "spelling: until one has, nothing is read and the position stays"
        )

    def _fetch(self) -> list[MessageChunk]:
        start = self._cursor.offset
        messages = self._stream.fetch(start, min(self._end - start, self._read_size))
        self._errors.has_worked = True
        if not messages and self._stream.has_message(start, self._end):
            # The consumer lags or has vanished. A new one begins at the position.
            self._stream.drop_consumer()
            self._errors.check_progress(False)
            time.sleep(READ_WAIT)
            return []
        self._errors.check_progress(True)
        self._cursor.offset = _sequence_of(messages[-1]) + 1 if messages else self._end
        if self._cursor.offset - start > len(messages):
            self._note_skipped(start, messages)
        return self._chunks(messages)

    def _extent(self) -> Extent:
        state = self._stream.info()["state"]
        end = state["last_seq"] + 1
        if not state["messages"]:
            return Extent(end, end, None)
        return Extent(state["first_seq"], end, Head.of(state["first_seq"], state["first_ts"]))

    def _note_skipped(self, start: int, messages: list[Msg]) -> None:
        key, end = self._config.key, self._cursor.offset
        if self._config.subject:
            dropped_to = min(self._extent().first, _sequence_of(messages[0]) if messages else end)
            if dropped_to > start:
                self._cursor.note_expired(start, dropped_to, counted=False)
        else:
            missing = end - start - len(messages)
            detail = f"{key}: {missing} messages between {start} and {end - 1} were deleted unread"
            self._cursor.gaps.append(Gap(detail, missing))

    def _chunks(self, messages: list[Msg]) -> list[MessageChunk]:
        bodies = list(map(attrgetter("data"), messages))
        self._fit_read_size(bodies)
        places = Places(_sequence_of, messages)
        return [MessageChunk(self._config.stream, bodies, places)] if messages else []
