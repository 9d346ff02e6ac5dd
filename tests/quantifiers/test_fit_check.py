import numpy as np
import pytest
from scipy.optimize import nnls

from monitor.events.batch import Batch
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Sample, as_matrix
from monitor.quantifiers.simplex import non_negative_fits
from testkit.panes import summarise
from tests.quantifiers.simulated import reference, window


@pytest.fixture
def random():
    return np.random.default_rng(11)


def counted(scores, weights=None):
    weights = np.ones(len(scores)) if weights is None else weights
    return Sample(as_matrix(scores), weights, weights)


@pytest.mark.parametrize("classes", [2, 3, 10])
@pytest.mark.parametrize("rare", [False, True])
def test_a_million_events_against_a_small_reference_keep_the_level(classes, rare, random):
    scores, labels = reference(random, 1_000, classes)
    rates = np.append(0.999, np.full(classes - 1, 0.001)) if rare else np.arange(1.0, classes + 1)
    chances = rates[labels] / rates[labels].sum()
    pvalues = []
    for _ in range(200):
        rows = np.repeat(np.arange(classes), 100) * 1_000 + random.integers(
            1_000, size=100 * classes
        )
        counts = random.multinomial(1_000_000, chances).astype(float)
        sample = counted(scores[counts > 0], counts[counts > 0])
        pvalues.append(FitCheck(scores[rows], labels[rows]).check([sample])[0].pvalue)
    assert np.mean(np.array(pvalues) < FIT_FAILS_BELOW) <= 0.01
    assert np.mean(np.array(pvalues) < 0.05) < 0.1


def test_sampling_weights_are_not_taken_for_counts(random):
    check = FitCheck(*reference(random, 20_000))
    weights = np.full(300, 100.0)
    windows = [window(random, [0.7, 0.3], 300) for _ in range(200)]
    sampled = check.check([Sample(scores, weights, weights**2) for scores in windows])
    as_counts = check.check([counted(scores, weights) for scores in windows])
    assert 0.4 < np.mean([fit.pvalue for fit in sampled]) < 0.6
    assert np.mean([fit.pvalue < FIT_FAILS_BELOW for fit in as_counts]) > 0.9


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_classifier_that_has_got_worse_fails(classes, random):
    check = FitCheck(*reference(random, 300, classes))
    rates = np.full(classes, 1 / classes)
    sound, worse = check.check([counted(window(random, rates, 3_000, d)) for d in (2.0, 1.4)])
    assert sound.pvalue > FIT_FAILS_BELOW > worse.pvalue
    assert sound.misfit < 0.05 < worse.misfit


def test_misfit_is_the_share_of_scores_out_of_place(random):
    check = FitCheck(*reference(random, 20_000, separation=3.0))
    scores = window(random, [0.5, 0.5], 100_000, 3.0)
    scores[:20_000] = 0.5
    assert check.check([counted(scores)])[0].misfit == pytest.approx(0.2, abs=0.04)


def test_scores_stuck_where_the_reference_has_none_fail(random):
    fit = FitCheck(*reference(random, separation=4.0)).check([counted(np.full(500, 0.5))])[0]
    assert fit.pvalue < 1e-9
    assert 0.5 < fit.misfit <= 1


@pytest.mark.parametrize("classes", [2, 4])
def test_bare_predictions_allow_no_check(classes, random):
    scores, labels = reference(random, 200, classes)
    bare = np.eye(classes)[scores.argmax(axis=1)]
    check = FitCheck(bare, labels)
    assert "bare predictions" in check.impossible
    assert check.check([counted(bare), counted(bare[:5])]) == [None, None]


def test_three_distinct_scores_allow_a_check_though_one_is_most_of_the_reference():
    scores = np.repeat([0.0, 0.5, 1.0, 0.0, 0.5, 1.0], [980, 15, 5, 700, 20, 280])
    check = FitCheck(scores, np.repeat([0, 1], 1_000))
    assert check.impossible is None
    assert check.check([counted(np.repeat([0.0, 0.5, 1.0], [700, 200, 100]))])[0].pvalue < 1e-9


@pytest.mark.parametrize(("separation", "decimals"), [(1.0, 1), (1.0, 2), (2.0, 15), (6.0, 300)])
def test_stored_pane_fits_as_its_raw_scores_do(separation, decimals, random):
    scores, labels = reference(random, separation=separation)
    check = FitCheck(scores[:, 1].round(decimals), labels)
    events = window(random, [0.7, 0.3], 50_000, separation)[:, 1].round(decimals)
    batch = Batch(np.zeros(len(events), dtype=np.int64), events)
    stored = summarise(batch, 60, None, 2, {}, [])["all", 0].samples()[""]
    ours, raw = check.check([stored, counted(events)])
    assert ours.pvalue == pytest.approx(raw.pvalue)


@pytest.mark.parametrize("classes", [2, 5])
def test_fit_depends_on_no_other_sample(classes, random):
    check = FitCheck(*reference(random, 200, classes))
    samples = [
        counted(window(random, random.dirichlet([1] * classes), n)) for n in range(1, 400, 7)
    ]
    assert check.check(samples) == [check.check([sample])[0] for sample in samples]
    assert check.check([]) == []


def test_histograms_split_the_mixture_by_class(random):
    check = FitCheck(*reference(random, 5_000, 3), classes=["a", "b", "c"])
    rates = [0.6, 0.3, 0.1]
    labels, observed, by_class = check.histograms(counted(window(random, rates, 50_000)), rates)
    assert labels[0].startswith("a: 0 to ")
    assert len(labels) == len(observed)
    assert by_class.sum(axis=1) == pytest.approx(rates)
    assert by_class.sum(axis=0) == pytest.approx(observed, abs=0.015)


def test_the_closed_form_for_two_columns_fits_as_scipy_does():
    rng = np.random.default_rng(0)
    columns, targets = rng.random((300, 2, 6)) ** 4, rng.normal(0.2, 0.5, (300, 6))
    columns[:10, 1], columns[10:20, 0] = 3 * columns[:10, 0], 0.0
    found = non_negative_fits(columns, targets)
    expected, errors = map(np.array, zip(*map(nnls, columns.swapaxes(1, 2), targets), strict=True))
    assert set((found > 0).sum(axis=1)) == {0, 1, 2}
    assert found[10:] == pytest.approx(expected[10:], abs=1e-9)
    residuals = (found[:, :, None] * columns).sum(axis=1) - targets  # Equal columns leave a choice.
    assert np.linalg.norm(residuals, axis=1) == pytest.approx(errors)
