"""Pruning keeps the panes that adaptive estimates read, and no others."""

from dataclasses import replace

import pytest

from monitor.engine import audit_import
from monitor.estimation.recipe import RECENT_SPANS
from testkit.project import START
from tests.engine.adaptive import SIZE, Setup, differences, quantifier, running, undisturbed

RETENTION = f'retention = "{2 * SIZE}s"'
SETUPS = {
    "drift long ago": Setup(windows=32, per_window=70, drifted=lambda e: 4 <= e["age"] < 7),
    "one odd segment": Setup(windows=6, per_window=300, drifted=lambda e: e["region"] == "eu"),
    "sliding, with labels": Setup(
        windows=10, steps=2, tables=quantifier(memory=3), labelled=lambda e: 0.2 * (e["age"] < 6)
    ),
    "hand-picked labels and an odd segment": Setup(
        windows=8,
        per_window=300,
        tables=quantifier(memory=3),
        labelled=lambda e: (e["age"] < 5) * (0.5 if e["region"] == "eu" else e["score"] > 0.9),
        drifted=lambda e: e["region"] == "eu",
    ),
}


def oldest_panes(project):
    """By segment, in window lengths."""
    join = "panes JOIN segments ON segments.id = segment_id"
    rows = project.query(f"SELECT name, MIN(start) AS oldest FROM {join} GROUP BY name")
    return {row["name"]: (row["oldest"] - START) / SIZE for row in rows}


def pruned_history(setup, events, project):
    """The last events to come are as late as retention allows, and meet no cache."""
    first = len(events) - 3 * setup.per_window + setup.per_window // setup.steps * (setup.steps - 1)
    late = events[first : first + 10]
    with running(project) as run:
        run.feed(events[: first - setup.per_window])
        run.feed([event for event in events[first - setup.per_window :] if event not in late])
        run.ingest(late)
        run.fresh_evaluation().run()
    assert oldest_panes(project)["region=eu"] > 0
    return project.history()


@pytest.mark.parametrize("name", SETUPS)
def test_history_with_pruning_equals_history_without(tmp_path, name):
    setup = SETUPS[name]
    events, project = setup.events(), replace(setup, keys=RETENTION).project(tmp_path / "pruned")
    expected = undisturbed(setup)
    assert differences(pruned_history(setup, events, project), expected) == []


def test_every_database_looks_back_and_prunes_alike(tmp_path, database_url):
    setup = replace(SETUPS["sliding, with labels"], windows=7, steps=1)
    project = replace(setup, keys=RETENTION).project(tmp_path / "pruned", database_url)
    events = setup.events()
    expected = undisturbed(setup)
    assert differences(pruned_history(setup, events, project), expected) == []
    assert oldest_panes(project) == {"all": 0, "region=eu": 2, "region=us": 2, "region=asia": 3}


@pytest.mark.parametrize(
    ("labelled", "of_all", "of_segments"), [(None, RECENT_SPANS + 2, 1), (lambda _: 0, 30, 15)]
)
def test_how_many_windows_of_panes_are_kept(tmp_path, labelled, of_all, of_segments):
    tables = quantifier(memory=15)
    setup = Setup(windows=36, per_window=10, keys=RETENTION, tables=tables, labelled=labelled)
    with running(setup.project(tmp_path)) as run:
        run.feed(setup.events())
    oldest, first_amendable_end = oldest_panes(run.project), 34
    assert oldest["all"] == first_amendable_end - of_all
    assert oldest["region=eu"] == first_amendable_end - of_segments


def test_labels_older_than_retention_amend_alike_whoever_evaluates(tmp_path, monkeypatch):
    setup = Setup(windows=31, per_window=40, segments=(), keys=RETENTION, drifted=lambda _: True)
    setup = replace(setup, tables=quantifier(memory=4), labelled=lambda _: 0)
    events, histories = setup.events(), []
    for has_cached in (False, True):
        with running(setup.project(tmp_path / str(has_cached))) as run:
            run.feed(events[: 27 * 40])
            labels = run.export(events, 30, 25, 27)
            run.feed(events[27 * 40 :])
            assert oldest_panes(run.project)["all"] == 3
            if has_cached:
                monkeypatch.setattr(audit_import, "Evaluation", lambda _, own=run: own.evaluation)
            (warning,) = run.hand_in(labels).warnings
        assert "30 of these labels are for events older than retention" in warning
        histories.append(run.project.history())
    assert differences(*histories) == []
