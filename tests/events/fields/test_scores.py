import math
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from monitor.events.batch import FrameChunk
from tests.events.decoding import NOON, decode, decode_json, decode_table, only_reject

THREE = ["a", "b", "c"]


def test_one_score_and_two_p_columns_in_any_order_give_the_same_answer():
    scores = np.random.default_rng(0).random(200).round(5).tolist()
    for header, row in [
        ("ts,score", "{t},{p}"),
        ("ts,p_ham,p_spam", "{t},{q:.5f},{p}"),
        ("P_Spam,p_ham,ts", "{p},{q:.5f},{t}"),
        ("ts,p_spam", "{t},{p}"),
    ]:
        rows = [row.format(t=NOON, p=score, q=1 - score) for score in scores]
        assert decode_table("\n".join([header, *rows])).scores.tolist() == scores


@pytest.mark.parametrize(
    "fields",
    [
        {"score": [0.2, 0.3, 0.5]},
        {"score": {"c": 0.5, "a": 0.2, "b": 0.3}},
        {"score": {"C": "0.5", " a": 0.2, "b": 0.3}},
        {"score": "[0.2 0.3 0.5]"},
        {"score": "{0.2,0.3,0.5}"},
        {"score": "{'a': 0.2, 'b': 0.3, 'c': 0.5}"},
        {"score": ..., "p_c": 0.5, "p_a": 0.2, "p_b": "0.3"},
        {"score": 0.5, "p_c": 0.5, "p_a": 0.2, "p_b": 0.3},
    ],
)
def test_every_form_of_many_scores(fields):
    assert decode_json(fields, classes=THREE).scores.tolist() == [[0.2, 0.3, 0.5]]


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([[0.75, 0.25], None]),
        pl.Series([[0.75, 0.25], None], dtype=pl.Array(pl.Float32, 2)),
        pl.Series([{"spam": 0.25, "HAM": 0.75}, None]),
        pl.Series([[{"key": "spam", "value": 0.25}, {"key": "ham", "value": 0.75}], None]),
        pl.Series([{"spam": 0.25, "ham": 0.75}, None], dtype=pl.Map(pl.String, pl.Float64)),
        pl.Series([Decimal("0.25"), None]),
        pl.Series([0.25, math.nan]),
        pl.Series(["0.25", None], dtype=pl.Categorical),
    ],
)
def test_typed_scores(column):
    frame = pl.DataFrame({"ts": NOON, "Out": pl.DataFrame({"p": column}).to_struct()})
    batch = decode(FrameChunk("p", frame, [1, 2]), fields={"score": "out.p"})
    assert (batch.scores.tolist(), only_reject(batch).reason) == ([0.25], "missing_score")


def test_scores_of_exactly_0_or_1_or_rounded_to_sum_to_0_999():
    vectors = [[0, 0, 1], [0.333, 0.333, 0.333], [1.0000001, 0, 0]]
    batch = decode_json(*({"score": vector} for vector in vectors), classes=THREE)
    np.testing.assert_allclose(batch.scores, [[0, 0, 1], [1 / 3] * 3, [1, 0, 0]])


@pytest.mark.parametrize(
    ("score", "cause"),
    [
        (93, 'score_scale = "percent"'),
        (-0.2, 'score_scale = "log_probability"'),
        ([20, 80], 'score_scale = "percent"'),
        ([-1.5, 2.5], 'score_scale = "logit"'),
        ([0.5, 0.9], "sum to 1.4"),
        ([0.2, 0.3, 0.5], "each of the classes"),
        ({"spam": 1}, "each of the classes"),
        ("spam", "fields.prediction"),
        (math.inf, "out of range"),
        (math.nan, "score has no value"),
    ],
)
def test_one_percentage_log_probability_or_nan_in_200_does_not_spoil_the_rest(score, cause):
    batch = decode_json(*[{}] * 199, {"score": score})
    assert batch.scores.tolist() == [0.5] * 199
    assert cause in only_reject(batch).detail


def test_40_percent_of_scores_going_missing_is_counted():
    missing = [{"score": None}, {"score": ...}, {"score": ""}, {"score": "NaN"}]
    batch = decode_json(*([{}] * 6 + missing) * 50)
    assert (len(batch), batch.rejects.counts) == (300, {"missing_score": 200})


@pytest.mark.parametrize(
    ("scale", "scores"),
    [
        ("percent", [25, "25 %", [75, 25]]),
        ("logit", [-math.log(3), [1000 + math.log(3), 1000]]),
        ("log_probability", [math.log(0.25), [math.log(0.75), math.log(0.25)]]),
    ],
)
def test_score_scale_reads_them(scale, scores):
    batch = decode_json(*({"score": score} for score in scores), score_scale=scale)
    np.testing.assert_allclose(batch.scores, [0.25] * len(scores))


def test_one_score_for_three_classes_says_what_is_needed():
    assert "'p_a', 'p_b', 'p_c'" in only_reject(decode_json({}, classes=THREE)).detail


def test_bare_predictions():
    records = [{"verdict": value} for value in (" B", "c", "unsure", None)]
    batch = decode_json(*records, classes=THREE, fields={"prediction": "verdict"})
    assert batch.scores.tolist() == [[0, 1, 0], [0, 0, 1]]
    assert batch.rejects.counts == {"bad_prediction": 1, "missing_score": 1}
