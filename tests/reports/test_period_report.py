"""`prevmon report` and its route, from files of events to rows and documents."""

import csv
import io
import re
from collections import Counter
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from monitor.errors import UserError
from monitor.reports.calendar import UTC
from monitor.reports.period_report import reading
from monitor.reports.period_report.caveats import caveats
from monitor.store.history import COLUMNS
from monitor.times import parse_time
from testkit.project import FILE_SOURCE, START, Project, make_events
from tests.cli.running import rows_of, run
from tests.serve.served import serving

DAY = 86_400
JARGON = re.compile(r"label shift|reference|min_events|retention|\bsides?\b|prevmon |fit check")
DAILY = 'size = "1d", lateness = "0s"'
CC = '[[monitor.quantifier]]\nmethod = "cc"'
SPAM = "--segment all --class spam"


def test_weeks_across_a_change_of_clocks_hold_exactly_their_events(tmp_path, database_url):
    weeks = {  # Havana's Sunday has two midnights.
        "America/Havana": ("2025-10-27T00:00-04:00", "2025-11-03T00:00-05:00"),
        "Europe/Berlin": ("2026-03-23T00:00+01:00", "2026-03-30T00:00+02:00"),
    }
    edges = {zone: [parse_time(text, 0) for text in week] for zone, week in weeks.items()}
    assert [(end - start) / 3600 for start, end in edges.values()] == [169, 167]
    # Around each edge, each hour has its own number of events, in its first and last second.
    times = [
        edge + hour * 3600 + second
        for week in edges.values()
        for more, edge in zip((3, 8), week, strict=True)
        for hour in range(-2, 2)
        for second in (0, 3599) * (more + hour)
    ]
    project = Project(tmp_path, database_url, window='size = "1h", lateness = "0s"')
    project.append({"ts": time, "score": 0.3} for time in sorted(times))
    project.run_once()

    for zone, (start, _) in edges.items():
        local = {time: f"{datetime.fromtimestamp(time, ZoneInfo(zone)):%G-W%V}" for time in times}
        rows = rows_of(project, f"report --period week --timezone {zone} {SPAM}")
        counted = {row["period"]: row["events"] for row in rows if row["events"]}
        assert counted == Counter(local[time] for time in times)
        (week,) = [row for row in rows if row["period"] == local[start]]
        assert [parse_time(week[name], 0) for name in ("window_start", "window_end")] == edges[zone]
        assert not (week["incomplete"] or week["pruned"] or week["cut"])


def test_rows_have_the_historys_columns_and_a_days_estimate_is_its_windows(six_days):
    text = run(six_days, "report --period day --format csv").stdout
    assert next(csv.reader(io.StringIO(text)))[: len(COLUMNS) + 1] == [*COLUMNS, "period"]
    rows = [row for row in rows_of(six_days, "report --period day") if row["events"]]
    windows = rows_of(six_days, "history")
    assert len(rows) == len(windows)
    for row, window in zip(rows, windows, strict=True):
        same = [name for name in COLUMNS if name != "note"]
        assert [row[n] for n in same] == pytest.approx([window[n] for n in same], abs=0.005)
        if row["prevalence"] is not None:
            counts = [row[name] * row["volume"] for name in ("prevalence", "lower", "upper")]
            assert [row["count"], row["count_lower"], row["count_upper"]] == counts


def test_a_gap_has_a_row_and_no_change_is_taken_across_it(six_days):
    line = f"report --period day --quantifier auto {SPAM}"
    first, _, gap, after, jump, last = rows_of(six_days, line)
    assert (gap["period"], gap["events"], gap["prevalence"]) == ("2026-01-03", 0, None)
    assert first["change"] is None and after["change"] is None
    assert "the period before has no events" in after["change_note"]
    assert 0.2 < jump["change_lower"] < 0.3 < jump["change_upper"] < 0.4
    assert jump["change_basis"] == "label_shift"
    assert last["incomplete"] and not last["final"] and "Incomplete" in last["note"]
    # The first row that is shown has its change too.
    assert rows_of(six_days, f"{line} --since 2026-01-05 --until 2026-01-06") == [jump]
    assert rows_of(six_days, f"{line} --final --limit 1") == [jump]


def test_dates_are_the_zones_and_a_period_that_cuts_a_pane_says_so(six_days):
    line = f"report --period day --quantifier auto {SPAM} --since 2026-01-02 --until 2026-01-03"
    (row,) = rows_of(six_days, f"{line} --timezone Asia/Tokyo")
    assert (row["period"], row["cut"], row["events"]) == ("2026-01-02", True, 1000)
    assert row["window_start"] == "2026-01-02T00:00:00Z" and "steps of 1d" in row["note"]
    answer = run(six_days, f"{line} --timezone Asia/Tokyo --format markdown").stdout.split("##")[0]
    assert "really of 2026-01-02 09:00 to 2026-01-03 09:00" in answer


