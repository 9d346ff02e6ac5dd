"""What frames really hold. Every way of writing the same events gives the same estimates."""

import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import monitor
from monitor.frames.pandas_frames import PandasFrame
from tests.frames.made import EVENTS, REFERENCE, estimate, many_classes, remarked

DAILY = {"window": "1d", "by": "region"}
Region = enum.Enum("Region", {"EU": "eu", "US": "us"})


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


PANDAS, PANDAS_REFERENCE = as_pandas(EVENTS), as_pandas(REFERENCE)


@pytest.fixture(scope="module")
def usual():
    return estimate(**DAILY)


FORMS = {
    "objects": lambda f: f.astype(object),
    "nullable": lambda f: f.convert_dtypes(),
    "categorical": lambda f: f.astype("category"),
    "unused categories": lambda f: f.astype({"region": pd.CategoricalDtype(["zz", "us", "eu"])}),
    "sparse": lambda f: f.astype({"score": pd.SparseDtype(float)}),
    "decimals": lambda f: f.assign(score=[Decimal(str(each)) for each in f.score]),
    "enums": lambda f: f.assign(region=list(map(Region, f.region))),
    "zoned": lambda f: f.assign(ts=f.ts.dt.tz_convert("America/Los_Angeles")),
    "naive seconds": lambda f: f.assign(ts=f.ts.dt.tz_localize(None).dt.as_unit("s")),
    "dates": lambda f: f.assign(ts=f.ts.dt.date),
    "periods": lambda f: f.assign(ts=f.ts.dt.tz_localize(None).dt.to_period("h")),
    "unnamed index": lambda f: f.set_index("ts").rename_axis(None),
    "levels": lambda f: f.rename(columns={"ts": "at"}).set_index(["region", "at"]),
    "index and column": lambda f: f.set_index("ts", drop=False),
    "repeated index": lambda f: f.set_axis([7] * len(f))[::-1],
    "pairs": lambda f: f.assign(score=[np.array([1 - each, each]) for each in f.score]),
    "dicts": lambda f: f.assign(score=[{"spam": each, "ham": 1 - each} for each in f.score]),
    "other columns": lambda f: f.assign(
        a=1j, b=object(), c=pd.cut(f.score, 3), d=f.ts - f.ts, e=None
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_pandas_columns_of_any_type(usual, form):
    events = FORMS[form](PANDAS.copy())
    before = events.copy()
    assert_frame_equal(estimate(events, PANDAS_REFERENCE, **DAILY), usual)
    pd.testing.assert_frame_equal(events, before)


@pytest.mark.parametrize(
    "change",
    [
        pl.col("region").cast(pl.Categorical),
        pl.col("region").cast(pl.Enum(["us", "zz", "eu"])),
        pl.col("ts").dt.date(),
        pl.col("ts").dt.convert_time_zone("Pacific/Honolulu").dt.cast_time_unit("ns"),
        pl.col("ts").dt.epoch("ms"),
        pl.col("score").cast(pl.Decimal(10, 6)),
        pl.concat_arr(1 - pl.col("score"), "score").alias("score"),
        pl.struct(spam="score", ham=1 - pl.col("score")).alias("score"),
        pl.Series("region", EVENTS["region"].to_list(), pl.Object),
    ],
    ids=range(9),
)
def test_polars_columns_of_any_type(usual, change):
    assert_frame_equal(estimate(EVENTS.with_columns(change), **DAILY), usual)


def test_naive_times_are_in_the_given_zone_and_zoned_ones_in_their_own():
    naive = PANDAS.assign(ts=PANDAS.ts.dt.tz_convert("Asia/Tokyo").dt.tz_localize(None))
    for events in (naive, PANDAS):
        assert_frame_equal(
            estimate(events, window="1h", timezone="Asia/Tokyo"), estimate(window="1h")
        )


def test_integer_classes_in_columns_with_integer_names_or_in_lists():
    (labels, known), (_, scores) = many_classes(300, 0), many_classes(300, 1)
    lists = pl.DataFrame({"score": known.tolist(), "label": labels})
    expected = estimate(pl.DataFrame({"score": scores.tolist()}), lists)
    assert expected["class"].to_list() == ["0", "1", "2"]
    reference = pd.DataFrame(known).assign(label=labels.astype(float))
    for classes in (None, np.arange(3)):
        assert_frame_equal(
            estimate(pd.DataFrame(scores)[[2, 0, 1]], reference, classes=classes), expected
        )


def test_boolean_verdicts_with_gaps_and_names_with_levels():
    verdicts = pd.array(PANDAS.score > 0.5, dtype="boolean")
    verdicts[3] = pd.NA
    events = pd.DataFrame({("judge", "says"): verdicts, (0, ""): PANDAS.region == "eu"})
    reference = REFERENCE.select(prediction=pl.col("score") > 0.5, label=pl.col("label") == "spam")
    found = estimate(events, reference, fields={"prediction": ("judge", "says")}, by=0)
    assert found["segment"].unique(maintain_order=True).to_list() == ["all", "0=false", "0=true"]
    row = found.row(1, named=True)
    assert (row["class"], row["events"]) == ("true", 599)
    assert row["naive"] == pytest.approx(verdicts.mean())


@settings(max_examples=25)
@given(
    st.lists(st.none() | st.integers(-(2**53), 2**53), min_size=1, max_size=8), st.integers(1, 4)
)
def test_a_value_is_the_same_whatever_its_type_and_slice(values, rows):
    types = ["Int64", "Float64", float, object, "category"]
    frame = pd.DataFrame({str(at): pd.Series(values, dtype=kind) for at, kind in enumerate(types)})
    wrapped = PandasFrame(frame, "events", None)
    for name in wrapped.columns:
        cells = [cell for part in wrapped.slices([name], rows) for cell in part[name]]
        assert [None if cell is None else int(cell) for cell in cells] == values


def test_the_result_is_of_the_first_frames_kind(tmp_path):
    EVENTS[:300].write_csv(tmp_path / "a.csv")
    EVENTS[300:].write_parquet(tmp_path / "b.parquet")
    paths, expected = sorted(tmp_path.iterdir()), estimate()["prevalence"].to_list()
    for events, reference, kind in [
        (PANDAS, REFERENCE, pd.DataFrame),
        (EVENTS.lazy(), PANDAS_REFERENCE, pl.DataFrame),
        (paths, PANDAS_REFERENCE, pd.DataFrame),
        (str(tmp_path / "*"), REFERENCE.lazy(), pl.DataFrame),
    ]:
        found = estimate(events, reference, kind=None)
        assert isinstance(found, kind)
        assert list(found["prevalence"]) == expected


@pytest.mark.parametrize("events", [EVENTS, PANDAS], ids=["polars", "pandas"])
def test_the_types_do_not_depend_on_the_rows(events):
    full = estimate(events, kind=None, window="1h")
    assert str(full["window_end"].dtype) in ("datetime64[us, UTC]", str(pl.Datetime("us", "UTC")))
    empty, remarks = remarked(monitor.estimate, events[:0], REFERENCE, window="1h")
    assert (len(empty), "no rows" in remarks) == (0, True)
    unestimated = estimate(events, kind=None, window="1h", min_events=10_000)
    for other in (empty, unestimated, estimate(events, kind=None)):
        assert list(other.dtypes) == list(full.dtypes)
    keywords = {"by": "region", "against": "eu", "quantifiers": "cc"}
    none, some = (
        remarked(monitor.compare, e, REFERENCE, **keywords)[0] for e in (events[:0], events)
    )
    assert (len(none), len(some), list(none.dtypes)) == (0, 2, list(some.dtypes))


def test_slices_change_nothing(monkeypatch, usual):
    monkeypatch.setattr("monitor.events.formats.frames.rows_per_slice", lambda _: 170)
    for events in (PANDAS, EVENTS.lazy()):
        assert_frame_equal(estimate(events, **DAILY), usual)
    with pytest.raises(monitor.UserError, match="events: row 400: score"):
        estimate(PANDAS.assign(score=PANDAS.score.mask(PANDAS.index == 400)), rejects="raise")
