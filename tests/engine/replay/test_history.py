"""What a replay makes of the history, with the sources whole, trimmed or changed."""

import json
import threading

import pytest

from monitor.config.loading import load_config
from monitor.engine.recompute import recompute
from monitor.errors import UserError
from monitor.store import tables
from monitor.store.replay import TABLE_FATES
from testkit.project import FILE_SOURCE, START, make_events
from tests.cli.running import run
from tests.engine.replay.replaying import (
    EVENTS,
    FORMATTED,
    SEGMENTED,
    Project,
    at,
    events_by_pane,
    half_day_first,
    in_two_files,
    of_all,
    owners,
    replay,
    started,
)

FINER = 'size = "10m", step = "150s", lateness = "0s"'
COARSER = 'size = "20m", step = "10m", lateness = "0s"'


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return started(tmp_path_factory.mktemp("fresh"), keys=SEGMENTED).history()


def test_every_table_with_a_monitors_rows_has_a_fate():
    owned = {"monitor_id", "segment_id"}
    names = {name for name, table in tables.metadata.tables.items() if owned & set(table.c.keys())}
    assert names == TABLE_FATES.keys()


def test_refused_events_and_a_new_segment_give_a_fresh_runs_history(tmp_path, fresh):
    project = started(tmp_path, events=half_day_first())
    assert project.total() == project.total("reject") == 600
    project.configure(keys=f"{SEGMENTED}\n{FORMATTED}")
    replay(project)
    assert project.history() == fresh
    assert not project.query("SELECT * FROM rejects")
    assert len(owners(project)) == 1
    project.append(make_events(100, 300, start=START + 3600))
    project.run_once()
    assert (project.total(), project.total("reject")) == (1300, 0)
    assert events_by_pane(project) == [100] * 13


def test_a_wrong_step_points_to_replay_which_mends_it(tmp_path, fresh):
    project = started(tmp_path, window=COARSER)
    project.configure(keys=SEGMENTED)
    with pytest.raises(UserError, match="prevmon replay"):
        project.run_once()
    assert run(project, "replay").exit_code == 0
    project.run_once()
    assert project.history() == fresh


def test_other_classes_are_taken_only_if_nothing_is_kept(tmp_path, fresh):
    project = Project(tmp_path, classes=("good", "spam"))
    reference = tmp_path / "reference.csv"
    reference.write_text(reference.read_text().replace("ham", "good"))
    project.append(EVENTS)
    project.run_once()
    project.write_reference()
    project.configure(keys=SEGMENTED)
    with pytest.raises(UserError, match="would be kept is for the classes"):
        replay(project, since=START + 1800)
    replay(project)
    assert project.history() == fresh


def test_history_that_was_rotated_away_is_kept(tmp_path, fresh, caplog):
    project = in_two_files(tmp_path, 450)
    before = project.history()
    project.configure(keys=SEGMENTED)
    replay(project)
    assert "no longer hold 450 records" in caplog.text
    assert f"before {at(1500)}, of 500 events" in caplog.text
    after = project.history()
    assert of_all(after) == before
    whole = [row for row in after if row["window_start"] >= at(1500)]
    assert [r["events"] for r in whole] == [
        row["events"] for row in fresh if row["window_start"] >= at(1500)
    ]
    (tmp_path / "old.jsonl").rename(tmp_path / "events/old.jsonl")
    project.run_once()
    assert project.total() == 1200, "a restored file must not count again"
    replay(project)
    assert project.history() == fresh
    assert (project.total(), len(owners(project))) == (1200, 1)


def test_recovered_events_cannot_hide_those_that_are_gone(tmp_path):
    # The sources hold 70 events of a pane that has 50 stored, 15 of which are gone.
    project = in_two_files(tmp_path, 430, events=half_day_first())
    project.configure(keys=FORMATTED)
    for _ in range(2):
        replay(project)
        assert events_by_pane(project) == [50] * 5 + [100] * 7
        assert (project.total(), project.total("reject")) == (950, 250)


def test_a_pane_that_the_sources_hold_whole_is_replayed_though_older_ones_are_gone(tmp_path):
    project = in_two_files(tmp_path, 400, events=half_day_first())
    project.configure(keys=FORMATTED)
    replay(project)
    assert events_by_pane(project) == [50] * 4 + [100] * 8


