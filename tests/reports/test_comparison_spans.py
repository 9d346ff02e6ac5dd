import pytest

from monitor.errors import UserError
from monitor.reports.comparison.spans import WantedSpans
from monitor.times import parse_time


def resolve(
    own=(None, None),
    against=(None, None),
    period=None,
    zone=None,
    end="2026-04-08T12:00",
    now="2026-04-08T12:00",
):
    wanted = WantedSpans.parse(own, against, period, zone, parse_time(now, 0))
    return wanted.resolve((parse_time("2026-01-01", 0), parse_time(end, 0)), of_segments=False)


def titles(**options):
    own, other, remarks = resolve(**options)
    return own.title, other.title, " ".join(remarks)


def test_the_last_whole_period_is_the_clocks_while_events_flow():
    assert titles() == ("week 14 of 2026", "week 13 of 2026", "")
    assert titles(period="month") == ("March 2026", "February 2026", "")
    assert titles(end="2027-01-01")[0] == "week 14 of 2026"  # a stray event


def test_it_is_that_of_the_events_once_they_have_stopped_and_says_so():
    own, _, remark = titles(now="2026-09-01")
    assert own == "week 14 of 2026"
    assert "their last whole week. By the clock it would be week 35 of 2026" in remark
    assert titles(now="2026-09-01", end="2026-04-12T23:00")[0] == "week 15 of 2026"
    assert "No quarter with events has ended" in titles(period="quarter", end="2026-02-01")[2]


def test_times_choose_periods():
    chosen = titles(own=("2026-03-10", None), against=(None, "2025-04-01"), period="month")
    assert chosen == ("March 2026", "March 2025", "")


def test_the_span_before_has_as_many_days_across_a_change_of_clocks():
    own, other, _ = resolve(("2026-03-23", "2026-03-30"), zone="Europe/Berlin")
    assert str(own) == "2026-03-22T23:00:00Z to 2026-03-29T22:00:00Z"
    assert str(other) == "2026-03-15T23:00:00Z to 2026-03-22T23:00:00Z"


def test_open_ends_come_from_the_events_and_from_the_other_span():
    own, other, remarks = resolve(("2026-04-08", None), ("2026-02-01", None), now="2026-09-01")
    assert str(own) == "2026-04-08T00:00:00Z to 2026-04-08T12:00:00Z"
    assert str(other) == "2026-02-01T00:00:00Z to 2026-02-01T12:00:00Z"
    assert remarks == ["The span ends where the events do, at 2026-04-08T12:00:00Z."]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"own": (None, "2026-03-01")}, "give since"),
        ({"own": ("2026-03-01", "2026-03-01")}, "earlier than until"),
        ({"against": ("1d", "2d")}, "the other side's since"),
        ({"own": ("2d", "1d"), "period": "week"}, "only one of them"),
        ({"own": ("1900-01-01", "8999-01-01")}, "too long"),
        ({"period": "year"}, "no period 'year'"),
    ],
)
def test_what_names_no_spans_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        resolve(**options)
