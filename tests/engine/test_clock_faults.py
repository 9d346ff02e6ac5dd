"""Strays and wrong clocks, through whole runs."""

import threading
from contextlib import closing

import pytest

from monitor.clock import PROBATION, GuardedClock
from monitor.config.loading import load_config
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.engine.timekeeping import start_clock
from monitor.store.database import open_for_writing
from testkit.project import FILE_SOURCE, START, Project, make_events

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
SPAM = "segment = 'all' AND class = 'spam'"
PLAIN = "[[monitor.quantifier]]\nadapt = false\n"
OVER_40 = '[[monitor.alert]]\nkind = "threshold"\nclass = "spam"\nabove = 0.4\n'
KEEPING = """retention = { panes = "1d", estimates = "1d" }
fields = { id = "id" }
labels = { join_for = "1d" }"""
DEDUPLICATED = f'{FILE_SOURCE}\ndeduplicate_for = "1d"'


def at(seconds):
    return lambda: START + seconds


def stray(seconds):
    return {"ts": START + seconds, "score": 0.5, "region": "eu"}


def watermark(project):
    return project.query("SELECT watermark FROM monitors")[0]["watermark"] - START


def rows(project, *tables):
    return {t: project.query(f"SELECT COUNT(*) AS n FROM {t}")[0]["n"] for t in tables}


def test_one_event_dated_tomorrow_on_a_lagging_stream_blinds_no_alert(project):
    project.configure(tables=PLAIN + OVER_40)
    project.append([*make_events(1200, HOUR, rate=0.1), stray(DAY), stray(2 * HOUR)])
    project.run_once(at(3 * HOUR))
    assert watermark(project) < HOUR
    assert project.history(SPAM)[-1]["window_end"] == "2026-01-01T02:05:00Z"  # None of tomorrow.
    project.append(make_events(600, 1800, rate=0.6, start=START + HOUR))
    project.run_once(at(3 * HOUR + 1800))
    assert project.query("SELECT kind FROM alerts") == [{"kind": "threshold"}]


def test_a_strays_windows_come_once_the_stream_has_passed_it(tmp_path):
    whole, pieces = (Project(tmp_path / name, keys='segments = ["region"]') for name in "ab")
    first = [*make_events(200, 600, regions=("us",)), stray(HOUR)]
    second = make_events(200, 600, start=START + 2 * HOUR, regions=("us",))
    whole.append(first + second)
    whole.run_once()
    for events in (first, second):
        pieces.append(events)
        pieces.run_once()
    assert pieces.history() == whole.history()
    assert [row["events"] for row in whole.history("segment = 'region=eu'")] == [1] * 4


def test_a_source_that_has_only_strays_does_not_lead_the_others(project):
    sources = "\n".join(f'[[monitor.source]]\nkind = "file"\npath = "events/{n}*"' for n in "ab")
    project.configure(source=sources)
    project.append(make_events(300, 900))
    project.append([stray(DAY)] * 3, "b.jsonl")
    project.run_once()
    assert watermark(project) == 897


def test_a_run_with_a_clock_a_year_ahead_deletes_nothing(tmp_path, database_url):
    project = Project(tmp_path, database_url, keys=KEEPING, source=DEDUPLICATED, tables=PLAIN)
    events = make_events(300, 900)
    project.append(events)
    project.run_once(at(900))
    history, kept = project.history(), rows(project, "panes", "join_runs", "writers")
    project.append(make_events(300, 8, start=START + YEAR))  # A producer shares the clock.
    project.run_once(at(YEAR + 8))
    assert project.history() == history
    assert [table for table, count in rows(project, *kept).items() if count <= kept[table]] == []
    project.append([*events[-50:], *make_events(100, 300, start=START + 900)])
    project.run_once(at(1200))
    assert (project.total("reject"), project.total("duplicate")) == (0, 50)
    assert watermark(project) == 1197


