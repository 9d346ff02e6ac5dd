import doctest
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import rates

quick = settings(max_examples=100, derandomize=True, deadline=None)
rare = st.floats(-7, -0.31).map(lambda exponent: 10**exponent)
any_rate = rare | rare.map(lambda rate: 1 - rate)


def number(text):
    return float(text.removesuffix("%"))


def test_the_examples_are_true():
    result = doctest.testmod(rates)
    assert result.attempted and not result.failed


@pytest.mark.parametrize(
    ("rate", "text"),
    [
        (0.0009996, "0.10%"),
        (0.009996, "1.0%"),
        (1, "100%"),
        (-0.2, "0%"),
        (1e-17, "0%"),
        (1e-10, "<0.000001%"),
        (1 - 1e-10, ">99.999999%"),
        (None, "-"),
        (math.nan, "-"),
    ],
)
def test_rates_at_the_edges(rate, text):
    assert rates.percent(rate) == text


@quick
@given(any_rate)
def test_a_rate_keeps_two_digits_of_its_distance_from_none_and_all(rate):
    assert abs(number(rates.percent(rate)) / 100 - rate) <= 0.051 * min(rate, 1 - rate)


@quick
@given(any_rate, rare)
def test_an_intervals_ends_never_read_alike(rate, margin):
    texts = rates.percents(rate, max(rate - margin, 0), min(rate + margin, 1))
    middle, lower, upper = (number(text.lstrip("<>")) for text in texts)
    assert lower <= middle <= upper and lower < upper


@quick
@given(rare, st.floats(0.01, 0.9), st.sampled_from([-1, 1]))
def test_a_difference_that_excludes_zero_reads_so(size, margin, sign):
    values = sign * size, sign * size - size * margin, sign * size + size * margin
    assert all(sign * float(text) > 0 for text in rates.signed_points(*values))


@quick
@given(any_rate, any_rate)
def test_a_move_adds_up_and_neither_level_reads_as_none_or_all(before, after):
    first, second, points = map(number, rates.move(before, after))
    assert abs(second - first) == pytest.approx(points, abs=1e-9)
    assert 0 < first < 100 and 0 < second < 100
