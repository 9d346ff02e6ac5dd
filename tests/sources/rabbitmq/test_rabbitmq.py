"""RabbitMQ queues and streams."""

import threading
import time

import pytest

from monitor.errors import UnavailableError, UserError
from monitor.sources.protocol import Read
from testkit.feeds import RabbitMQFeed
from testkit.servers import wait_until
from tests.sources.reader import Reader, Store, events, require, run_once


@pytest.fixture
def store():
    require("rabbitmq")
    return Store()


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_a_full_prefetch_asks_for_a_commit(store, queue_type):
    with RabbitMQFeed(queue_type) as feed:
        feed.publish(events(range(300)))
        with Reader(feed.source() | {"prefetch": 20}, store, once=True) as reader:
            reader.source.begin_round()
            while (read := reader.source.read()) != Read():
                reader.pending.append(read)
            assert feed.ready() >= 270
            reader.finish_round()
    assert store.counted() == list(range(300))


def test_once_just_after_a_crash_gets_the_dead_workers_messages(store):
    with RabbitMQFeed("quorum") as feed:
        feed.publish(events(range(50)))
        with Reader(feed.source(), Store()) as dying:
            dying.read_ahead()
            death = threading.Timer(0.7, dying.source.close)
            death.start()
            run_once(feed.source(), store)
            death.join()
    assert store.counted() == list(range(50))


def test_a_round_ends_when_another_consumer_takes_the_rest(store):
    with RabbitMQFeed("classic") as feed:
        feed.publish(events(range(100)))
        with Reader(feed.source() | {"prefetch": 10}, store) as reader:
            reader.read_ahead()
            with Reader(feed.source(), store) as other:
                other.round()
            reader.finish_round()
    assert store.counted() == list(range(100))


def test_a_thread_that_waits_for_the_database_misses_no_heartbeats(store):
    with RabbitMQFeed("classic") as feed:
        feed.publish(events(range(5)))
        with Reader(feed.source() | {"options": {"heartbeat": 2}}, store) as reader:
            reader.read_ahead()
            for _ in range(28):
                time.sleep(0.25)
                reader.source.keep_alive()
            reader.finish_round()
            reader.round()
    assert store.counted() == list(range(5))


def test_messages_that_grow_large_shrink_the_prefetch(store, monkeypatch):
    monkeypatch.setattr("monitor.sources.rabbitmq.inbox.PREFETCH_BYTES", 50_000)
    with RabbitMQFeed("classic") as feed, Reader(feed.source(), store) as reader:
        feed.publish([*events(range(10)), *events(range(10, 100), padding="x" * 10_000)])
        with pytest.raises(UnavailableError, match="smaller prefetch"):
            reader.follow_to(100)
        reader.reopen()
        reader.follow_to(100)
    assert store.counted() == list(range(100))


@pytest.mark.parametrize(
    ("queue_type", "right", "wrong"),
    [("stream", "stream", "queue"), ("classic", "queue", "stream")],
)
def test_a_queue_and_a_stream_are_not_mistaken_for_each_other(store, queue_type, right, wrong):
    with RabbitMQFeed(queue_type) as feed:
        feed.publish(events(range(5)))
        settings = feed.source()
        settings[wrong] = settings.pop(right)
        with pytest.raises(UserError, match=f"name it with `{right}`"):
            run_once(settings, store)
        run_once(feed.source(), store)
    assert store.counted() == list(range(5))


def test_an_offset_that_the_stream_would_clamp_is_a_gap(store):
    small = {"x-max-length-bytes": 20_000, "x-stream-max-segment-size-bytes": 5_000}
    with RabbitMQFeed("stream", small) as feed:
        feed.publish(events(range(10)))
        run_once(feed.source(), store)
        for start in range(10, 210, 10):
            feed.publish(events(range(start, start + 10), padding="x" * 500))

        def has_expired():
            other = Store()
            run_once(feed.source(), other)
            return min(other.ids) > 10

        wait_until(has_expired, "retention")
        run_once(feed.source(), store)
    resumed = store.counted()[10]
    assert store.counted() == [*range(10), *range(resumed, 210)]
    # The broker's own entry at the start of each segment takes an offset too.
    assert 0 < resumed - 10 <= sum(gap.entries for gap in store.gaps) <= resumed + 10


def test_a_stream_is_followed_while_its_producer_is_busy(store):
    with RabbitMQFeed("stream") as feed, Reader(feed.source(), store) as reader:
        producer = threading.Thread(target=feed.publish, args=(events(range(5_000)),))
        producer.start()
        try:
            reader.follow_to(5_000)
        finally:
            producer.join()
    assert store.counted() == list(range(5_000))
    assert not store.gaps


def test_a_wrong_password_is_refused_and_not_shown(store):
    with RabbitMQFeed("classic") as feed:
        url = feed.source()["url"].replace(":guest@", ":hunter2@")
        with pytest.raises(UserError, match="credentials") as error:
            run_once(feed.source() | {"url": url}, store)
    assert "hunter2" not in str(error.value)
