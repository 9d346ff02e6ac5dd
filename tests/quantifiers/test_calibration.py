import numpy as np
import pytest
from scipy.special import softmax

from monitor.errors import UserError
from monitor.quantifiers.calibration import KINDS, fit_calibration, fit_with_floor
from tests.quantifiers.simulated import reference

DISTORTIONS = {
    "ts": (2.0, 0.0),
    "bcts": (2.0, [1.0, 0.0, -1.0]),
    "nbvs": ([0.5, 1.0, 2.0], 0.0),
    "vs": ([0.5, 1.0, 2.0], [1.0, 0.0, -1.0]),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_recovers_posteriors_of_its_own_form(kind):
    random = np.random.default_rng(0)
    scores = random.dirichlet(np.ones(3), 20_000)
    slopes, biases = DISTORTIONS[kind]
    truth = softmax(np.log(scores) * slopes + biases, axis=1)
    labels = random.multinomial(1, truth).argmax(axis=1)
    calibrate = fit_calibration(kind, scores, labels, np.ones(len(labels)))
    assert np.abs(calibrate(scores) - truth).mean() < 0.01


@pytest.mark.parametrize("kind", KINDS)
def test_perfect_separation_and_exact_zeros_stay_finite(kind):
    labels = np.arange(30) % 3
    calibrate = fit_calibration(kind, np.eye(3)[labels], labels, np.ones(30))
    np.testing.assert_allclose(calibrate(np.eye(3)), np.eye(3), atol=1e-3)


def test_unknown_kind_lists_the_known():
    scores, labels = reference(np.random.default_rng(0), 10)
    with pytest.raises(UserError, match="ts, bcts, nbvs, vs"):
        fit_calibration("platt", scores, labels, np.ones(len(labels)))


def test_a_few_scores_of_1e_300_that_are_wrong_do_not_flatten_the_rest():
    random = np.random.default_rng(0)
    labels, weights = np.arange(2000) % 2, np.ones(2000)
    positive = 1 / (1 + np.exp(-2 * random.normal(2 * labels - 1)))

    def slope(fit, positive):
        return fit("bcts", np.column_stack([1 - positive, positive]), labels, weights).slopes[0]

    assert slope(fit_with_floor, positive) == slope(fit_calibration, positive)
    positive[:40] = 1e-300
    assert slope(fit_calibration, positive) < 0.5 < slope(fit_with_floor, positive)