def test_unread_events_count_once_whether_before_or_after_the_cut(tmp_path):
    project = in_two_files(tmp_path / "replayed", 450, adaptive=True)
    unread = make_events(130, 3900, seed=5) + make_events(90, 300, start=START + 1200, seed=6)
    project.append(unread)
    replay(project)
    project.run_once()
    assert project.total() == 1420
    assert (
        project.history()
        == started(tmp_path / "fresh", events=EVENTS + unread, adaptive=True).history()
    )


def test_a_file_that_was_cut_down_in_place_counts_once(tmp_path, caplog):
    project = started(tmp_path)
    before = project.history()
    (tmp_path / "events/a.jsonl").write_text("".join(json.dumps(e) + "\n" for e in EVENTS[450:]))
    project.configure(keys=SEGMENTED)
    replay(project)
    project.run_once()
    assert "rewritten" in caplog.text
    assert of_all(project.history()) == before
    assert project.history("segment = 'region=eu'")
    assert project.total() == 1200


def test_rotated_files_are_read_again_but_not_those_from_before_the_first_run(tmp_path, fresh):
    source = FILE_SOURCE.replace("*", "a.jsonl")
    project = Project(tmp_path, source=source)
    project.append(make_events(50, 300, start=START - 300), "a.jsonl.2")
    project.append(EVENTS[:600])
    project.run_once()
    project.append(EVENTS[600:650])
    (tmp_path / "events/a.jsonl").rename(tmp_path / "events/a.jsonl.1")
    project.append(EVENTS[650:])
    project.run_once()
    project.configure(source=source, keys=SEGMENTED)
    replay(project)
    assert project.history() == fresh


def test_the_unread_end_of_a_file_that_left_the_glob_is_not_lost(tmp_path):
    project = started(tmp_path, events=EVENTS[:300], source=FILE_SOURCE.replace("*", "a.jsonl"))
    project.append(EVENTS[300:650])
    (tmp_path / "events/a.jsonl").rename(tmp_path / "events/a.archived")
    project.append(EVENTS[650:])
    replay(project)
    project.run_once()
    assert events_by_pane(project) == [100] * 12


def test_a_hole_is_refused_until_the_user_chooses(tmp_path):
    project = Project(tmp_path)
    for name, events in zip("abc", (EVENTS[:400], EVENTS[400:600], EVENTS[600:]), strict=True):
        project.append(events, f"{name}.jsonl")
    project.run_once()
    before = project.history()
    (tmp_path / "events/b.jsonl").unlink()
    project.configure(keys=SEGMENTED)
    with pytest.raises(UserError, match=f"would lose 200 events. Pass --since {at(1800)}"):
        replay(project)
    assert (project.history(), len(owners(project))) == (before, 1)
    replay(project, since=START + 1800)
    assert of_all(project.history()) == before
    replay(project, allow_loss=True)
    assert (events_by_pane(project), project.total()) == ([100] * 10, 1000)


def test_a_configuration_that_refuses_more_is_refused(tmp_path, caplog):
    project = started(tmp_path, events=half_day_first(), keys=FORMATTED)
    project.configure()
    with pytest.raises(UserError, match="would lose 600 events"):
        replay(project)
    assert "The sources still hold them" in caplog.text
    project.configure(keys='fields = { score = "nothing" }')
    (tmp_path / "reference.csv").write_text(
        (tmp_path / "reference.csv").read_text().replace("score", "nothing")
    )
    with pytest.raises(UserError, match="give no event"):
        replay(project, allow_loss=True)
    assert events_by_pane(project) == [100] * 12


@pytest.mark.parametrize("gone", [0, 400])
def test_events_that_another_time_zone_moves_do_not_count_twice(tmp_path, gone):
    local = [e | {"ts": e["ts"].removesuffix("Z")} for e in make_events(1200, 4 * 3600)]
    project = in_two_files(tmp_path, gone, events=local)
    project.configure(keys='timezone = "Etc/GMT+1"')
    with pytest.raises(UserError, match="would lose"):
        replay(project)
    with pytest.raises(UserError, match="would count twice"):
        replay(project, since=START + 3 * 3600, allow_loss=True)
    replay(project, allow_loss=True)
    assert sum(events_by_pane(project)) == project.total() == 1200


