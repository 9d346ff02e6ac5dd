"""Labels that arrive apart from their events, and are joined to them by id."""

import random
import time

import numpy as np
import pytest

from monitor.engine.review import waiting_events
from testkit.project import START, make_events, wait_for
from tests.engine.labelling import (
    DAY,
    KEYS,
    append_labels,
    as_csv,
    drifted,
    export,
    import_text,
    labelled_project,
    registered,
    spam,
    totals,
)

TUMBLING = 'size = "5m", lateness = "0s"'


def count_labels(project):
    return sum(row["labels"] for row in spam(project))


def test_late_labels_put_a_drifted_estimate_right(tmp_path):
    project, events = labelled_project(tmp_path, window=TUMBLING), drifted(3_000, 1_800)
    project.append(events)
    project.run_once()
    assert spam(project)[-1]["prevalence"] < 0.3
    append_labels(project, events[::7])
    project.run_once()
    rows = spam(project)
    assert {row["basis"] for row in rows} == {"labels"}
    assert np.mean([row["prevalence"] for row in rows]) == pytest.approx(0.4, abs=0.05)
    assert (count_labels(project), project.total()) == (len(events[::7]), 3_000)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_joined_label_gives_the_estimate_of_one_on_its_event(tmp_path, classes):
    names, rng = ("ham", "spam", "scam")[:classes], np.random.default_rng(0)

    def draw(count):
        truths = rng.integers(classes, size=count)
        scores = np.exp(rng.normal(size=(count, classes)) + 2 * np.eye(classes)[truths])
        return truths, (scores / scores.sum(axis=1, keepdims=True)).tolist()

    reference = [f"{names[t]},{','.join(map(str, s))}\n" for t, s in zip(*draw(900), strict=True)]
    events = [
        event | {"score": scores, "truth": names[truth], "w": 1 + index % 3, "model": "v1"}
        for index, (event, truth, scores) in enumerate(
            zip(make_events(900, 900), *draw(900), strict=True)
        )
    ]
    keys = (
        'segments = ["region"]\nweight_kind = "sampling"\nfields = {{ id = "id", weight = "w"{} }}'
    )
    joined = labelled_project(tmp_path / "a", keys=keys.format(""), classes=names)
    inline = labelled_project(tmp_path / "b", keys=keys.format(', label = "review"'), classes=names)
    joined.append(events)
    append_labels(joined, events[::6])
    inline.append(e if i % 6 else e | {"review": e["truth"]} for i, e in enumerate(events))
    for project in (joined, inline):
        header = f"label,{','.join(f'p_{name}' for name in names)}\n"
        (project.folder / "reference.csv").write_text(header + "".join(reference))
        project.run_once()
    for ours, theirs in zip(joined.history(), inline.history(), strict=True):
        assert ours == pytest.approx(theirs, abs=0.004)


def test_events_and_labels_in_any_order_give_one_history(tmp_path, database_url):
    events = drifted(900, 1_500)
    labels = [{"id": e["id"], "label": e["truth"], "labelled_at": START + DAY} for e in events[::9]]
    labels += [label | {"label": "spam", "labelled_at": START} for label in labels[::4]]
    labels += [e | {"label": e["truth"]} for e in events[4::50]] + labels[:5]
    whole = labelled_project(tmp_path / "whole")
    whole.append(events)
    whole.append(labels, "../labels/a.jsonl")
    whole.run_once()
    split = labelled_project(tmp_path / "split", database=database_url)
    records = [("a.jsonl", e) for e in events] + [("../labels/a.jsonl", each) for each in labels]
    random.Random(1).shuffle(records)
    for piece in (records[:200], records[200:700], records[700:]):
        for name in ("a.jsonl", "../labels/a.jsonl"):
            split.append([record for to, record in piece if to == name], name)
        split.run_once()
    assert split.history() == whole.history()
    assert totals(split) == totals(whole)
    assert totals(split).joined == len({label["id"] for label in labels})


