"""What every kind of source must do, on the real servers."""

import threading
import time
from pkgutil import resolve_name

import pytest

from monitor.errors import UnavailableError, UserError
from monitor.sources.broker.settings import BrokerConfig
from monitor.sources.protocol import RoundEnd, Source
from monitor.sources.registry import SOURCES
from testkit.feeds import FEEDS
from testkit.proxy import Proxy
from testkit.servers import free_port, wait_until
from tests.sources.reader import (
    Reader,
    configured,
    decode,
    events,
    make_feed,
    run_once,
    source_for,
)


def kind_of(feed_name):
    return feed_name.partition("-")[0]


EVERY = [name for kind in SOURCES for name in FEEDS if kind_of(name) == kind]
WITHOUT_POSITIONS = ["http", "rabbitmq-classic", "rabbitmq-quorum"]
POSITIONAL = [name for name in EVERY if name not in WITHOUT_POSITIONS]
# The two that are left out connect exactly as another feed of their kind does.
BROKERS = [
    name
    for name in EVERY
    if issubclass(resolve_name(SOURCES[kind_of(name)]), BrokerConfig)
    and name not in ("redis-fields", "rabbitmq-quorum")
]
# Kafka's test cluster creates any topic that is asked for, and cannot delete one.
REAL_BROKERS = [name for name in BROKERS if name != "kafka"]


def on(kinds):
    return pytest.mark.parametrize("feed", kinds, indirect=True)


@pytest.fixture
def feed(request, tmp_path):
    with make_feed(request.param, tmp_path) as feed:
        yield feed


@pytest.mark.parametrize("kind", SOURCES)
def test_every_registered_kind_has_a_feed(kind):
    assert kind in map(kind_of, FEEDS), f"{kind} has no feed: add one to testkit/feeds.py"


@on(EVERY)
def test_once_reads_to_the_present_end_and_the_next_run_goes_on_from_there(feed, store):
    feed.publish(events(range(3_000)))
    end = run_once(feed.source(), store)
    assert store.counted() == list(range(3_000))
    assert list(end.finished) == list(end.streams)
    feed.publish(events(range(3_000, 3_010)))
    run_once(feed.source(), store)
    run_once(feed.source(), store)
    assert store.counted() == list(range(3_010))
    assert not store.gaps
    assert not store.rejects


@on(EVERY)
def test_a_source_that_began_empty_is_followed(feed, store):
    with Reader(feed.source(), store) as reader:
        reader.follow_to(0)
        for start in range(0, 60, 20):
            feed.publish(events(range(start, start + 20)))
            reader.source.keep_alive()
            reader.follow_to(start + 20)
        knows_backlog = type(reader.source).backlog is not Source.backlog
        assert reader.source.backlog() == (0 if knows_backlog else None)
    assert store.counted() == list(range(60))
    assert not store.gaps


@on(EVERY)
def test_what_was_read_but_not_committed_is_read_again(feed, store):
    feed.publish(events(range(500)))
    with Reader(feed.source(), store, once=True) as reader:
        reader.read_ahead()
        reader.reopen()
        reader.round()
    assert store.counted() == list(range(500))


@on(EVERY)
def test_death_between_commit_and_acknowledgement(feed, store):
    feed.publish(events(range(500)))
    with Reader(feed.source(), store, once=True) as reader:
        reader.read_ahead()
        store.commit(reader.pending)
    committed = list(store.ids)
    run_once(feed.source(), store)
    redelivered = [] if configured(feed.source()).has_positions else committed
    assert store.counted() == sorted([*range(500), *redelivered])


@on(EVERY)
def test_an_undecodable_message_is_a_reject_and_blocks_nothing(feed, store):
    feed.publish([*events(range(5)), b'{"ts": 17', b"\xff\x00\xfe", *events(range(5, 10))])
    run_once(feed.source(), store)
    run_once(feed.source(), store)
    assert store.counted() == list(range(10))
    assert [reject.reason for reject in store.rejects] == ["malformed"] * 2
    assert len({reject.place for reject in store.rejects}) == 2
    assert all(feed.name in reject.place for reject in store.rejects)


# At a quorum queue a look spends a delivery, and posted events wait at their producer.
@on([name for name in EVERY if name not in ("rabbitmq-quorum", "http")])
def test_a_probe_samples_and_consumes_nothing(feed, store):
    feed.publish(events(range(40)))
    source = source_for(feed.source())
    probe = source.probe()
    source.close()
    source.close()
    assert sorted(decode(probe.chunks)[0]) == list(range(40))
    run_once(feed.source(), store)
    assert store.counted() == list(range(40))


@on(POSITIONAL)
@pytest.mark.parametrize("earlier", [0, 30])
def test_latest_is_pinned_so_that_a_restart_skips_nothing(feed, store, earlier):
    settings = feed.source() | {"start": "latest"}
    feed.publish(events(range(earlier)))
    run_once(settings, store)
    feed.publish(events(range(100, 110)))
    run_once(settings, store)
    assert store.counted() == list(range(100, 110))
    assert not store.gaps


