"""Exports that are rewritten, compacted or overlap: with `deduplicate_for`, and without."""

import json
import threading
import time
from contextlib import closing, contextmanager

import polars as pl
import pytest

from monitor.commands.backtest.survey import survey
from monitor.commands.check.sources import SampledSources
from monitor.config.loading import load_config
from monitor.engine import deduplication
from monitor.engine.pipeline import Pipeline, PreparedConfig
from monitor.errors import UserError
from monitor.events.batch import TextChunk
from monitor.progress import no_progress
from monitor.store.database import open_for_writing
from monitor.store.positions import ConflictError
from testkit.project import FILE_SOURCE, START, make_events
from tests.engine.replay.replaying import Project, replay

IDS = 'fields = { id = "id" }'
FOR_A_WEEK = f'{FILE_SOURCE}\ndeduplicate_for = "7d"'
EVENTS = make_events(600, 3600)
DAY = 86_400


def export(project, name, events):
    pl.DataFrame(events).write_parquet(project.folder / "events" / name)


@contextmanager
def ingests_of(project, clock=time.time):
    config = load_config(project.config)
    with open_for_writing(config.database) as database:
        arguments = PreparedConfig.of(config, clock), database, clock, True, threading.Event()
        with closing(Pipeline(*arguments)) as pipeline:
            yield pipeline.ingests


def add(ingest, events):
    """How many of them it would count at its next commit."""
    chunk, state = TextChunk("", 1, "\n".join(map(json.dumps, events)).encode()), ingest._state()
    kept = ingest._count(ingest._decode(chunk, time.time(), state), state)
    return len(events) if kept is None else int(kept.sum())


def count(ingest, events):
    counted = add(ingest, events)
    ingest._commit()
    return counted


def test_rewritten_and_compacted_exports_count_once(tmp_path, database_url, caplog):
    project = Project(tmp_path, database_url, keys=IDS, source=FOR_A_WEEK)
    export(project, "day.parquet", EVENTS[:200])
    project.run_once()
    export(project, "day.parquet", EVENTS[:400][::-1])
    export(project, "compacted.parquet", EVENTS)
    project.run_once()
    assert [project.total(kind) for kind in ("event", "duplicate", "gap")] == [600, 600, 0]
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("keys", [IDS, ""], ids=["with ids", "without"])
def test_a_compaction_between_two_runs_is_said_to_count_twice(tmp_path, keys, caplog):
    project = Project(tmp_path, keys=keys)
    export(project, "part-0.parquet", EVENTS[0::2])
    export(project, "part-1.parquet", EVENTS[1::2])
    project.run_once()
    assert "twice" not in caplog.text
    export(project, "compacted.parquet", EVENTS)
    project.run_once()
    assert "count twice" in caplog.text
    assert "deduplicate_for" in caplog.text


def test_hosts_that_log_coarse_scores_in_the_same_seconds_are_no_repeats(tmp_path, caplog):
    project = Project(tmp_path)
    for host, decimals in enumerate([1, 1, 2, 2, 2]):
        events = make_events(600, 60, seed=host)
        coarse = ({"ts": e["ts"], "score": round(e["score"], decimals)} for e in events)
        project.append(coarse, f"{host}.jsonl")
    project.run_once()
    assert project.total() == 3_000
    assert "twice" not in caplog.text


def test_a_rewritten_file_is_not_said_to_be_lost_and_a_replay_mends_it(tmp_path, caplog):
    project = Project(tmp_path, keys=IDS)
    project.append(EVENTS[:400][::-1])
    project.run_once()
    (project.folder / "events/a.jsonl").write_text("")
    project.append(EVENTS[::-1])
    project.append(EVENTS[:100], "overlap.jsonl")
    project.run_once()
    assert "count twice" in caplog.text
    assert "lost" not in caplog.text
    project.configure(keys=IDS, source=FOR_A_WEEK)
    replay(project, since=START, allow_loss=True)
    assert project.total() == 600
    project.append(EVENTS[300:], "after.jsonl")
    project.run_once()
    assert project.total() == 600


def test_a_replay_takes_repeats_that_counted_for_no_loss(tmp_path):
    project = Project(tmp_path, keys=IDS)
    project.append(EVENTS)
    project.append(EVENTS[1:200], "overlap.jsonl")
    project.run_once()
    project.configure(keys=IDS, source=FOR_A_WEEK)
    replay(project)
    assert project.total() == 600
    assert max(row["events"] for row in project.history()) == 100


def test_check_warns_of_repeats_and_of_ids_that_are_not_unique(tmp_path):
    def warnings(source):
        (monitor,) = load_config(Project(tmp_path, keys=IDS, source=source).config).monitors
        found = SampledSources(monitor).probe(time.time, None)
        return " ".join(finding.message for finding in found if finding.status == "warning")

    project = Project(tmp_path)
    project.append(EVENTS[:400])
    project.append(EVENTS[200:], "overlap.jsonl")
    assert ("count twice" in warnings(FILE_SOURCE), warnings(FOR_A_WEEK)) == (True, "")
    project.append([EVENTS[0] | {"id": EVENTS[1]["id"]}])
    assert "1 sampled events have the 'id' of another" in warnings(FOR_A_WEEK)


