"""The audit loop, on a database: drift, alert, export, import, corrected history."""

import csv
import io
import time

import numpy as np
import polars as pl
import pytest

from monitor.config.loading import load_config
from monitor.engine.audit_export import export_new, export_pending
from monitor.engine.audit_import import import_labels
from monitor.engine.label_history import LabelHistory
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.errors import UserError
from monitor.labels import candidates
from monitor.store.database import open_for_writing
from testkit.project import START, Project, make_events, wait_for
from tests.engine.labelling import drifted

ANCHORED = '[[monitor.quantifier]]\nmethod = "auto"\n[[monitor.quantifier]]\nmethod = "anchored"'
WITHOUT_LABELS = '[[monitor.quantifier]]\nname = "plain"\nadapt = false'
OLD_ANCHORED = '[[monitor.quantifier]]\nname = "old"\nmethod = "anchored"\nadapt = false'
EVERY_KIND = f"{ANCHORED}\n{WITHOUT_LABELS}\n{OLD_ANCHORED}"
LEARNERS = ("auto", "anchored", "old")
IDS = 'segments = ["region"]\nfields = { id = "id" }'
LABELS = 'segments = ["region"]\nfields = { id = "id", label = "review" }'
WHENEVER = (None, None)


def opened(project):
    config = load_config(project.config)
    return open_for_writing(config.database), config.monitors[0]


def export(project, budget, span=WHENEVER):
    database, monitor = opened(project)
    written = []
    with database:
        export_new(database, monitor, budget, span, written.append, int(time.time()))
    return written[0]["id"].to_list()


def hand_in(project, labels):
    path = project.folder / "audit.csv"
    path.write_text("id,label\n" + "".join(f"{key},{value}\n" for key, value in labels.items()))
    database, monitor = opened(project)
    with database:
        return import_labels(database, monitor, path, int(time.time()))


def truth_of(events, ids):
    truth = {event["id"]: event["truth"] for event in events}
    return {each: truth[each] for each in ids}


def spam(project, quantifier, segment="all"):
    where = f"quantifier = '{quantifier}' AND class = 'spam' AND segment = '{segment}'"
    return project.history(where)


def rates(project, quantifier):
    return [row["prevalence"] for row in spam(project, quantifier)]


def test_drift_misfit_alert_export_import_corrected_history(tmp_path):
    window = 'size = "5m", lateness = "0s"'
    project = Project(tmp_path, window=window, keys=IDS, tables=EVERY_KIND)
    events = make_events(3_000, 1_800) + drifted(9_000, 5_400, start=START + 1_800, seed=1)
    project.append(events)
    with project.daemon() as daemon:
        misfits = wait_for(lambda: project.query("SELECT * FROM alerts WHERE kind = 'misfit'"))
        assert "prevmon audit" in misfits[0]["message"]
        before = rates(project, "plain")
        assert before[-2] < 0.2
        assert rates(project, "old") == before
        assert rates(project, "anchored") == rates(project, "auto")
        assert spam(project, "auto")[-2]["basis"] == "hedged"

        exported = project.command("audit", "export", "--budget", "900", check=True)
        rows = list(csv.DictReader(io.StringIO(exported.stdout)))
        assert sum(1 / float(row["probability"]) for row in rows) == pytest.approx(12_000, rel=0.1)
        truth = truth_of(events, [row["id"] for row in rows[:700]])
        lines = [f"{row['id']};{truth.get(row['id'], '').upper()}\r\n" for row in rows]
        (tmp_path / "done.csv").write_text("\ufeffID;Label\r\n" + "".join(lines), newline="")
        imported = project.command("audit", "import", "done.csv", check=True)
        assert imported.stdout.startswith("700 new labels")

        for name in LEARNERS:
            after = spam(project, name)
            assert sum(row["labels"] for row in after) == 700
            assert np.mean([abs(row["prevalence"] - 0.4) for row in after[-12:]]) < 0.06
            assert np.mean([row["lower"] <= 0.4 <= row["upper"] for row in after[-12:]]) >= 0.8
        assert rates(project, "plain") == before
        labels = {"segment": "all", "quantifier": "auto", "class_": "spam"}
        wait_for(lambda: daemon.metric("prevmon_prevalence_ratio", **labels) > 0.3)

        project.append(drifted(1_000, 600, start=START + 7_200, seed=2))
        wait_for(lambda: len(spam(project, "anchored")) == len(after) + 2)
        for name in LEARNERS:
            newest = spam(project, name)[-1]
            assert (newest["labels"], newest["basis"]) == (0, "labels")
            assert newest["prevalence"] > 0.3


