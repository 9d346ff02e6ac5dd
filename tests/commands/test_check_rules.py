"""What `check` and `init` say of cycles, and of what the rules could see."""

import re
import time

import numpy as np
import polars as pl
import pytest

from monitor.commands import recent_events
from monitor.commands.init.proposal import Hints
from monitor.commands.init.writing import write_configuration
from testkit.project import START, draw_scores, make_events
from tests.commands.checking import findings

HOURLY = 'size = "2h", step = "1h", lateness = "0s"'
CHANGE = '[[monitor.alert]]\nkind = "change"\n'
THRESHOLD = '[[monitor.alert]]\nkind = "threshold"\nabove = 0.6\n'


def write_hours(project, hours, rate=lambda hour: 0.2, first=0, name="a.csv"):
    """200 events an hour."""
    rng, hour = np.random.default_rng(first), first + np.arange(200 * hours) / 200
    scores = draw_scores(rng.random(len(hour)) < rate(hour), rng)
    columns = {"ts": (START + 3600 * hour).astype(int), "score": scores}
    frame = pl.DataFrame(columns | {"region": rng.choice(["eu", "us"], len(hour))})
    frame.write_csv(project.folder / "events" / name)


def daily(hour):
    return 0.2 + 0.1 * np.sin(hour * np.pi / 12)


def weekends(hour):
    return np.where(hour // 24 % 7 < 2, 0.3, 0.2)


def moves(lines):
    return [float(move) for line in lines for move in re.findall(r"([\d.]+) points", line)]


@pytest.mark.parametrize(
    ("days", "rate", "expected"),
    [
        (1, daily, "too little to tell of a daily cycle.*too little to tell of a weekly"),
        (7, daily, "a daily cycle in the rate of 'spam'; too little to tell of a weekly"),
        (28, weekends, "no daily cycle stands out.*; a weekly cycle in"),
        (28, lambda hour: 0.2, "no daily cycle stands out.*; no weekly cycle stands"),
    ],
)
def test_check_and_init_report_cycles_or_that_they_cannot_tell(project, days, rate, expected):
    project.configure(HOURLY, tables=THRESHOLD)
    write_hours(project, 24 * days, rate)
    project.append([{"ts": START + 300 * 86_400, "score": 0.5}])  # A stray time hides nothing.
    assert re.search(expected, findings(project, "cycles")[0])
    (project.folder / "events" / "a.jsonl").unlink()
    files = project.folder / "reference.csv", [str(project.folder / "events" / "*")]
    _, remarks = write_configuration(
        project.folder / "new.toml", *files, None, Hints(), time.time()
    )
    assert re.search(expected, remarks[-1])


def test_a_rule_allows_for_the_cycle_unless_it_is_told_not_to(project):
    project.configure(HOURLY, tables=f'{CHANGE}{CHANGE}name = "plain"\nseason = "none"')
    write_hours(project, 24 * 10, daily)
    auto, plain = findings(project, "alert")
    assert "allowing for a daily cycle" in auto
    assert "cycle" not in plain
    [warning] = findings(project, "cycles", "warning")
    assert warning.startswith('plain has season = "none"')


def test_of_a_large_input_only_the_newest_files_are_read(project, monkeypatch):
    monkeypatch.setattr(recent_events, "MAX_SCORES", 2 * 2 * 4800)
    project.configure(HOURLY, tables=THRESHOLD)
    for day in range(6):
        write_hours(project, 24, daily, 24 * day, f"{day}.csv")
    [line] = findings(project, "cycles")
    assert "9,600 events that were read, from 2026-01-05T00" in line
    assert "too little to tell of a daily" in line


def test_the_smallest_moves_before_any_database_are_those_of_the_run(project):
    project.configure(HOURLY, 'segments = ["region"]', tables=CHANGE + THRESHOLD)
    write_hours(project, 120)
    before = findings(project, "alert", "ok")
    assert not (project.folder / "prevalence.db").exists()
    project.run_once()
    after = findings(project, "alert", "ok")
    assert all("after the events read" in line for line in before)
    assert all(", now:" in line for line in after)
    assert len(moves(after)) == 4
    assert moves(before) == pytest.approx(moves(after), rel=0.05)

    project.configure(HOURLY, 'segments = ["region"]', tables=CHANGE + THRESHOLD.replace("6", "7"))
    changed = findings(project, "alert")
    assert changed[:2] == after[:2]
    assert moves(changed)[2] == pytest.approx(moves(after)[2] + 10, abs=0.5)


def test_a_rule_that_is_warming_up_says_what_it_will_see(project):
    project.configure(HOURLY, tables=CHANGE)
    write_hours(project, 12)
    [early] = findings(project, "alert", "ok")
    write_hours(project, 120)
    [later] = findings(project, "alert", "ok")
    assert "warming up" in early
    assert "watching" in later
    assert moves([early]) == pytest.approx(moves([later]), rel=0.4)


def test_too_few_events_blind_a_rule_or_tell_nothing(project):
    project.configure(HOURLY, tables=CHANGE + THRESHOLD)
    project.append([])
    assert all("until there are events" in line for line in findings(project, "alert"))
    project.append(make_events(5, 60))
    assert "too little to tell what move" in findings(project, "alert", "ok")[0]
    [blind] = findings(project, "alert", "warning")
    assert re.match("threshold.*blind.*no estimate", blind)
