"""The daemon's own draws, what reviewers are given, and what is deleted in time."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from monitor.engine.review import HOLD_SECONDS, give_labels, waiting_events
from monitor.errors import UserError
from monitor.labels.given import CANNOT_TELL, WITHDRAWN, GivenLabel, Outcome
from monitor.times import format_time
from testkit.project import START, make_events
from tests.engine.labelling import (
    DAY,
    as_csv,
    drifted,
    export,
    import_text,
    labelled_project,
    registered,
    spam,
    totals,
)

AUDIT = 'budget = 20\nevery = "15m"'
SHOWN = f'{AUDIT}\nshow = ["text", "user.name"]\nlink = "https://admin.example/items/{{id}}"'
NOW = int(time.time())


def audited(folder, events, settings=AUDIT, **options):
    project = labelled_project(folder, settings, source="", **options)
    project.append(events)
    project.run_once(lambda: NOW)
    return project


def truthfully(waiting, events, reviewer=""):
    truth = {event["id"]: int(event["truth"] == "spam") for event in events}
    return [GivenLabel(each.id, truth[each.id], reviewer) for each in waiting]


def test_each_final_interval_is_drawn_from_once_and_the_newest_waits_first(tmp_path):
    events = make_events(3_000, 3_000)
    project = audited(tmp_path, events[:2_000])
    for more in ([], events[2_000:]):
        project.append(more)
        project.run_once(lambda: NOW)
    with registered(project) as monitor:
        waiting = waiting_events(monitor, 1_000, NOW)
    assert [(each.time - START) // 900 for each in waiting] == [2] * 20 + [1] * 20 + [0] * 20
    assert sum(1 / each.probability for each in waiting) == pytest.approx(2_700, rel=0.3)


def test_a_new_audit_does_not_wait_for_its_first_interval_to_end(tmp_path):
    project = audited(tmp_path, make_events(700, 700), 'budget = 20\nevery = "1d"')
    assert totals(project).waiting == 20
    project.append(make_events(700, 700, start=START + 700))
    project.run_once()
    assert totals(project).waiting == 20


def test_answers_amend_the_history_and_undo_takes_them_back(tmp_path, database_url):
    events = drifted(1_000, 1_000)
    project = audited(tmp_path, events, database=database_url)
    before = project.history()
    with registered(project) as monitor:
        given = truthfully(waiting_events(monitor, 15, NOW), events, "Model: Small")
        given[0] = GivenLabel(given[0].id, CANNOT_TELL)
        assert give_labels(monitor, [*given, GivenLabel("nobody", 1)], NOW) == [
            *[Outcome.NEW] * 15,
            Outcome.UNKNOWN,
        ]
        assert set(give_labels(monitor, given, NOW)) == {Outcome.UNCHANGED}
    project.run_once()
    found = totals(project)
    assert (found.audited, found.model_labelled, found.cannot_tell, found.waiting) == (14, 14, 1, 5)
    assert spam(project)[-1]["basis"] == "labels"
    with registered(project) as monitor:
        give_labels(monitor, [GivenLabel(label.id, WITHDRAWN) for label in given], NOW)
    project.run_once()
    assert (project.history(), totals(project).waiting) == (before, 20)


def test_reviewers_at_once_get_different_events_until_their_hold_ends(tmp_path, database_url):
    project = audited(tmp_path, make_events(1_000, 1_000), database=database_url)
    with registered(project) as monitor, ThreadPoolExecutor(4) as threads:

        def ids(holder, now=NOW):
            return [each.id for each in waiting_events(monitor, 5, now, holder)]

        held = list(threads.map(ids, "abcd"))
        assert len({each for own in held for each in own}) == 20
        assert (ids("c"), ids("e"), len(ids(None))) == (held[2], [], 5)
        assert len(ids("e", NOW + HOLD_SECONDS)) == 5


@pytest.fixture
def no_server_clock(monkeypatch):
    """A server's clock would contradict one that is days ahead, and then nothing expires."""
    monkeypatch.setattr("monitor.store.clock.server_time", lambda _: None)


