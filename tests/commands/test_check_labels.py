"""What `check` says of labels."""

import re

import numpy as np
import pytest

from monitor.commands.check.label_budget import parse_width
from monitor.errors import UserError
from testkit.project import START, draw_scores, make_events
from tests.commands.checking import findings
from tests.engine.labelling import SOURCE, append_labels, export, labelled_project
from tests.serve.served import project_with_labels

EVENTS = make_events(3000, 1800)


def about_labels(project, status=None, width=None):
    return "\n".join(findings(project, "labels", status, width))


def test_a_source_with_no_file_yet_is_no_fault_and_one_with_only_rejects_is(tmp_path):
    project = labelled_project(tmp_path)
    project.append(EVENTS)
    assert findings(project, status="warning") == findings(project, status="error") == []
    assert "no file yet" in findings(project, "source")[1]
    project.append([{"id": "a", "label": "eggs"}], "../labels/a.jsonl")
    assert "1 of 1 refused as bad_label" in about_labels(project, "error")


def test_the_stored_labels_are_counted_and_the_unmatched_named(tmp_path):
    project = project_with_labels(tmp_path)
    export(project, 10)
    fine, warnings = about_labels(project, "ok"), about_labels(project, "warning")
    assert "a sample of 39 decodes, 10 of them model-labelled" in fine
    assert "30 joined, 10 of those model-labelled, 7 held back by complete_after" in fine
    assert "wait for a label: 10" in fine
    assert re.search("2 match no event, such as .*'nobody'", warnings)


@pytest.mark.parametrize(
    ("labels", "quantifier", "warning"),
    [
        ('join_for = "9d"\ncomplete_after = "2d"', "", "complete_after is 2d.*above 289"),
        ('join_for = "9d"\ncomplete_after = "2d"', "memory = 290", None),
        ('budget = 5\nevery = "7d"', "", "every is 7d.*only 200 windows"),
        ('budget = 5\nevery = "1d"\nshow = ["region"]', "", None),
        ('join_for = "9d"', "adapt = false", "no quantifier here learns from labels"),
        ('join_for = "9d"\nshow = ["region", "txet"]', "", "no sampled event has 'txet' of"),
        ("", "", "set labels.join_for; .*prevmon replay"),
    ],
)
def test_warns_of_settings_under_which_labels_do_nothing(tmp_path, labels, quantifier, warning):
    source = f"{SOURCE}\n[[monitor.quantifier]]\n{quantifier}"
    project = labelled_project(tmp_path, labels, source=source)
    project.append(EVENTS[:1000])
    append_labels(project, EVENTS[:5])
    warnings = about_labels(project, "warning")
    assert re.search(warning, warnings) if warning else not warnings


def test_the_way_to_an_audit_leads_through_an_id_and_a_replay(project):
    project.append({"ts": e["ts"], "score": e["score"] / 2, "label": e["truth"]} for e in EVENTS)
    [misfit] = findings(project, "fit", "warning")
    assert re.search('fields = { id = "@place" }.*prevmon replay', misfit)
    assert re.search('set fields.label = "label".*prevmon replay', about_labels(project))
    project.run_once()
    assert findings(project, "history") == []

    project.configure(keys='fields = { id = "id" }')
    assert re.search("id field 'id'.*@place", about_labels(project, "warning"))
    project.configure(keys='fields = { id = "@place" }')
    assert about_labels(project, "warning") == ""
    assert "prevmon audit" in findings(project, "fit", "warning")[0]
    assert re.search("fields.id.*prevmon replay", findings(project, "history", "warning")[0])


def test_the_labels_that_it_asks_for_give_about_that_width(project):
    project.configure('size = "30m", lateness = "0s"', 'fields = { label = "label" }')
    events = [{**event, "score": event["score"] / 2} for event in make_events(3000, 1800, 0.4)]
    project.append(events)
    needed = int(re.search(r"about (\d+) random labels", about_labels(project, width=0.1))[1])
    assert "even a label on every" in about_labels(project, "warning", width=0.001)
    for event in events[:needed]:
        event["label"] = event["truth"]
    (project.folder / "events" / "a.jsonl").unlink()
    project.append(events)
    project.run_once()
    [row] = project.history("class = 'spam'")
    assert row["upper"] - row["lower"] == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize(
    ("events", "rate", "width"), [(3000, 0.4, "10.0"), (30_000, 0.03, "2.0"), (180, 0.4, "30.0")]
)
def test_the_default_width_suits_the_rate_and_the_window(project, events, rate, width):
    project.write_reference(10_000, separation=4)
    rng = np.random.default_rng(0)
    scores = draw_scores(rng.random(events) < rate, rng, separation=4)
    project.append({"ts": START + 1800 * n / events, "score": s} for n, s in enumerate(scores))
    needed, found = re.search(r"about (\d+) random .* (\S+) points", about_labels(project)).groups()
    assert float(found) <= float(width) <= 1.5 * float(found)
    assert int(needed) <= events / 6


@pytest.mark.parametrize("text", ["5pt", "5%", "5 points", "0.05", ".05"])
def test_a_width_is_in_points_or_a_share(text):
    assert parse_width(text) == 0.05


@pytest.mark.parametrize("text", ["5", "1", "0", "100%", "-2pt", "nan", "", "9" * 400])
def test_a_width_that_could_be_either_or_is_none_is_refused(text):
    with pytest.raises(UserError, match="5pt"):
        parse_width(text)