def test_import_twice_then_correct_a_label(tmp_path, database_url):
    project = Project(tmp_path, database_url, keys=IDS, tables=EVERY_KIND)
    events = drifted(1_200, 1_800)
    project.append(events)
    project.run_once()
    truth = truth_of(events, export(project, 60))
    assert hand_in(project, truth).new == 60
    history = project.history()
    counts = [
        spam(project, "auto", name)[1]["labels"] for name in ("all", "region=eu", "region=us")
    ]
    assert counts[0] == counts[1] + counts[2] > 0

    again = hand_in(project, truth)
    assert (again.new, again.corrected, again.unchanged, again.warnings) == (0, 0, 60, [])
    assert project.history() == history

    first = next(iter(truth))
    assert hand_in(project, {first: {"ham": "spam", "spam": "ham"}[truth[first]]}).corrected == 1
    assert project.history() != history
    assert hand_in(project, {first: truth[first], "nope": "ham"}).problems[0].count("row 3") == 1
    assert project.history() == history


def test_history_does_not_depend_on_how_events_and_labels_were_split(tmp_path):
    events = drifted(900, 1_500)
    for event in events[::25]:
        event["review"] = event["truth"]
    histories = []
    for name, cuts in [("whole", [slice(None)]), ("split", [slice(1, None, 2), slice(0, None, 2)])]:
        project = Project(tmp_path / name, keys=LABELS, tables=EVERY_KIND)
        for cut in cuts:
            project.append(events[cut])
            project.run_once()
        ids = export(project, 80)
        for cut in cuts:
            hand_in(project, truth_of(events, ids[cut]))
        histories.append(project.history())
    assert histories[0] == histories[1]


@pytest.mark.parametrize("name", ["auto", "old"])
def test_later_labels_leave_earlier_windows_alone(tmp_path, name):
    project = Project(tmp_path, keys=IDS, tables=EVERY_KIND)
    events = drifted(1_200, 1_800)
    project.append(events)
    project.run_once()
    before = spam(project, name)
    hand_in(project, truth_of(events, export(project, 50, (START + 900, START + 1_200))))
    after = spam(project, name)
    assert after[:3] == before[:3]
    assert [row["labels"] for row in after] == [0, 0, 0, 50, 50, 0]
    assert after[5]["prevalence"] > before[5]["prevalence"] + 0.1


def test_each_label_counts_once_however_windows_overlap(tmp_path):
    window = 'size = "10m", step = "1m"'
    project = Project(tmp_path, window=window, keys=LABELS)
    events = make_events(900, 1_800)
    for event in events[::10]:
        event["review"] = event["truth"]
    project.append(events)
    project.run_once()
    hand_in(project, truth_of(events, export(project, 40)))
    config = load_config(project.config)
    with open_for_writing(config.database) as database:
        [monitor] = register_monitors(database, config.monitors, fit_references(config), lambda: 0)
        labels = LabelHistory.of(monitor)
        with database.read() as connection:
            labels.begin(connection, [])
            windows = [("all", START + 1_800 + 60 * late) for late in range(5)]
            for spans in labels.labels(windows, 600, 5):
                blocks = [span.pooled() for span in spans]
                assert sum(block[""].counts.sum() for block in blocks if block) == 90 + 40
            blocks = [span.pooled() for span in labels.labels(windows[:1], 600, 3)[0]]
    assert [block[""].weights.sum() for block in blocks] == pytest.approx([300] * 3, rel=0.5)
    population = blocks[1][""].population
    assert population.weights.tolist() == [300]
    assert population.scores[0, 1] == pytest.approx(np.mean([e["score"] for e in events[300:600]]))


def test_running_evaluation_sees_late_labels_as_a_fresh_one_does(tmp_path):
    events = drifted(900, 3_000)
    for event in events[5::12]:
        event["review"] = event["truth"]
    late = [event for event in events[:500] if "review" in event]
    early = [event for event in events[:700] if event not in late]
    window = 'size = "10m", step = "2m"'
    fresh, live = (
        Project(tmp_path / n, window=window, keys=LABELS, tables=EVERY_KIND) for n in "ab"
    )
    fresh.append(events)
    fresh.run_once()
    with live.daemon():
        for count, piece in [(len(early), early), (700, late), (900, events[700:])]:
            live.append(piece)
            wait_for(lambda count=count: live.total() == count)
            wait_for(
                lambda: live.query("SELECT 1 FROM monitors WHERE revision = evaluated_revision")
            )
    assert [row | {"final": 0} for row in live.history()] == [
        row | {"final": 0} for row in fresh.history()
    ]


