"""A Kafka topic. The group shares out the partitions; the database says where each one is."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from monitor.clock import Clock
from monitor.events.batch import MessageChunk
from monitor.events.schema import EventSchema
from monitor.sources.broker.cursor import Cursor
from monitor.sources.broker.source import READ_WAIT, SAMPLE_SIZE, Failures, ReadSize
from monitor.sources.kafka.buffer import HANDFUL, Haul
from monitor.sources.kafka.cluster import Cluster, head_of
from monitor.sources.kafka.group import Membership
from monitor.sources.kafka.settings import KafkaSourceConfig
from monitor.sources.protocol import Gap, Probe, Read, RoundEnd, Source, StoredPositions

_LOOK_FOR_PARTITIONS_EVERY = 5.0


class KafkaSource(Source[KafkaSourceConfig]):
    _cluster: Cluster
    _reader: Consumer
    _stored: StoredPositions

    def __init__(
        self, config: KafkaSourceConfig, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        self._group = config.group or f"prevmon-{monitor_name}-{config.topic}"
        self._failures = Failures(config, ",".join(config.brokers))
        self._size = ReadSize(most=100_000)
        self._membership: Membership | None = None
        self._cursors: dict[int, Cursor] = {}
        """The partitions that are being read."""
        self._uncommitted: Counter[int] = Counter()
        """How many reads of each partition await their commit."""
        self._ends: dict[int, int] = {}
        self._partitions: list[int] = []
        self._partitions_seen_at = 0.0
        self._start: Read | None = None

    def open(self, stored: StoredPositions, once: bool) -> None:
        self._stored = stored
        self._failures.once = once
        self._cluster = Cluster(self._config, self._group, self._failures)
        with self._explained():
            self._partitions = self._cluster.connect()
            self._partitions_seen_at = time.monotonic()
            self._reader = self._cluster.reader()
            self._start = self._pin_latest()
            # A single run takes every partition: the group may be waiting for a dead worker.
            if not once:
                self._membership = Membership(self._cluster, self._config.options, self._failures)

    def begin_round(self) -> None:
        with self._explained():
            if time.monotonic() - self._partitions_seen_at > _LOOK_FOR_PARTITIONS_EVERY:
                self._partitions = self._cluster.partitions()
                self._partitions_seen_at = time.monotonic()
            ends = self._cluster.ends(self._partitions)
        if self._failures.once:
            # Keeping the first ends lets a run finish beside workers that beat it to each commit.
            ends = {p: min(end, self._ends.get(p, end)) for p, end in ends.items()}
        else:
            self._drop([p for p, c in self._cursors.items() if ends.get(p, c.offset) < c.offset])
        self._ends = ends

    def read(self) -> Read | RoundEnd:
        if self._start:
            start, self._start = self._start, None
            return start
        with self._explained():
            owned = self._follow_group()
            waiting = owned - self._cursors.keys()
            if self._uncommitted.keys() - self._cursors.keys():
                # A partition changes hands, even to this worker, only when its reads are committed.
                time.sleep(0.01)
                return Read()
            if waiting:
                return self._take(waiting)
            behind = {p for p, c in self._cursors.items() if c.offset < self._ends.get(p, 0)}
            if behind:
                return self._fetch()
        return RoundEnd(
            streams=[self._key(p) for p in self._partitions],
            finished=[self._key(p) for p in sorted(self._cursors) if p in self._ends],
        )

    def acknowledge(self, receipts: Sequence[Any]) -> None:
        committed: dict[int, int] = {}
        for offsets in filter(None, receipts):
            committed.update(offsets)
            self._uncommitted -= Counter(offsets.keys())
        if self._membership and committed:
            self._membership.publish(committed)

    def keep_alive(self) -> None:
        with self._explained():
            self._follow_group()

    def backlog(self) -> int | None:
        if not self._ends:
            return None
        return sum(max(0, self._ends.get(p, 0) - c.offset) for p, c in self._cursors.items())

    def probe(self) -> Probe:
        self._failures.once = True
        self._cluster = Cluster(self._config, self._group, self._failures)
        with self._explained():
            partitions = self._cluster.connect()
            extents = self._cluster.extents(partitions)
            filled = [p for p, extent in extents.items() if extent.head]
            sample = Haul()
            sample.add(self._cluster.oldest(filled[:4], SAMPLE_SIZE // 4))
        size = sum(extent.end - extent.first for extent in extents.values())
        return Probe(
            f"Kafka topic {self._failures.place}: {len(partitions)} partitions, {size:,} offsets",
            sample.chunks(self._config.topic),
        )

    def close(self) -> None:
        if self._membership:
            self._membership.leave()
        if hasattr(self, "_reader"):
            with suppress(KafkaException):
                self._reader.close()
            del self._reader
        if hasattr(self, "_cluster"):
            del self._cluster
        self._membership = self._start = None
        self._cursors.clear()
        self._uncommitted.clear()

    def _key(self, partition: int) -> str:
        return f"{self._config.key}:{partition}"

    def _pin_latest(self) -> Read | None:
        """Fix the start of every partition at once. One that is added later is read whole."""
        if self._config.start != "latest":
            return None
        positions = self._stored()
        cursors = {p: Cursor(self._key(p), positions) for p in self._partitions}
        if not all(cursor.is_new for cursor in cursors.values()):
            return None
        for partition, extent in self._cluster.extents(self._partitions).items():
            cursors[partition].align(extent, latest=True)
        return self._moved(cursors)

    def _follow_group(self) -> set[int]:
        if not self._membership:
            return set(self._partitions)
        owned = self._membership.claim(busy=self._cursors.keys() | self._uncommitted.keys())
        if revoked := self._cursors.keys() - owned:
            self._drop(revoked)
            return self._follow_group()
        return owned

    def _drop(self, partitions: Collection[int]) -> None:
        """Stop reading these. Those that are still ours are taken again, from the database."""
        for partition in partitions:
            del self._cursors[partition]
            self._reader.incremental_unassign([TopicPartition(self._config.topic, partition)])

    def _take(self, partitions: Collection[int]) -> Read:
        # The positions come first: beside other workers, an older end would look like a rollback.
        positions = self._stored()
        cursors = {p: Cursor(self._key(p), positions) for p in partitions}
        gaps = []
        for partition, extent in self._cluster.extents(partitions).items():
            gaps += cursors[partition].align(extent)
            self._ends[partition] = min(extent.end, self._ends.get(partition, extent.end))
        self._reader.incremental_assign(
            [TopicPartition(self._config.topic, p, c.offset) for p, c in cursors.items()]
        )
        self._cursors.update(cursors)
        self._failures.has_worked = True
        return self._moved(cursors, gaps=gaps)

    def _fetch(self) -> Read:
        haul, deadline = Haul(), time.monotonic() + READ_WAIT
        # A consumer waits until it has as many as it was asked for, so ask only for what is due.
        wanted = min(self._size.messages, self.backlog() or 1)
        while wanted > 0 and (wait := deadline - time.monotonic()) > 0:
            messages = self._reader.consume(min(wanted, HANDFUL), wait)
            wanted -= len(messages)
            haul.add(messages)
            del messages
        if not haul.bodies and not haul.notices:
            self._failures.note_silence()
            return Read()
        self._failures.note_progress()
        self._size.learn(haul.bodies[::16])
        for partition, last in haul.lasts.items():
            cursor = self._cursors[partition]
            cursor.offset = (last.offset() or 0) + 1
            cursor.head = cursor.head or head_of(haul.firsts[partition])
        out_of_range = self._heed(haul.notices)
        read = self._moved(self._cursors, haul.chunks(self._config.topic))
        self._drop(out_of_range)
        return read

    def _heed(self, notices: Sequence[Any]) -> set[int]:
        """Gives the partitions whose position the broker no longer has."""
        out_of_range = set()
        for notice in notices:
            code, cursor = notice.error().code(), self._cursors.get(notice.partition())
            if code == KafkaError._PARTITION_EOF and cursor:
                # The last offsets may be no messages: a transaction's marker, or compacted away.
                cursor.offset = max(cursor.offset, notice.offset())
            elif code == KafkaError._AUTO_OFFSET_RESET and cursor:
                out_of_range.add(notice.partition())
            else:
                raise KafkaException(notice.error())
        return out_of_range

    def _moved(
        self,
        cursors: dict[int, Cursor],
        chunks: Sequence[MessageChunk] = (),
        gaps: Sequence[Gap] = (),
    ) -> Read:
        moves = {p: move for p, cursor in cursors.items() for move in cursor.moves()}
        self._uncommitted.update(moves.keys())
        return Read(chunks, list(moves.values()), gaps, {p: cursors[p].offset for p in moves})

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self._cluster.explain(error.args[0]) from None
