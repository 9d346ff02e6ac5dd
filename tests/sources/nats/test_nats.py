"""NATS JetStream."""

import json
import shutil
import zlib
from contextlib import closing

import pytest

from monitor.errors import UnavailableError, UserError
from monitor.sources.nats.subjects import can_match
from testkit.feeds import NatsFeed
from testkit.servers import free_port, running, wait_until
from tests.sources.reader import Reader, decode, events, make_feed, require, run_once, source_for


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


@pytest.mark.parametrize("earlier", [0, 10])
def test_a_mistyped_subject_is_warned_of_and_moves_no_position(feed, store, caplog, earlier):
    right, wrong = (feed.source() | {"subject": f"{feed.name}.{s}"} for s in ("events", "evnets"))
    if earlier:
        feed.publish(events(range(earlier)))
        run_once(right, store)
    feed.publish(events(range(earlier, 30)))
    with Reader(wrong, store) as reader:
        reader.round()
        assert reader.source.backlog() == 30 - earlier
    assert "evnets" in caplog.text
    with closing(source_for(wrong)) as source:
        assert "evnets" in source.probe().warning
    run_once(right, store)
    assert store.counted() == list(range(30))
    assert not store.gaps


def test_a_subject_that_the_stream_does_not_take_is_a_mistake(feed, store):
    with pytest.raises(UserError, match=rf"'typo\.events'.*\({feed.name}\.>\)"):
        run_once(feed.source() | {"subject": "typo.events"}, store)
    assert not store.positions


@pytest.mark.parametrize(
    ("subject", "settings", "expected"),
    [
        ("a.*.c", {"subjects": ["x", "a.b.*"]}, True),
        (">", {"subjects": ["a.b"]}, True),
        ("a", {"subjects": ["a.>"]}, False),
        ("a.b.c", {"subjects": ["a.*"]}, False),
        ("a", {"mirror": {"name": "other"}}, True),
    ],
)
def test_which_subjects_a_stream_can_hold(subject, settings, expected):
    assert can_match(subject, settings) == expected


def test_a_rare_subject_is_no_gap_before_its_first_message_or_after_it(feed, store):
    def others_come_and_expire(read):
        feed.publish(events(range(100, 110)), subject="other")
        read()
        feed.keep_last(1)

    settings = feed.source() | {"subject": f"{feed.name}.events"}
    with Reader(settings, store) as reader:
        others_come_and_expire(reader.round)
        feed.publish(events([0]))
        others_come_and_expire(reader.round)
    others_come_and_expire(lambda: run_once(settings, store))
    feed.publish(events([1]))
    run_once(settings, store)
    assert store.counted() == [0, 1]
    assert not store.gaps


def test_what_expired_unsearched_before_the_first_match_is_a_gap(feed, store):
    settings = feed.source() | {"subject": f"{feed.name}.events"}
    run_once(feed.source() | {"subject": f"{feed.name}.evnets"}, store)
    feed.publish(events(range(10)))
    feed.publish(events([100]), subject="other")
    feed.keep_last(1)
    with Reader(settings, store) as reader:
        reader.round()
        feed.publish(events([10]))
        reader.round()
    assert (store.counted(), len(store.gaps)) == ([10], 1)


def test_a_server_with_a_low_max_request_batch_is_read(tmp_path, store, monkeypatch):
    if not (program := shutil.which("nats-server")):
        pytest.skip("nats-server is not installed")
    port, settings = free_port(), tmp_path / "nats.conf"
    limits = "limits { max_request_batch: 7 }"
    settings.write_text(
        f'listen: "127.0.0.1:{port}"\njetstream {{ store_dir: "{tmp_path}", {limits} }}'
    )
    monkeypatch.setattr(NatsFeed, "port", port)
    with running([program, "-c", settings], port), NatsFeed() as feed:
        feed.publish(events(range(200)))
        with closing(source_for(feed.source())) as source:
            assert decode(source.probe().chunks)[0] == list(range(200))
        run_once(feed.source(), store)
    assert store.counted() == list(range(200))
    assert not store.gaps


def test_a_pull_that_the_server_refuses_is_no_empty_batch(feed, store):
    feed.publish(events(range(300)))
    with Reader(feed.source(), store) as reader:
        reader.read_ahead()
        (consumer,) = consumers(feed)
        limited = {"stream_name": feed.name, "config": consumer.config.as_dict() | {"max_bytes": 9}}
        subject = f"$JS.API.CONSUMER.CREATE.{feed.name}.{consumer.name}"
        feed.call(lambda client, _: client.request(subject, json.dumps(limited).encode(), 30))
        with pytest.raises(UnavailableError, match="409 Exceeded MaxRequestMaxBytes of 9"):
            reader.source.read()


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
