"""Kafka, on librdkafka's test cluster."""

import os
import time

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from monitor.errors import UnavailableError, UserError
from monitor.sources.protocol import RoundEnd
from testkit.feeds import KafkaFeed
from testkit.servers import wait_until
from tests.sources.reader import Conflict, Reader, events, run_once

# The test cluster takes a session's length over each rebalance.
BRISK = {"session.timeout.ms": 4_000, "heartbeat.interval.ms": 200}
PROTOCOLS = {
    "eager": BRISK,
    "cooperative": BRISK | {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}


@pytest.fixture
def feed():
    with KafkaFeed(compression="none") as feed:
        yield feed


def member(feed, store, options=BRISK):
    return Reader(feed.source() | {"group": "workers", "options": options}, store)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_rebalance_in_mid_batch_waits_for_the_commit(feed, store, protocol):
    feed.publish(events(range(400)))
    with member(feed, store, PROTOCOLS[protocol]) as first:
        first.follow_to(400)
        feed.publish(events(range(400, 800)))
        first.source.begin_round()
        while not isinstance(read := first.source.read(), RoundEnd):
            first.pending.append(read)
        with member(feed, store, PROTOCOLS[protocol]) as second:

            def revoked():
                assert not second.round().finished
                return not isinstance(first.source.read(), RoundEnd)

            wait_until(revoked, "the revocation")
            for _ in range(10):
                assert not first.source.read().moves
                assert not second.round().finished
                time.sleep(0.05)
            first.commit()
            feed.publish(events(range(800, 1_200)))

            def shared():
                ours, theirs = set(first.round().finished), set(second.round().finished)
                return len(ours) == len(theirs) == 2 and not ours & theirs

            wait_until(shared, "two partitions each")
    assert store.counted() == list(range(1_200))


def test_a_worker_that_lost_its_partition_cannot_count(feed, store):
    feed.publish(events(range(400)))
    with Reader(feed.source(), store, once=True) as slow:
        slow.read_ahead()
        run_once(feed.source(), store)
        with pytest.raises(Conflict):
            slow.commit()
    assert store.counted() == list(range(400))


def test_a_worker_that_stood_still_reports_nothing_finished(feed, store, monkeypatch):
    with member(feed, store) as worker:
        worker.follow_to(0)
        worker.source.begin_round()
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 60)
        with pytest.raises(UnavailableError, match="stood still"):
            worker.source.read()


def test_once_does_not_wait_for_the_group_and_the_group_sees_our_lag(feed, store):
    feed.publish(events(range(40)))
    with member(feed, store) as holder:
        holder.follow_to(40)
        watcher = Consumer({"bootstrap.servers": feed.source()["brokers"], "group.id": "workers"})
        partitions = [TopicPartition(feed.name, p) for p in range(4)]
        holder.follow(lambda _: [p.offset for p in watcher.committed(partitions, 30)] == [10] * 4)
        watcher.close()
        feed.publish(events(range(40, 80)))
        run_once(feed.source() | {"group": "workers"}, store)
    assert store.counted() == list(range(80))


def test_an_idle_partition_is_finished(feed, store):
    feed.publish(events(range(10)), partition=2)
    assert len(run_once(feed.source(), store).finished) == 4


def test_messages_that_expired_unread_are_a_gap(feed, store):
    feed.publish(events(range(10)), partition=0)
    run_once(feed.source(), store)
    for start in range(10, 90, 10):
        feed.publish(events(range(start, start + 10), pad=os.urandom(45_000).hex()), partition=0)
    run_once(feed.source(), store)
    (gap,) = store.gaps
    assert store.counted() == [*range(10), *range(10 + gap.entries, 90)]


def test_a_tombstone_is_a_reject(feed, store):
    feed.publish([None, *events([1])], partition=3)
    run_once(feed.source(), store)
    assert store.counted() == [1]
    assert store.rejects[0].place.endswith("3@0")


def test_a_transactional_producer_is_read_to_the_end(feed, store):
    producer = Producer({"bootstrap.servers": feed.source()["brokers"], "transactional.id": "t"})
    producer.init_transactions(30)
    producer.begin_transaction()
    for body in events(range(20)):
        producer.produce(feed.name, body, partition=1)
    producer.commit_transaction(30)
    run_once(feed.source(), store)
    assert store.counted() == list(range(20))


class Thinned:
    """The test cluster neither compacts nor writes markers, so this hides offsets as those do."""

    def __init__(self, consumer):
        self._consumer = consumer

    def __getattr__(self, name):
        return getattr(self._consumer, name)

    def consume(self, *arguments):
        messages = self._consumer.consume(*arguments)
        return [m for m in messages if m.error() or m.offset() % 3 == 0]


def test_offsets_that_are_no_messages_neither_stall_the_round_nor_are_a_gap(feed, store):
    feed.publish(events(range(30)), partition=0)
    with Reader(feed.source(), store, once=True) as reader:
        reader.source._reader = Thinned(reader.source._reader)
        reader.round()
        assert reader.source.backlog() == 0
    run_once(feed.source(), store)
    assert store.counted() == list(range(0, 30, 3))
    assert not store.gaps


def test_tls_settings_reach_the_client(feed, store, tmp_path):
    options = {"security": {"protocol": "ssl"}, "ssl.ca.location": str(tmp_path / "absent.pem")}
    with pytest.raises(UserError, match=r"ssl\.ca\.location"):
        run_once(feed.source() | {"options": options}, store)
