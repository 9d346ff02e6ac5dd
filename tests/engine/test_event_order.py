"""At rest, history depends on the set of events: not on their order, runs or times of arrival."""

import random

import pytest

from testkit.project import START, Project
from tests.engine.test_clock_faults import DAY, HOUR, SPAM, at

COUNTING = '[[monitor.quantifier]]\nmethod = "pcc"'


def events_at(times):
    return [
        {"ts": START + time, "score": time % 97 / 97, "region": ("eu", "us")[time // 450 % 2]}
        for time in times
    ]


def bursts(rng):
    """A busy start, then clumps of any size after gaps of any length, and a few lone events."""
    times = list(range(0, 600, 2))
    for size in (*rng.choices((1, 5, 40), k=3), 2, 1):
        first = times[-1] + rng.choice((200, HOUR, 5 * HOUR))
        times += sorted(first + rng.randrange(400) for _ in range(size))
    return times


def without_final(project):
    return [{**row, "final": None} for row in project.history()]


@pytest.mark.parametrize(("seed", "tables"), [(0, COUNTING), (1, ""), (2, COUNTING)], ids="012")
def test_history_does_not_depend_on_how_the_events_came(tmp_path, seed, tables):
    rng = random.Random(seed)
    times = bursts(rng)
    in_order = seed == 0  # And each run on time, so that the front goes further.
    arriving = times if in_order else rng.sample(times, len(times))
    cuts = [300, *sorted(rng.sample(range(301, len(times)), 2)), len(times)]
    whole, pieces = (
        Project(tmp_path / name, keys='segments = ["region"]', tables=tables) for name in "ab"
    )
    whole.append(events_at(times))
    whole.run_once(at(2 * DAY))
    # The clock passes some of the shuffled events only after they were read.
    clocks = (
        [times[cut - 1] for cut in cuts]
        if in_order
        else [times[-1] - n * HOUR for n in (4, 3, 2, 1)]
    )
    for first, stop, now in zip([0, *cuts], cuts, clocks, strict=False):
        pieces.append(events_at(arriving[first:stop]))
        pieces.run_once(at(now))
    pieces.run_once(at(2 * DAY))
    assert without_final(pieces) == without_final(whole)
    # Each event is in two windows, but for those of the newest pane.
    newest = sum(time // 300 == times[-1] // 300 for time in times)
    assert sum(row["events"] for row in whole.history(SPAM)) == 2 * len(times) - newest


def test_events_after_a_gap_have_rows_and_a_run_says_what_waits(project, caplog):
    project.configure(tables=COUNTING)
    project.append(events_at([*range(600), HOUR, HOUR + 1, 5 * HOUR]))
    project.run_once(at(2 * HOUR))
    rows = [(row["events"], row["final"]) for row in project.history(SPAM)]
    assert rows == [(300, True), (600, False), (300, False), (2, False)]
    assert "events dated ahead of the clock: 1, up to 2026-01-01T05:00:00Z" in caplog.text
    assert "events well after the rest: 2." in caplog.text


def test_a_run_says_when_most_events_are_behind_the_watermark(project, caplog):
    project.configure(tables=COUNTING)
    for times in (range(HOUR, HOUR + 600), range(40)):
        assert "after their windows were final" not in caplog.text
        project.append(events_at(times))
        project.run_once()
    assert "40 events came after their windows were final" in caplog.text
