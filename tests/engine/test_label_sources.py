"""Labels from every kind of source, and through kills."""

import json

import pytest

from monitor.engine.label_restart import restart_labels
from monitor.engine.review import give_labels
from monitor.labels.given import GivenLabel
from monitor.store import monitors
from testkit.feeds import FEEDS
from testkit.label_faults import run_kills
from testkit.project import make_events
from tests.engine.labelling import append_labels, labelled_project, registered, totals
from tests.sources.reader import require


@pytest.mark.parametrize("kind", [kind for kind in FEEDS if kind != "http"])
def test_each_kind_of_source_gives_its_labels_once(tmp_path, kind):
    require(kind)
    events = make_events(200, 300)
    with FEEDS[kind](tmp_path) as feed:
        keys = "\n".join(f"{key} = {json.dumps(value)}" for key, value in feed.source().items())
        project = labelled_project(tmp_path, source=f"[[monitor.labels.source]]\n{keys}")
        project.append(events)
        for own in (events[:30], events[30:50]):
            feed.publish([json.dumps({"id": e["id"], "label": e["truth"]}).encode() for e in own])
            project.run_once()
    assert (totals(project).joined, project.total("label"), project.total()) == (50, 50, 200)


def test_one_file_can_hold_the_events_and_under_other_names_their_labels(tmp_path):
    source = '[[monitor.labels.source]]\nkind = "file"\npath = "events/*"'
    project = labelled_project(tmp_path, 'fields = { label = "truth" }', source=source)
    project.append(make_events(100, 300))
    project.run_once()
    assert (totals(project).joined, project.total()) == (100, 100)


@pytest.mark.parametrize("lines", [["id,verdict", "a,ham"], [{"id": "a", "verdict": "ham"}]])
def test_labels_under_another_name_are_read_once_the_setting_is_mended(tmp_path, lines):
    project = labelled_project(tmp_path)
    project.append(make_events(100, 300))
    project.append(lines, "../labels/a")
    with pytest.raises(ValueError, match=r"every label was refused.*labels\.fields\.label"):
        project.run_once()
    labelled_project(tmp_path, 'fields = { label = "verdict" }').run_once()
    assert totals(project).unmatched_ids == ["a"]


def test_reordering_the_classes_before_any_event_never_swaps_stored_labels(tmp_path):
    project, events = labelled_project(tmp_path, classes=("ham", "spam")), make_events(9, 300)
    project.append([])
    append_labels(project, [events[0] | {"truth": "spam"}])
    project.run_once()
    with registered(project) as monitor:
        reordered = monitor.config.model_copy(update={"classes": ("spam", "ham")})
        with monitor.database.write() as connection:
            restart_labels(connection, monitors.state(connection, monitor.id), reordered)
        assert project.query("SELECT * FROM labels") == []
        project.run_once()
        assert (totals(project).unmatched, project.total("label")) == (1, 1)
        give_labels(monitor, [GivenLabel("posted", 1)], 0)
        with monitor.database.write() as connection, pytest.raises(ValueError, match="Restore"):
            restart_labels(connection, monitors.state(connection, monitor.id), reordered)


def test_events_and_labels_in_any_order_with_kills_give_one_history(tmp_path, database_url):
    assert run_kills(tmp_path, database_url, events=3_000, kills=2).same_history
