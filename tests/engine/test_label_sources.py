"""Labels from every kind of source, and through kills."""

import json

import pytest

from testkit.feeds import FEEDS
from testkit.label_faults import run_kills
from testkit.project import make_events
from tests.engine.labelling import labelled_project, totals
from tests.sources.reader import require


@pytest.mark.parametrize("kind", FEEDS)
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


def test_a_table_without_the_label_column_names_the_setting(tmp_path):
    project = labelled_project(tmp_path)
    project.append(make_events(100, 300))
    project.append(["id,verdict", "a,ham"], "../labels/a.csv")
    with pytest.raises(ValueError, match=r"every label was refused.*labels\.fields\.label"):
        project.run_once()
    labelled_project(tmp_path, 'fields = { label = "verdict" }').run_once()
    assert totals(project).unmatched_ids == ["a"]


def test_events_and_labels_in_any_order_with_kills_give_one_history(tmp_path, database_url):
    assert run_kills(tmp_path, database_url, events=3_000, kills=2).same_history
