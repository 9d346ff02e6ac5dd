"""Which events move the front."""

from collections import Counter

import pytest

from monitor.windows.front import Arrival, PaneCount, advance_front

STEP, HOUR, DAY = 300, 3600, 86_400


class Stream:
    """Commits events, and keeps what the database would."""

    def __init__(self, step=STEP):
        self.step, self.front, self.newest = step, None, 0
        self.events, self.revisions, self.revision = Counter(), {}, 0

    def commit(self, times, now):
        self.revision += 1
        newest = {time - time % self.step: time for time in sorted(times)}
        self.events.update(time - time % self.step for time in times)
        self.revisions |= dict.fromkeys(newest, self.revision)
        self.newest = max([self.newest, *times])
        starts = sorted(start for start in self.events if start <= now)
        panes = [PaneCount(s, self.events[s], self.revisions[s]) for s in starts]
        arrival = Arrival(newest, now, now)
        self.front = advance_front(self.front, panes, self.newest, arrival, self.step)
        return self.front and self.front.time


def busy(lag, step=STEP):
    """An event a second for an hour."""
    stream = Stream(step)
    assert stream.commit(range(HOUR), HOUR + lag) == HOUR - 1
    return stream


@pytest.mark.parametrize("lag", [0, 2 * HOUR, 300 * DAY])
@pytest.mark.parametrize("ahead", [200, HOUR, DAY])
@pytest.mark.parametrize("strays", [1, 5, 25])
def test_strays_ahead_leave_the_front_with_the_bulk(lag, ahead, strays):
    stream = busy(lag)
    assert stream.commit([HOUR + ahead] * strays, HOUR + lag) <= HOUR
    for now in range(HOUR + 60, 2 * HOUR + 1, 60):
        # Once the bulk is in a stray's own pane, it may count.
        assert now - 1 <= stream.commit(range(now - 60, now), now + lag) < now + STEP
    assert stream.front.time // STEP <= 2 * HOUR // STEP


def test_a_producer_whose_clock_stays_two_hours_fast_never_leads():
    stream = busy(3 * HOUR)
    for now in range(HOUR + 100, 4 * HOUR, 100):
        fast = range(now - 100 + 2 * HOUR, now + 2 * HOUR, 10)
        assert stream.commit([*range(now - 100, now), *fast], now + 3 * HOUR) < now + STEP


def test_a_stray_is_not_believed_by_waiting_for_the_next_daily_batch():
    stream = busy(DAY)
    stream.commit([12 * HOUR], HOUR + DAY)
    assert stream.commit([], 2 * DAY) == HOUR - 1


def test_a_stray_that_comes_first_of_all_sets_no_front():
    stream = Stream()
    assert stream.commit([DAY], 2 * DAY) is None
    assert stream.commit(range(600), 2 * DAY) == 599


@pytest.mark.parametrize("lag", [0, 2 * HOUR])
def test_each_event_of_a_quiet_night_moves_the_front_as_it_arrives(lag):
    stream = busy(lag)
    for time in range(2 * HOUR, 10 * HOUR, HOUR):
        assert stream.commit([time], time + lag) == time


def test_a_backfill_that_ends_in_a_quiet_night_reaches_its_end():
    night = range(2 * HOUR, 10 * HOUR, HOUR)
    assert Stream().commit([*range(HOUR), *night], 300 * DAY) == night[-1]


@pytest.mark.parametrize("step", [STEP, DAY])
def test_one_event_a_day_is_the_bulk(step):
    stream = Stream(step)
    stream.commit([5], 300 * DAY)
    for time in (DAY + 70, 2 * DAY, 5 * DAY):
        assert stream.commit([time], 300 * DAY) == time
    assert stream.commit([200 * DAY], 300 * DAY) == 5 * DAY


def test_a_backfill_that_ends_with_a_tenth_of_its_traffic_reaches_its_end():
    stream = Stream(HOUR)
    assert stream.commit([*range(HOUR), *range(HOUR, 3 * HOUR, 10)], 300 * DAY) == 3 * HOUR - 10


@pytest.mark.parametrize(("spacing", "believed_at"), [(STEP, 32), (6 * HOUR, 6)])
def test_a_stream_that_comes_back_far_thinner_is_not_doubted_for_ever(spacing, believed_at):
    stream, times = busy(30 * DAY), range(30 * DAY, 40 * DAY, spacing)[:believed_at]
    fronts = [stream.commit([time], time) for time in times]
    assert fronts[-2:] == [HOUR - 1, times[-1]]


def test_a_real_gap_is_crossed_within_half_a_pane():
    stream = busy(300 * DAY)
    assert stream.commit(range(DAY, DAY + 20), 300 * DAY) == HOUR - 1
    assert stream.commit(range(DAY + 20, DAY + 150), 300 * DAY) == DAY + 149


def test_the_bulk_ahead_of_the_clock_is_reached_as_the_clock_comes_to_it():
    stream = busy(0)
    assert stream.commit(range(HOUR, 2 * HOUR), HOUR + 400) == HOUR + 400
    assert stream.commit([], HOUR + 1000) == HOUR + 1000
    assert stream.commit([], DAY) == 2 * HOUR - 1
