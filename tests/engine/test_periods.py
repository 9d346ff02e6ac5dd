"""Periods against the daemon's own windows, and against the events that were written."""

from collections import Counter
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import sqlalchemy as sa

from monitor.config.loading import load_config
from monitor.engine.periods import open_periods, reader
from monitor.errors import UserError
from monitor.store.database import open_for_reading
from monitor.times import format_time
from testkit.project import START, Project, make_events
from tests.engine.adaptive import SIZE, Setup, at, quantifier, running

DAY = 86_400


def read(project, periods, segments=None, newest_reference=False):
    with open_for_reading(load_config(project.config).database) as database:
        (own,) = open_periods(database, "mail")
        return list(own.read(periods, segments, own.reference if newest_reference else None))


def windows(*ranges):
    return [(START + first * SIZE, START + stop * SIZE) for first, stop in ranges]


def figures(period, segment, name="auto"):
    own = period.sets[segment].assessment.estimates.get(name)
    if own is None:
        return (None,) * 4
    return own.prevalence[1], own.lower[1], own.upper[1], own.basis


def assert_as_in_history(project, periods):
    found = {format_time(period.end): period for period in periods}
    rows = [r for r in project.history() if r["window_end"] in found and r["class"] == "spam"]
    assert len(rows) >= len(periods)
    for row in rows:
        period, segment = found[row["window_end"]], row["segment"]
        stored = row["prevalence"], row["lower"], row["upper"], row["basis"]
        assert figures(period, segment, row["quantifier"]) == pytest.approx(stored, abs=1e-9)
        assert period.sets[segment].assessment.notes.get(row["quantifier"]) == row["note"]
        assert period.labels[segment] == row["labels"]


def drifts(event):
    return event["age"] >= 2


def in_the_middle(event):
    return 0.2 * (3 <= event["age"] < 5)


LABELLED = Setup(
    windows=7,
    steps=2,
    segments=("region", "app"),
    labelled=in_the_middle,
    drifted=drifts,
    tables=quantifier() + quantifier("anchored", adapt=False),
)


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    with running(LABELLED.project(tmp_path_factory.mktemp("periods"))) as run:
        run.feed(LABELLED.events())
    return run.project


def test_a_period_of_one_window_is_that_row_of_the_history(labelled):
    periods = read(labelled, windows(*((n, n + 1) for n in range(7))))
    assert_as_in_history(labelled, periods)
    bases = [figures(period, "all")[3] for period in periods]
    assert bases == ["label_shift"] * 2 + ["hedged"] + ["labels"] * 4


def test_audits_and_many_classes_on_every_database(tmp_path, database_url):
    setup = Setup(windows=2, classes=3, per_window=120)
    with running(setup.project(tmp_path, database_url)) as run:
        run.feed(events := setup.events())
        run.hand_in(run.export(events, 30, 0, 1))
    run.project.config.write_text(run.project.config.read_text().replace('"mail"', '"other"'))
    (tmp_path / "reference.csv").unlink()
    *single, both = read(run.project, windows((0, 1), (1, 2), (0, 2)))
    assert_as_in_history(run.project, single)
    assert (both.labels["all"], both.sets["all"].pane.events) == (30, 240)


def test_figures_do_not_depend_on_what_else_is_asked_for(labelled, monkeypatch):
    wanted = windows((4, 7))
    (together,) = read(labelled, wanted)
    monkeypatch.setattr(reader, "_TURN_BYTES", 0)
    for segment in ("all", "region=eu"):
        alone = read(labelled, windows((3, 4), (0, 4)) + wanted, [segment])[-1]
        assert list(alone.sets) == [segment]
        for name in ("auto", "anchored"):
            assert None not in figures(alone, segment, name)
            assert figures(alone, segment, name) == pytest.approx(figures(together, segment, name))


def test_labels_on_part_of_a_period_are_not_passed_on_as_a_sample_of_it(labelled):
    even, partial = (
        each.sets["all"].assessment for each in read(labelled, windows((3, 5), (0, 7)))
    )
    assert all(even.label_sources.values())
    assert not any(partial.label_sources.values())
    assert "Only 28.6% of the events are from times that have labels" in partial.notes["auto"]
    assert "spread unevenly" in partial.notes["anchored"]


def test_a_period_beyond_the_events_is_incomplete(labelled):
    periods = read(
        labelled, [*windows((-1, 1), (1, 2), (6, 8), (9, 10)), (0, 2**33 * 300)], ["all"]
    )
    assert [period.incomplete for period in periods] == [True, False, True, True, True]
    assert periods[0].notes == [f"Incomplete: the events begin at {at(0)}."]
    assert not periods[3].sets
    assert periods[4].sets["all"].pane.events == 7 * 150


