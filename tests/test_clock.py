"""The guarded clock, on a machine whose clock is set by the test."""

import pytest

from monitor.clock import LONGEST_PAUSE, PROBATION, GuardedClock, LastSeen, Reading

NOW, HOUR, YEAR = 1_800_000_000, 3600, 365 * 86_400


class Machine:
    def __init__(self, error=0, last=None, server=False):
        self.uptime, self.error = 0, error
        self.clock = GuardedClock(lambda: self.true + self.error, lambda: self.uptime)
        if server:
            self.clock.compare(self.true)
        if last:
            self.clock.resume(last, HOUR)

    @property
    def true(self):
        return NOW + self.uptime

    def after(self, seconds, error=None):
        self.error = self.error if error is None else error
        self.clock()
        self.uptime += seconds
        return self.clock.read()


@pytest.mark.parametrize("error", [YEAR, HOUR, -HOUR, -50 * YEAR])
def test_a_jump_that_is_undone_is_ridden_out(error):
    machine = Machine()
    during = machine.after(8, error)
    assert (during.now, during.earliest, during.latest) == (
        NOW + 8,
        NOW + 8,
        NOW + 8 + max(error, 0),
    )
    assert "has jumped" in during.doubt
    assert machine.after(PROBATION, 0) == Reading(*[machine.true] * 3)


def test_a_small_correction_is_followed_at_once():
    assert Machine().after(0, -5) == Reading(*[NOW - 5] * 3)


@pytest.mark.parametrize("error", [YEAR, -HOUR])
def test_a_true_correction_is_believed_in_the_end(error):
    machine = Machine()
    assert machine.after(PROBATION - 1, error).now == machine.true
    new = machine.true + 1 + error
    assert machine.after(1) == Reading(new, new, max(new, machine.true))


def test_a_clock_that_keeps_jumping_is_never_believed():
    machine = Machine()
    for error in (YEAR, 2 * YEAR, YEAR):
        assert machine.after(PROBATION - 1, error).now == machine.true


def test_a_jump_is_not_believed_while_the_database_server_denies_it():
    machine = Machine(server=True)
    assert machine.after(10 * PROBATION, -HOUR).now == machine.true
    machine.clock.compare(machine.true - HOUR)
    assert machine.after(0).now == machine.true - HOUR


def test_a_server_on_this_machine_does_not_vouch_for_a_jump():
    machine = Machine(server=True)
    machine.error = YEAR
    machine.clock.compare(NOW + YEAR)
    assert machine.after(8).earliest == machine.true


@pytest.mark.parametrize("error", [YEAR, -YEAR])
@pytest.mark.parametrize("server", [False, True])
def test_a_start_during_a_jump_keeps_the_true_time_in_range_and_recovers_at_once(error, server):
    machine = Machine(error, LastSeen(NOW - 5), server)
    during = machine.after(8)
    assert during.earliest <= machine.true <= during.latest + 5
    assert during.doubt
    assert (during.now == machine.true) == server
    assert abs(machine.clock.last_seen().trusted - machine.true) <= 5
    assert machine.after(0, 0) == Reading(*[machine.true] * 3)


def test_a_servers_time_that_is_only_less_far_off_is_doubted_too():
    reading = Machine(YEAR, LastSeen(NOW - YEAR), server=True).after(0)
    assert (reading.now, reading.earliest) == (NOW, NOW - YEAR)


def test_a_start_after_a_weekend_puts_off_expiry_and_raises_no_alarm():
    machine = Machine(last=LastSeen(NOW - 48 * HOUR))
    assert machine.after(0) == Reading(NOW, NOW - 48 * HOUR, NOW)
    assert machine.after(PROBATION) == Reading(*[machine.true] * 3)


def test_short_runs_after_a_long_pause_serve_one_probation_between_them():
    last, doubts = LastSeen(NOW - 2 * LONGEST_PAUSE), []
    for started in (0, PROBATION // 2, PROBATION):
        clock = Machine(started, last).clock
        doubts.append(bool(clock.read().doubt))
        last = clock.last_seen()
    assert doubts == [True, True, False]