@pytest.mark.usefixtures("no_server_clock")
def test_shown_fields_are_cut_kept_for_the_sample_only_and_deleted(tmp_path, database_url):
    events = [
        event
        | {
            "id": f"a/{index}",
            "text": f"{index}\0" + "é" * 3_000 * (index % 2),
            "user": {"name": "Zoë"},
        }
        for index, event in enumerate(make_events(901, 901))
    ]
    project = audited(tmp_path, events, f'{SHOWN}\nshow_for = "7d"', database=database_url)
    with registered(project) as monitor:
        for each in waiting_events(monitor, 20, NOW):
            index = int(each.id[2:])
            assert each.link == f"https://admin.example/items/a%2F{index}"
            assert each.fields["user.name"] == "Zoë"
            assert each.fields["text"].startswith(f"{index}\ufffd")
            assert (len(each.fields["text"]) == 2_000) == (index % 2 == 1)
        assert waiting_events(monitor, 20, NOW + 8 * DAY) == []
    assert len(project.query("SELECT id_key FROM shown_fields")) == 20 + 200 + 1
    assert np.mean([bool(fields) for fields in export(project, 100)["fields"]]) > 0.95
    project.run_once(lambda: NOW + 8 * DAY)
    assert project.query("SELECT id_key FROM shown_fields") == []


def test_an_event_that_can_no_longer_be_drawn_loses_its_shown_fields(tmp_path):
    events = [event | {"text": "hello"} for event in make_events(9_000, 800)]
    project = audited(tmp_path, events[:3_000], 'show = ["text"]')
    drawn = len(export(project, 50))
    project.append(events[3_000:])
    project.run_once()
    kept = project.query("SELECT drawn FROM shown_fields")
    assert sum(row["drawn"] for row in kept) == drawn
    assert len(kept) < 4_500
    assert all(export(project, 5_000)["fields"])


@pytest.mark.usefixtures("no_server_clock")
def test_an_old_export_is_pruned_and_its_labels_keep_counting(tmp_path, database_url):
    events = drifted(1_000, 1_000)
    project = audited(tmp_path, events, "", database=database_url)
    by_id = {event["id"]: event for event in events}
    drawn = [by_id[each] for each in export(project, 60)["id"]]
    import_text(project, as_csv(drawn[:40]))
    history = project.history()
    for days in (91, 92):  # The first run cannot tell such a pause from a jump of the clock.
        project.run_once(lambda days=days: NOW + days * DAY)
    assert (len(project.query("SELECT id FROM audit_events")), project.history()) == (40, history)
    assert len(project.query("SELECT design FROM audit_exports")[0]["design"]) < 200

    wrong = drawn[0] | {"truth": "ham" if drawn[0]["truth"] == "spam" else "spam"}
    done = import_text(project, as_csv([wrong, drawn[1] | {"truth": "?"}, drawn[50]]))
    assert (done.corrected, len(done.problems)) == (1, 2)
    import_text(project, as_csv(drawn[:1]))
    assert project.history() == history
    with pytest.raises(UserError, match="closed export"):
        export(project, 10)


@pytest.mark.parametrize(
    ("spelt", "refused"),
    [
        (lambda times: times, 0),
        (lambda times: times // 60 * 60, 0),
        (lambda times: times + 7_200, 0),
        (lambda times: np.roll(times, 1), 30),
        (lambda times: times + 700 * (np.arange(30) == 3), 1),
    ],
    ids=["as exported", "without seconds", "in a local zone", "renumbered", "one"],
)
def test_import_refuses_rows_whose_time_contradicts_the_id(tmp_path, spelt, refused):
    project = audited(tmp_path, make_events(300, 600), "")
    drawn = export(project, 30)
    times = spelt(drawn["time"].to_numpy()).tolist()
    rows = (f"{name},{format_time(at)},ham\n" for name, at in zip(drawn["id"], times, strict=True))
    done = import_text(project, "id,time,label\n" + "".join(rows))
    assert (done.new, len(done.problems)) == (30 - refused, refused)
    assert all("renumbered" in problem for problem in done.problems)


def test_import_warns_of_scattered_blanks_but_not_of_a_file_filled_from_the_top(tmp_path):
    events = make_events(600, 600)
    project, by_id = audited(tmp_path, events, ""), {event["id"]: event for event in events}
    drawn = [by_id[each] for each in export(project, 100)["id"]]
    assert import_text(project, as_csv(drawn[:20] + drawn[50:60])).warnings == []
    skipping = [event for index, event in enumerate(drawn) if index % 6]
    [warning] = import_text(project, as_csv(skipping)).warnings
    assert "scattered" in warning


def test_events_without_an_id_are_audited_by_their_place(tmp_path):
    events = make_events(1_000, 1_000)
    project = labelled_project(tmp_path, AUDIT, source="", keys='fields = { id = "@place" }')
    project.append(events, "a.jsonl.1")
    project.run_once(lambda: NOW)
    with registered(project) as monitor:
        for each in waiting_events(monitor, 20, NOW):
            line = each.time - START + 1
            assert each.id == f"events/a.jsonl:{line}@{each.time}"
            assert give_labels(monitor, [GivenLabel(each.id, 0)], NOW) == [Outcome.NEW]
    assert totals(project).audited == 20