def test_late_events_between_transactions_count_and_no_transaction_waits(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_TURN_BYTES", 0)
    setup, periods = (
        Setup(windows=3, segments=(), labelled=lambda _: 0.2),
        windows((0, 1), (1, 2), (2, 3)),
    )
    with running(setup.project(tmp_path)) as run:
        events = setup.events()
        run.feed(events[::2])
        (own,) = open_periods(run.monitor.database, "mail", [run.monitor.reference])
        assert own.reference.groups is run.monitor.reference.groups
        assert own.reference.failures is not run.monitor.reference.failures
        found = own.read(periods, None)
        next(found)
        assert not own._database._engine.pool.checkedout()
        run.feed(events[1::2])
        second, third = found
    assert second.sets["all"].pane.events == 75
    assert_as_in_history(run.project, [third])


CC = quantifier("cc")


@pytest.mark.parametrize(("zone", "step"), [("Asia/Kathmandu", "1h"), ("Europe/Berlin", "1d")])
def test_weeks_that_cut_panes_hold_each_event_once(tmp_path, zone, step):
    project = Project(tmp_path, window=f'size = "{step}", lateness = "0s"', tables=CC)
    days = [date(2026, 3, 16) + timedelta(weeks=n) for n in range(4)]
    edges = [int(datetime(d.year, d.month, d.day, tzinfo=ZoneInfo(zone)).timestamp()) for d in days]
    times = [edge + 900 * n for edge in edges[1:3] for n in range(-9, 9)]
    project.append({"ts": time, "score": 0.3} for time in times)
    project.run_once()
    weeks = read(project, [(edges[n], edges[n + 1]) for n in range(3)])
    counts = [week.sets["all"].pane.events for week in weeks]
    assert counts == [sum(week.start <= time < week.end for time in times) for week in weeks]
    assert sum(counts) == len(times)
    assert all(week.cut for week in weeks)
    assert all(abs(week.start - edge) <= 7200 for week, edge in zip(weeks, edges, strict=False))


def test_segments_are_pruned_before_all(tmp_path):
    window, keys = (
        'size = "10m", lateness = "0s"',
        'segments = ["region"]\nretention = { panes = "30m" }',
    )
    project = Project(tmp_path, window=window, keys=keys)
    project.append(make_events(40 * 10, 40 * SIZE))
    project.run_once()
    gone, of_all, partly, whole = read(project, windows((0, 5), (20, 24), (30, 39), (37, 39)))
    assert (gone.sets, gone.all_pruned, gone.incomplete) == ({}, True, False)
    assert (list(of_all.sets), of_all.pruned, of_all.all_pruned) == (["all"], True, False)
    events = Counter({name: own.pane.events for name, own in partly.sets.items()})
    assert events["region=eu"] + events["region=us"] < events["all"] == 90
    assert "covers only the rest" in partly.notes[0]
    assert not (partly.all_notes or whole.notes)


def test_each_time_keeps_the_reference_of_its_history(tmp_path):
    project = Project(tmp_path, window='size = "10m", lateness = "0s"')
    project.append(make_events(600, 2 * SIZE))
    project.run_once()
    project.write_reference(separation=1.0)
    project.append(make_events(600, 2 * SIZE, start=START + 3 * SIZE, rate=0.5))
    project.run_once()
    old, new, both, *single = read(project, windows((0, 2), (2, 5), (0, 5), (1, 2), (4, 5)))
    assert_as_in_history(project, single)
    assert None is both.reference is not old.reference is not new.reference
    assert figures(both, "all")[0] == pytest.approx(
        (figures(old, "all")[0] + figures(new, "all")[0]) / 2, abs=0.01
    )
    assert any("The reference changed" in note for note in both.notes)
    forced, same = read(project, windows((0, 2), (3, 4)), newest_reference=True)
    assert "another reference" in forced.notes[0]
    assert not same.notes


def test_a_gap_is_noted_and_a_damaged_pane_is_named(tmp_path):
    project = Project(tmp_path, window='size = "10m", lateness = "0s"', tables=CC)
    project.append(make_events(50, SIZE) + make_events(100, 2 * SIZE, start=START + 3 * SIZE))
    project.run_once()
    assert read(project, windows((0, 4)))[0].notes == [
        f"There are no events from {at(1)} to {at(3)}."
    ]
    late, early = read(project, windows((1, 4), (0, 2)))
    assert late.notes == [f"There are no events from {at(1)} to {at(3)}."]
    assert early.notes == [f"There are no events from {at(1)} to {at(2)}."]
    engine = sa.create_engine(f"sqlite:///{tmp_path}/prevalence.db")
    with engine.begin() as connection:
        cut_short = (
            f"UPDATE panes SET summary = substr(summary, 1, 40) WHERE start = {START + 3 * SIZE}"
        )
        connection.exec_driver_sql(cut_short)
    engine.dispose()
    with pytest.raises(
        UserError, match=f"'mail', segment 'all', at {at(3)}: a stored pane is damaged"
    ):
        read(project, windows((0, 5)))


def test_a_fully_labelled_period_with_weights_and_groups_reads_its_labels(tmp_path):
    keys = 'reference_by = "region"\nweight_kind = "count"'
    setup = Setup(windows=3, per_window=100, labelled=lambda _: 1, keys=keys)
    project, events = setup.project(tmp_path), setup.events()
    text = project.config.read_text().replace('id = "id"', 'weight = "weight"')
    project.config.write_text(text)
    for index, event in enumerate(events):
        event["weight"] = 1 + index % 3
    project.append(events)
    project.run_once()
    (period,) = read(project, windows((0, 3)))
    for segment in ("all", "region=eu"):
        own = [e for e in events if segment in ("all", f"region={e['region']}")]
        spam = sum(e["weight"] for e in own if e["truth"] == "spam") / sum(e["weight"] for e in own)
        assert figures(period, segment)[0] == pytest.approx(spam)


def test_labels_by_id_count_in_their_period(tmp_path):
    source = '[[monitor.labels.source]]\nkind = "file"\npath = "labels.jsonl"'
    setup = Setup(windows=3, tables=source)
    project, events = setup.project(tmp_path), setup.events()
    project.append(events)
    project.append([e | {"label": e["truth"]} for e in events[:300:5]], "../labels.jsonl")
    project.run_once()
    *single, whole = read(project, windows((1, 2), (2, 3), (0, 3)))
    assert_as_in_history(project, single)
    assert (whole.labels["all"], figures(whole, "all")[3]) == (60, "labels")
