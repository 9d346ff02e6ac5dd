"""`prevmon monitors rewind`, on databases that were damaged as earlier releases damaged them."""

import pytest

from monitor.config.loading import load_config
from monitor.engine.rewind import rewind_monitor
from monitor.errors import UserError
from monitor.windows.front import Front
from testkit.project import START, Project, make_events
from tests.cli.running import run
from tests.engine.test_clock_faults import DAY, HOUR, OVER_40, PLAIN, stray, watermark


def run_led_by_strays(project, monkeypatch):
    with monkeypatch.context() as earlier:
        target = "monitor.engine.pending_front.advance_front"
        earlier.setattr(target, lambda _front, _panes, newest, *_: Front(newest))
        project.run_once()


def rewind(project, to=None):
    return rewind_monitor(load_config(project.config), "mail", to)


def test_a_rewind_reopens_the_windows_and_fires_the_missed_alert(
    tmp_path, database_url, monkeypatch
):
    damaged = Project(tmp_path / "damaged", database_url, tables=PLAIN + OVER_40)
    sound = Project(tmp_path / "sound", tables=PLAIN + OVER_40)
    calm = [*make_events(1200, HOUR, rate=0.1), stray(DAY)]
    moved = make_events(600, 1800, rate=0.6, start=START + HOUR)
    for events in (calm, moved):
        damaged.append(events)
        run_led_by_strays(damaged, monkeypatch)
    assert (watermark(damaged), damaged.query("SELECT kind FROM alerts")) == (DAY, [])
    done = rewind(damaged)
    assert (done.pruned_before, done.refused, done.moves_on_to) == (None, 0, None)
    later = make_events(200, 600, rate=0.6, start=START + HOUR + 1800)
    damaged.append(later)
    sound.append(calm + moved + later)
    for project in (damaged, sound):
        project.run_once()
    assert damaged.history() == sound.history()
    firing = "SELECT kind FROM alerts WHERE resolved_at IS NULL"
    assert damaged.query(firing) == sound.query(firing) == [{"kind": "threshold"}]


def test_after_pruning_a_rewind_admits_events_and_says_what_is_lost(project, monkeypatch):
    project.configure(keys='retention = "1h"', tables=PLAIN)
    for events in (
        [*make_events(400, 1200), stray(30 * DAY)],
        make_events(9, 9, start=START + 1200),
    ):
        project.append(events)
        run_led_by_strays(project, monkeypatch)
    before = project.history("window_end <= '2026-01-01T00:25:00Z'")
    said = run(project, "monitors rewind mail")
    assert "9 events were refused" in said.output
    assert "begin before 2026-01-01T00:30:00Z" in said.output
    project.append(make_events(600, 1800, start=START + 1500))
    project.run_once()
    assert (project.total(), watermark(project)) == (1001, 3297)
    assert project.history()[: len(before)] == before
    assert {row["events"] for row in project.history()[len(before) :] if row["final"]} == {200}


def test_a_sound_watermark_goes_back_only_to_a_given_time_and_returns(project):
    project.append(make_events(400, 1200))
    project.run_once()
    history = project.history()
    for to, why in ((None, "not ahead of the stream"), (START + DAY, "not after 2026-01-02")):
        with pytest.raises(UserError, match=why):
            rewind(project, to)
    assert rewind(project, START + 300).moves_on_to == START + 1197
    assert sum(row["final"] for row in project.history()) == 2
    project.run_once()
    assert project.history() == history
