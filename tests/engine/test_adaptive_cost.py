"""What an evaluation reads and writes, counted in panes and windows."""

from dataclasses import replace

import pytest

from monitor.store import panes
from tests.engine.adaptive import (
    Setup,
    at,
    differences,
    history_of,
    quantifier,
    running,
    spam,
    undisturbed,
)

SETUP = Setup(windows=6, tables=quantifier() + quantifier("anchored"))


def test_under_label_shift_a_late_event_amends_only_its_own_windows(tmp_path, database_url):
    late, *events = SETUP.events()
    with running(SETUP.project(tmp_path / "late", database_url)) as run:
        run.feed(events)
        assert run.feed([late]) == 3
    assert differences(run.project.history(), undisturbed(SETUP)) == []


@pytest.mark.parametrize("drift_is_late", [True, False])
def test_late_events_that_change_a_later_basis_amend_its_segments(tmp_path, drift_is_late):
    setup = replace(SETUP, windows=3, tables=quantifier())
    drifted = replace(setup, drifted=lambda _: True).events(seed=1)[:60]
    diluting = replace(setup, windows=1, per_window=3_000).events(seed=2)
    early, late = (setup.events(), drifted) if drift_is_late else (drifted, diluting)
    early = early if drift_is_late else early + setup.events()[setup.per_window :]
    with running(setup.project(tmp_path / "late")) as run:
        bases = []
        for events in (early, late):
            run.feed(events)
            bases.append(spam(run.project.history(), "region=us")[at(3)]["basis"])
    assert bases == (["label_shift", "hedged"] if drift_is_late else ["hedged", "label_shift"])
    expected = history_of(setup, early + late, tmp_path / "whole")
    assert differences(run.project.history(), expected) == []


def test_a_step_of_a_sliding_window_reads_few_panes_of_the_labelled_past(tmp_path, monkeypatch):
    setup = Setup(windows=6, steps=6, per_window=120, labelled=lambda _: 0.5, tables=quantifier())
    events, per_step, read, load = setup.events(), 20, [], panes.load

    def counting(*arguments):
        for segment, start, pane in load(*arguments):
            read.append(segment)
            yield segment, start, pane

    with running(setup.project(tmp_path)) as run:
        run.feed(events[: -2 * per_step])
        monkeypatch.setattr(panes, "load", counting)
        run.feed(events[-2 * per_step : -per_step])
    # One enters the window, and one leaves it for the newest span.
    assert (read.count("all"), read.count("region=eu")) == (3, 3)
