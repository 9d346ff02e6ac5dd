"""Evaluations that are asked for ahead of the schedule."""

from types import SimpleNamespace

import pytest

from monitor.daemon import service
from monitor.daemon.service import ScheduledEvaluation


class Rig:
    """An evaluation that takes `seconds` on a clock of its own, and calls `meanwhile` in it."""

    def __init__(self):
        self.now, self.seconds, self.windows, self.meanwhile = 100.0, 0.1, 1, lambda: None
        monitor = SimpleNamespace(config=SimpleNamespace(name="mail"))
        stages = SimpleNamespace(monitor=monitor, evaluation=self)
        self.scheduled = ScheduledEvaluation(stages, lambda: None, lambda: self.now)

    def run(self):
        self.now += self.seconds
        self.meanwhile()
        return self.windows


@pytest.fixture
def rig(monkeypatch):
    made = Rig()
    clocks = SimpleNamespace(monotonic=lambda: made.now, perf_counter=lambda: made.now)
    monkeypatch.setattr(service, "time", clocks)
    return made


@pytest.mark.parametrize(("seconds", "most_runs"), [(0.1, 100), (10, 10)])
def test_a_storm_of_requests_leaves_a_rest_after_each_run(rig, seconds, most_runs):
    rig.seconds, runs, end = seconds, 0, rig.now + 2 * most_runs * max(seconds, 0.5)
    while rig.now < end:
        rig.scheduled.request()
        if rig.scheduled.is_due(rig.now):
            rig.scheduled.run()
            runs += 1
        rig.now += 0.01
    assert 0.8 * most_runs <= runs <= most_runs


def test_a_run_meets_the_requests_before_it_and_not_those_during_it(rig):
    def request_and_look():
        rig.scheduled.request()
        due_meanwhile.append(rig.scheduled.is_due(rig.now + 60))

    due_meanwhile = []
    rig.scheduled.request()
    rig.scheduled.run()
    assert not rig.scheduled.is_due(rig.now + 60)
    rig.meanwhile = request_and_look
    rig.scheduled.run()
    assert due_meanwhile == [False]
    assert rig.scheduled.is_due(rig.now + 60)


def test_a_request_outlasts_another_workers_run(rig):
    rig.windows = None
    rig.scheduled.run()
    assert not rig.scheduled.is_due(rig.now + 60)
    rig.scheduled.request()
    rig.scheduled.run()
    assert rig.scheduled.is_due(rig.now + 60)
