import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.alerts.feeding import configured, fired, run_windows, timeline, window


def threshold(rates, every=1000, **keys):
    windows = [None if rate is None else window(rate) for rate in rates]
    return run_windows(configured("threshold", **keys), windows, every)


def test_a_threshold_fires_on_the_second_class_and_says_what_it_saw():
    start, end = threshold([0.1, 0.3, 0.3, 0.1, 0.1], above=0.2)
    assert (start.at, start.series, end.at) == (2, ("all", "spam"), 5)
    assert "above 20%" in start.message and "30.0% (95% interval 28.0% to 32.0%)" in start.message


def test_for_needs_an_unbroken_breach():
    rates = [0.3, 0.3, 0.1, 0.3, 0.3, 0.3]
    assert fired(threshold(rates, above=0.2, **{"for": "2s"})) == [6]


def test_by_interval_waits_for_the_whole_interval():
    assert fired(threshold([0.19, 0.19, 0.1], below=0.2, by="interval")) == [3]
    assert fired(threshold([0.19, 0.19, 0.1], below=0.2)) == [1]


def test_a_rate_that_hovers_at_the_level_does_not_flap():
    rates = np.random.default_rng(0).normal(0.2, 0.01, 100).tolist()
    assert len(threshold(rates, above=0.2)) == 1


def test_a_rate_just_inside_the_level_resolves_in_the_end():
    assert timeline(threshold([0.3] + [0.195] * 10, above=0.2)) == [(1, True), (8, False)]


def test_a_jump_across_the_band_is_a_new_alert():
    notices = threshold([0.5, 0.01], above=0.3, below=0.1)
    assert timeline(notices) == [(1, True), (2, False), (2, True)]
    assert "below 10%" in notices[2].message


def test_a_window_without_an_estimate_is_not_a_rate_of_zero():
    assert threshold([0.3, None, None, 0.3], below=0.1) == []
    assert timeline(threshold([0.3, None, None, None, 0.3], above=0.2)) == [(1, True)]


def test_a_segment_that_has_gone_stops_firing():
    assert timeline(threshold([0.3] + [None] * 30, above=0.2)) == [(1, True), (12, False)]


@given(
    spans=st.lists(st.tuples(st.sampled_from([None, 0.01, 0.15, 0.195, 0.3]), st.integers(1, 13))),
    every=st.integers(1, 9),
)
def test_restarts_change_nothing_and_notices_alternate(spans, every):
    rates = [rate for rate, length in spans for _ in range(length)]
    keys = {"above": 0.2, "below": 0.05, "for": "1s"}
    whole = threshold(rates, **keys)
    assert threshold(rates, every, **keys) == whole
    assert all(notice.firing == (index % 2 == 0) for index, notice in enumerate(whole))
