import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

from monitor.estimation.misfit_error import DriftAnalysis
from monitor.quantifiers.sample import Sample, as_matrix


def two_classes(rng, size, rate, separation=3.0, positives=0.0, negatives=0.0):
    labels = (rng.random(size) < rate).astype(int)
    evidence = rng.normal((labels - 0.5) * separation + np.where(labels, positives, negatives))
    return as_matrix(expit(separation * evidence)), labels


def errors(analysis, scores, classes):
    ones = np.ones(len(scores))
    return analysis.errors(analysis.sums(Sample(scores, ones, ones)), classes)


@pytest.mark.parametrize("scale", [lambda s: s, lambda s: s**3, lambda s: s.round(2)])
def test_an_evading_class_is_found_whatever_the_scale_of_the_scores(scale):
    rng = np.random.default_rng(0)
    scores, labels = two_classes(rng, 60_000, 0.5)
    analysis = DriftAnalysis(as_matrix(scale(scores[:, 1])), labels)
    window = as_matrix(scale(two_classes(rng, 60_000, 0.02, positives=-0.7)[0][:, 1]))
    first, second = errors(analysis, window, [0, 1])
    assert second.rate < 0.012 and second.drifted_rate == pytest.approx(0.02, abs=0.005)
    assert second.error == first.error == pytest.approx(0.01, abs=0.005)
    assert first.rate == 1 - second.rate and second.chance_of_drift > 0.99


@pytest.mark.parametrize(
    ("separation", "negatives", "low", "high"),
    [(3, 0.0, 0, 0.004), (4, 0.3, 0, 0.01), (2, 0.3, 0.03, 0.08), (3, 1.3, 0.1, 0.5)],
)
def test_the_error_follows_what_moved_negatives_do_to_the_rate(separation, negatives, low, high):
    rng = np.random.default_rng(1)
    analysis = DriftAnalysis(*two_classes(rng, 20_000, 0.5, separation))
    window, _ = two_classes(rng, 20_000, 0.05, separation, negatives=negatives)
    assert low <= errors(analysis, window, [1])[0].error <= high


@pytest.mark.parametrize("separation", [2.0, 2.5, 3.5])
def test_a_misfit_that_no_drift_explains_is_not_taken_as_harmless(separation):
    rng = np.random.default_rng(4)
    analysis = DriftAnalysis(*two_classes(rng, 2000, 0.5, separation))
    window, _ = two_classes(rng, 1000, 0.2, separation)
    (found,) = errors(analysis, as_matrix(window[:, 1] / 2), [1])
    assert found.rate < 0.01 and found.error > 0.1


def test_of_many_classes_the_one_that_evades_has_the_error():
    def draw(labels, evasion):
        signal = np.eye(4)[labels] * np.array([3, 3, 3, 3 - evasion])
        return softmax(3 * rng.normal(signal), axis=1)

    rng, labels = np.random.default_rng(2), np.arange(12_000) % 4
    window = draw(rng.choice(4, 20_000, p=[0.35, 0.3, 0.3, 0.05]), evasion=1.2)
    found = errors(DriftAnalysis(draw(labels, 0), labels), window, [0, 1, 2, 3])
    *others, evading = (each.error / each.rate for each in found)
    assert evading > 0.4 and max(others) < 0.1


def test_a_reference_that_was_selected_by_score_is_read_with_its_weights():
    rng = np.random.default_rng(3)
    scores, labels = two_classes(rng, 60_000, 0.2)
    chance = np.where(scores[:, 1] > 0.5, 1.0, 0.1)
    kept = rng.random(len(chance)) < chance
    window, _ = two_classes(rng, 20_000, 0.1)
    (weighted,) = errors(DriftAnalysis(scores[kept], labels[kept], 1 / chance[kept]), window, [1])
    (unweighted,) = errors(DriftAnalysis(scores[kept], labels[kept]), window, [1])
    assert weighted.rate == pytest.approx(0.1, abs=0.01)
    assert weighted.error < 0.01 < unweighted.error


SCORES = st.lists(st.sampled_from([0, 1e-30, 0.1, 0.5, 0.9, 1]), min_size=4, max_size=60)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(SCORES, SCORES)
@pytest.mark.filterwarnings("error")
def test_any_scores_give_shares(reference, window):
    analysis = DriftAnalysis(as_matrix(np.array(reference)), np.arange(len(reference)) % 2)
    (found,) = errors(analysis, as_matrix(np.array(window)), [1])
    figures = (found.rate, found.drifted_rate, found.error, found.standard_error)
    assert all(0 <= figure <= 1 for figure in figures)
