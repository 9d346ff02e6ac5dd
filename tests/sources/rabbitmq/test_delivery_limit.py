"""A quorum queue drops a message that was delivered too often."""

import pytest

from testkit.feeds import RabbitMQFeed
from testkit.servers import wait_until
from tests.sources.reader import Reader, Store, events, require, run_once, source_for


@pytest.fixture
def store():
    require("rabbitmq")
    return Store()


def limited_to(redeliveries):
    return RabbitMQFeed("quorum", {"x-delivery-limit": redeliveries})


def read_until_more_are_taken(reader, feed):
    """Commits the first messages, and leaves the others unacknowledged."""
    while not reader.store.ids:
        reader.read_ahead()
        reader.commit()
    ready = feed.ready()
    reader.source.begin_round()
    wait_until(lambda: reader.source.read() and feed.ready() < ready - 10, "the deliveries")


def test_a_probe_spends_no_delivery(store):
    with limited_to(0) as feed:
        feed.publish(events(range(40)))
        probe = source_for(feed.source()).probe()
        assert "40 messages" in probe.description
        assert "delivery limit" in probe.warning
        run_once(feed.source(), store)
    assert store.counted() == list(range(40))


def test_a_process_that_dies_before_its_first_commit_risks_two_messages(store):
    with limited_to(0) as feed:
        feed.publish(events(range(40)))
        with Reader(feed.source(), Store()) as dying:
            dying.read_ahead()
        run_once(feed.source(), store)
    assert store.counted() == list(range(2, 40))


@pytest.mark.parametrize(("closings", "lost"), [(2, []), (3, [1])])
def test_a_message_that_the_limit_dropped_is_a_gap(store, closings, lost):
    with limited_to(2) as feed, Reader(feed.source(), store) as reader:
        feed.publish(events([0]))
        for _ in range(closings):
            reader.read_ahead()
            reader.reopen()
        feed.publish(events(range(1, 10)))
        reader.follow_to(10 - sum(lost))
        reader.round()
        reader.follow(lambda _: len(store.gaps) >= len(lost), seconds=20)
    assert store.counted() == list(range(sum(lost), 10))
    assert [gap.entries for gap in store.gaps] == lost


def test_messages_near_the_limit_are_warned_of_and_taken_a_few_at_a_time(
    store, caplog, monkeypatch
):
    monkeypatch.setattr("monitor.sources.rabbitmq.redeliveries._MANY_DELIVERIES", 1)
    with limited_to(20) as feed:
        feed.publish(events(range(300)))
        with Reader(feed.source(), store) as crashing:
            read_until_more_are_taken(crashing, feed)
            wait_until(lambda: not feed.ready(), "the deliveries")
        wait_until(lambda: feed.ready() == 300 - len(store.ids), "their return")
        with Reader(feed.source(), Store()) as reader:
            read_until_more_are_taken(reader, feed)
            assert feed.ready() > 190
    assert "delivery limit" in caplog.text
