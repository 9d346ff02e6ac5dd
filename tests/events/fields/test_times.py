import time
from datetime import UTC, date, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.events.batch import FrameChunk, TextChunk
from monitor.events.decoder import Decoder
from monitor.events.fields.iso_times import NO_TIME, parse_iso
from tests.events.decoding import (
    NOON_SECONDS,
    NOW,
    as_line,
    decode,
    decode_json,
    microseconds,
    only_reject,
    refused,
    schema,
)

AT_NOON = NOON_SECONDS * 10**6
SPELLINGS = """\
2026-03-01T12:00:00
2026-03-01t12:00:00z
2026-03-01 12:00:00,000
2026-03-01 13:00:00+01
2026-03-01 17:30:00.000000000+05:30
2026-03-01T04:00:00-0800
2026-03-01 12:00:00 UTC
2026-03-01 04:00:00.000 -0800
2026-03-01 13:00:00.0000000 +01:00
2026-03-01 13:00:00 +0100 CET
2026-03-01 07:00:00 EST
2026-03-01 12:00:00 Etc/UTC
2026-03-01 09:00:00 -0300 -03 m=+0.000012345
2026-03-01T13:00+01:00[Europe/Paris]
2026-03-01 17:30:00 GMT+530
2026-03-01 12:00
2026-03-01-12.00.00.000000
 2026/3/1 12:00:00
20260301T120000Z
20260301120000
01/Mar/2026:13:00:00 +0100
01-MAR-2026 12.00.00.000000 PM
Sun, 01 Mar 2026 12:00:00 GMT
Sun Mar  1 12:00:00 2026
Sun Mar 01 12:00:00 +0000 2026
Sun Mar 01 2026 13:00:00 GMT+0100 (Central European Standard Time)
Mar 1, 2026 @ 12:00:00.000
March 1, 2026, 12:00 PM
1.7723664E9""".splitlines()


def read(*times, **settings):
    return decode_json(*({"ts": value} for value in times), **settings)


def test_the_spellings_of_databases_warehouses_and_loggers():
    batch = read(*SPELLINGS)
    assert batch.rejects.examples == []
    assert batch.times.tolist() == [AT_NOON] * len(SPELLINGS)


@given(
    st.lists(
        st.tuples(
            st.datetimes(datetime(1970, 1, 3), datetime(9998, 1, 1)),  # noqa: DTZ001
            st.integers(-14 * 60, 14 * 60),
            st.sampled_from(["minutes", "seconds", "milliseconds", "microseconds"]),
        ),
        max_size=40,
    )
)
def test_the_arithmetic_agrees_with_the_standard_library(cases):
    texts = [
        instant.replace(tzinfo=timezone(timedelta(minutes=offset))).isoformat(timespec=precision)
        for instant, offset, precision in cases
    ]
    chunk = TextChunk("e", 1, b"\n".join(as_line({"ts": text}) for text in texts))
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    expected = [
        (datetime.fromisoformat(text) - epoch) // timedelta(microseconds=1) for text in texts
    ]
    assert Decoder(schema()).decode(chunk, 3e11).times.tolist() == expected


def test_epoch_seconds_milliseconds_microseconds_and_nanoseconds_as_numbers_or_text():
    numbers = [NOON_SECONDS + 0.25, *((NOON_SECONDS * 1000 + 250) * 1000**n for n in range(3))]
    assert read(*numbers, *map(str, numbers)).times.tolist() == [AT_NOON + 250_000] * 8


def test_day_and_month_are_never_guessed():
    times = ["01/09/2018 08:30", "13/09/2018 08:30"]
    batch = read(*times)
    assert batch.rejects.counts == {"bad_time": 2}
    assert 'time_format = "%d/%m/%Y %H:%M"' in batch.rejects.examples[0].detail
    assert read(*times, time_format="%d/%m/%Y %H:%M").times.tolist() == [
        microseconds("2018-09-01T08:30Z"),
        microseconds("2018-09-13T08:30Z"),
    ]


@pytest.mark.parametrize(
    ("value", "pattern", "fraction"),
    [
        ("3/1/26 12:00:00 PM", "%m/%d/%y %I:%M:%S %p", 0),
        ("01.03.2026 13:00:00.5+01:00", "%d.%m.%Y %H:%M:%S.%f%z", 500_000),
        ("01.03.2026 12:00:00,25", "%d.%m.%Y %H:%M:%S,%f", 250_000),
        ("2026-01-03 12:00:00", "%Y-%d-%m %H:%M:%S", 0),
        (NOON_SECONDS, "%d.%m.%Y", 0),
    ],
)
def test_time_format_means_what_it_means_in_python(value, pattern, fraction):
    assert read(value, time_format=pattern).times.tolist() == [AT_NOON + fraction]


