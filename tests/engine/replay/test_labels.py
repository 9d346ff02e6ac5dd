"""Labels and audits through a replay."""

import time

import pytest

from monitor.config.loading import load_config
from monitor.engine.review import waiting_events
from monitor.engine.stored_settings import why_replay
from monitor.errors import UserError
from monitor.store.database import open_for_reading
from testkit.project import START, make_events
from tests.engine.labelling import (
    KEYS,
    append_labels,
    as_csv,
    export,
    import_text,
    labelled_project,
    registered,
    totals,
)
from tests.engine.replay.replaying import (
    EVENTS,
    SEGMENTED,
    at,
    in_two_files,
    of_all,
    replay,
    started,
)

WITH_IDS = 'fields = { id = "id" }'
JOINING = '[monitor.labels]\njoin_for = "30d"'
LABELLED = EVENTS[::10]
TRUTH = {event["id"]: event for event in EVENTS}


def warning(project):
    config = load_config(project.config)
    with open_for_reading(config.database) as database, database.read() as connection:
        return why_replay(connection, config.monitors[0])


def with_label_source(folder, **settings):
    project = labelled_project(folder, **settings)
    project.append(EVENTS)
    append_labels(project, LABELLED)
    project.run_once()
    return project


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    return with_label_source(tmp_path_factory.mktemp("fresh")).history()


def test_waiting_labels_meet_their_events_once_ids_are_read(tmp_path, fresh):
    project = with_label_source(tmp_path, labels="", keys="")
    labelled_project(tmp_path).run_once()
    assert totals(project).unmatched == 120
    assert "prevmon replay" in warning(project)
    replay(project)
    assert warning(project) is None
    assert project.history() == fresh
    project.run_once()
    assert (totals(project).joined, totals(project).unmatched) == (120, 0)
    assert project.total("label") == 120, "a label source is not read again"
    assert warning(project) is None


def test_joined_labels_follow_a_new_segment_and_step(tmp_path, fresh):
    project = with_label_source(tmp_path, keys=WITH_IDS, window='size = "10m", lateness = "0s"')
    replay(labelled_project(tmp_path))
    assert project.history() == fresh


def test_labels_on_events_are_read(tmp_path):
    events = [e | {"review": e["truth"]} if e in LABELLED else e for e in EVENTS]
    keys = 'fields = { label = "review" }'
    project = started(tmp_path / "replayed", events=events)
    project.configure(keys=keys)
    replay(project)
    assert project.history() == started(tmp_path / "fresh", events=events, keys=keys).history()


def test_audited_labels_follow_a_new_segment_and_the_rest_can_still_be_answered(tmp_path):
    projects = [
        started(tmp_path / name, keys=keys, adaptive=True)
        for name, keys in (("a", WITH_IDS), ("b", KEYS))
    ]
    replayed, fresh = projects
    drawn = [[TRUTH[each] for each in export(project, 80)["id"]] for project in projects]
    for project, own in zip(projects, drawn, strict=True):
        import_text(project, as_csv(own[:50]))
    replayed.configure(keys=KEYS)
    replay(replayed)
    assert replayed.history() == fresh.history()
    assert not replayed.query("SELECT run FROM join_runs"), "ids are kept only with join_for"
    for project, own in zip(projects, drawn, strict=True):
        import_text(project, as_csv(own[50:]))
    assert replayed.history() == fresh.history()
    assert set(export(replayed, 80)["id"]) == set(export(fresh, 80)["id"])


def test_events_that_are_gone_keep_their_labels_and_can_get_more(tmp_path, database_url):
    tables = f'{JOINING}\nshow = ["region"]'
    project = in_two_files(tmp_path, 450, database_url, adaptive=True, keys=WITH_IDS, tables=tables)
    import_text(project, as_csv(LABELLED))
    before, stored = project.history(), project.query("SELECT id_key FROM shown_fields")
    project.configure(keys=f"{WITH_IDS}\n{SEGMENTED}", tables=tables)
    replay(project)
    assert of_all(project.history()) == before
    assert len(project.query("SELECT id_key FROM shown_fields")) == len(stored) == 1200
    import_text(project, as_csv([EVENTS[1], EVENTS[1101]]))
    labels = {(r["segment"], r["window_end"]): r["labels"] for r in project.history()}
    assert (labels["all", at(300)], labels["all", at(3600)]) == (11, 21)
    assert labels["region=eu", at(3600)] + labels["region=us", at(3600)] == 21
    assert len(set(export(project, 5000)["id"])) == 1200


def test_events_that_wait_for_a_reviewer_get_their_shown_fields(tmp_path):
    project = started(tmp_path, keys=WITH_IDS)
    export(project, 5)
    project.configure(keys=WITH_IDS, tables='[monitor.labels]\nshow = ["region"]')
    replay(project)
    with registered(project) as monitor:
        waiting = waiting_events(monitor, 10, int(time.time()))
    assert len(waiting) == 5
    assert all(each.fields == {"region": TRUTH[each.id]["region"]} for each in waiting)
    assert len(project.query("SELECT id_key FROM shown_fields WHERE drawn")) == 5


def test_a_label_that_comes_during_a_replay_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.engine.replay.run._WATCH_SECONDS", 0)
    project, imported = started(tmp_path, keys=WITH_IDS, tables=JOINING), []

    def import_once(step, *_):
        if step.startswith("Copying") and not imported:
            imported.append(import_text(project, as_csv(EVENTS[1:2])))

    import_text(project, as_csv(LABELLED))
    with pytest.raises(UserError, match="stored events or labels meanwhile"):
        replay(project, progress=import_once)
    assert totals(project).joined == 121


def test_a_standing_audit_waits_for_a_flood_that_the_replay_removed(tmp_path):
    keys = 'fields = { id = "id" }\nlabels = { budget = 5, every = "10m" }'
    project = started(tmp_path, events=EVENTS[:300], keys=keys)
    project.append(make_events(300, 900, start=START + 86_400), "flood.jsonl")
    project.run_once()
    (project.folder / "events/flood.jsonl").unlink()
    replay(project, since=START, allow_loss=True)
    project.append(EVENTS[300:700])
    project.run_once()
    assert project.query(f"SELECT 1 FROM audit_exports WHERE until = {START + 1800}")
