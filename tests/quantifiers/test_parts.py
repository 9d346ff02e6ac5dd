from dataclasses import replace

import numpy as np
import pytest

from monitor.errors import UserError
from monitor.quantifiers import parts
from monitor.quantifiers.sample import Basis, Estimate, Fit, Reading


def estimate(lower, point, upper):
    return Estimate(
        *(np.array(x) for x in ([1 - point, point], [1 - upper, lower], [1 - lower, upper]))
    )


def second_class(result):
    return result.lower[1], result.prevalence[1], result.upper[1]


def test_independent_errors_add_in_squares():
    whole = parts.combine_estimates([estimate(0.14, 0.2, 0.26), estimate(0.32, 0.4, 0.48)], [5, 5])
    assert second_class(whole) == pytest.approx((0.25, 0.3, 0.35))


def test_parts_that_each_allow_zero_allow_it_together():
    whole = parts.combine_estimates([estimate(0.0, 0.01, 0.03)] * 4, [1, 1, 1, 1])
    assert second_class(whole) == pytest.approx((0.0, 0.01, 0.02))


def test_unreferenced_events_widen_the_interval_by_their_share():
    whole = parts.combine_estimates([estimate(0.2, 0.2, 0.2)], [95], 5)
    assert second_class(whole) == pytest.approx((0.19, 0.2, 0.24))


@pytest.mark.parametrize(
    ("bases", "weakest"),
    [
        ([Basis.LABELS, Basis.LABELS], Basis.LABELS),
        ([Basis.LABELS, Basis.LABEL_SHIFT], Basis.LABEL_SHIFT),
        ([Basis.HEDGED, Basis.LABEL_SHIFT], Basis.HEDGED),
        ([None, None], None),
    ],
)
def test_the_whole_has_the_weakest_basis_and_each_note_once(bases, weakest):
    groups = [replace(estimate(0.1, 0.2, 0.3), basis=basis, note="Old.") for basis in bases]
    whole = parts.combine_estimates(groups, [99, 1])
    assert (whole.basis, whole.note) == (weakest, "Old.")


def test_too_many_unreferenced_events_leave_no_estimate():
    assert parts.why_no_estimate([90], 10) is None
    assert "100%" in parts.why_no_estimate([], 3)
    with pytest.raises(UserError, match=r"11\.0% of the events"):
        parts.combine_estimates([estimate(0.1, 0.2, 0.3)], [89], 11)


def test_readings_of_two_halves_are_the_reading_of_the_whole():
    def counted(rate, size):
        rates = np.array([1 - rate, rate])
        return Reading(rates, np.sqrt(rates * (1 - rates) / size), size)

    whole = parts.combine_readings([counted(0.1, 300), counted(0.5, 100)], [300, 100])
    assert whole.size == pytest.approx(400)
    assert whole.rate == pytest.approx(counted(0.2, 400).rate)
    assert whole.error == pytest.approx(counted(0.2, 400).error)


def test_one_failing_part_fails_the_window_by_its_share():
    whole = parts.combine_fits([Fit(1e-6, 0.4), Fit(0.5, 0.0), None], [25, 50, 25])
    assert (whole.pvalue, whole.misfit) == pytest.approx((2e-6, 0.1))
    assert parts.combine_fits([None, None], [1, 1]) is None
