import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

from monitor.errors import UserError
from monitor.quantifiers import EMQ, load_quantifier
from monitor.quantifiers.emq import MAE
from tests.quantifiers.simulated import reference, scores_of, window


@pytest.fixture
def random():
    return np.random.default_rng(0)


def plain_em(posteriors, priors, steps):
    shares = priors
    for _ in range(steps):
        updated = posteriors * shares / priors
        shares = (updated / updated.sum(axis=1, keepdims=True)).mean(axis=0)
    return shares


@pytest.mark.parametrize("separation", [0.7, 1.4, 3.0])
@pytest.mark.parametrize("rare", [0, 1])
def test_rare_class_reaches_the_maximum_of_the_likelihood(separation, rare, random):
    scores = window(random, np.roll([0.001, 0.999], rare), 200_000, separation)
    best = minimize_scalar(
        lambda p: -np.log(scores @ [1 - p, p]).sum(), bounds=(0, 1), options={"xatol": 1e-10}
    )
    found = EMQ().fit(*reference(random, separation=separation)).predict(scores)
    assert found[1] == pytest.approx(best.x, abs=1e-5)


@given(st.integers(0, 2**32), st.sampled_from([2, 3, 10, 28]), st.floats(0.5, 6.0))
def test_defaults_stop_at_the_maximum(seed, classes, separation):
    random = np.random.default_rng(seed)
    scores = window(random, random.dirichlet(np.full(classes, 0.2)), 1_500, separation)
    priors = np.full(classes, 1 / classes)
    best, _ = EMQ.EM(scores, priors, tolerance=1e-12)
    # At a concave function's maximum on the simplex, no class has a gradient above 1.
    assert (scores / (scores @ best)[:, None]).mean(axis=0).max() < 1 + 1e-7
    assert_allclose(EMQ.EM(scores, priors, tolerance=1e-4)[0], best, atol=1e-4)


def test_unbalanced_reference_is_divided_out(random):
    priors = np.array([0.7, 0.2, 0.1])

    def under_priors(scores):
        return scores * priors / (scores @ priors)[:, None]

    labels = np.repeat([0, 1, 2], [700, 200, 100])
    events = under_priors(window(random, [0.2, 0.3, 0.5], 3_000))
    found = EMQ().fit(under_priors(scores_of(random, labels, 3)), labels).predict(events)
    assert_allclose(found, plain_em(events, priors, 500), atol=1e-6)
    assert_allclose(found, [0.2, 0.3, 0.5], atol=0.03)


def test_em_returns_the_prevalences_and_the_posteriors_under_them(random):
    scores, priors = window(random, [0.8, 0.2]), np.array([0.4, 0.6])
    shares, posteriors = EMQ.EM(scores, priors)
    assert_allclose(shares, plain_em(scores, priors, 500), atol=1e-8)
    assert_allclose(posteriors.sum(axis=1), 1)
    assert_allclose(posteriors.mean(axis=0), shares)
    assert_allclose(EMQ.EM(scores, priors, max_iter=1)[0], plain_em(scores, priors, 1))
    with pytest.raises(UserError, match="priors"):
        EMQ.EM(scores, [1, 0])


def test_criteria_and_max_iter_decide_when_to_stop(random):
    calls = []

    def never_close(new, old):
        calls.append(new)
        return 1.0

    EMQ(criteria=never_close, max_iter=30).fit(*reference(random)).predict(
        window(random, [0.5] * 2)
    )
    assert len(calls) == 29


@pytest.mark.parametrize("kind", ["ts", "bcts", "vs", "nbvs", np.sqrt])
def test_calibration_mends_overconfident_scores(kind, random):
    def sharpened(scores):
        return scores**2 / (scores**2).sum(axis=1, keepdims=True)

    scores, labels = reference(random, 4_000, separation=1.0)
    data, events = (sharpened(scores), labels), sharpened(window(random, [0.9, 0.1], 20_000, 1.0))
    assert EMQ().fit(*data).predict(events)[1] > 0.17
    assert EMQ(calib_function=kind).fit(*data).predict(events)[1] == pytest.approx(0.1, abs=0.03)


def test_interval_holds_the_truth_when_the_scores_are_not_calibrated(random):
    scores, labels = reference(random, 4_000)
    estimate = (
        EMQ().fit(scores[:, 1] ** 0.3, labels).estimate(window(random, [0.9, 0.1])[:, 1] ** 0.3)
    )
    assert estimate.lower[1] < 0.1 < 0.2 < estimate.prevalence[1] <= estimate.upper[1]


@pytest.mark.parametrize(("power", "side"), [(3.0, "upper"), (0.8, "lower"), (0.2, "lower")])
def test_an_estimate_on_its_bound_notes_poor_calibration_until_that_is_mended(power, side, random):
    def distorted(scores):
        return scores**power / (scores**power).sum(axis=1, keepdims=True)

    scores, labels = reference(random, 4_000, separation=1.0)
    data, events = (distorted(scores), labels), distorted(window(random, [0.9, 0.1], 20_000, 1.0))
    estimate = EMQ().fit(*data).estimate(events)
    assert estimate.prevalence[1] == getattr(estimate, side)[1]
    assert "calibration is poor" in estimate.note
    assert EMQ(calib_function="bcts").fit(*data).estimate(events).note is None


def test_among_many_classes_poor_calibration_is_noted_and_chance_seldom_is(random):
    def noted(power):
        scores, labels = reference(random, 200, classes=10)
        events = window(random, random.dirichlet([0.5] * 10))
        scores, events = (s**power / (s**power).sum(axis=1)[:, None] for s in (scores, events))
        return EMQ().fit(scores, labels).estimate(events).note is not None

    assert sum(noted(1.0) for _ in range(40)) <= 3
    assert all(noted(0.3) for _ in range(5))


def test_a_class_that_is_absent_is_on_its_bound_with_no_note(random):
    estimate = EMQ().fit(*reference(random)).estimate([0.01] * 500)
    assert (estimate.prevalence[1], estimate.lower[1], estimate.note) == (0, 0, None)


def test_broken_calibration_is_reported_and_leaves_nothing_fitted(random):
    quantifier = EMQ(calib_function=lambda scores: scores * np.nan)
    with pytest.raises(UserError, match="calib_function must return"):
        quantifier.fit(*reference(random))
    assert not hasattr(quantifier, "classes_")


def test_parameters_are_those_of_the_reference_page():
    defaults = {"tol": 1e-4, "max_iter": 100, "calib_function": None, "criteria": MAE}
    assert EMQ().get_params() == {"learner": None, **defaults}


def test_save_without_a_path_uses_the_class_name(random, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EMQ(calib_function="vs").fit(*reference(random)).save_quantifier()
    assert load_quantifier("EMQ.joblib").calib_function == "vs"
