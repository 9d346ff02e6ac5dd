"""The rules that history follows, through whole runs."""

import itertools
import json
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.errors import UserError
from monitor.quantifiers import CC, Auto
from monitor.times import format_time
from testkit.project import START, Project, make_events

SEGMENTED = 'segments = ["region"]'
SPAM = "segment = 'all' AND class = 'spam'"


def minute(minutes):
    return format_time(START + 60 * minutes)


def test_windows_hold_exactly_their_events(tmp_path, database_url):
    project = Project(tmp_path, database_url, keys=SEGMENTED)
    events = make_events(3000, 1750, regions=("eu", "EU", "é", "e", "007"))
    project.append(events)
    project.run_once()
    expected = Counter(
        (segment, minute(end))
        for event, end in itertools.product(events, range(5, 35, 5))
        if minute(end - 10) <= event["ts"] < minute(end)
        for segment in ("all", f"region={event['region']}")
    )
    rows = project.history("class = 'spam'")
    assert {(r["segment"], r["window_end"]): r["events"] for r in rows} == expected
    assert {r["window_end"] for r in rows if not r["final"]} == {minute(30)}


def test_the_estimate_is_the_librarys_on_the_raw_scores(project):
    events = make_events(5000, 300, rate=0.05)
    project.append(events)
    project.run_once()
    reference = np.loadtxt(project.folder / "reference.csv", str, delimiter=",", skiprows=1)
    scores = np.array([event["score"] for event in events])
    estimate = Auto().fit(reference[:, 1].astype(float), reference[:, 0]).estimate(scores)
    (row,) = project.history(SPAM)
    assert row["naive"] == pytest.approx((scores > 0.5).mean())
    assert row["prevalence"] == pytest.approx(estimate.prevalence[1], abs=0.002)
    assert row["lower"] < 0.05 < row["upper"] < row["naive"]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    events = make_events(600, 1500) + make_events(100, 200, start=START + 7200, regions=("eu",))
    project = Project(tmp_path_factory.mktemp("whole"), keys=SEGMENTED)
    project.append(events)
    project.run_once()
    return events, project.history()


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), cuts=st.lists(st.integers(0, 700), max_size=4), mix=st.booleans())
def test_history_depends_only_on_the_set_of_events(tmp_path_factory, undisturbed, seed, cuts, mix):
    events, history = undisturbed
    events = random.Random(seed).sample(events, len(events)) if mix else events
    project = Project(tmp_path_factory.mktemp("pieces"), keys=SEGMENTED)
    for number, (first, stop) in enumerate(itertools.pairwise([0, *sorted(cuts), len(events)])):
        project.append(events[first:stop], f"{number % 2}.jsonl")
        project.run_once()
    assert project.history() == history


def test_every_database_gives_the_same_history(tmp_path, database_url, undisturbed):
    events, history = undisturbed
    project = Project(tmp_path, database_url, keys=SEGMENTED)
    for half in (events[::2], events[1::2]):
        project.append(half)
        project.run_once()
    assert project.history() == history


def test_a_quiet_night_with_eight_events(project):
    project.append(make_events(8, 300) + make_events(100, 300, start=START + 3600))
    project.run_once()
    rows = project.history(SPAM)
    assert [(r["window_end"], r["events"], r["prevalence"] is None) for r in rows] == [
        (minute(5), 8, True),
        (minute(10), 8, True),
        (minute(65), 100, False),
    ]


def test_a_segment_without_new_events_still_gets_its_new_windows(project):
    project.configure(keys=SEGMENTED)
    project.append(make_events(100, 300, regions=("eu",)))
    project.run_once()
    project.append(make_events(100, 900, start=START + 300, regions=("us",)))
    project.run_once()
    rows = project.history("segment = 'region=eu' AND class = 'spam'")
    assert [row["window_end"] for row in rows] == [minute(5), minute(10)]


def test_one_event_from_2099_does_not_move_the_watermark(project):
    project.append([*make_events(100, 400), {"ts": "2099-01-01T00:00:00Z", "score": 0.5}])
    project.run_once()
    assert [row["final"] for row in project.history(SPAM)] == [True, False]
    assert project.query("SELECT reason FROM rejects") == [{"reason": "future"}]


def test_one_event_from_1970_and_a_step_of_seconds_start_no_loop(project):
    project.configure(window='size = "2s", step = "1s"')
    project.append([{"ts": "1970-01-02T00:00:00Z", "score": 0.5}, *make_events(40, 1)])
    project.run_once()
    assert [row["events"] for row in project.history(SPAM)] == [1, 1, 40]


def test_the_clock_caps_the_watermark_and_never_advances_it(project):
    project.append(make_events(300, 1000))
    finals = []
    for now in (START + 400, START + 86_400, START):
        project.run_once(clock=lambda now=now: now)
        finals.append(sum(row["final"] for row in project.history(SPAM)))
    assert finals == [1, 3, 3]


def test_a_late_event_amends_with_the_reference_of_its_window(tmp_path):
    early, late = make_events(400, 600), make_events(50, 100, seed=3)
    later = make_events(200, 300, start=START + 1800)
    unchanged, changed = Project(tmp_path / "a"), Project(tmp_path / "b")
    unchanged.append(early + late + later)
    unchanged.run_once()
    changed.append(early)
    changed.run_once()
    changed.write_reference(seed=5, separation=1.5)
    changed.configure(keys="confidence = 0.8")
    changed.append(late + later)
    changed.run_once()
    assert changed.history(SPAM)[:2] == unchanged.history(SPAM)[:2]
    assert changed.history(SPAM)[-1]["prevalence"] != unchanged.history(SPAM)[-1]["prevalence"]
    made_with = changed.query(
        "SELECT DISTINCT window_end, settings FROM estimates "
        "JOIN recipes ON recipes.id = recipe_id ORDER BY window_end"
    )
    assert [json.loads(row["settings"])["confidence"] for row in made_with] == [
        0.95,
        0.95,
        0.8,
        0.8,
    ]