def test_a_time_without_a_zone_is_the_same_under_any_tz(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        batch = read("2026-03-01 12:00:00", "Mar 1 2026 12:00")
    time.tzset()
    assert batch.times.tolist() == [AT_NOON] * 2


def test_daylight_saving_changes_nothing():
    times = ["2026-03-29 02:30:00", "2026-10-25 02:30:00"]
    assert read(*times).times.tolist() == [microseconds(f"{text}Z") for text in times]


def test_timezone_applies_only_to_times_without_a_zone():
    times = ["2026-03-01 13:00:00", "2026-03-01T12:00:00Z", NOON_SECONDS, "2026-07-01 14:00"]
    expected = [AT_NOON] * 3 + [microseconds("2026-07-01T12:00Z")]
    assert read(*times, timezone="Europe/Berlin").times.tolist() == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [("2026-03-29 02:30:00", "2026-03-29T01:30Z"), ("2026-10-25 02:30:00", "2026-10-25T00:30Z")],
)
def test_a_local_time_that_a_clock_change_skips_or_repeats_is_not_lost(value, expected, caplog):
    batch = read(value, "2026-03-01 13:00:00", timezone="Europe/Berlin")
    assert batch.times.tolist() == [microseconds(expected), AT_NOON]
    assert "clock change" in caplog.text


def test_seconds_from_zero_are_read_with_the_setting_that_the_reject_names():
    assert 'time_format = "%s"' in only_reject(read(0)).detail
    times = (0, "1.5", NOON_SECONDS, NOON_SECONDS * 1000)
    batch = read(*times, time_format="%s", timezone="Asia/Tokyo")
    assert batch.times.tolist() == [0, 1_500_000, AT_NOON, AT_NOON]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2026-02-29T12:00:00Z", "not a valid time"),
        ("2026-03-01T25:00:00Z", "not a valid time"),
        ("2026-03-01 12:00:00 IST", "not a valid time"),
        ("2026-03-01 13:00 PM", "not a valid time"),
        ("0001-01-01T00:00:00Z", "1970"),
        ("9999-12-31T23:59:60Z", "not a valid time"),
        (46082.5, "serial"),
        (0, "too small"),
        ("1.77237E+12", "rounded"),
        (True, "not a valid time"),
        (10**30, "not a valid time"),
    ],
)
def test_what_is_no_time_is_refused_with_its_cause(value, cause):
    reject = only_reject(read(value))
    assert (reject.reason, cause in reject.detail) == ("bad_time", True)


def test_one_event_from_the_year_2099():
    batch = read(NOW + 86_400, NOW + 86_401, "2099-01-01")
    assert (len(batch), refused(batch)) == (1, [("e:2", "future"), ("e:3", "future")])


def test_an_event_whose_panes_are_pruned_is_too_late():
    chunk = TextChunk("e", 1, as_line({"ts": NOON_SECONDS - 0.001}) + b"\n" + as_line({}))
    batch = Decoder(schema()).decode(chunk, NOW, earliest=NOON_SECONDS)
    assert (len(batch), refused(batch)) == (1, [("e:1", "too_late")])


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([AT_NOON * 1000]).cast(pl.Datetime("ns", "Asia/Tokyo")),
        pl.Series([AT_NOON // 1000 + 3_600_000]).cast(pl.Datetime("ms")),
        pl.Series([float(NOON_SECONDS)]),
        pl.Series([NOON_SECONDS], dtype=pl.UInt32),
        pl.Series([b"2026-03-01T12:00:00Z"]),
    ],
)
def test_typed_times(column):
    frame = pl.DataFrame({"ts": column.extend_constant(None, 1), "score": 0.5})
    batch = decode(FrameChunk("p", frame, [1, 2]), timezone="Europe/Berlin")
    assert (batch.times.tolist(), refused(batch)) == ([AT_NOON], [("p:2", "missing_time")])


def test_a_typed_time_far_out_of_range_does_not_wrap_around():
    for column in (
        pl.Series([2**62, -(2**62)]).cast(pl.Datetime("ms")),
        pl.Series([date.max.toordinal() * 500, -(2**31) + 1], dtype=pl.Int32).cast(pl.Date),
    ):
        batch = decode(FrameChunk("p", pl.DataFrame({"ts": column, "score": 0.5}), [1, 2]))
        assert (len(batch), batch.rejects.counts.total()) == (0, 2)


@pytest.mark.parametrize("run", [1, 50])
def test_times_in_runs_of_one_minute_are_each_read_for_themselves(run):
    minutes = ["2026-02-28T23:59", "2026-02-29T00:00", "2026-03-01 00:00", "2027-03-01 00:00"]
    written = [f"{minute}:{second:02}Z" for minute in minutes for second in range(run)]
    written[-1] = "2027-03-01 00:00:61Z"
    expected = [
        NO_TIME if "02-29" in each or ":61" in each else microseconds(each) for each in written
    ]
    assert parse_iso(pl.Series(written))[0].tolist() == expected
