"""What real traffic does must not blind the `change` rule, nor keep it firing. Panes are hourly."""

import json
from dataclasses import replace

import numpy as np
import pytest

from monitor.alerts.cycles import DAY, HOUR, WEEK
from monitor.alerts.inputs import FinalSpan
from tests.alerts.feeding import CONTEXT, ERROR, build, changes, configured, draw, levels, timeline

STRICT = {"false_alarm_every": "10000h", "min_change": 0}


def watch(rates, events=1000, step=HOUR, restart_every=None, **keys):
    """The panes at which it fires, and its sensitivity at the end."""
    config, context = configured("change", **keys), replace(CONTEXT, size=step, step=step)
    panes, stored, alarms = draw(np.asarray(rates), events), {}, []
    for first in range(0, len(panes), restart_every or len(panes)):
        rule, part = build(config, stored, context), panes[first:][:restart_every]
        by_end = {(first + n + 1) * step: {"all": pane} for n, pane in enumerate(part)}
        notices = rule.advance(FinalSpan(max(by_end), by_end, {}))
        alarms += [notice.at // step - 1 for notice in notices if notice.firing]
        stored |= changes(rule)
    return alarms, rule.sensitivities({})[0]


def daily(hours):
    return 1 + 0.3 * np.sin(hours * np.pi / 12)


def weekends(hours):
    return 1 + 0.4 * (hours % 168 >= 120)


@pytest.mark.parametrize(
    "trouble",
    [
        pytest.param(levels((0.3, 1)), id="first pane"),
        pytest.param(levels((0.03, 20), (0.3, 1)), id="spike"),
        pytest.param(levels((0.03, 10), (0.1, 12)), id="campaign"),
        pytest.param(levels((0.1, 12)), id="step"),
        pytest.param(0.03 + 0.4 * np.exp(-np.arange(50) / 8), id="fading campaign"),
        pytest.param(np.r_[[0.03] * 100, 0.03 + 0.4 * np.exp(-np.arange(60) / 9)], id="later"),
    ],
)
def test_an_upheaval_does_not_become_the_noise(trouble):
    calm = np.r_[trouble, np.full(400 - len(trouble), 0.03)]
    assert watch(calm, 3000)[1].smallest_move < 0.006
    assert {400, 401, 402} & set(watch(np.r_[calm, [0.06] * 3], 3000)[0])


def test_it_sees_the_last_of_many_small_steps_as_soon_as_the_first():
    rates = np.repeat(0.1 + 2 * ERROR * (np.arange(16) % 2), 200)
    alarms = np.array(watch(rates, **STRICT)[0])
    assert np.mean([alarms[alarms >= at][0] - at + 1 for at in range(200, 3200, 200)]) <= 7.5


def test_it_keeps_seeing_small_campaigns():
    hours = np.arange(2700)
    alarms, _ = watch(0.1 + 2 * ERROR * ((hours % 300 < 30) & (hours >= 300)))
    assert len({at // 300 for at in alarms if at % 300 < 30}) == 8


def test_usual_bursts_stop_firing_but_a_larger_one_and_a_lasting_move_do_not():
    rates = np.where(np.arange(1500) % 29 == 28, 0.18, 0.1)
    rates[1200], rates[1400:] = 0.6, 0.18
    *early, larger, lasting = watch(rates)[0]
    assert len(early) <= 3 and larger == 1200 and 1400 <= lasting <= 1404


@pytest.mark.parametrize("step", [HOUR, 600])
def test_a_step_in_a_daily_cycle_is_seen_at_once_and_only_once(step):
    hours = np.arange(0, 14 * DAY, step) / HOUR
    alarms, view = watch(0.1 * daily(hours) * (1 + (hours >= 234) / 2), step=step)
    (alarm,) = (hours[at] for at in alarms if hours[at] > 96)
    assert 234 <= alarm < 240 and view.season == DAY


def test_season_none_looks_for_no_cycle():
    rates = 0.1 * daily(np.arange(300))
    without, found = (watch(rates, season=season)[1] for season in ("none", "auto"))
    assert without.season is None and without.smallest_move > 2 * found.smallest_move


def test_weekends_stop_firing_once_they_are_known_and_a_restart_forgets_nothing():
    hours = np.arange(10 * 168)
    rates = 0.1 * weekends(hours) * daily(hours) + 0.05 * (hours >= 1500)
    alarms, view = watch(rates)
    assert [at // 5 for at in alarms if at > 3 * 168] == [300] and view.season == WEEK
    assert watch(rates, restart_every=101) == (alarms, view)


def test_a_cycle_that_stops_fires_for_a_few_days_only():
    hours = np.arange(1500)
    alarms, view = watch(0.1 * np.where(hours < 600, daily(hours), 1), 5000)
    assert 1 <= len(alarms) <= 7 and view.season is None


def test_with_long_steps_it_is_awake_after_eight_and_a_swing_is_no_noise():
    swings = [0.3, 0.2, 0.35, 0.25, 0.3, 0.15, 0.35, 0.3, 0.25, 0.5, 0.55]
    assert watch(swings, step=60 * DAY)[0] in ([9], [10])


def test_it_says_when_it_is_warming_up():
    young, warm = (watch(np.full(panes, 0.1))[1] for panes in (39, 40))
    assert young.warming_up and young.blind and young.smallest_move is None
    assert not (warm.warming_up or warm.blind) and warm.smallest_move > 0


@pytest.mark.parametrize("readable", [0, 60])
def test_it_says_at_once_when_its_panes_give_no_reading(readable):
    panes = draw(np.full(readable + 1, 0.1))
    panes[-1].reading = None
    rule = build(configured("change"))
    rule.advance(FinalSpan(len(panes), {n + 1: {"all": p} for n, p in enumerate(panes)}, {}))
    (seen,) = rule.sensitivities({})
    assert "reference_by" in seen.blind and not seen.warming_up


def test_its_smallest_move_is_about_what_it_sees_and_follows_the_traffic():
    calm = np.full(600, 0.1)
    smallest = watch(calm, **STRICT)[1].smallest_move
    assert watch(np.r_[calm, [0.1 + 1.5 * smallest] * 20], **STRICT)[0]
    assert not watch(np.r_[calm, [0.1 + smallest / 2] * 20], **STRICT)[0]
    quiet = watch(calm, np.repeat([1000, 40], [550, 50]), **STRICT)[1]
    assert quiet.smallest_move == pytest.approx(5 * smallest, rel=0.3)


def test_an_upgrade_with_no_panes_left_keeps_the_level_and_the_alert():
    level = {"rate": 0.1, "unit": 0.09, "inverse_size": 1e-5, "inverse_count": 0.01}
    run = {"start": 99, "readings": 1, "weight": 1e4, "expected_sum": 1e3, "rate_sum": 3e3}
    move = {"run": run, "fired_at": 100, "up": True, "large": True}
    rate = {"level": level, "compared": 99, "compared_since": 1, "move": move}
    released = [("all", 0, json.dumps({"rates": {"1": rate}, "heard_at": 100}))]
    rule = build(configured("change"))
    assert rule.take_over(released, {("all", "spam")}) == {("all", "spam")}
    panes = {101 + n: {"all": pane} for n, pane in enumerate(draw(levels((0.1, 9), (0.2, 1))))}
    assert timeline(rule.advance(FinalSpan(110, panes, {}))) == [(103, False), (110, True)]
