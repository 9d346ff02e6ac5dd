"""NATS JetStream."""

import json
import zlib

import pytest

from monitor.errors import UserError
from testkit.feeds import NatsFeed
from testkit.servers import wait_until
from tests.sources.reader import Reader, events, make_feed, require, run_once


@pytest.fixture
def feed(tmp_path):
    with make_feed("nats", tmp_path) as feed:
        yield feed


def consumers(feed):
    return feed.call(lambda _, stream: stream.consumers_info(feed.name))


@pytest.mark.parametrize("while_reading", [False, True])
def test_messages_that_expired_unread_are_a_gap(feed, store, while_reading):
    feed.publish(events(range(300)))
    with Reader(feed.source(), store) as reader:
        reader.read_ahead()
        reader.commit()
        read = len(store.ids)
        feed.keep_last(50)
        reader.finish_round() if while_reading else reader.round()
    assert store.counted() == [*range(read), *range(250, 300)]
    assert [gap.entries for gap in store.gaps] == [250 - read]


def test_deleted_messages_at_the_end_do_not_stall_the_round(feed, store):
    feed.publish(events(range(10)))
    for sequence in (4, 9, 10):
        feed.call(lambda _, stream, at=sequence: stream.delete_msg(feed.name, at))
    run_once(feed.source(), store)
    assert store.counted() == [0, 1, 2, 4, 5, 6, 7]
    assert sum(gap.entries for gap in store.gaps) == 3


def test_other_subjects_are_passed_over_without_a_gap(feed, store):
    settings = feed.source() | {"subject": f"{feed.name}.events"}
    with Reader(settings, store) as reader:
        for start in (0, 20):
            feed.publish(events(range(start, start + 10)))
            feed.publish(events(range(start + 10, start + 20)), subject="other")
            reader.round()
            assert reader.source.backlog() == 0
            feed.keep_last(1)
    assert store.counted() == [*range(10), *range(20, 30)]
    assert not store.gaps


def test_a_consumer_that_vanishes_is_replaced_and_none_is_left_behind(feed, store):
    feed.publish(events(range(300)))
    with Reader(feed.source(), store) as reader:
        reader.read_ahead()
        (consumer,) = consumers(feed)
        feed.call(lambda _, stream: stream.delete_consumer(feed.name, consumer.name))
        reader.finish_round()
    assert store.counted() == list(range(300))
    assert not store.gaps
    wait_until(lambda: not consumers(feed), "the consumer to go", seconds=30)


def test_large_messages_after_small_ones_come_a_few_at_a_time(feed, store):
    feed.publish([*events(range(100)), *events(range(100, 200), padding="x" * 200_000)])
    with Reader(feed.source(), store) as reader:
        reader.source.begin_round()
        while reader.source.backlog():
            reader.pending.append(read := reader.source.read())
            assert sum(len(body) for chunk in read.chunks for body in chunk.bodies) < 8 << 20
        reader.commit()
    assert store.counted() == list(range(200))


def test_a_position_hashes_the_servers_own_text_of_the_first_time(feed, store):
    """Another spelling would make a stored position look like another stream's."""
    feed.publish(events(range(3)))
    run_once(feed.source(), store)
    answer = feed.call(
        lambda client, _: client.request(f"$JS.API.STREAM.INFO.{feed.name}", b"", 30)
    )
    digest = zlib.crc32(repr((json.loads(answer.data)["state"]["first_ts"],)).encode())
    assert store.positions == {f"nats:{feed.name}": f'{{"next": 4, "head": [1, {digest}]}}'}


def test_a_stream_that_deletes_what_is_read_is_refused(store):
    require("nats")
    with NatsFeed(retention="workqueue") as feed, pytest.raises(UserError, match="workqueue"):
        run_once(feed.source(), store)
