"""One suite of checks over every class."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from monitor.errors import UserError
from monitor.quantifiers import grid, load_quantifier
from monitor.quantifiers.registry import build, parameters_of
from monitor.quantifiers.sample import Labelled, Sample, as_matrix
from tests.quantifiers.docstrings import check_docstring
from tests.quantifiers.simulated import CORRECTED, EVERY_METHOD, reference, window

SHARES = {2: np.array([0.85, 0.15]), 4: np.array([0.6, 0.25, 0.1, 0.05])}

every_method = pytest.mark.parametrize("method", EVERY_METHOD)
corrected = pytest.mark.parametrize("method", CORRECTED)
two_and_more = pytest.mark.parametrize("classes", SHARES)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fitted(method, *data, **options):
    return build(method, {}).fit(*data, **options)


def numbers(estimate):
    return np.array([estimate.lower, estimate.prevalence, estimate.upper])


def counted(scores):
    return Sample(scores, np.ones(len(scores)), np.ones(len(scores)))


@every_method
@two_and_more
@pytest.mark.parametrize("events", [1, 7, 500])
def test_estimate_is_a_distribution_inside_its_interval(method, classes, events, random):
    quantifier = fitted(method, *reference(random, 100, classes))
    scores = window(random, SHARES[classes], events)
    estimate = quantifier.estimate(scores)
    assert estimate.prevalence.sum() == pytest.approx(1)
    assert (np.diff([np.zeros(classes), *numbers(estimate), np.ones(classes)], axis=0) >= 0).all()
    assert (estimate.upper > estimate.lower).all()
    assert_allclose(quantifier.predict(scores), estimate.prevalence, atol=1e-12)


@corrected
@two_and_more
def test_shift_that_misleads_the_count_is_corrected(method, classes, random):
    data = reference(random, 2_500, classes, separation=1.5)
    scores = window(random, SHARES[classes], 8_000, separation=1.5)
    assert np.abs(fitted("cc", *data).predict(scores) - SHARES[classes]).max() > 0.08
    assert_allclose(fitted(method, *data).predict(scores), SHARES[classes], atol=0.035)


@corrected
@two_and_more
def test_bare_predictions_are_corrected(method, classes, random):
    names = np.array(list("abcd"))[:classes]
    scores, labels = reference(random, 3_000, classes, separation=1.5)
    predictions = names[window(random, SHARES[classes], 10_000, separation=1.5).argmax(axis=1)]
    estimate = fitted(method, names[scores.argmax(axis=1)], names[labels]).estimate(predictions)
    assert_allclose(estimate.prevalence, SHARES[classes], atol=0.035)
    assert (estimate.upper - estimate.lower).max() < 0.12


@corrected
def test_interval_counts_the_error_of_a_small_reference(method, random):
    """With 60 rows a class and a million events, the window alone would give no width at all."""
    held = 0
    scores = window(random, [0.7, 0.3], 4_000)
    for _ in range(60):
        quantifier = fitted(method, *reference(random, 60))
        estimate = quantifier.estimate(scores, sample_weight=np.full(len(scores), 250))
        held += estimate.lower[1] <= 0.3 <= estimate.upper[1]
        assert estimate.upper[1] - estimate.lower[1] < 0.45
    assert held >= 51


@corrected
@pytest.mark.parametrize("absent", [0, 1])
def test_interval_does_not_collapse_when_a_class_is_absent(method, absent, random):
    quantifier = fitted(method, *reference(random))
    estimate = quantifier.estimate(np.full(5_000, 1.0 - absent))
    assert estimate.lower[absent] == pytest.approx(0, abs=1e-9)
    assert 1e-4 < estimate.upper[absent] < 0.1


@every_method
def test_higher_confidence_widens_the_interval(method, random):
    quantifier, scores = fitted(method, *reference(random)), window(random, SHARES[2])
    narrow, wide = (quantifier.estimate(scores, confidence=level) for level in (0.9, 0.999))
    assert (wide.lower < narrow.lower).all()
    assert (wide.upper > narrow.upper).all()


@every_method
@two_and_more
def test_weights_are_repeated_rows(method, classes, random):
    (scores, labels), events = reference(random, 60, classes), window(random, SHARES[classes], 200)
    rows, times = random.integers(0, 4, len(labels)), random.integers(0, 4, len(events))
    weighted = fitted(method, scores, labels, sample_weight=rows)
    repeated = fitted(method, scores.repeat(rows, axis=0), labels.repeat(rows))
    assert_allclose(
        numbers(weighted.estimate(events, sample_weight=times)),
        numbers(repeated.estimate(events.repeat(times, axis=0))),
        atol=0.01 if method in ("auto", "anchored") else 1e-4,
    )


@every_method
def test_sampling_weights_add_no_certainty(method, random):
    quantifier, scores = fitted(method, *reference(random)), window(random, SHARES[2], 200)
    weights = np.full(len(scores), 50)
    sampled = quantifier.estimate(scores, weights, weight_kind="sampling")
    assert_allclose(numbers(sampled), numbers(quantifier.estimate(scores)), atol=1e-6)
    seen = quantifier.estimate(scores, weights)
    assert (seen.upper - seen.lower < sampled.upper - sampled.lower).all()


@every_method
@two_and_more
def test_result_depends_on_no_other_sample_and_changes_nothing(method, classes, random):
    quantifier = fitted(method, *reference(random, 100, classes))
    samples = [counted(window(random, SHARES[classes], size)) for size in (40, 300, 11)]
    state, scores = pickle.dumps(quantifier), samples[1].scores.copy()
    together = quantifier.estimate_samples(samples, 0.95)[1]
    alone = quantifier.estimate_samples(samples[1:2], 0.95)[0]
    assert_array_equal(numbers(together), numbers(alone))
    first, second = quantifier.read_samples(samples)[1], quantifier.read_samples(samples[1:2])[0]
    assert_array_equal([first.rate, first.error], [second.rate, second.error])
    assert pickle.dumps(quantifier) == state
    assert_array_equal(samples[1].scores, scores)


@corrected
def test_readings_are_unclipped_and_know_their_error(method, random):
    quantifier = fitted(method, *reference(random, 4_000))
    readings = quantifier.read_samples([counted(window(random, [1, 0], 200)) for _ in range(200)])
    rates = np.array([reading.rate[1] for reading in readings])
    assert rates.min() < 0
    assert rates.mean() == pytest.approx(0, abs=0.015)
    assert np.mean([r.error[1] for r in readings]) == pytest.approx(rates.std(), rel=0.25)


@every_method
@pytest.mark.parametrize("decimals", [1, 2, 15])
def test_grid_summary_agrees_with_raw_scores(method, decimals, random):
    scores, labels = reference(random, 1_000)
    quantifier = fitted(method, scores[:, 1].round(decimals), labels)
    raw = window(random, SHARES[2], 20_000)[:, 1].round(decimals)
    cells = grid.cell_of(raw)
    counts = np.bincount(cells)[np.unique(cells)].astype(float)
    means = np.bincount(cells, raw)[np.unique(cells)] / counts
    summary = quantifier.estimate_samples([Sample(as_matrix(means), counts, counts)], 0.95)[0]
    assert_allclose(numbers(summary), numbers(quantifier.estimate(raw)), atol=0.002)


@every_method
def test_learner_is_cross_validated_and_left_untouched(method, random):
    labels = np.repeat(["ham", "spam"], 100)
    features = random.normal(size=(200, 3)) + (labels == "spam")[:, None]
    events, learner = random.normal(size=(300, 3)), LogisticRegression()
    quantifier = build(method, {}).set_params(learner=learner, learner__C=0.5).fit(features, labels)
    assert not hasattr(learner, "coef_")

    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_predict(learner, features, labels, cv=folds, method="predict_proba")
    expected = fitted(method, scores, labels).predict(
        learner.fit(features, labels).predict_proba(events)
    )
    assert_allclose(quantifier.predict(events), expected)


@every_method
def test_it_is_a_scikit_learn_estimator_with_the_parameters_that_the_daemon_stores(method):
    quantifier = build(method, {})
    assert isinstance(quantifier, BaseEstimator)
    assert [*parameters_of(quantifier).items()] == [*quantifier.get_params(deep=False).items()]


@every_method
def test_clone_save_and_load(method, random, tmp_path):
    data, scores = reference(random, 100), window(random, SHARES[2])
    quantifier = fitted(method, *data)
    expected = numbers(quantifier.estimate(scores))
    quantifier.save_quantifier(tmp_path / "saved")
    assert_array_equal(numbers(load_quantifier(tmp_path / "saved").estimate(scores)), expected)
    twin = clone(quantifier)
    with pytest.raises(NotFittedError):
        twin.predict(scores)
    twin.fit(*reference(random, 50, classes=3))  # a second fit forgets the first
    assert_array_equal(numbers(twin.fit(*data).estimate(scores)), expected)


@every_method
@pytest.mark.parametrize("names", [["ham", "spam"], [False, True], [-1, 1], [3, 7]], ids=str)
def test_labels_of_any_type(method, names, random):
    (scores, labels), events = reference(random, 100), window(random, SHARES[2], 100)
    quantifier = fitted(method, scores[:, 1].tolist(), [names[label] for label in labels])
    assert quantifier.classes_.tolist() == names
    assert_allclose(quantifier.predict(events), fitted(method, scores, labels).predict(events))


@every_method
def test_one_score_and_two_columns_in_any_order_give_the_same_answer(method, random):
    (scores, labels), events = reference(random, 100), window(random, SHARES[2], 100)
    names = np.array(["ham", "spam"])[labels]

    def swapped(matrix):
        return pl.DataFrame({"p_spam": matrix[:, 1], "p_ham": matrix[:, 0]})

    assert_allclose(
        numbers(fitted(method, swapped(scores), names).estimate(swapped(events))),
        numbers(fitted(method, scores[:, 1], names).estimate(events[:, 1])),
        atol=1e-6,
    )


@every_method
def test_empty_window_is_refused(method, random):
    with pytest.raises(UserError, match="at least one row"):
        fitted(method, *reference(random, 50)).predict([])


@every_method
def test_labels_matter_only_to_a_method_that_declares_that_it_needs_them(method, random):
    needs = build(method, {}).needs
    quantifier = fitted(method, *reference(random, 100))
    sample, (scores, labels) = counted(window(random, SHARES[2])), reference(random, 50)
    labelled = Labelled(scores, labels, np.ones(100), np.ones(100))
    unlabelled = numbers(quantifier.estimate_samples([sample], 0.95)[0])

    def heeded(age):
        estimate = quantifier.estimate_labelled(sample, [None] * age + [labelled], 0.95)
        return not np.array_equal(numbers(estimate), unlabelled)

    assert heeded(0) == heeded(needs.windows - 1) == needs.labels
    assert not heeded(needs.windows)


@every_method
def test_docstring_describes_the_parameters_and_its_example_runs(method):
    check_docstring(type(build(method, {})))