def test_a_running_daemon_takes_labels_before_and_after_their_events(tmp_path):
    events, window = drifted(900, 3_000), 'size = "10m", step = "2m"'
    fresh, live = (labelled_project(tmp_path / name, window=window) for name in "ab")
    fresh.append(events)
    append_labels(fresh, events[::10])
    fresh.run_once()
    wrong = [event | {"truth": "spam"} for event in events[:300:10]]
    steps = [(events[:400], wrong + events[600::10]), (events[400:], []), ([], events[:600:10])]
    with live.daemon():
        for own_events, own_labels in steps:
            expected = live.total() + len(own_events), live.total("label") + len(own_labels)
            live.append(own_events)
            append_labels(live, own_labels)
            wait_for(lambda done=expected: (live.total(), live.total("label")) == done)
            wait_for(
                lambda: live.query("SELECT 1 FROM monitors WHERE revision = evaluated_revision")
            )
    assert [row | {"final": 0} for row in live.history()] == [
        row | {"final": 0} for row in fresh.history()
    ]


def test_a_label_with_its_own_time_and_scores_needs_no_join_and_is_no_event(tmp_path):
    project = labelled_project(tmp_path, labels="", keys='segments = ["region"]', window=TUMBLING)
    events = drifted(600, 600)
    project.append(events)
    lines = [f"{e['ts']};{e['score']};{e['region']};{e['truth']}" for e in events[::5]]
    project.append(["ts;score;region;label", *lines, f"{START};7;eu;ham"], "../labels/a.csv")
    project.run_once()
    assert (count_labels(project), project.total()) == (120, 600)
    assert sum(row["labels"] for row in spam(project, "region=eu")) == sum(
        event["region"] == "eu" for event in events[::5]
    )
    assert project.query("SELECT reason FROM rejects") == [{"reason": "bad_score"}]
    (tmp_path / "labels" / "a.csv").write_text(
        "\n".join(["ts;score;region;label", *lines[::-1], ""])
    )
    project.run_once()
    assert count_labels(project) < 120 + 20  # Only the scores that are too round to tell apart.


def test_a_remembered_event_outranks_the_time_on_its_label(tmp_path):
    project, events = labelled_project(tmp_path, window=TUMBLING), make_events(600, 600)
    append_labels(project, events[:40], ts=START + 500, score=0.5)
    project.append(events[300:])
    project.run_once()
    project.append(events[:300])
    project.run_once()
    assert [row["labels"] for row in spam(project)] == [40, 0]


def test_labels_that_match_nothing_are_shown_and_then_kept_as_rejects(tmp_path, caplog):
    project, now = labelled_project(tmp_path, 'join_for = "2d"'), time.time()
    early, late = make_events(100, 600), make_events(100, 600, seed=1)
    project.append(early)
    append_labels(project, [early[0], {"id": "nobody", "truth": "ham"}])
    project.run_once()
    assert (totals(project).joined, totals(project).unmatched_ids) == (1, ["nobody"])
    assert "1 labels match no event, such as 'nobody'" in caplog.text

    project.append(late)
    append_labels(project, [early[1], late[1]])
    project.run_once(lambda: now + 3 * DAY)
    assert (totals(project).joined, totals(project).unmatched_ids) == (2, [early[1]["id"]])
    assert project.query("SELECT reason, text FROM rejects") == [
        {"reason": "unmatched_label", "text": "nobody,ham"}
    ]
    assert project.query("SELECT events FROM join_runs") == [{"events": 100}]


