"""Whatever the readings and the windows are, a message of `change` agrees with itself."""

import re
from dataclasses import replace

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from monitor.alerts.inputs import FinalSpan, FinalWindow
from monitor.alerts.rules.change.messages import levels
from monitor.quantifiers.sample import Basis, Reading
from tests.alerts.feeding import CONTEXT, ReadPane, build, configured

NUMBER = r"(\d+\.\d+)"
MOVE = re.compile(rf"(rose|fell) from {NUMBER}% to {NUMBER}% \(by {NUMBER}(?: ± {NUMBER})? points")
WINDOW = re.compile(rf"window(, which began before the move,)? reads .*? {NUMBER}% to {NUMBER}%")
LEVEL = re.compile(rf"about {NUMBER}%")
ROUNDING = 0.11


def check(notice):
    move, window, level = (each.search(notice.message) for each in (MOVE, WINDOW, LEVEL))
    lower, upper = map(float, window.groups()[1:]) if window else (0, 100)
    if move:
        before, after, points = map(float, move.groups()[1:4])
        side = 1 if move[1] == "rose" else -1
        assert points > 0 and abs(side * (after - before) - points) < 1e-9
        assert float(move[5] or 0) <= points + ROUNDING
        assert upper + ROUNDING >= before if side > 0 else lower - ROUNDING <= before
        if window and not window[1]:  # It lies within the move, so it must show half of it.
            reach = upper if side > 0 else lower
            assert side * (reach - before) + ROUNDING >= points / 2
    if level:
        assert lower - ROUNDING <= float(level[1]) <= upper + ROUNDING
    if notice.details.get("cause") == "scores":
        assert not re.search("rose|fell|sound", notice.message)
    assert not re.search(r"nan|inf\b|-\d+\.\d", notice.message)


@settings(max_examples=60)
@given(
    spans=st.lists(st.tuples(st.floats(-0.4, 1.4), st.integers(1, 25)), min_size=1, max_size=5),
    start=st.floats(-0.1, 1.1),
    error=st.sampled_from([1e-5, 0.003, 0.03]),
    size=st.sampled_from([1, 12]),
    basis=st.sampled_from([*Basis, None]),
    gain=st.sampled_from([1.0, 0.3, 0.0, -1.0]),
)
@example(spans=[(0.5, 6), (0.024, 9)], start=0.024, error=0.003, size=12, basis=None, gain=1.0)
@example(spans=[(-0.024, 3)], start=0.467, error=0.003, size=1, basis=None, gain=1.0)
def test_no_message_contradicts_itself(spans, start, error, size, basis, gain):
    """`gain` is how much of the readings' moves the windows show."""
    rates = np.concatenate([np.full(12, start), *(np.full(panes, rate) for rate, panes in spans)])
    panes, windows = {}, {}
    for end, rate in enumerate(rates.tolist(), 1):
        reading = Reading(np.array([1 - rate, rate]), np.full(2, error), 0.2 / error**2)
        mean = start + gain * (rates[max(end - size, 0) : end].mean() - start)
        estimate = tuple(np.clip(mean + np.array([0, -2, 2]) * error, 0, 1).tolist())
        panes[end] = {"all": ReadPane(1000, reading)}
        windows[end] = {"all": FinalWindow(0.5, 0.0, {1: estimate}, basis)}
    config = configured("change", warm_up="10s", settle="10s", min_change=0)
    rule = build(config, context=replace(CONTEXT, size=size))
    notices = rule.advance(FinalSpan(len(rates), panes, windows))
    assert all(notice.firing == (index % 2 == 0) for index, notice in enumerate(notices))
    for notice in notices:
        check(notice)


@given(st.floats(-1, 2), st.floats(-1, 2))
def test_levels_add_up_or_are_left_out(before, after):
    if figures := levels(before, after):
        first, second, points = (float(figure.rstrip("%")) for figure in figures)
        assert abs(abs(second - first) - points) < 1e-9 < points
        assert (second > first) == (after > before)
    else:
        assert abs(after - before) < 1e-5 or not (0 <= before <= 1 and 0 <= after <= 1)