def test_a_reference_saved_in_another_order_is_no_change(project):
    project.append(make_events(50, 300))
    project.run_once()
    header, *rows = (project.folder / "reference.csv").read_text().splitlines()
    (project.folder / "reference.csv").write_text("\n".join([header, *reversed(rows)]))
    project.run_once()
    assert len(project.query("SELECT id FROM recipes")) == 1


def test_an_event_whose_windows_need_a_pruned_pane_is_a_reject(tmp_path, database_url):
    one_window = "[[monitor.quantifier]]\nadapt = false"  # Adapting keeps earlier panes too.
    project = Project(tmp_path, database_url, keys='retention = "30m"', tables=one_window)
    project.append(make_events(1200, 7200))
    project.run_once()
    before = {row["window_end"]: row["events"] for row in project.history(SPAM)}
    assert min(row["start"] for row in project.query("SELECT start FROM panes")) == START + 4800
    project.append([{"ts": minute(84), "score": 0.5}, {"ts": minute(85), "score": 0.5}])
    project.run_once()
    after = {row["window_end"]: row["events"] for row in project.history(SPAM)}
    assert {end: after[end] - before[end] for end in before if after[end] != before[end]} == {
        minute(90): 1,
        minute(95): 1,
    }
    assert project.query("SELECT reason FROM rejects") == [{"reason": "too_late"}]


def test_estimates_are_pruned_apart_from_panes(tmp_path, database_url):
    project = Project(tmp_path, database_url, keys=SEGMENTED)
    project.append(make_events(1200, 7200))
    project.run_once()
    recent = [row for row in project.history() if row["window_end"] >= minute(90)]
    project.configure(keys=f'{SEGMENTED}\nretention = {{ estimates = "30m" }}')
    project.append([{"ts": minute(10), "score": 0.5, "region": "eu"}])
    project.run_once()
    assert project.history() == recent
    assert min(row["start"] for row in project.query("SELECT start FROM panes")) == START


def test_segments_past_the_limit_pool_across_sources_and_runs(project, caplog):
    sources = "\n".join(f'[[monitor.source]]\nkind = "file"\npath = "events/{n}*"' for n in "ab")
    project.configure(keys=f"{SEGMENTED}\nmax_segments = 5", source=sources)
    for seed, name in enumerate(("a.jsonl", "b.jsonl", "a2.jsonl")):
        project.append(
            make_events(200, 300, seed=seed, regions=[f"{name}{i}" for i in range(9)]), name
        )
        if seed:
            project.run_once()
    sizes = {row["segment"]: row["events"] for row in project.history("class = 'spam'")}
    assert sizes.pop("all") == 600 == sum(sizes.values())
    assert len(sizes) == 6
    assert "region:overflow" in sizes
    assert "max_segments" in caplog.text


def test_widening_a_glob_reads_nothing_twice(project):
    project.append(make_events(100, 300), "a.jsonl")
    project.append(make_events(50, 300, seed=1), "b.jsonl")
    project.configure(source='[[monitor.source]]\nkind = "file"\npath = "events/a*"')
    project.run_once()
    project.configure()
    project.run_once()
    assert [row["events"] for row in project.history(SPAM)] == [150]


def test_one_quantifiers_failure_stops_no_other(project, monkeypatch, caplog):
    project.configure(tables='[[monitor.quantifier]]\nmethod = "cc"\n[[monitor.quantifier]]')
    monkeypatch.setattr(CC, "estimate_samples", lambda *_: 1 / 0)
    project.append(make_events(100, 300))
    project.run_once()
    assert {r["quantifier"]: r["prevalence"] is None for r in project.history(SPAM)} == {
        "auto": False,
        "cc": True,
    }
    assert "cc failed: division by zero" in caplog.text


@pytest.mark.parametrize(
    ("change", "way_out"),
    [
        ({"window": 'size = "10m", step = "1m"'}, 'Set step = "5m"'),
        ({"classes": ("HAM", "SPAM")}, "Restore that list"),
    ],
)
def test_a_change_that_contradicts_stored_panes(project, change, way_out):
    project.append(make_events(100, 300))
    project.run_once()
    project.configure(**change)
    with pytest.raises(UserError, match=way_out):
        project.run_once()


def test_when_every_event_is_refused_the_fix_loses_nothing(project):
    project.append({"at": event["ts"], "score": event["score"]} for event in make_events(50, 300))
    for _ in range(2):
        with pytest.raises(UserError, match=r"every event was refused.*a\.jsonl:1.*fields\.time"):
            project.run_once()
    project.configure(keys='fields = { time = "at" }')
    project.run_once()
    assert (project.total(), project.total("reject")) == (50, 0)


def test_rejects_are_bounded_and_their_count_is_exact(project, monkeypatch):
    monkeypatch.setattr("monitor.store.rejects.KEPT_REJECTS", 7)
    project.append([*make_events(50, 300), *["{broken"] * 5000])
    project.run_once()
    assert (project.total(), project.total("reject")) == (50, 5000)
    assert len(project.query("SELECT id FROM rejects")) == 7


def test_a_misspelt_segment_field_is_reported(project, caplog):
    project.configure(keys='segments = ["region", "chanel"]')
    project.append(make_events(50, 300))
    project.run_once()
    assert "the segment field 'chanel'" in caplog.text
    assert "'region'" not in caplog.text