def test_a_bad_label_is_a_reject_and_its_neighbours_count(tmp_path):
    project, events = labelled_project(tmp_path), make_events(100, 200)
    project.append(events)
    good = [{"id": event["id"], "label": event["truth"]} for event in events]
    bad = [
        good[0] | {"label": "eggs"},
        {"label": "ham"},
        {"id": "a"},
        "{",
        good[1] | {"probability": 7},
        good[1] | {"labelled_at": "2999-01-01"},
    ]
    project.append(
        [*bad, good[2] | {"label": None}, good[3] | {"label": "?"}, *good[4:9]], "../labels/a"
    )
    project.run_once()
    assert [(row["reason"], row["place"]) for row in project.query("SELECT * FROM rejects")] == [
        (reason, f"labels/a:{line}")
        for line, reason in enumerate(
            ["bad_label", "bad_id", "bad_label", "malformed", "bad_label_probability", "future"], 1
        )
    ]
    assert (totals(project).joined, totals(project).cannot_tell) == (5, 1)


def test_an_event_that_came_with_a_label_is_not_counted_twice(tmp_path):
    keys = KEYS.replace('"id" }', '"id", label = "review" }')
    project, events = labelled_project(tmp_path, keys=keys, window=TUMBLING), make_events(300, 300)
    project.append(e if i % 10 else e | {"review": e["truth"]} for i, e in enumerate(events))
    append_labels(project, events[::5])
    project.run_once()
    assert (count_labels(project), totals(project).on_event) == (60, 30)


def test_stated_probabilities_undo_a_choice_by_score(tmp_path):
    events = make_events(4_000, 300)
    notes = {}
    for name, stated in (("stated", True), ("unstated", False)):
        project = labelled_project(tmp_path / name, window=TUMBLING)
        project.append(events)
        append_labels(
            project,
            [e for e in events[::2] if e["score"] > 0.5],
            probability=0.5 if stated else None,
        )
        append_labels(
            project,
            [e for e in events[::20] if e["score"] <= 0.5],
            probability=0.05 if stated else None,
        )
        project.run_once()
        [row] = spam(project)
        notes[name] = row["basis"], "random sample" in (row["note"] or "")
        assert row["prevalence"] == pytest.approx(0.2, abs=0.03)
    assert notes == {"stated": ("labels", False), "unstated": ("label_shift", True)}


def test_with_complete_after_early_labels_wait_until_the_rest_are_in(tmp_path):
    settings = 'join_for = "30d"\ncomplete_after = "10m"'
    project, events = labelled_project(tmp_path, settings, window=TUMBLING), drifted(1_500, 1_500)
    project.append(events[:901])
    append_labels(project, events[:300] + [e for e in events[300:900] if e["truth"] == "spam"])
    project.run_once()
    assert [row["labels"] for row in spam(project)] == [300, 0, 0, 0]
    assert spam(project)[2]["prevalence"] == pytest.approx(0.4, abs=0.1)
    assert totals(project).immature > 200

    append_labels(project, [e for e in events[300:600] if e["truth"] == "ham"])
    project.append(events[901:])
    project.run_once()
    assert [row["labels"] for row in spam(project)] == [300, 300, 0, 0, 0]


def test_import_takes_ids_that_were_never_exported(tmp_path):
    project, events = labelled_project(tmp_path, source="", window=TUMBLING), drifted(900, 900)
    project.append(events)
    project.run_once()
    done = import_text(project, as_csv([*events[::9], {"id": "later", "truth": "ham"}]))
    assert (done.new, done.problems, count_labels(project)) == (100, [], 100)
    assert done.warnings == [
        "1 labels match no event ('later'): they count once their events are read"
    ]
    history = project.history()
    assert import_text(project, as_csv(events[::9])).unchanged == 100
    assert project.history() == history