def test_only_flagged_events_get_reviewed(tmp_path, caplog):
    project = Project(tmp_path, keys=LABELS, tables=EVERY_KIND)
    events = make_events(600, 600)
    project.append([e | {"review": e["truth"]} if e["score"] > 0.8 else e for e in events])
    project.run_once()
    assert "do not look like a random sample" in caplog.text
    for name in LEARNERS:
        notes = project.query(f"SELECT DISTINCT note FROM estimates WHERE quantifier = '{name}'")
        assert notes
        assert all("predicted 'spam'" in row["note"] for row in notes)


def test_file_sorted_by_score_and_half_filled_in(tmp_path):
    project = Project(tmp_path, keys=IDS, tables=WITHOUT_LABELS)
    events = make_events(900, 600)
    project.append(events)
    project.run_once()
    scores = {event["id"]: event["score"] for event in events}
    ids = sorted(export(project, 200), key=scores.get)
    unfair, unused = hand_in(project, truth_of(events, ids[-60:])).warnings
    assert "random share" in unfair
    assert 'method = "auto"' in unused

    database, monitor = opened(project)
    pending = []
    with database:
        export_pending(database, monitor, WHENEVER, pending.append, int(time.time()))
    assert set(pending[0]["id"]) == set(ids[:-60])
    project.configure(keys=IDS, tables=ANCHORED)
    [warning] = hand_in(project, truth_of(events, ids)).warnings
    assert "prevmon recompute" in warning


def test_only_the_newest_periods_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "PERIODS_KEPT", 2)
    project = Project(tmp_path, keys=IDS)
    for period in (0, 3, 2, 1):
        project.append(make_events(40, 900, start=START + 900 * period))
        project.run_once()
    kept = project.query("SELECT period FROM audit_candidates ORDER BY period")
    assert [row["period"] - START for row in kept] == [1_800, 2_700]
    assert len(export(project, 1_000)) == 80
    with pytest.raises(UserError, match="--pending"):
        export(project, 1)


def test_mistakes_get_one_message_and_status_2(project):
    project.append(make_events(100, 600))
    assert "fields = { id" in project.command("audit", "export").stderr
    project.configure(keys=IDS)
    project.run_once()
    (project.folder / "audit.csv").write_text("id,label\nnope,spam\n")
    refused = project.command("audit", "export", "-n", "5", "-o", "audit.csv")
    assert (refused.returncode, project.query("SELECT * FROM audit_exports")) == (2, [])
    export(project, 5)
    refused = project.command("audit", "import", "audit.csv")
    assert refused.returncode == 2
    assert "audit.csv: row 2: id 'nope' was not exported" in refused.stderr.replace('"', "'")


def test_three_classes_with_weights_and_two_models(tmp_path):
    classes, random = ("a", "b", "c"), np.random.default_rng(0)

    def rows(truths, confusion):
        scores = np.exp(random.normal(size=(len(truths), 3)) + 2 * np.eye(3)[confusion[truths]])
        scores /= scores.sum(axis=1, keepdims=True)
        return [
            {"label": classes[truth], "model": f"v{index % 2}"}
            | {f"p_{name}": score for name, score in zip(classes, row, strict=True)}
            for index, (truth, row) in enumerate(zip(truths, scores.tolist(), strict=True))
        ]

    keys = 'reference_by = "model"\nweight_kind = "sampling"\nfields = { id = "n", weight = "w" }'
    project = Project(tmp_path, keys=keys, tables=EVERY_KIND, classes=classes)
    pl.DataFrame(rows(np.arange(1_800) % 3, np.arange(3))).write_csv(tmp_path / "reference.csv")
    truths = random.integers(0, 3, 3_000)
    events = rows(truths, np.array([0, 1, 0]))  # c has come to look like a
    project.append(
        event | {"ts": START + index // 5, "n": index, "w": 4 if event["label"] == "c" else 1}
        for index, event in enumerate(events)
    )
    project.run_once()
    hand_in(project, {each: classes[truths[int(each)]] for each in export(project, 600)})
    newest = {row["quantifier"]: row["prevalence"] for row in project.history("class = 'c'")}
    assert newest["plain"] < 0.2
    assert [newest[name] for name in LEARNERS] == pytest.approx([4 / 6] * 3, abs=0.08)


def test_a_bad_parameter_is_refused_before_any_label_is_stored(tmp_path):
    project, events = Project(tmp_path, keys=IDS, tables=ANCHORED), make_events(600, 1_800)
    project.append(events)
    project.run_once()
    labels = truth_of(events, export(project, 20))
    sound = project.config.read_text()
    project.config.write_text(sound.replace('"anchored"', '"anchored"\nmemory = -4'))
    with pytest.raises(UserError, match="memory"):
        hand_in(project, labels)
    project.config.write_text(sound)
    assert hand_in(project, labels).new == 20
