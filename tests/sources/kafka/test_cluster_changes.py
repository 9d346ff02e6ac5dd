"""Kafka's leaders move, its logs are truncated, and its producers leave transactions open."""

import json

import pytest
from confluent_kafka import IsolationLevel, KafkaError
from confluent_kafka.admin import AdminClient

from monitor.sources.protocol import RoundEnd
from testkit.kafka_cluster import LIST_OFFSETS, KafkaCluster
from tests.sources.reader import Reader, events, run_once


@pytest.fixture
def cluster():
    with KafkaCluster() as cluster:
        cluster.publish(events(range(10)))
        yield cluster


@pytest.fixture
def stable_offset(monkeypatch):
    """The test cluster hides no open transaction, so this caps what `read_committed` is told."""
    list_offsets, cap = AdminClient.list_offsets, {"offset": 10}
    monkeypatch.setattr("monitor.sources.kafka.source._TRANSACTION_POLL", 0.01)

    def capped(admin, asked, **options):
        answers = list_offsets(admin, asked, **options)
        if options["isolation_level"] == IsolationLevel.READ_COMMITTED:
            for answer in answers.values():
                answer.result().offset = min(answer.result().offset, cap["offset"])
        return answers

    monkeypatch.setattr(AdminClient, "list_offsets", capped)
    return cap


@pytest.mark.parametrize("how", ["moved", "catching up"])
def test_a_new_leader_does_not_restart_the_source(cluster, store, how):
    with Reader(cluster.source(), store, once=True) as reader:
        reader.source.begin_round()
        if how == "moved":
            cluster.move_leader(2)
        else:
            cluster.fail_next(LIST_OFFSETS, KafkaError.OFFSET_NOT_AVAILABLE)
        assert reader.round().finished
    assert store.counted() == list(range(10))
    assert not store.gaps


def test_a_round_waits_for_the_transaction_that_was_open_and_not_for_the_next(
    cluster, store, stable_offset
):
    with Reader(cluster.source(), store, once=True) as reader:
        reader.read_ahead()
        reader.finish_round()
    cluster.publish(events(range(10, 15)))
    with Reader(cluster.source(), store, once=True) as reader:
        reader.source.begin_round()
        for _ in range(5):
            reader.pending.append(read := reader.source.read())
            assert not isinstance(read, RoundEnd)
            reader.commit()
        assert reader.source.backlog() == 5
        cluster.publish(events(range(15, 20)))
        stable_offset["offset"] = 15
        assert reader.finish_round().finished
    assert store.counted()[:15] == list(range(15))


@pytest.mark.parametrize("level", ["read_committed", "READ_UNCOMMITTED"])
def test_a_single_run_closes_no_window_over_a_transaction_that_it_cannot_read(
    cluster, store, stable_offset, level, monkeypatch, caplog
):
    monkeypatch.setattr("monitor.sources.kafka.source.STALL_WAIT", 0)
    stable_offset["offset"] = 0
    end = run_once(cluster.source() | {"options": {"isolation.level": level}}, store)
    is_hidden = level == "read_committed"
    assert (len(end.finished), len(store.ids)) == ((0, 0) if is_hidden else (1, 10))
    assert ("transaction has been open" in caplog.text) == is_hidden


@pytest.mark.parametrize("end", [12, 20])
def test_a_log_that_was_truncated_and_has_grown_again_is_a_gap_and_is_read(cluster, store, end):
    """The old leader had 15 messages in its epoch. The new one has 10 of them, and some others."""
    run_once(cluster.source(), store)
    ((key, text),) = store.positions.items()
    store.positions[key] = json.dumps(json.loads(text) | {"next": 15})
    cluster.move_leader(2)
    cluster.publish(events(range(10, end)))
    run_once(cluster.source(), store)
    assert store.counted() == list(range(end))
    (gap,) = store.gaps
    assert "offsets 10 to 14" in gap.detail


def test_a_leader_that_changed_between_two_runs_is_no_gap(cluster, store):
    run_once(cluster.source(), store)
    cluster.move_leader(2)
    cluster.publish(events(range(10, 20)))
    run_once(cluster.source(), store)
    assert store.counted() == list(range(20))
    assert not store.gaps