@pytest.mark.parametrize(("every", "audited"), [(1, 90), (3, 0)])
def test_a_label_counts_once_and_alike_before_and_after_its_event_is_drawn(
    tmp_path, every, audited
):
    events, histories = drifted(600, 600), []
    for labels_first in (True, False):
        project = labelled_project(tmp_path / str(labels_first), window=TUMBLING)
        project.append(events)
        append_labels(project, events[::every] if labels_first else [])
        project.run_once()
        export(project, 90)
        append_labels(project, [] if labels_first else events[::every])
        project.run_once()
        assert (totals(project).audited, count_labels(project)) == (audited, 600 // every)
        histories.append(project.history())
    assert histories[0] == histories[1]


@pytest.mark.parametrize("more", ["", 'join_for = "30d"', 'join_for = "1d"\ncomplete_after = "5m"'])
def test_a_list_of_frauds_alone_neither_answers_an_audit_nor_is_believed(tmp_path, more):
    project = labelled_project(tmp_path, f'budget = 60\nevery = "5m"\n{more}', window=TUMBLING)
    events = make_events(1_200, 1_200, rate=0.05)
    project.append(events)
    append_labels(project, [event for event in events if event["truth"] == "spam"][::4])
    project.run_once()
    assert {row["basis"] for row in spam(project)} == {"label_shift"}
    assert totals(project).waiting == 180

    by_id = {event["id"]: event for event in events}
    with registered(project) as monitor:
        drawn = [by_id[each.id] for each in waiting_events(monitor, 180, int(time.time()))]
    import_text(project, as_csv(drawn))
    assert np.mean([row["prevalence"] for row in spam(project)]) == pytest.approx(0.05, abs=0.03)
    found = totals(project)
    assert count_labels(project) == found.audited + found.joined < 180 + 15


def test_a_tool_answers_an_audit_through_a_source_without_join_for(tmp_path):
    project, events = labelled_project(tmp_path, "", window=TUMBLING), make_events(600, 600)
    project.append(events)
    project.run_once()
    by_id = {event["id"]: event for event in events}
    drawn = [by_id[each] for each in export(project, 40)["id"]]
    for piece, audited in [(drawn[3:20], 0), (drawn[:2], 19), (drawn[35:], 19)]:
        append_labels(project, piece)
        project.run_once()
        assert (totals(project).audited, count_labels(project)) == (audited, audited)


def test_an_edited_file_is_read_again_and_undoes_no_correction_from_elsewhere(tmp_path):
    project, events = labelled_project(tmp_path), make_events(3_000, 300)
    project.append(events)
    first, middle = events[0]["id"], events[1_900]["id"]

    def saved(label):
        rows = (f"{e['id']},{label if e['id'] == middle else 0}\n" for e in events)
        (tmp_path / "labels" / "a.csv").write_text("id,label\n" + "".join(rows))
        project.run_once()
        return {row["id"] for row in project.query("SELECT id FROM labels WHERE label = 1")}

    assert saved(0) == set()
    import_text(project, f"id,label\n{first},spam\n")
    assert [saved(1), saved(0)] == [{first, middle}, {first}]
    assert project.total("gap") == 0


def test_a_setting_that_came_after_the_events_points_to_replay(tmp_path, caplog):
    project = labelled_project(tmp_path, "", source="", keys="")
    events = make_events(100, 600)
    project.append(events)
    project.run_once()
    assert "replay" not in caplog.text
    labelled_project(tmp_path, source="")
    project.run_once()
    assert "without the present fields.id and labels.join_for" in caplog.text
    assert "`prevmon replay`" in import_text(project, as_csv(events[:3])).warnings[0]


def test_labels_go_with_the_panes_that_retention_prunes(tmp_path):
    keys = f'{KEYS}\nretention = "5m"\nquantifier = [{{ memory = 2 }}]'
    project, events = (
        labelled_project(tmp_path, keys=keys, window=TUMBLING),
        make_events(1_600, 12_000),
    )
    project.append(events)
    append_labels(project, events[::8])
    project.run_once()
    oldest = [
        project.query(f"SELECT MIN({column}) AS oldest FROM {table}")[0]["oldest"]
        for table, column in [("panes", "start"), ("labels", "time"), ("labelled_panes", "start")]
    ]
    assert START < oldest[0] == oldest[1] == oldest[2]
