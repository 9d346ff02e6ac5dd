"""A backfill works in bounded pieces, and an interruption wastes only the last of them."""

import threading
import time
from contextlib import closing, contextmanager

import pytest

from monitor.config.loading import load_config
from monitor.engine import evaluation, ingest, label_ingest, turns
from monitor.engine.evaluation import Evaluation
from monitor.engine.ingest_report import IngestReport
from monitor.engine.once import read_to_the_end, run_once
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.engine.recompute import recompute
from monitor.progress import no_progress
from monitor.store import changes, estimates, monitors, panes, tables
from monitor.store.database import Database, open_for_writing
from monitor.windows import bounded_panes
from testkit.project import START, Project, make_events
from tests.engine.labelling import append_labels, labelled_project, totals

SETTINGS = {
    "window": 'size = "15m", step = "5m", lateness = "0s", min_events = 1',
    "keys": 'segments = ["region"]',
}
# A day with a gap of four hours in it.
EVENTS = [*make_events(400, 36_000), *make_events(400, 36_000, 0.5, START + 50_400, seed=1)]
LATE = make_events(20, 600, 0.9, START + 3_600, seed=2, regions=("eu", "asia"))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("undisturbed"), **SETTINGS)
    project.append([*EVENTS, *LATE])
    project.run_once()
    return project.history()


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(changes, "FEW", 10)
    monkeypatch.setattr(turns, "MOST_WINDOWS", 120)
    monkeypatch.setattr(bounded_panes, "FULL_PANES", 100)


@contextmanager
def recording(module, name):
    """The last argument of each call."""
    calls, original = [], getattr(module, name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, name, lambda *given: calls.append(given[-1]) or original(*given))
        yield calls


@contextmanager
def registered(project):
    """Its monitors, once their events are stored."""
    prepared, stop = PreparedConfig.of(load_config(project.config), time.time), threading.Event()
    with (
        open_for_writing(prepared.config.database) as database,
        closing(Pipeline(prepared, database, time.time, once=True, stop=stop)) as pipeline,
    ):
        read_to_the_end(pipeline.ingests, stop, no_progress)
        yield pipeline.monitors


def run_until(project, share):
    stop = threading.Event()

    def progress(step, done, _):
        if step.startswith("Estimating") and done >= share:
            stop.set()

    run_once(load_config(project.config), stop=stop, progress=progress)


@pytest.mark.usefixtures("small_pieces")
def test_an_interrupted_evaluation_goes_on_and_takes_in_what_came_meanwhile(
    tmp_path, database_url, undisturbed
):
    project = Project(tmp_path, database_url, **SETTINGS)
    project.append(EVENTS)
    run_until(project, 0.7)
    assert not project.history("final")
    project.append(LATE)
    with recording(estimates, "write") as written:
        project.run_once()
    assert project.history() == undisturbed
    ends = {end for windows in written for _, end in windows}
    # Between what the late events reach and where the first run stopped, nothing is done again.
    assert not {end for end in ends if START + 30_000 < end < START + 55_000}
    assert min(ends) == START + 3_900


def test_short_records_of_many_classes_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    classes, rows = [f"c{index}" for index in range(20)], 60_000
    monkeypatch.setattr(ingest, "_SCORES_PER_READ", 2_000 * len(classes))
    project = Project(tmp_path, classes=classes, keys='fields = { prediction = "p" }')
    labelled = "".join(f"{name},{name}\n" for name in classes * 30)
    (tmp_path / "reference.csv").write_text(f"label,p\n{labelled}")
    project.append(["ts,p", *(f"{START},{classes[row % 20]}" for row in range(rows))], "a.csv")
    with recording(IngestReport, "decoded") as batches:
        project.run_once()
    sizes = list(map(len, batches))
    assert sum(sizes) == project.total() == rows
    assert max(sizes[1:]) < 2_500  # The first is cut before a record's length is known.


@pytest.mark.usefixtures("small_pieces")
def test_a_sparse_batch_is_summarised_a_piece_at_a_time(tmp_path, undisturbed):
    project = Project(tmp_path, **SETTINGS)
    project.append([*EVENTS, *LATE])
    with recording(panes, "add") as stored:
        project.run_once()
    assert project.history() == undisturbed
    assert sum(map(len, stored)) > 600
    assert max(map(len, stored)) <= 2 * bounded_panes.FULL_PANES


@pytest.mark.usefixtures("small_pieces")
def test_windows_turn_final_though_every_sweep_gives_way_to_a_live_stream(tmp_path, monkeypatch):
    project, commits = Project(tmp_path, **SETTINGS), []
    project.append(EVENTS[:40])
    monkeypatch.setattr(evaluation, "_SHARE_SECONDS", 0)
    with registered(project) as (monitor,):

        def amend_every_window(_):
            commits.append(None)
            assert len(commits) < 20, "the evaluation never ends"
            with monitor.database.write() as connection:
                revision = monitors.begin_revision(connection, monitor.id).revision
                connection.execute(tables.panes.update().values(revision=revision))
            return True

        monkeypatch.setattr(Database, "lock_is_awaited", property(amend_every_window))
        monkeypatch.setattr(turns, "MOST_WINDOWS", 12)
        watermarks = []
        Evaluation(monitor, afterwards=lambda _, watermark: watermarks.append(watermark)).run()
    assert commits
    assert watermarks == [START + 3_510]
    assert project.history("final")


def test_a_long_window_of_slow_estimates_keeps_its_progress(tmp_path):
    project = Project(tmp_path, window='size = "1d", step = "1m", lateness = "0s"')
    project.append(EVENTS[:40])
    run_until(project, 0.3)
    with recording(estimates, "write") as written:
        project.run_once()
    assert min(end for windows in written for _, end in windows) > START + 60


def test_recompute_takes_in_the_windows_of_an_interrupted_backfill(tmp_path):
    project = Project(tmp_path, **SETTINGS)
    project.append(EVENTS[:100])
    run_until(project, 0.3)
    project.configure(**SETTINGS, tables='[[monitor.quantifier]]\nmethod = "pac"')
    recompute(load_config(project.config), None, None, None, threading.Event())
    project.run_once()
    assert {row["quantifier"] for row in project.history()} == {"pac"}


def test_a_backfills_old_panes_are_pruned_in_many_transactions(tmp_path, monkeypatch):
    project = Project(tmp_path, keys='segments = ["region"]\nretention = "1h"')
    project.append(EVENTS[:150])
    monkeypatch.setattr(panes, "_PRUNED_AT_ONCE", 10)
    with recording(panes, "prune") as transactions:
        project.run_once()
    assert len(transactions) > 3
    oldest = "SELECT min(start) AS t FROM panes JOIN segments ON id = segment_id AND name <> 'all'"
    assert project.query(oldest) == project.query("SELECT pruned_before AS t FROM monitors")


def test_a_large_file_of_labels_is_committed_in_parts(tmp_path, monkeypatch):
    project = labelled_project(tmp_path)
    events = make_events(1_500, 300)
    project.append(events)
    append_labels(project, events)
    monkeypatch.setattr(label_ingest, "_FULL_LABELS", 400)
    with recording(label_ingest.PendingLabels, "commit") as commits:
        project.run_once()
    assert len(commits) > 1
    assert totals(project).joined == 1_500
