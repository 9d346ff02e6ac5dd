"""Nothing is dropped or assumed in silence, and advice is in terms of arguments."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import monitor
from monitor.estimation.difference import differences
from monitor.frames import windowed
from tests.frames.made import CLASSES, EVENTS, REFERENCE, estimate, remarked, two_classes

ROW = pl.int_range(pl.len())
QUICK = {"classes": CLASSES, "quantifiers": "pac"}


def with_cell(frame, row, **cell):
    ((name, value),) = cell.items()
    return frame.with_columns(pl.when(row == ROW).then(pl.lit(value)).otherwise(name).alias(name))


@pytest.mark.parametrize("window", [None, "1h"])
def test_sound_input_has_no_warning(window):
    assert remarked(monitor.estimate, EVENTS, REFERENCE, window=window, **QUICK)[1] == ""


@pytest.mark.parametrize("window", [None, "1d"])
def test_refused_rows_are_in_a_warning_and_in_the_notes(window):
    events = with_cell(with_cell(EVENTS, 4, score=float("nan")), 4, region="asia")
    events = with_cell(with_cell(with_cell(events, 9, score=1.5), 9, region="eu"), 11, region=None)
    found, remarks = remarked(
        monitor.estimate, events, REFERENCE, window=window, by="region", **QUICK
    )
    assert "of the records were refused" in remarks
    assert "events: row 4: score has no value" in remarks
    assert "1 of 598 events have no 'region'" in remarks
    assert re.search("region=asia.* refused", remarks)
    notes = dict(found.select("segment", "note").iter_rows())
    assert notes["all"] == "In all, 2 rows were refused."
    assert notes["region=eu"] == "In all, 1 row of region=eu was refused."
    assert notes["region=us"] is None
    assert ("region=asia" in notes) == (window is None)


@pytest.mark.parametrize(
    ("events", "keywords", "remark"),
    [
        (EVENTS, {"classes": None}, "read as the probability of 'spam'"),
        (two_classes(), {"quantifiers": "auto"}, 'pass fields={"label": "label"}'),
        (with_cell(two_classes(), 2, label="eggs"), {"fields": {"label": "label"}}, "label 'eggs'"),
        (EVENTS.with_columns(pl.col("score") / 9 + 0.3), {}, "1 of 1 windows fail the fit check"),
        (EVENTS, {"min_events": 601}, "1 of 1 windows lack an estimate"),
        (EVENTS, {"by": "region", "max_segments": 1}, "raise max_segments"),
        (EVENTS, {"where": {"region": np.array(["eu"])}}, "do not match where"),
    ],
)
def test_remarks_on_windows(events, keywords, remark):
    keywords = {**QUICK, "window": timedelta(days=1), **keywords}
    assert remark in remarked(monitor.estimate, events, REFERENCE, **keywords)[1]


def test_a_stray_event_ahead_does_not_make_a_window_final():
    events = with_cell(EVENTS, 7, ts=datetime(2026, 1, 9, tzinfo=UTC))
    found = estimate(events, window="1h").filter(pl.col("class") == "spam")
    assert found["final"].to_list() == [True, True, False, False]


def test_one_frame_can_be_its_own_reference():
    events = two_classes(1_000).with_columns(label=pl.when(ROW % 5 == 0).then("label"))
    found, remarks = remarked(monitor.estimate, events, events, **QUICK)
    assert "The reference is the 200 events that have a label" in remarks
    assert found.equals(estimate(events, events.drop_nulls("label")))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"events": EVENTS["score"].to_numpy()}, "events is of type ndarray"),
        ({"events": EVENTS.lazy().select("x")}, "the query of events fails"),
        ({"events": pd.DataFrame([[1, 2]], columns=[0, "0"])}, "2 columns are called '0'"),
        ({"events": EVENTS.rename({"score": "scor"})}, 'pass fields={"score": "scor"}'),
        ({"events": EVENTS.rename({"ts": "at"}), "window": "1d"}, 'pass fields={"time": "at"}'),
        ({"events": EVENTS.with_columns(pl.col("score") + 7)}, "refused. events: row 0: the score"),
        (
            {
                "events": with_cell(EVENTS, 9, score=-1).rename({"score": "p"}),
                "fields": {"score": "p"},
                "rejects": "raise",
            },
            "events: row 9: the score -1 in 'p' is",
        ),
        ({"reference": with_cell(REFERENCE, 3, score=9)}, "reference: row 3: the score 9 is"),
        ({"reference": with_cell(REFERENCE, 3, label="spma")}, "reference: row 3: label is 'spma'"),
        ({"reference": REFERENCE.rename({"label": "y"})}, 'in reference_fields["label"]'),
        ({"reference": REFERENCE[:0]}, "reference has no rows"),
        ({"by": "regoin"}, "did you mean 'region' in by?"),
        ({"by": [["region", "region"]]}, "by: 'region' is crossed with itself"),
        ({"fields": {"label": "truth"}}, "there is no column 'truth'"),
        ({"fields": {"weight": "n"}}, 'fields["weight"] needs weight_kind'),
        ({"fields": "score"}, "fields must be a dict"),
        ({"classes": {"ham", "spam"}}, "classes must be a list, in order"),
        ({"confidence": 95}, "confidence: this must be less than 1"),
        ({"quantifiers": ["pac", "emqq"]}, "quantifiers[1]: "),
        ({"quantifiers": ["pac", "pac"]}, "2 quantifiers are called 'pac'"),
        ({"labels": {"error_rates": {"ham": 0.1}}}, "no quantifier here would use"),
        ({"labels": {"error_rates": {"hm": 0.1}}, "quantifiers": "auto"}, "did you mean 'ham'?"),
        ({"window": "1M"}, 'a month as "30d"'),
        ({"window": "1h", "step": "25m"}, "must be a whole multiple of step"),
        ({"step": "1h"}, "step goes with a window"),
        ({"max_segments": 5}, "max_segments goes with a window"),
        ({"segments": ["regoin"]}, "did you mean 'region' in segments?"),
        ({"by": ["region", ["region", "ts"]]}, "pass this as segments"),
        (
            {"events": EVENTS.select("score", created_at=pl.lit("2026-01-01")), "window": "1d"},
            'pass fields={"time": "created_at"}',
        ),
        ({"score_field": "p"}, 'as in fields={"score": ...}'),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_names_its_place_and_the_argument(keywords, message):
    with pytest.raises(monitor.UserError, match=re.escape(message)) as caught:
        estimate(**keywords)
    assert not re.search(r"--\w|configuration|line \d", str(caught.value))


def test_the_limit_counts_the_windows_that_there_would_be(monkeypatch):
    keywords = {"events": EVENTS.filter(~ROW.is_between(90, 450)), "window": "1h", "step": "30m"}
    windows = estimate(**keywords).height // 2
    monkeypatch.setattr(windowed, "MAX_WINDOWS", windows)
    estimate(**keywords)
    monkeypatch.setattr(windowed, "MAX_WINDOWS", windows - 1)
    with pytest.raises(monitor.UserError, match="pass a longer window or step"):
        estimate(**keywords)


def test_by_crosses_its_columns_as_in_compare_and_segments_takes_each_by_itself():
    events = EVENTS.filter(region="eu").with_columns(app=pl.lit("ios"))
    for argument, names in (("by", ["region=eu,app=ios"]), ("segments", ["app=ios", "region=eu"])):
        found = estimate(events, window="180min", **{argument: ["region", "app"]})
        assert found["segment"].unique(maintain_order=True).to_list() == ["all", *names]


def test_a_time_zone_is_not_silently_taken_for_that_of_the_days():
    for zone in ("UTC", "Asia/Tokyo"):
        _, said = remarked(monitor.estimate, EVENTS, REFERENCE, window="1d", timezone=zone, **QUICK)
        assert ("midnight in UTC" in said) == (zone != "UTC")


def test_ids_may_repeat_between_groups_but_not_within_one():
    events = EVENTS.with_columns(id=pl.int_range(pl.len()).over("region"))
    keywords = {"by": "region", "fields": {"id": "id"}, **QUICK}
    assert "repeated" not in remarked(monitor.estimate, events, REFERENCE, **keywords)[1]
    _, said = remarked(monitor.estimate, pl.concat([events, events[:7]]), REFERENCE, **keywords)
    assert "repeated within its group in 7 of 607 events" in said


def compare(events, **keywords):
    found, _ = remarked(monitor.compare, events, REFERENCE, **QUICK, **keywords)
    return found.filter(pl.col("class") == "spam")


def test_any_value_can_be_compared_against():
    events = EVENTS.with_columns(
        arm=ROW % 3 / 1, new=ROW % 2 == 0, day=pl.col("ts").dt.truncate("2h")
    )
    assert compare(events, by="arm", against=np.int64(1))["segment"].to_list() == ["arm=0", "arm=2"]
    assert compare(events, by="new", against=False)["segment"].to_list() == ["new=true"]
    assert compare(events, by="day", against=events["day"][0])["against_events"].to_list() == [400]
    crossed = compare(events, by=["region", "new"], against=["eu", True])
    assert crossed["against_segment"].to_list() == ["region=eu,new=true"] * 3
    for against, message in [
        ("EU", "Did you mean 'eu'"),
        (None, "no value"),
        (["eu", "us"], "one"),
    ]:
        with pytest.raises(monitor.UserError, match=message):
            compare(events, by="region", against=against)


def test_a_time_or_a_period_can_be_compared_against():
    days = pd.to_datetime(["2026-01-31", "2026-02-01"] * 300).as_unit("ns")
    events = pd.DataFrame({"score": EVENTS["score"].to_list(), "month": days.to_period("M")})
    events["day"] = days.tz_localize("Asia/Tokyo")
    found = compare(events, by="month", against=events["month"][0], kind="polars")
    assert found["segment"].to_list() == ["month=2026-02"]
    for day in (days[0], days[0].date(), events["day"][0].tz_convert("UTC")):
        assert compare(events, by="day", against=day, kind="polars")["events"].to_list() == [300]


def test_segments_split_a_difference():
    rates = {("A", "x"): 0.2, ("A", "y"): 0.2, ("B", "x"): 0.2, ("B", "y"): 0.8}
    events = pl.concat(
        two_classes(500, rate, seed=seed).select(
            "score", prompt=pl.lit(prompt), topic=pl.lit(topic)
        )
        for seed, ((prompt, topic), rate) in enumerate(rates.items())
    )
    found = compare(with_cell(events, 0, score=None), by="prompt", against="A", segments="topic")
    assert found["segment"].to_list() == ["prompt=B", "prompt=B,topic=y", "prompt=B,topic=x"]
    assert found["finding"].to_list() == [None, "rate", None]
    assert found["contribution"][1:].sum() == pytest.approx(found["difference"][0])
    assert "1 row of prompt=A was refused" in found["note"][0]
    assert re.search("spam is .* higher .* in prompt=B.*topic=y", found["sentence"][0])
    assert found["sentence"][1:].is_null().all()


def test_the_groups_differences_are_computed_once_and_together(monkeypatch):
    batches = []

    def counted(reference, quantifier, pairs):
        batches.append(len(pairs))
        return differences(reference, quantifier, pairs)

    for module in ("commands.quantify.groups", "reports.comparison.sets"):
        monkeypatch.setattr(f"monitor.{module}.differences", counted)
    assert compare(EVENTS.with_columns(arm=ROW % 4), by="arm", against=0).height == 3
    assert list(filter(None, batches)) == [3]


def test_a_window_in_a_comparison_gets_advice():
    with pytest.raises(monitor.UserError, match="to compare spans of time"):
        compare(EVENTS, by="region", against="eu", window="1d")