def test_a_backtest_reads_overlapping_exports_once(tmp_path):
    project = Project(tmp_path, keys=IDS, source=FOR_A_WEEK)
    project.append(EVENTS[:400])
    project.append(EVENTS[200:], "overlap.jsonl")
    (monitor,) = load_config(project.config).monitors
    read = survey([monitor.sources[0].file_pattern], monitor, no_progress, False, once_by_id=True)
    assert read.counts.events == 600


def test_a_replay_takes_no_repeat_for_an_unread_event(tmp_path):
    project = Project(tmp_path, keys=IDS, source=FOR_A_WEEK)
    project.append(EVENTS)
    project.append(EVENTS[50:100], "read.jsonl")
    project.run_once()
    project.append(EVENTS[100:300], "unread.jsonl")
    replay(project)
    assert (project.total(), project.total("duplicate")) == (600, 250)


def test_an_id_is_remembered_from_when_it_was_last_seen(tmp_path):
    project, now = Project(tmp_path, keys=IDS, source=FOR_A_WEEK), [time.time()]
    with ingests_of(project, lambda: now[0]) as (ingest,):
        assert count(ingest, EVENTS[:20]) == 20
        now[0] += 6 * DAY
        assert count(ingest, EVENTS[:10]) == 0
        now[0] += 6 * DAY
        assert count(ingest, EVENTS[:20]) == 10
        now[0] += 8 * DAY
        assert count(ingest, EVENTS[20:25]) == 5
    assert project.query("SELECT ids FROM id_runs") == [{"ids": 5}]


def test_ids_outlast_merges_and_the_limit_of_memory(tmp_path, monkeypatch):
    for name, value in {"IDS_IN_MEMORY": 150, "_MERGED_IDS": 130, "_LEAST_IDS": 1}.items():
        monkeypatch.setattr(deduplication, name, value)
    monkeypatch.setattr("monitor.labels.key_sets._BLOCK", 16)  # So that filters are rebuilt.
    monkeypatch.setattr("monitor.store.seen_ids._KEYS_PER_PAGE", 8)
    project = Project(tmp_path, keys=IDS, source=FOR_A_WEEK)
    with ingests_of(project) as (ingest,):
        counted = [count(ingest, EVENTS[max(at - 5, 0) : at + 25]) for at in range(0, 500, 25)]
        assert counted == [25] * 20
        assert sum(map(len, ingest._repeats._memory.held.values())) < 300
        assert count(ingest, EVENTS[3::7]) == len([i for i in range(3, 600, 7) if i >= 500])
    assert len(project.query("SELECT run FROM id_runs")) < 10


def test_of_two_readers_that_hold_one_event_the_second_must_read_again(tmp_path):
    other = FOR_A_WEEK.replace("events/*", "other/*")
    project = Project(tmp_path, keys=IDS, source=f"{FOR_A_WEEK}\n{other}")
    with ingests_of(project) as (first, second):
        assert (add(first, EVENTS[:20]), add(second, EVENTS[19:40])) == (20, 21)
        first._commit()
        with pytest.raises(ConflictError):
            second._commit()
        assert (add(first, EVENTS[40:50]), count(second, EVENTS[19:40])) == (10, 20)
        first._commit()
    assert project.total() == 50


def test_a_commit_that_is_tried_again_and_again_keeps_its_ids_in_memory_once(tmp_path):
    with ingests_of(Project(tmp_path, keys=IDS, source=FOR_A_WEEK)) as (ingest,):
        add(ingest, EVENTS)
        ingest._pending.is_trial = True
        for _ in range(3):
            ingest._store(ingest._pending)
        assert sum(map(len, ingest._repeats._memory.held.values())) == len(EVENTS)


def test_events_without_an_id_all_count_and_reused_ids_are_reported(tmp_path, caplog):
    with ingests_of(Project(tmp_path, keys=IDS, source=FOR_A_WEEK)) as (ingest,):
        assert count(ingest, [EVENTS[0] | {"id": None}] * 3 + [EVENTS[1]] * 3) == 4
        assert "other times" not in caplog.text
        assert count(ingest, [EVENTS[500] | {"id": EVENTS[1]["id"]}]) == 0
    assert "other times" in caplog.text


@pytest.mark.parametrize("keys", ["", 'fields = { id = "@place" }'])
def test_deduplicating_without_an_id_is_refused(tmp_path, keys):
    with pytest.raises(UserError, match=r"deduplicate_for .* name its field"):
        load_config(Project(tmp_path, keys=keys, source=FOR_A_WEEK).config)
