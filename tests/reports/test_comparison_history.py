"""`prevmon compare` and its route, on stored events."""

import csv

import pytest

from monitor.errors import UserError
from monitor.reports.comparison.stored import COLUMNS
from monitor.serve.api import compare as compare_api
from testkit.project import START, Project, make_events
from tests.cli.running import rows_of, run
from tests.serve.served import serving

DAY = 86_400
MONDAY = START + 4 * DAY  # 2026-01-05
DAILY = 'size = "1d", lateness = "0s"'
SEGMENTS = 'segments = ["region", "app", ["region", "app"]]'


def two_weeks(folder, count=3000, **settings):
    """In the second week the rate doubles in `us`, all of it in one app. A few events follow,
    and one is misdated.
    """
    project = Project(folder, window=DAILY, **{"keys": SEGMENTS} | settings)
    project.write_reference(rows=600)
    for seed, (week, region, app) in enumerate(
        (week, region, app) for week in (0, 1) for region in ("eu", "us") for app in "ab"
    ):
        rate = 0.6 if (week, region, app) == (1, "us", "b") else 0.2
        events = make_events(count // 2, 7 * DAY, rate, MONDAY + week * 7 * DAY, seed, [region])
        project.append(event | {"app": app} for event in events)
    project.append(make_events(200, DAY, start=MONDAY + 14 * DAY))
    project.append(make_events(1, 1, start=MONDAY + 40 * DAY))
    project.run_once()
    return project


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    return two_weeks(tmp_path_factory.mktemp("weeks"))


def test_the_table_ends_with_the_sentence_on_the_last_whole_week_of_the_events(weeks):
    result = run(weeks, "compare")
    *table, sentence = result.stdout.splitlines()
    assert table[2].split()[:3] == ["mail", "all", "spam"]
    assert sentence.startswith("The rate of spam is up by ")
    assert "in week 2 of 2026 to" in sentence
    assert "mostly because it rose in region=us,app=b (" in sentence
    assert "this is their last whole week" in result.stderr


def test_csv_has_every_row_and_nothing_else(weeks):
    result = run(weeks, "compare --since 2026-01-12 --until 2026-01-19 --format csv")
    rows = list(csv.DictReader(result.stdout.splitlines()))
    assert (tuple(rows[0]), len(rows)) == (COLUMNS, 2 * 9)
    assert (rows[0]["events"], rows[0]["against_events"]) == ("6000", "6000")
    assert (rows[0]["against_since"], rows[0]["incomplete"]) == ("2026-01-05T00:00:00Z", "false")
    assert result.stderr.splitlines()[-1].startswith("The rate of spam is up")


def test_swapping_the_spans_turns_every_contribution_round(weeks):
    there, back = (
        rows_of(weeks, f"compare --class spam --period week --since {a} --against-since {b}")
        for a, b in [("2026-01-14", "2026-01-07"), ("2026-01-07", "2026-01-14")]
    )
    turned = {row["segment"]: -row["contribution"] for row in back}
    assert {row["segment"]: row["contribution"] for row in there} == pytest.approx(turned, abs=1e-4)


def test_two_segments_are_explained_by_their_crossed_segments(weeks):
    whole, *parts = rows_of(weeks, "compare --segment region=us --against region=eu --class spam")
    assert whole["events"] + whole["against_events"] == 12_201
    assert whole["difference_lower"] > 0
    first = parts[0]
    assert (first["segment"], first["against_segment"]) == ("region=us,app=b", "region=eu,app=b")
    assert first["finding"] == "rate"
    assert sum(row["contribution"] for row in parts) == pytest.approx(whole["difference"])


def test_one_segments_spans_are_compared(weeks):
    sentence = run(weeks, "compare --segment region=eu --period week").stdout.splitlines()[-1]
    assert sentence.startswith("There is no clear change in the rate of spam in region=eu:")


def test_a_span_that_is_incomplete_cut_or_empty_says_so(weeks):
    result = run(weeks, "compare --since 2026-01-13T03:00 --until 2026-01-27")
    assert result.stdout.splitlines()[-1].count("(incomplete)") == 2
    assert "steps of 1d" in result.stderr
    assert rows_of(weeks, "compare --since 2026-01-13")[0]["until"] == "2026-01-20T00:00:00Z"
    final = rows_of(weeks, "compare --period week --since 2026-01-12 --final")[0]
    assert not final["incomplete"]
    assert "The final events end at" in run(weeks, "compare --period day --final").stderr
    empty = run(weeks, "compare --period week --since 2026-01-05")
    assert empty.stdout.endswith("as there are no events in week 1 of 2026.\n")
    assert "The stored events run from 2026-01-05T00:00:00Z" in empty.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--segment region=us --against all", "can share events"),
        ("--segment region=us --against app=a", "can share events"),
        ("--segment region=us --against region=us", "with itself"),
        ("--segment region=us --against eu", "Did you mean 'region=eu'"),
        ("--against region=us", "give the segment"),
        ("--since 2026-01-12 --against-since 2026-01-10", "overlap"),
        ("--since 2026-01-12T01:00 --until 2026-01-12T02:00", "shorter than the monitor's step"),
        ("--since 2026-03-01 --final", "final yet"),
        ("--class eggs", "no class 'eggs'"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_its_cause(weeks, options, message):
    with pytest.raises(UserError, match=message):
        run(weeks, f"compare {options}")


def test_pruned_segments_are_not_taken_for_new_ones(tmp_path):
    keys = 'segments = ["region"]\nretention = "9d"'
    result = run(two_weeks(tmp_path, 200, keys=keys), "compare")
    assert "region=" not in result.stdout
    assert "There is no split by segment, as retention.panes" in result.stderr


def test_a_multi_label_monitor_gives_each_class_and_one_sentence(tagged):
    line = "compare --since 2026-01-01T00:10 --until 2026-01-01T00:20"
    wholes = [row["class"] for row in rows_of(tagged, line) if row["field"] is None]
    assert wholes == ["toxic", "spam", "adult"]
    assert "among 3 classes" in run(tagged, line).stdout.splitlines()[-1]
    assert {row["class"] for row in rows_of(tagged, f"{line} --class spam")} == {"spam"}


def test_the_api_gives_what_the_command_does_within_its_limits(weeks, monkeypatch):
    with serving(weeks) as served:
        answer = served.api("compare", period="week")
        compare_api.Comparison.model_validate(answer)
        assert answer["rows"] == rows_of(weeks, "compare")
        assert tuple(answer["rows"][0]) == tuple(
            field.alias or name for name, field in compare_api.ComparisonRow.model_fields.items()
        )
        assert answer["sentence"] == run(weeks, "compare").stdout.splitlines()[-1]
        assert answer["monitors"][0]["classes"][0]["direction"] == "up"
        few = served.api("compare", class_="spam", limit=1)
        assert (len(few["rows"]), few["truncated"], answer["truncated"]) == (4, True, False)
        for query in ("x=1", "period=year", "segment=all&against=region%3Deu", "timezone=Mars"):
            assert served.client.get(f"/api/v1/compare?{query}").status_code == 400

        monkeypatch.setattr(compare_api, "MOST_PANES", 20)
        whole = served.api("compare")
        assert {row["segment"] for row in whole["rows"]} == {"all"}
        assert any("over the limit of 20 panes" in remark for remark in whole["remarks"])
        monkeypatch.setattr(compare_api, "MOST_PANES", 10)
        assert served.client.get("/api/v1/compare").status_code == 400
