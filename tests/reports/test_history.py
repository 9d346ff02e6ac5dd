import pytest

from tests.cli.running import rows_of


def test_filters_and_inclusive_times(eventful):
    rows = rows_of(
        eventful,
        "history --monitor mail --segment region=eu --quantifier cc --class spam "
        "--since 2026-01-01T02:00:00+01:00 --until 2026-01-01T01:10:00Z",
    )
    assert [row["window_end"][11:16] for row in rows] == ["01:00", "01:05", "01:10"]
    assert {(r["segment"], r["quantifier"], r["class"]) for r in rows} == {
        ("region=eu", "cc", "spam")
    }
    assert {row["final"] for row in rows_of(eventful, "history --final")} == {True}


@pytest.mark.parametrize("limit", [1, 12, 17, 100_000])
def test_a_limit_keeps_the_newest_rows(eventful, limit):
    ends = sorted(row["window_end"] for row in eventful.history())
    rows = rows_of(eventful, f"history --limit {limit}")
    assert sorted(row["window_end"] for row in rows) == ends[-limit:]