@pytest.mark.parametrize("stamped", [1, 300])
def test_a_run_with_a_clock_weeks_ahead_prunes_nothing(project, stamped, caplog):
    project.configure(keys=KEEPING, tables=PLAIN)
    project.append(make_events(300, 900))
    project.run_once(at(900))
    history = [(row["window_end"], row["events"]) for row in project.history()]
    project.append(make_events(stamped, 1, start=START + 20 * DAY))
    for seconds in (4, 8):
        project.run_once(at(20 * DAY + seconds))
    project.append(make_events(100, 300, start=START + 900))
    project.run_once(at(1200))
    assert [(row["window_end"], row["events"]) for row in project.history()[:6]] == history
    assert project.total("reject") == 0
    # A flood cannot be told from the stream's return after a true pause.
    assert (watermark(project) > 1200) == ("monitors rewind mail" in caplog.text) == (stamped > 1)


def test_a_daily_run_prunes_by_the_time_of_the_run_before(project):
    project.configure(keys='retention = { estimates = "1h" }', tables=PLAIN)
    for day in range(3):
        project.append(make_events(100, 600, start=START + day * DAY))
        project.run_once(at(day * DAY + 600))
    assert project.history()[0]["window_end"] == "2026-01-02T00:05:00Z"


def test_a_run_with_a_clock_stepped_back_refuses_no_good_event(project):
    project.append(make_events(100, 300))
    project.run_once(at(300))
    project.append(make_events(100, 300, start=START + 300))
    project.run_once(at(-YEAR))
    project.run_once(at(600))
    assert (project.total(), watermark(project)) == (200, 597)


def test_a_true_pause_of_a_year_is_believed_by_the_next_run(project):
    project.configure(keys=KEEPING, tables=PLAIN)
    project.append(make_events(100, 300))
    project.run_once(at(300))
    project.append(make_events(200, 600, start=START + YEAR))
    for seconds in (600, 600 + PROBATION):
        project.run_once(at(YEAR + seconds))
    assert watermark(project) == YEAR + 597
    assert rows(project, "panes", "join_runs") == {"panes": 2, "join_runs": 1}


def test_a_quarterly_run_is_not_always_a_quarter_behind(project):
    project.configure(window='size = "1d", step = "1d", lateness = "0s"', tables=PLAIN)
    for start in (0, 90 * DAY):
        project.append(make_events(9, 90 * DAY, start=START + start))
        project.run_once(at(start + 90 * DAY))
    assert watermark(project) == 170 * DAY


@pytest.mark.parametrize("error", [YEAR, -YEAR])
def test_a_jump_under_a_running_daemon_loses_nothing_and_fires_nothing(project, error):
    def work(events):
        project.append(events)
        for _ in range(2):
            ingest.read_round()
        pipeline.stages[0].evaluation.run()

    project.configure(
        keys=KEEPING, source=DEDUPLICATED, tables=PLAIN + '[[monitor.alert]]\nkind = "stale"'
    )
    machine = {"uptime": 900, "error": 0}
    clock = GuardedClock(lambda: START + sum(machine.values()), lambda: machine["uptime"])
    prepared = PreparedConfig.of(load_config(project.config), clock)
    with open_for_writing(prepared.config.database) as database:
        start_clock(clock, database, once=False)
        pipeline = Pipeline(prepared, database, clock, False, threading.Event())
        with closing(pipeline), closing((ingest := pipeline.ingests[0]).source):
            ingest.open()
            work(make_events(300, 900))
            machine.update(uptime=908, error=error)
            work(make_events(8, 8, start=START + 900) + make_events(99, 8, start=START + error))
            work(make_events(300, 900)[-50:])
    assert 907 <= watermark(project) <= 908
    assert (project.total(), project.total("reject")) == (407, 0)
    assert (rows(project, "alerts"), project.total("duplicate")) == ({"alerts": 0}, 50)
    assert project.history(SPAM)[-4]["events"] == 100
