from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from monitor.errors import UserError
from monitor.reports.calendar import Calendar, PeriodKind, parse_local_range, parse_zone
from monitor.times import format_time, parse_time

HOUR = 3600


def at(text):
    return parse_time(text, 0)


@pytest.mark.parametrize(
    ("zone", "day", "start", "hours"),
    [
        ("Europe/Berlin", "2026-03-29", "2026-03-28T23:00:00Z", 23),
        ("Europe/Berlin", "2026-10-25", "2026-10-24T22:00:00Z", 25),
        ("America/Sao_Paulo", "2018-11-04", "2018-11-04T03:00:00Z", 23),  # it had no midnight
        ("America/Havana", "2025-11-02", "2025-11-02T04:00:00Z", 25),  # it had two
        ("America/St_Johns", "2010-11-07", "2010-11-07T02:30:00Z", 25),  # back from 00:01 to 23:01
        ("America/Toronto", "1919-03-31", "1919-03-31T04:30:00Z", 23.5),  # from 23:30 to 00:30
        ("Australia/Lord_Howe", "2025-10-05", "2025-10-04T13:30:00Z", 23.5),
        ("Asia/Kathmandu", "2026-01-01", "2025-12-31T18:15:00Z", 24),
    ],
)
def test_a_day_holds_every_instant_from_its_first(zone, day, start, hours):
    calendar = Calendar(PeriodKind.DAY, ZoneInfo(zone))
    period = calendar.containing(at(start))
    assert (period.name, format_time(period.start)) == (day, start)
    assert period.end - period.start == hours * HOUR
    assert {calendar.containing(t) for t in range(period.start, period.end, 600)} == {period}
    assert calendar.before(period).end == period.start
    assert parse_local_range(day, None, 0, calendar.zone) == (period.start, None)


def test_a_day_that_a_zone_skipped_is_no_period():
    days = Calendar(PeriodKind.DAY, ZoneInfo("Pacific/Apia"))
    after = days.containing(at("2011-12-30T12:00:00Z"))
    assert [days.before(after).name, after.name] == ["2011-12-29", "2011-12-31"]


@pytest.mark.parametrize(
    ("kind", "day", "name", "first", "last"),
    [
        ("week", "2027-01-03", "2026-W53", "2026-12-28", "2027-01-03"),
        ("week", "2024-12-30", "2025-W01", "2024-12-30", "2025-01-05"),
        ("month", "2024-02-29", "2024-02", "2024-02-01", "2024-02-29"),
        ("quarter", "2026-12-31", "2026-Q4", "2026-10-01", "2026-12-31"),
    ],
)
def test_names_and_days(kind, day, name, first, last):
    period = Calendar(PeriodKind(kind)).containing(at(day))
    assert (period.name, str(period.first_day), str(period.last_day)) == (name, first, last)


@pytest.mark.parametrize(
    ("kind", "count"), [("day", 365), ("week", 53), ("month", 12), ("quarter", 4)]
)
def test_a_years_periods_join_at_local_midnights(kind, count):
    calendar = Calendar(PeriodKind(kind), ZoneInfo("America/New_York"))
    since, until = parse_local_range("2026-01-01", "2027-01-01", 0, calendar.zone)
    periods = list(dict.fromkeys(map(calendar.containing, range(since, until, 20 * HOUR))))
    assert len({period.name for period in periods}) == len(periods) == count
    assert all(earlier.end == later.start for earlier, later in pairwise(periods))
    assert {datetime.fromtimestamp(period.start, calendar.zone).hour for period in periods} == {0}
    assert calendar.last_whole(periods[2].end) == periods[2]
    assert calendar.last_whole(periods[2].end - 1) == periods[1]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("Europe/Berln", "Did you mean 'Europe/Berlin'"),
        ("new york", "Did you mean 'America/New_York'"),
        *((code, "Name one such as") for code in ("PST", "cest", "GMT+02", "+02:00", "", "../x")),
    ],
)
def test_an_unknown_zone_gets_advice_that_does_not_mislead(name, advice):
    with pytest.raises(UserError, match=advice):
        parse_zone(name)


def test_times_are_the_zones_unless_they_say_otherwise():
    zone = parse_zone("europe/berlin")
    found = parse_local_range("2026-07-01T12:00", "2026-07-01T12:00Z", 0, zone)
    assert found == (at("2026-07-01T10:00Z"), at("2026-07-01T12:00Z"))
    assert parse_local_range("1h", None, 10 * HOUR, zone) == (9 * HOUR, None)
    for text, fault in [("2026-10-25T02:30", r"02:30:00\+02:00 or"), ("0001-01-01", "years")]:
        with pytest.raises(UserError, match=fault):
            parse_local_range(text, None, 0, zone)
