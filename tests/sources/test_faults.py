"""The short forms of benchmarks/faults.py: whole daemons, real servers, real faults."""

import pytest

from testkit.faults import run_faults, run_workers
from testkit.servers import postgres_programs
from tests.sources.reader import require

KINDS = ["file", "kafka", "redis", "rabbitmq-quorum", "rabbitmq-stream", "nats", "http"]

pytestmark = [
    pytest.mark.skipif(not postgres_programs(), reason="PostgreSQL's initdb is not installed"),
    pytest.mark.timeout(600),
]


def test_every_source_ends_with_the_history_of_an_undisturbed_run():
    for kind in KINDS:
        require(kind)
    outcome = run_faults(KINDS, events=10_000)
    assert not outcome.problems, "\n".join(outcome.problems)
    assert [outcome.totals[kind, "event"] for kind in KINDS] == [9_990] * len(KINDS)


def test_three_kafka_workers_that_freeze_die_and_join():
    outcome = run_workers(events=10_000, count=2)
    assert not outcome.problems, "\n".join(outcome.problems)
    assert outcome.totals["kafka", "event"] == 9_990
