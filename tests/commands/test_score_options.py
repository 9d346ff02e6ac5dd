"""The options of `quantify` that say what a score means, and references in every form."""

import json

import numpy as np
import pytest

from monitor.errors import UserError
from tests.commands.test_quantify import EVENTS, LABELS, NAMES, SCORES, files, run, write

__all__ = ["files"]

P = SCORES[:, 1]


def spam(*options, **more):
    rows, remarks = run("-m", "pac", *options, **more)
    return rows["pac", "spam"]["prevalence"], remarks


def verdicts(scores):
    return NAMES[(scores > 0.5).astype(int)]


def confidences(scores):
    return np.maximum(scores, 1 - scores)


def test_the_winners_confidence_is_refused_and_then_read():
    expected, _ = spam()
    write("events.csv", label=verdicts(EVENTS), score=confidences(EVENTS))
    with pytest.raises(UserError, match='pass --score-class-field "label"'):
        spam()
    assert spam("--score-class-field", "label")[0] == pytest.approx(expected)


def test_a_reference_of_winners_is_refused_and_then_read():
    expected, _ = spam()
    write("reference.csv", label=NAMES[LABELS], predicted=verdicts(P), score=confidences(P))
    with pytest.raises(UserError, match='--reference-score-class "predicted"'):
        spam()
    assert spam("--reference-score-class", "predicted")[0] == pytest.approx(expected)


def test_a_reference_cut_from_the_events_does_not_take_their_verdict_for_the_truth():
    expected, _ = spam()
    write("events.csv", label=verdicts(EVENTS), score=confidences(EVENTS))
    write("reference.csv", truth=NAMES[LABELS], label=verdicts(P), score=confidences(P))
    with pytest.raises(UserError, match="--reference-label"):
        spam("--score-class-field", "label")
    got, _ = spam("--score-class-field", "label", "--reference-label", "truth")
    assert got == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"Ham": 1 - P, "Spam": P}, []),
        ({"y_ham": 1 - P, "y_spam": P, "y_pred": verdicts(P)}, ["--reference-score", "y_{class}"]),
        ({"oof": P}, ["--reference-score", "oof"]),
        (
            {
                "score": [
                    json.dumps([{"label": v, "score": c}])
                    for v, c in zip(verdicts(P), confidences(P), strict=True)
                ]
            },
            [],
        ),
        ({"score": [f"{1 - p},{p}" for p in P]}, []),
    ],
)
def test_a_reference_may_be_written_otherwise_than_the_events(columns, options):
    expected, _ = spam()
    write("reference.csv", label=NAMES[LABELS], **columns)
    assert spam(*options)[0] == pytest.approx(expected)


def test_0_and_1_are_not_matched_to_names_by_the_alphabet():
    names, given = np.array(["legit", "fraud"]), (P > 0.5).astype(int)
    write("events.csv", verdict=(EVENTS > 0.5).astype(int))
    write("reference.csv", label=names[LABELS], verdict=names[given])
    options = ["-m", "cc", "--prediction-field", "verdict"]
    with pytest.raises(UserError, match="pass --classes"):
        run(*options)
    told = run(*options, "--classes", "legit,fraud")
    write("reference.csv", label=names[LABELS], verdict=given)
    for rows, remarks in (told, run(*options)):
        assert rows["cc", "fraud"]["naive"] == pytest.approx((EVENTS > 0.5).mean())
        assert "0 is read as 'legit' and 1 as 'fraud'" in remarks


def test_a_misspelt_label_is_not_taken_for_a_third_class():
    write("reference.csv", label=[*NAMES[LABELS], "ham."], score=[*P, 0.1])
    with pytest.raises(UserError, match=r"line 2002: label is 'ham\.'.*write 'ham'"):
        run()


def test_events_with_only_the_highest_score_are_not_silently_set_against_whole_ones():
    scores, names = np.random.default_rng(0).dirichlet([1, 1, 1], 300), np.array(["a", "b", "c"])
    winners = names[scores.argmax(axis=1)]
    write("reference.csv", label=winners, **dict(zip(names, scores.T, strict=True)))
    write("events.csv", top=winners, score=scores.max(axis=1))
    options = ["-m", "pac", "--score-class-field", "top"]
    assert "pass --top-scores 1" in run(*options)[1]
    rows, remarks = run(*options, "--top-scores", "1")
    assert "--top-scores" not in remarks
    assert rows["pac", "a"]["prevalence"] == pytest.approx((winners == "a").mean(), abs=0.005)


def test_a_reference_of_several_metrics_is_not_merged():
    expected, _ = spam()
    metrics = ["spam"] * len(P) + ["other"] * 2 * len(P)
    write(
        "reference.csv", label=np.tile(NAMES[LABELS], 3), score=[*P, *1 - P, *1 - P], metric=metrics
    )
    write("events.csv", score=EVENTS, metric=["spam"] * len(EVENTS))
    assert spam("--where", "metric=spam")[0] == pytest.approx(expected)
