"""References and scores that cannot support an estimate, or only just."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from monitor.errors import UserError
from monitor.quantifiers import AC, PAC
from monitor.quantifiers.diagnosis import diagnose
from monitor.quantifiers.registry import build
from tests.quantifiers.simulated import CORRECTED, EVERY_METHOD, reference, window

corrected = pytest.mark.parametrize("method", CORRECTED)


@pytest.fixture
def random():
    return np.random.default_rng(1)


def test_reference_lacks_a_class(random):
    scores, labels = reference(random, 50, classes=3)
    with pytest.raises(UserError, match="no rows of class 'c'"):
        diagnose(scores[:100], labels[:100], "abc")
    with pytest.raises(UserError, match="scores are for 3 classes"):
        PAC().fit(scores[:100], labels[:100])
    with pytest.raises(UserError, match="every label in the reference is 'a'"):
        PAC().fit([0.1, 0.2], ["a", "a"])
    with pytest.raises(UserError, match="no rows of class '2'"):
        PAC().fit(scores, labels, sample_weight=labels < 2)


def test_reference_has_one_row_of_a_class(random):
    scores, labels = reference(random, 50)
    with pytest.raises(UserError, match="only one row of class 'spam'"):
        diagnose(scores[:51], labels[:51], ["ham", "spam"])


@corrected
def test_reference_has_three_rows_of_a_class(method, random):
    scores, labels = reference(random, 200)
    quantifier = build(method, {}).fit(scores[:203], labels[:203])
    assert "fewer than 30 rows of '1'" in quantifier.warnings_[0]
    assert quantifier.method_warnings_ == []
    estimate = quantifier.estimate(window(random, [0.5, 0.5], 20_000))
    assert estimate.lower[1] < 0.5 < estimate.upper[1]
    assert estimate.upper[1] - estimate.lower[1] > 0.2


@corrected
def test_reference_separates_perfectly(method, random):
    labels = np.repeat([0, 1], 50)
    quantifier = build(method, {}).fit(0.8 * labels + random.uniform(0, 0.2, 100), labels)
    assert "perfectly" in quantifier.warnings_[0]
    scores = 0.8 * (np.arange(100_000) < 30_000) + random.uniform(0, 0.2, 100_000)
    estimate = quantifier.estimate(scores)
    assert estimate.lower[1] < 0.3 < estimate.upper[1]
    # Fifty rows without an error leave room for a few errors in a hundred.
    assert estimate.upper[1] - estimate.lower[1] > 0.03


@corrected
@pytest.mark.parametrize("classes", [2, 3])
def test_reference_carries_no_signal(method, classes, random):
    def noise(rows):
        return random.dirichlet(np.ones(classes), rows)

    quantifier = build(method, {}).fit(noise(600), np.arange(600) % classes)
    assert "no signal" in quantifier.warnings_[0]
    estimate = quantifier.estimate(noise(20_000))
    assert (estimate.upper - estimate.lower).min() > 0.6


@corrected
def test_two_of_three_classes_score_alike(method, random):
    def scores(kinds):
        two = window(random, [1, 0], len(kinds))
        two[kinds > 0] = two[kinds > 0, ::-1]
        return two[:, [0, 1, 1]] * [1, 0.5, 0.5]

    labels = np.arange(900) % 3
    quantifier = build(method, {}).fit(scores(labels), labels)
    estimate = quantifier.estimate(scores(random.choice(3, 5_000, p=[0.4, 0.55, 0.05])))
    assert estimate.lower[2] <= 0.05
    assert estimate.upper[1] >= 0.55


def test_classifier_never_predicts_a_class(random):
    scores, labels = reference(random)
    quantifier = AC().fit(scores[:, 1] * 0.4, labels)
    assert "never predicted" in quantifier.warnings_[0]
    assert quantifier.method_warnings_ == quantifier.warnings_[:1]
    estimate = quantifier.estimate(window(random, [0.9, 0.1])[:, 1] * 0.4)
    assert_allclose([estimate.lower, estimate.upper], [[0, 0], [1, 1]])


@corrected
def test_scores_are_exactly_0_or_1(method, random):
    def saturated(scores):
        return np.where(scores[:, 1] > 0.9, 1.0, np.where(scores[:, 1] < 0.1, 0.0, scores[:, 1]))

    scores, labels = reference(random, 2_000)
    quantifier = build(method, {}).fit(saturated(scores), labels)
    estimate = quantifier.estimate(saturated(window(random, [0.8, 0.2], 5_000)), confidence=0.999)
    assert estimate.lower[1] < 0.2 < estimate.upper[1] < estimate.lower[1] + 0.12


def test_reference_scores_are_all_equal():
    with pytest.raises(UserError, match="same score"):
        PAC().fit(np.full(100, 0.5), np.arange(100) % 2)


@pytest.mark.parametrize("method", EVERY_METHOD)
@pytest.mark.parametrize("row", [[1, 0], [0.5, 0.5], [0, 1], [0, 0, 1], [0.25, 0.25, 0.5]], ids=str)
def test_window_scores_are_all_equal(method, row, random):
    quantifier = build(method, {}).fit(*reference(random, 100, len(row)))
    estimate = quantifier.estimate(np.tile(row, (300, 1)))
    assert estimate.prevalence.sum() == pytest.approx(1)
    assert (estimate.upper > estimate.lower).all()


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_scores_are_rounded_so_that_they_sum_to_0_999(method, random):
    quantifier = build(method, {}).fit(*reference(random, 200, 3))
    scores = window(random, [0.6, 0.3, 0.1], 500)
    assert_allclose(quantifier.predict(scores * 0.999), quantifier.predict(scores), atol=1e-6)


@pytest.mark.parametrize(
    ("scores", "cause"),
    [
        ([12.0, 97.5], "percentages"),
        ([-0.1, -2.3], "log-probabilities"),
        ([-3.0, 2.5], "logits"),
        ([0.2, np.nan], "row 1 has nan"),
        ([0.2, np.inf], "row 1 has inf"),
        ([[0.5, 0.5], [0.9, 0.9]], "row 1 sum to 1.8"),
        ([[0.5, 0.5], [-0.5, 1.5]], "row 1 has -0.5"),
        (["ham", "eggs"], "row 1 predicts 'eggs'"),
    ],
)
def test_scores_are_percentages_log_probabilities_or_nan(scores, cause, random):
    reference_scores, labels = reference(random, 50)
    with pytest.raises(UserError, match=cause):
        PAC().fit(reference_scores, np.array(["ham", "spam"])[labels]).predict(scores)


def test_class_list_is_in_the_wrong_order(random):
    scores, labels = reference(random, 50)
    with pytest.raises(UserError, match=r"wrong order.*'ham', 'spam'"):
        diagnose(scores, 1 - labels, ["spam", "ham"])


def test_three_of_many_classes_are_in_the_wrong_order(random):
    scores, labels = reference(random, 50, classes=5)
    with pytest.raises(UserError, match="order 'a', 'c', 'd', 'b', 'e'"):
        diagnose(scores[:, [0, 2, 3, 1, 4]], labels, "abcde")


def test_weak_classifier_is_not_taken_for_a_wrong_order(random):
    for classes in (2, 3, 10, 28):
        for _ in range(20):
            doubts = diagnose(*reference(random, 30, classes, separation=0.2), range(classes))
            assert all("no signal" in doubt for doubt in doubts)


def test_ordered_classes_scored_too_high_are_not_refused(random):
    labels = np.repeat(np.arange(12), 300)
    scores = softmax(-((random.normal(labels + 1.5)[:, None] - np.arange(12)) ** 2) / 8, axis=1)
    assert diagnose(scores, labels, range(12)) == []


def test_sound_reference_raises_no_doubt(random):
    assert diagnose(*reference(random, 100, classes=3), "abc") == []


@pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, np.nan], [1, np.inf], [1], ["a", "b"]])
def test_unusable_weights_are_refused(weights, random):
    with pytest.raises(UserError, match="sample_weight"):
        PAC().fit(*reference(random, 50)).predict([0.1, 0.9], sample_weight=weights)


@pytest.mark.parametrize("labels", [[0, 0, 1, np.nan], ["a", "a", "b", None]])
def test_missing_labels_are_refused(labels):
    with pytest.raises(UserError, match="missing labels"):
        PAC().fit([0.1, 0.2, 0.8, 0.9], labels)
