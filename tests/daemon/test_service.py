"""When evaluations run, and when they count as overdue or failing."""

from types import SimpleNamespace

import pytest

from monitor.daemon import scheduled, timetable
from monitor.daemon.scheduled import ScheduledEvaluation
from monitor.store.database import DatabaseUnavailableError
from testkit.project import START


class Rig:
    """An evaluation that takes `seconds` on a clock of its own, and calls `meanwhile` in it."""

    def __init__(self):
        self.now, self.seconds, self.windows, self.meanwhile = 100.0, 0.1, 1, lambda: None
        self.clock_error, self.database_up = 0, True

    def schedule(self, schedule):
        monitor = SimpleNamespace(config=SimpleNamespace(name="mail", schedule=schedule))
        self.scheduled = ScheduledEvaluation(
            SimpleNamespace(monitor=monitor, evaluation=self),
            lambda: None,
            lambda: START + self.now + self.clock_error,
            lambda: self.database_up,
        )

    def run(self):
        self.now += self.seconds
        self.meanwhile()
        return self.windows

    def runs_within(self, seconds):
        runs, end = 0, self.now + seconds
        while self.now < end:
            if self.scheduled.is_due(self.now):
                self.scheduled.run()
                runs += 1
            self.now += 0.5
        return runs

    def fail_with(self, error):
        def fail():
            raise error

        self.meanwhile = fail


@pytest.fixture
def rig(monkeypatch):
    made = Rig()
    clocks = SimpleNamespace(monotonic=lambda: made.now, perf_counter=lambda: made.now)
    for module in (scheduled, timetable):
        monkeypatch.setattr(module, "time", clocks)
    made.schedule("1d")
    return made


@pytest.mark.parametrize("schedule", ["1m", "* * * * *"])
@pytest.mark.parametrize("step", [-3600, 365 * 86_400])
def test_a_step_of_the_clock_neither_stops_evaluation_nor_floods_it(rig, schedule, step):
    rig.schedule(schedule)
    assert rig.runs_within(601) == 10
    rig.clock_error = step
    assert 10 <= rig.runs_within(600) <= 11


def test_a_cron_time_that_passed_during_a_suspension_is_run_at_once(rig):
    rig.schedule("0 3 * * *")
    rig.clock_error = 4 * 3600
    assert rig.runs_within(5) == 1


def test_a_run_that_nobody_starts_is_overdue(rig):
    rig.schedule("15s")
    rig.now += 60
    assert rig.scheduled.seconds_overdue() == 45
    rig.scheduled.run()
    assert rig.scheduled.seconds_overdue() == 0


@pytest.mark.parametrize("error", [KeyError("a bug"), DatabaseUnavailableError("a time-out")])
def test_evaluation_that_keeps_failing_shows_within_a_minute_on_any_schedule(rig, error):
    rig.fail_with(error)
    rig.scheduled.run()
    assert not rig.scheduled.keeps_failing
    rig.runs_within(20)
    assert rig.scheduled.keeps_failing
    rig.meanwhile = lambda: None
    assert rig.runs_within(60) == 1
    assert not rig.scheduled.keeps_failing


def test_an_outage_of_the_database_is_no_failure_of_evaluation(rig):
    rig.fail_with(DatabaseUnavailableError("away"))
    rig.database_up = False
    rig.scheduled.run()
    assert rig.runs_within(120) > 3
    assert not rig.scheduled.keeps_failing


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
