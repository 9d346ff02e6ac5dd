"""Redis Streams."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.errors import UserError
from monitor.sources.cursor import Cursor, Extent, Head
from monitor.sources.redis.cursor import StreamState, advance, offset_of, realign
from testkit.feeds import RedisFeed
from tests.sources.reader import Reader, Store, events, make_feed, require, run_once


@pytest.fixture
def feed(tmp_path):
    with make_feed("redis", tmp_path) as feed:
        yield feed


def flat(number, **more):
    return {"ts": 1_700_000_000, "score": 0.5, "id": number, **more}


def test_trimming_of_unread_entries_is_a_gap(feed, store):
    feed.publish(events(range(10)))
    run_once(feed.source(), store)
    feed.publish(events(range(10, 300)))
    feed.keep_last(200)
    run_once(feed.source(), store)
    assert store.counted() == [*range(10), *range(100, 300)]
    assert [gap.entries for gap in store.gaps] == [90]


STEPS = st.tuples(st.sampled_from(["add", "trim", "delete", "read"]), st.integers(0, 150))


@settings(max_examples=40)
@given(st.lists(STEPS, max_size=12))
def test_every_entry_is_counted_once_or_in_a_gap(steps):
    require("redis")
    store, added = Store(), 0
    with RedisFeed() as feed, Reader(feed.source(), store) as reader:
        reader.round()
        for action, size in steps:
            if action == "add":
                feed.publish(events(range(added, added + size)))
                added += size
            elif action == "trim":
                feed.keep_last(size)
            elif action == "delete":
                for entry_id, _ in feed.client.xrange(feed.name)[size::7]:
                    feed.client.xdel(feed.name, entry_id)
            else:
                reader.source._read_size = size + 1
                reader.source.begin_round()
                if hasattr(read := reader.source.read(), "moves"):
                    store.commit([read])
        reader.round()
    assert len(set(store.ids)) == len(store.ids)
    assert len(store.ids) + sum(gap.entries for gap in store.gaps) == added


def test_a_server_that_is_restored_from_a_snapshot_counts_nothing_twice(feed, store):
    feed.publish(events(range(10)))
    snapshot = feed.client.dump(feed.name)
    feed.publish(events(range(10, 20)))
    run_once(feed.source(), store)
    feed.delete()
    run_once(feed.source(), store)
    feed.client.restore(feed.name, 0, snapshot)
    run_once(feed.source(), store)
    feed.publish(events(range(20, 30)))
    run_once(feed.source(), store)
    assert store.counted() == list(range(30))
    assert ["restore" in gap.detail for gap in store.gaps] == [True]


def test_a_new_stream_with_the_old_explicit_ids_is_read_whole(feed, store):
    for first, count in ((0, 5), (100, 9)):
        feed.delete()
        for index in range(count):
            feed.client.xadd(feed.name, flat(first + index), id=f"1-{index + 1}")
        run_once(feed.source(), store)
    assert store.counted() == [*range(5), *range(100, 109)]


def test_a_daemon_takes_a_missing_stream_for_an_empty_one(feed, store):
    feed.delete()
    with Reader(feed.source() | {"start": "latest"}, store) as reader:
        reader.round()
        feed.publish(events(range(3)))
        reader.round()
    assert store.counted() == [0, 1, 2]
    assert not store.gaps


def test_entries_of_every_layout_in_one_stream(feed, store):
    for fields in (
        flat(0),
        dict(reversed(flat(1).items())),
        flat(2, region="eu", image=b"\xff\xfe"),
        {"anything": events([3])[0]},
        flat(4, region=b"\xff"),
        flat(5, region="x" * 2_000_000),
        {"score": events([6])[0], "other": "field"},
        flat(7, **{"trace-1": "a"}),
    ):
        feed.client.xadd(feed.name, fields)
    run_once(feed.source(), store)
    assert store.counted() == [0, 1, 2, 3, 7]
    assert sorted(r.reason for r in store.rejects) == ["malformed", "missing_time", "too_long"]


def test_field_names_the_json_among_other_fields(feed, store):
    feed.client.xadd(feed.name, {"kind": "scored", "json": events([1])[0]})
    feed.client.xadd(feed.name, {"json": events([2])[0]})
    feed.client.xadd(feed.name, {"kind": "heartbeat"})
    run_once(feed.source() | {"field": "json"}, store)
    assert store.counted() == [1, 2]
    assert ["no field 'json'" in reject.detail for reject in store.rejects] == [True]


@pytest.mark.parametrize("query", ["protocol=2", "protocol=3"])
def test_both_wire_protocols(feed, store, query):
    feed.publish(events(range(3)))
    run_once(feed.source() | {"url": f"{feed.source()['url']}?{query}"}, store)
    assert store.counted() == [0, 1, 2]


def test_a_key_that_is_no_stream(feed, store):
    feed.client.set(feed.name, "text")
    with pytest.raises(UserError, match="no stream"):
        run_once(feed.source(), store)


def test_before_redis_7_a_new_stream_that_was_emptied_unread_is_a_gap():
    def empty(last):
        return StreamState(Extent(offset_of(last) + 1, offset_of(last) + 1, None), 0, added=None)

    cursor = Cursor("redis:s", {})
    realign(cursor, empty(b"0-0"), latest=False)
    assert advance(cursor, empty(b"0-0"), 0, None, asked=9) == []
    assert len(advance(cursor, empty(b"1-0"), 0, None, asked=9)) == 1


def test_without_the_counts_of_redis_7_a_gap_has_no_size():
    def state(first, last):
        first, last = offset_of(first), offset_of(last)
        return StreamState(Extent(first, last + 1, Head(first, 0)), length=2, added=None)

    cursor = Cursor("redis:s", {})
    realign(cursor, state(b"1-0", b"2-0"), latest=False)
    assert advance(cursor, state(b"1-0", b"2-0"), 2, b"2-0", asked=9) == []
    assert advance(cursor, state(b"2-0", b"3-0"), 1, b"3-0", asked=9) == []
    (gap,) = advance(cursor, state(b"8-0", b"9-0"), 2, b"9-0", asked=9)
    assert gap.entries is None