@pytest.mark.parametrize(("window", "cut", "size"), [(FINER, 1500, 600), (COARSER, 1800, 1200)])
def test_another_step_keeps_the_older_estimates(tmp_path, window, cut, size):
    project = in_two_files(tmp_path / "replayed", 450)
    before = project.history()
    project.configure(window=window)
    replay(project)
    replay(project)  # Now with the same step.
    project.append(more := make_events(200, 600, start=START + 3600))
    project.run_once()
    expected = started(tmp_path / "fresh", events=EVENTS + more, window=window).history()
    after, first = project.history(), at(cut + size)
    kept = [row for row in before if row["window_start"] < at(cut)]
    assert [row for row in after if row["window_end"] < first] == kept
    assert [(r["window_end"], r["events"]) for r in after[len(kept) :]] == [
        (row["window_end"], row["events"]) for row in expected if row["window_end"] >= first
    ]
    assert project.total() == sum(events_by_pane(project)) == 1400


def test_estimates_whose_panes_were_pruned_are_kept(tmp_path):
    keys = 'retention = "20m"'
    project = started(tmp_path, keys=keys)
    before, panes = project.history(), events_by_pane(project)
    project.configure(keys=f"{keys}\n{SEGMENTED}")
    for _ in range(2):
        replay(project)
        assert of_all(project.history()) == before
        assert (events_by_pane(project), project.total()) == (panes, 1200)
    assert len(panes) < 12
    assert project.history("segment = 'region=eu'")


@pytest.mark.parametrize("is_whole", [True, False])
def test_pruned_history_cannot_be_mended_though_the_sources_hold_it(tmp_path, caplog, is_whole):
    keys, events = 'retention = "10m"', half_day_first(EVENTS[:600])
    project = in_two_files(tmp_path, 0 if is_whole else 50, events=events, keys=keys)
    project.configure(keys=f"{keys}\n{FORMATTED}")
    replay(project, since=START)
    first = project.history()[0]
    assert (first["window_end"], first["events"]) == (at(300), 100 if is_whole else 50)
    assert (project.total() == 600) == is_whole
    assert ("since it was pruned" in caplog.text) != is_whole


def test_a_clock_that_is_behind_loses_the_unread_events(tmp_path):
    project = started(tmp_path, events=EVENTS[:100])
    project.append(EVENTS[100:200])
    replay(project, clock=lambda: START - 7 * 86_400)
    assert project.total() == 200


def test_a_backlog_that_start_latest_passed_over_needs_since(tmp_path):
    source = f'{FILE_SOURCE}\nstart = "latest"'
    project = started(tmp_path, events=EVENTS[:400], source=source)
    project.append(EVENTS[400:])
    project.run_once()
    replay(project)
    assert project.total() == sum(events_by_pane(project)) == 800
    replay(project, since=START)
    assert project.total() == sum(events_by_pane(project)) == 1200


def test_a_dry_run_says_the_same_and_changes_nothing(tmp_path, caplog):
    project = started(tmp_path, events=half_day_first())
    names = [name for name in tables.metadata.tables if name != "writers"]
    before = [project.query(f"SELECT * FROM {name}") for name in names]
    project.configure(keys=FORMATTED)
    replay(project, dry_run=True)
    assert "600 events are stored, and the replay has 1,200" in caplog.text
    assert [project.query(f"SELECT * FROM {name}") for name in names] == before


def test_recompute_says_what_only_a_replay_can_do(tmp_path, caplog):
    project = started(tmp_path, events=half_day_first())
    project.configure(keys=f"{SEGMENTED}\n{FORMATTED}")
    project.run_once()
    recompute(load_config(project.config), None, None, None, threading.Event())
    assert "no segments by region, and 600 records were refused" in caplog.text
    assert "`prevmon replay`" in caplog.text
    replay(project)
    caplog.clear()
    recompute(load_config(project.config), None, None, None, threading.Event())
    assert "`prevmon replay`" not in caplog.text
