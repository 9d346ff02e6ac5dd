"""What became of labels, in the metrics and the API, and what it costs to know."""

import time

from monitor.engine.review import give_labels, waiting_events
from monitor.labels.given import CANNOT_TELL, GivenLabel
from monitor.serve.snapshot_cache import SnapshotCache
from monitor.store import label_totals
from testkit.project import START, make_events, wait_for
from tests.engine.labelling import DAY, append_labels, export, labelled_project
from tests.serve.served import LABEL_SOURCE, project_with_labels, recorded_statements, serving


def states(served):
    return {s.labels["state"]: s.value for s in served.samples("prevmon_labels") if s.value}


def test_every_label_is_accounted_for(tmp_path, database_url):
    project = project_with_labels(tmp_path, database_url)
    with serving(project) as served:
        assert states(served) == {"joined": 30, "immature": 7, "unmatched": 2}
        export(project, 10)
        served.refresh()
        assert served.samples("prevmon_audit_waiting_events")[0].value == 10

        monitor, now = served.monitors[0], int(time.time())
        first, second, third = (event.id for event in waiting_events(monitor, 3, now))
        answers = [GivenLabel(first, 1), GivenLabel(second, 0, "model:small")]
        give_labels(monitor, [*answers, GivenLabel(third, CANNOT_TELL)], now)
        served.refresh()
        (shown,) = served.api("monitors")["monitors"]
        assert sorted(shown["labels"].pop("unmatched_ids")) == ["<b>typo", "nobody"]
        # One of the three had a model's joined label, which its answer replaces.
        counted = {"audited": 2, "joined": 29, "cannot_tell": 1, "immature": 7, "unmatched": 2}
        assert states(served) == counted
        others = {"model_labelled": 10, "waiting": 7, "expired": 0, "on_event": 0}
        assert shown["labels"] == counted | others
        assert served.samples("prevmon_labels_model_labelled")[0].value == 10

        later = SnapshotCache(served.database, iter([now, now + 31 * DAY]).__next__)
        for waiting in (7, 0):
            later.refresh(served.monitors)
            assert later.current.monitors[0].labels.waiting == waiting


def test_labels_that_never_matched_are_still_counted_as_rejects(tmp_path):
    project = project_with_labels(tmp_path)
    project.run_once(lambda: time.time() + 31 * DAY)
    with serving(project) as served:
        assert states(served) == {"joined": 30, "immature": 7, "expired": 2}
        (source,) = served.api("monitors")["monitors"][0]["label_sources"]
        assert source["rejects"] == {"bad_label": 1, "unmatched_label": 2}
        assert (source["name"], source["labels"], source["events"]) == (LABEL_SOURCE, 39, 0)
        refused = served.samples("prevmon_events_rejected_total")
        assert sum(s.value for s in refused if s.labels["source"] == LABEL_SOURCE) == 3
        assert [s.value for s in served.samples("prevmon_label_records_total")] == [39]
        assert [s.labels["source"] for s in served.samples("prevmon_events_total")] == ["events/*"]


def test_labels_are_counted_only_after_a_change_and_many_only_now_and_then(tmp_path, monkeypatch):
    monkeypatch.setattr(label_totals, "_FEW_LABELS", 10)
    monkeypatch.setattr(label_totals, "_LABELS_A_SECOND", 1)
    project, now = project_with_labels(tmp_path), [time.time()]
    with serving(project) as served:
        snapshots = SnapshotCache(served.database, lambda: now[0])

        def counts_after(seconds):
            now[0] += seconds
            with recorded_statements() as statements:
                snapshots.refresh(served.monitors)
            return any("FROM labels" in each or "FROM audit_events" in each for each in statements)

        assert counts_after(0)
        append_labels(project, [{"id": "another", "truth": "ham"}])
        project.run_once()
        assert not counts_after(30)
        assert counts_after(30)
        assert snapshots.current.monitors[0].labels.unmatched == 3
        assert not counts_after(3600)


def test_a_label_source_with_no_file_yet_is_up_and_can_be_asked_for_its_rejects(tmp_path):
    project = labelled_project(tmp_path)
    project.append(make_events(100, 900, start=START))
    with project.daemon() as daemon:
        wait_for(lambda: daemon.metric("prevmon_source_up", source=LABEL_SOURCE))
        assert daemon.metric("prevmon_label_records_total", source=LABEL_SOURCE) == 0
        assert project.command("rejects", "--source", LABEL_SOURCE).returncode == 0