def test_periods_outside_the_events_are_shown_or_remarked_on(six_days):
    line = f"report --period day --quantifier auto {SPAM} --since 2025-01-01"
    rows = rows_of(six_days, f"{line} --until 2026-01-09")
    assert [row["events"] for row in rows] == [1000, 1000, 0, 1000, 1000, 500, 0, 0]
    assert "days before and after that have none" in run(six_days, line).stderr
    nothing = run(six_days, "report --until 2025-06-01 --format csv")
    assert len(nothing.stdout.splitlines()) == 1 and "No week matches" in nothing.stderr


@pytest.mark.parametrize("keys", ["", 'retention = { panes = "1d" }'])
def test_stray_events_neither_stretch_a_report_nor_hide_where_events_begin(tmp_path, keys):
    project = Project(tmp_path, window=DAILY, keys=keys, tables=CC)
    strays = [{"ts": f"{day}T00:00:05Z", "score": 0.3} for day in ("1970-01-01", "2001-01-01")]
    project.append([*strays, *make_events(700, 7 * DAY), {"ts": START + 99 * DAY, "score": 0.3}])
    project.run_once()
    rows = rows_of(project, f"report {SPAM}")
    assert [row["period"] for row in rows] == ["2026-W01", "2026-W02"]
    remarks = run(project, "report --period day --format csv").stderr
    assert "as far off as 1970-01-01" in remarks and "as far off as 2026-04-10" in remarks
    if not keys:
        assert rows[0]["incomplete"] and "strays, the events begin at 2026" in rows[0]["note"]
        (asked,) = rows_of(project, f"report {SPAM} --since 2001-01-01 --until 2001-01-02")
        assert asked["events"] == 1


def test_a_thin_stream_has_no_strays(tmp_path):
    project = Project(tmp_path, window=DAILY, tables=CC)
    project.append(make_events(40, 40 * 9 * DAY, start=START - 400 * DAY))
    project.run_once()
    assert sum(row["events"] for row in rows_of(project, f"report --period quarter {SPAM}")) == 40


def test_files_that_end_with_a_period_complete_it_once_it_is_over(tmp_path, monkeypatch):
    project = Project(tmp_path, window='size = "1d"', tables=CC)
    project.append(make_events(600, DAY))
    project.run_once()
    (row,) = rows_of(project, f"report --period day {SPAM}")
    assert not (row["incomplete"] or row["final"]) and "Not final" in row["note"]
    assert "only a part" not in run(project, "report --period day").stderr
    monkeypatch.setattr("time.time", lambda: START + DAY - 30)
    assert rows_of(project, f"report --period day {SPAM}")[0]["incomplete"]


def test_pruned_periods_are_unknown_and_not_empty(tmp_path):
    project = Project(tmp_path, window=DAILY, keys='retention = "5d"', tables=CC)
    project.append(make_events(1400, 14 * DAY))
    project.run_once()
    gone, part, kept = rows_of(project, f"report {SPAM}")
    assert (gone["pruned"], gone["events"], gone["count"]) == (True, None, None)
    assert part["pruned"] and 0 < part["events"] < 700 and "is pruned" in part["change_note"]
    assert not kept["pruned"] and "only a part" in kept["change_note"]
    text = run(project, "report --format markdown").stdout
    assert "uncorrected count" in text and "This covers only a part of the week." in text
    assert not JARGON.search(text)


def test_no_change_is_taken_between_two_references(tmp_path):
    project = Project(tmp_path, window=DAILY, tables=CC)
    project.append(make_events(600, 3 * DAY))
    project.run_once()
    project.write_reference(seed=2)
    project.append(make_events(800, 4 * DAY, start=START + 3 * DAY, seed=1))
    project.run_once()
    rows = rows_of(project, f"report --period day {SPAM}")
    (between,) = [row for row in rows[1:] if row["change"] is None]
    assert "prevmon recompute" in between["change_note"]
    assert not JARGON.search(run(project, "report --period day --format markdown").stdout)


def test_each_class_of_a_multi_label_monitor_has_its_row(tagged):
    rows = rows_of(tagged, "report --period month --segment all")
    assert [row["class"] for row in rows] == ["toxic", "spam", "adult"]
    assert [row["prevalence"] for row in rows[:2]] == pytest.approx([0.3, 0.6], abs=0.08)
    assert [row["fit_failed"] for row in rows] == [False, False, True]
    assert rows_of(tagged, "report --period month --segment all --class spam") == rows[1:2]
    text = run(tagged, "report --format markdown").stdout
    assert "% toxic, but the classifier has drifted" in text and "can be in several classes" in text


