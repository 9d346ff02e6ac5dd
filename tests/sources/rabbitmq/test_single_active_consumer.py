"""A queue that serves one consumer at a time, while the others stand by."""

import time

import pytest

from testkit.feeds import RabbitMQFeed
from tests.sources.reader import Reader, events, require, run_once, source_for


@pytest.fixture(params=["classic", "quorum"])
def feed(request, monkeypatch):
    require("rabbitmq")
    monkeypatch.setattr("monitor.sources.rabbitmq.queue._PASSED_OVER_AFTER", 1)
    with RabbitMQFeed(request.param, {"x-single-active-consumer": True}) as feed:
        yield feed


def test_the_queue_can_be_probed_and_read(feed, store):
    feed.publish(events(range(50)))
    assert "50 messages" in source_for(feed.source()).probe().description
    assert run_once(feed.source(), store).finished
    assert store.counted() == list(range(50))


def test_a_stand_by_closes_no_window_until_it_takes_over(feed, store):
    with Reader(feed.source(), store) as active:
        assert active.round().finished
        with Reader(feed.source(), store) as stand_by:
            assert not stand_by.round().finished
            feed.publish(events(range(50)))
            assert not stand_by.round().finished
            assert not store.ids
            active.source.close()
            stand_by.follow_to(50)
    assert store.counted() == list(range(50))


def test_of_two_workers_that_hand_over_one_closes_windows(feed, store):
    with Reader(feed.source(), store) as first, Reader(feed.source(), store) as second:
        feed.publish(events(range(50)))
        first.follow(lambda _: second.round() and len(store.ids) == 50)
        assert len([*first.round().finished, *second.round().finished]) == 1
    assert store.counted() == list(range(50))


def test_a_queue_that_has_long_been_empty_holds_no_window_open(feed, store, monkeypatch):
    with Reader(feed.source(), store), Reader(feed.source(), store) as stand_by:
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 3_600)
        assert stand_by.round().finished
