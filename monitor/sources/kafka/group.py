"""Membership of a Kafka consumer group: which partitions this worker should read."""

import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial

from confluent_kafka import Consumer, KafkaException, TopicPartition

from monitor.sources.broker.client import CLOSE_WAIT, TIMEOUT, BrokerErrors
from monitor.sources.kafka.cluster import Cluster
from monitor.sources.kafka.settings import KafkaSourceConfig

_SESSION_MS = 10_000  # A dead worker's partitions move after this. The client's default is 45 s.
_HEARTBEATS = 5  # In each session, so that a few may be late.


class Membership:
    """A consumer that takes part in rebalances and fetches nothing.

    It is polled on a thread of its own, so that a revocation can wait there while the source's
    thread commits what it has read. The next owner then finds the final position in the database.
    """

    def __init__(self, cluster: Cluster, config: KafkaSourceConfig, errors: BrokerErrors) -> None:
        self._topic = cluster.topic
        self._errors = errors
        classic = config.choice("group.protocol", "classic") == "classic"
        strategy = config.choice("partition.assignment.strategy", "")
        self._incremental = not classic or "cooperative" in strategy
        session_ms = int(config.options.get("session.timeout.ms", _SESSION_MS))
        self._session = session_ms / 1000
        heartbeat_ms = session_ms // _HEARTBEATS
        timing = {"session.timeout.ms": session_ms, "heartbeat.interval.ms": heartbeat_ms}
        self._consumer = cluster.consumer(timing if classic else {})
        self._changed = threading.Condition()
        self._owned: set[int] = set()
        self._in_use: set[int] = set()
        self._unpublished: dict[int, int] = {}
        self._failure: KafkaException | None = None
        self._leaving = False
        self._poll_wanted = threading.Event()
        self._last_request = time.monotonic()
        self._consumer.subscribe(
            [cluster.topic],
            on_assign=self._on_assign,
            on_revoke=partial(self._give_up, wait=TIMEOUT),
            on_lost=partial(self._give_up, wait=0),
        )
        self._thread = threading.Thread(target=self._serve, name="kafka-group", daemon=True)
        self._thread.start()

    def claim(self, busy: Collection[int]) -> set[int]:
        """The partitions to read. Those, and the `busy` ones, are kept until the next call."""
        self.stay()
        with self._changed:
            self._in_use = self._owned | set(busy)
            self._changed.notify_all()
            return set(self._owned)

    def stay(self) -> None:
        """Show that this worker is alive. Raises if it may have been dropped from the group."""
        now = time.monotonic()
        self._last_request, pause = now, now - self._last_request
        if self._failure:
            raise self._failure
        if pause > self._session:
            raise self._errors.unavailable(
                f"this worker stood still for {pause:.0f} s, so its partitions may have moved"
            )
        # Polls happen only on request, so that a worker that hangs is dropped from the group.
        self._poll_wanted.set()

    def publish(self, offsets: Mapping[int, int]) -> None:
        """Tell the group what is committed, for tools that watch its lag. Nothing depends on it."""
        with self._changed:
            self._unpublished.update(offsets)

    def leave(self) -> None:
        with self._changed:
            self._leaving = True
            self._changed.notify_all()
        self._poll_wanted.set()
        # Leaving waits for a broker that may be gone. The thread finishes that by itself.
        self._thread.join(timeout=CLOSE_WAIT)

    def _serve(self) -> None:
        try:
            while self._poll_wanted.wait() and not self._leaving:
                self._poll_wanted.clear()
                self._commit_offsets()
                message = self._consumer.poll(0)
                if message is not None and message.error():
                    raise KafkaException(message.error())
        except KafkaException as failure:
            self._failure = failure
            with self._changed:
                self._changed.wait_for(lambda: self._leaving)
        finally:
            with suppress(KafkaException):
                self._consumer.close()

    def _commit_offsets(self) -> None:
        """Only this thread may touch the consumer: any other would wait behind a revocation."""
        with self._changed:
            offsets, self._unpublished = self._unpublished, {}
        if committed := [TopicPartition(self._topic, *pair) for pair in offsets.items()]:
            with suppress(KafkaException):
                self._consumer.commit(offsets=committed, asynchronous=True)

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        # The source's own consumer does the fetching, so this one is assigned nothing.
        (consumer.incremental_assign if self._incremental else consumer.assign)([])
        with self._changed:
            self._owned |= {partition.partition for partition in partitions}

    def _give_up(self, consumer: Consumer, partitions: list[TopicPartition], wait: float) -> None:
        gone = {partition.partition for partition in partitions}
        with self._changed:
            self._owned -= gone
            self._changed.wait_for(lambda: self._leaving or not gone & self._in_use, wait)
        if self._incremental:
            consumer.incremental_unassign([])
        else:
            consumer.unassign()
