"""Imported labels amend every adaptive estimate that they bear on, whoever has cached what."""

from dataclasses import replace

import pytest

from tests.engine.adaptive import Setup, at, differences, quantifier, running, spam

DRIFTED = Setup(tables=quantifier(memory=3), drifted=lambda event: True)


def test_the_first_import_reaches_past_the_recent_spans(tmp_path):
    setup = replace(DRIFTED, windows=32, per_window=70, tables=quantifier(memory=28))
    events = setup.events()
    with running(setup.project(tmp_path)) as run:
        run.feed(events[:-30])
        run.hand_in(run.export(events, 60, 1, 2))
        run.feed(events[-30:])
        history = run.project.history()
        run.recompute()
    assert differences(history, run.project.history()) == []
    rows = spam(history)
    assert [end for end in rows if rows[end]["basis"] == "labels"] == list(map(at, range(2, 30)))
    assert "older than memory" in rows[at(32)]["note"]
    assert spam(history, "region=eu")[at(15)]["basis"] == "labels"


@pytest.mark.parametrize("steps", [1, 2])
def test_corrected_and_piecemeal_imports_leave_no_trace(tmp_path, steps):
    setup = replace(DRIFTED, windows=6, steps=steps)
    events = setup.events()
    with running(setup.project(tmp_path / "once")) as once:
        once.feed(events[:600])
        labels = once.export(events, 80, 1, 4)
        once.feed(events[600:])
        once.hand_in(labels)
    with running(setup.project(tmp_path / "twice")) as run:
        run.feed(events[:600])
        assert run.export(events, 80, 1, 4) == labels
        run.hand_in(dict.fromkeys(list(labels)[:40], "spam"))
        run.feed(events[600:700])
        assert run.hand_in(labels).corrected
        run.feed(events[700:])
    assert differences(run.project.history(), once.project.history()) == []


def test_hand_picked_labels_do_not_crowd_out_an_older_audit(tmp_path):
    setup = Setup(
        windows=28,
        per_window=80,
        segments=(),
        labelled=lambda event: event["age"] >= 1 and event["score"] > 0.5,
    )
    events = setup.events()
    with running(setup.project(tmp_path)) as run:
        run.feed(events)
        assert spam(run.project.history())[at(28)]["basis"] != "labels"
        run.hand_in(run.export(events, 50, 0, 1))
    newest = spam(run.project.history())[at(28)]
    assert newest["basis"] == "labels"
    assert "do not look like a random sample" in newest["note"]