def test_counts_are_weighted_and_each_monitor_has_its_section(tmp_path):
    second = (
        '[[monitor]]\nname = "views"\nclasses = ["ham", "spam"]\nreference = "reference.csv"\n'
        f'window = {{ {DAILY} }}\nfields = {{ weight = "views" }}\nweight_kind = "exposure"\n'
    )
    project = Project(tmp_path, window=DAILY, tables=second + FILE_SOURCE)
    project.append(event | {"views": 10} for event in make_events(400, DAY))
    project.run_once()
    mail, views = rows_of(project, f"report {SPAM}")
    assert (views["events"], views["volume"]) == (400, 4000)
    assert views["count"] == pytest.approx(10 * mail["count"], rel=0.01)
    _, first, last = run(project, "report --format markdown").stdout.split("\n## ")
    assert "of 400 events" in first and "of a weighted total of 4,000" in last
    assert "| 400 (weight 4,000) |" in last and " volume " in run(project, "report").stdout


def test_the_table_has_the_series_and_only_the_largest_segments(six_days, monkeypatch):
    result = run(six_days, "report --period day")
    names = [line.split()[0] for line in result.stdout.splitlines()[2:]]
    assert names[:7] == [*["all"] * 6, "region=eu"] and len(names) == 16
    assert "On 5 January 2026, an estimated" in result.stderr and "is up by" in result.stderr
    assert "10 of 13 segments" in result.stderr
    monkeypatch.setattr(reading, "_BREAKDOWN_PANES", 5)
    assert "13 segments are left out" in run(six_days, "report --period day").stderr


def test_markdown_gives_the_answer_first_and_names_as_text(six_days):
    text = run(six_days, "report --period day --format markdown").stdout
    assert text.splitlines()[2].startswith("**On 5 January 2026, an estimated 4")
    assert r"region=\<img src=x\>\|\*a\* \[b\](http\://c)" in text
    assert "- 2026-01-03: No events were recorded" in text
    assert "- 2026-01-06: Incomplete" in text and not JARGON.search(text)
    empty = run(six_days, "report --period day --until 2026-01-04 --format markdown").stdout
    assert "**There were no mail events on 3 January 2026.** On 2 January 2026, an" in empty


def test_the_first_sentence_says_that_the_classifier_has_drifted(eventful):
    text = run(eventful, "report --segment all --format markdown").stdout
    assert "but the classifier has drifted" in text.split("**")[1]
    assert not JARGON.search(text)


def test_the_route_gives_the_commands_rows_and_documents(six_days):
    with serving(six_days) as served:
        found = served.api("report", period="day", timezone="asia/tokyo", segment="all")
        assert found["timezone"] == "Asia/Tokyo"
        line = "report --period day --timezone Asia/Tokyo --segment all"
        assert found["rows"] == rows_of(six_days, line)
        schema = served.client.get("/openapi.json").json()["components"]["schemas"]["ReportRow"]
        assert list(schema["properties"]) == list(found["rows"][0])
        page = served.client.get("/api/v1/report?format=html&segment=all")
        assert "<svg" in page.text and "unsafe-inline" in page.headers["content-security-policy"]
        for query, fault in [
            ("zone=UTC", "no such parameter"),
            ("period=year", "quarter"),
            ("timezone=Europe/Berln", "Europe/Berlin"),
            ("segment=eu", "region=eu"),
            ("since=2026-02-01&until=2026-01-01", "swap"),
        ]:
            refusal = served.client.get(f"/api/v1/report?{query}")
            assert refusal.status_code == 400 and fault in refusal.text


def test_limits_refuse_before_anything_is_read(six_days, monkeypatch):
    monkeypatch.setattr(reading.PeriodReader, "read", None)
    monkeypatch.setattr("time.time", lambda: START + 5000 * DAY)
    with pytest.raises(UserError, match="limit of 4,000 days"):
        run(six_days, "report --period day --until 2100-01-01 --format csv")
    monkeypatch.setattr("monitor.serve.api.report._LIMITS", reading.Limits(rows=400, panes=50))
    with serving(six_days) as served:
        for query, fault in [("", "panes to read"), ("until=2026-03-01", "limit is 400")]:
            assert fault in served.client.get(f"/api/v1/report?period=day&{query}").text


def test_a_segments_caveat_is_not_given_as_the_wholes():
    def row(segment, period, *notes):
        names = {"segment": segment, "period": period, "class": "spam"}
        return names | {"notes": notes, "prevalence": None}

    whole = [row("all", "W1", "Odd."), row("all", "W3", "Late.")]
    series = [whole, [row("a=b", "W3", "Odd.", "Late.")]]
    found = caveats(series, ["W1", "W2", "W3"], UTC, lambda note: [note])
    assert found == ["W3: Late.", "W3 (a=b): Odd.", "W1: Odd."]