@on(POSITIONAL)
@pytest.mark.parametrize("later", [8, 80], ids=["shorter", "longer"])
def test_a_stream_that_was_deleted_and_created_again_is_read_whole(feed, store, later):
    feed.publish(events(range(40)))
    run_once(feed.source(), store)
    feed.recreate()
    feed.publish(events(range(1_000, 1_000 + later)))
    run_once(feed.source(), store)
    run_once(feed.source(), store)
    assert store.counted() == [*range(40), *range(1_000, 1_000 + later)]
    assert store.gaps or feed.source()["kind"] == "file"


@on(REAL_BROKERS)
def test_a_stream_that_is_created_again_under_a_reader(feed, store):
    feed.publish(events(range(40)))
    with Reader(feed.source(), store) as reader:
        reader.follow_to(40)
        feed.recreate()
        feed.publish(events(range(40, 100)))
        try:
            reader.follow_to(100)
        except UnavailableError:
            reader.reopen()
            reader.follow_to(100)
    assert store.counted() == list(range(100))


@on(BROKERS)
def test_the_backlog_counts_down_and_large_messages_come_a_few_at_a_time(feed, store):
    feed.publish(events(range(160), padding="x" * 200_000))
    backlogs, sizes = [], []
    with Reader(feed.source(), store, once=True) as reader:
        reader.source.begin_round()
        while not isinstance(read := reader.source.read(), RoundEnd):
            backlogs.append(reader.source.backlog() + sum(sizes) + _size(read))
            sizes.append(_size(read))
            reader.source.acknowledge([read.receipt])
    assert set(backlogs) == {160}
    assert sum(sizes) == 160
    assert max(sizes) <= 80


def _size(read):
    return sum(len(chunk.bodies) for chunk in read.chunks)


@on(BROKERS)
def test_a_cut_connection_is_reported_and_loses_nothing(feed, store, monkeypatch):
    monkeypatch.setattr("monitor.sources.kafka.cluster.TIMEOUT", 3)
    feed.publish(events(range(200)))
    with (
        Proxy(feed.port, kafka=True) as proxy,
        Reader(feed.source(proxy.port), store, True) as reader,
    ):
        reader.read_ahead()
        assert proxy.cut()
        with pytest.raises(UnavailableError, match=feed.name):
            for _ in range(100):
                reader.source.begin_round()
                time.sleep(0.05)
        proxy.mend()
        reader.reopen()
        reader.round()
    assert store.counted() == list(range(200))


@on(BROKERS)
def test_a_broker_that_stops_answering_times_out(feed, store, monkeypatch):
    feed.publish(events(range(10)))
    settings = {"options": {"socket_timeout": 3}} if feed.source()["kind"] == "redis" else {}
    threads = threading.active_count()
    with Proxy(feed.port, kafka=True) as proxy:
        with Reader(feed.source(proxy.port) | settings, store, once=True) as reader:
            reader.round()
            for module in ("kafka.cluster", "rabbitmq.amqp", "nats.jetstream"):
                monkeypatch.setattr(f"monitor.sources.{module}.TIMEOUT", 0.5)
            proxy.freeze()
            with pytest.raises(UnavailableError):
                reader.source.begin_round()
        proxy.mend()
        # The proxy keeps two threads for each connection that was left open.
        wait_until(lambda: threading.active_count() <= threads + 1, "the connections to close")


@on(BROKERS)
def test_a_broker_that_is_down_is_unavailable_and_no_password_is_shown(feed, store):
    settings = feed.source(free_port())
    if "url" in settings:
        scheme, _, address = settings["url"].replace("guest:guest@", "").partition("://")
        settings["url"] = f"{scheme}://ann:hunter%402@{address}"
    else:
        settings["options"] = {"sasl.password": "hunter@2"}
    with pytest.raises(UnavailableError, match=r"(?i)refused|connect call failed") as error:
        run_once(settings, store)
    assert "hunter" not in str(error.value)
    assert error.value.__cause__ is None


@on(REAL_BROKERS)
def test_a_misspelt_name_ends_a_single_run(feed, store):
    settings = {k: f"{v}-typo" if v == feed.name else v for k, v in feed.source().items()}
    with pytest.raises(UserError, match=r"-typo.*no such"):
        run_once(settings, store)


# Redis takes a missing stream for an empty one, which its own tests check.
@on([name for name in REAL_BROKERS if name != "redis"])
def test_a_daemon_waits_for_a_stream_that_does_not_exist_yet(feed, store):
    feed.delete()
    try:
        with pytest.raises(UnavailableError, match="no such"), Reader(feed.source(), store):
            pass
    finally:
        feed.create()


@on(BROKERS)
def test_an_unknown_option_is_named(feed, store):
    with pytest.raises(UserError, match=r"no_such_option.*`options`"):
        run_once(feed.source() | {"options": {"no_such_option": 1}}, store)
