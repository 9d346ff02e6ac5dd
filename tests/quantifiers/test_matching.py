"""The paper's lemmas, and each solver against a direct reading of its definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import rel_entr
from scipy.stats import wasserstein_distance

from monitor.quantifiers import AC, MS, ORD, PAC, SORD, CDFy, DyS, HDy, KDEy, QUANTy
from tests.quantifiers.simulated import reference, window


@st.composite
def tasks(draw, classes=2):
    """A reference and a window, of any size, rate and coarseness."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    separation = draw(st.floats(1.0, 3.0))
    scores, labels = reference(random, draw(st.integers(30, 200)), classes, separation)
    shares = random.dirichlet(np.full(classes, draw(st.sampled_from([0.1, 1.0]))))
    events = window(random, shares, draw(st.integers(1, 400)), separation)
    if classes > 2:
        return scores, labels, events
    decimals = draw(st.sampled_from([1, 2, 8]))
    return scores[:, 1].round(decimals), labels, events[:, 1].round(decimals)


def rate(quantifier, task):
    scores, labels, events = task
    return quantifier.fit(scores, labels).predict(events)[1]


def mixture_weights(labels, p):
    return np.where(labels == 1, p / labels.sum(), (1 - p) / (1 - labels).sum())


def earth_moved(task, p):
    scores, labels, events = task
    return wasserstein_distance(scores, events, mixture_weights(labels, p))


def assert_least(loss, found, slack=1e-9):
    assert loss(found) <= min(map(loss, np.linspace(0, 1, 101))) + slack


@given(tasks())
def test_ac_and_pac_are_their_formulas(task):
    scores, labels, events = task
    for quantifier, vote in ((AC(), lambda s: s > 0.5), (PAC(), lambda s: s)):
        fpr, tpr = (vote(scores[labels == k]).mean() for k in (0, 1))
        expected = np.clip((vote(events).mean() - fpr) / (tpr - fpr), 0, 1)
        assert rate(quantifier, task) == pytest.approx(expected, abs=1e-9)


@given(tasks(), st.sampled_from(["hellinger", "topsoe", "l1", "l2", "emd"]))
def test_ac_is_hdy_with_two_bins_under_any_distance(task, distance):
    assert rate(HDy(bins=2), task) == pytest.approx(rate(AC(), task), abs=1e-9)
    assert rate(DyS(bins=2, distance=distance), task) == pytest.approx(rate(AC(), task), abs=1e-9)


@given(tasks())
def test_pac_is_quanty_with_one_quantile(task):
    assert rate(QUANTy(quantiles=1), task) == pytest.approx(rate(PAC(), task), abs=1e-9)


@given(tasks(), st.integers(2, 100))
def test_ord_is_cdfy_with_l1(task, bins):
    found = rate(CDFy(bins=bins, distance="l1"), task)
    assert rate(ORD(bins=bins), task) == pytest.approx(found, abs=1e-9)
    # The two share their code, so the earth mover's distance itself comes from SciPy.
    scores, labels, events = task
    binned = [np.maximum(np.ceil(s * bins - 1e-7), 1) for s in (scores, events)]
    assert_least(lambda p: earth_moved((binned[0], labels, binned[1]), p), found)


@given(tasks())
def test_ord_tends_to_sord_as_the_bins_grow(task):
    exact = rate(SORD(), task)
    assert_least(lambda p: earth_moved(task, p), exact)
    for bins in (10, 100, 1_000, 100_000):
        # Binning moves no score by more than a bin's width.
        assert earth_moved(task, rate(ORD(bins=bins), task)) <= earth_moved(task, exact) + 2 / bins


def test_ord_estimates_close_in_on_sord():
    random = np.random.default_rng(0)
    cases = [(*reference(random), window(random, [0.7, 0.3])) for _ in range(10)]
    gaps = [
        np.mean([abs(rate(ORD(bins=bins), task) - rate(SORD(), task)) for task in cases])
        for bins in (4, 64, 10_000)
    ]
    assert gaps[0] > gaps[1] > gaps[2]
    assert gaps[2] < 1e-4


def group_means(values, weights, groups):
    """The paper's Algorithm 1, as each sorted value's overlap with each group."""
    order = np.argsort(values)
    ends = np.append(0, weights[order].cumsum() / weights.sum())
    cuts = np.linspace(0, 1, groups + 1)[:, None]
    overlaps = np.diff(np.clip(ends, cuts[:-1], cuts[1:]), axis=1)
    return overlaps @ values[order] * groups


@given(tasks(), st.sampled_from([2, 4, 20]))
def test_quanty_minimises_the_distance_of_algorithm_1(task, groups):
    scores, labels, events = task
    target = group_means(events, np.ones(len(events)), groups)

    def loss(p):
        return np.linalg.norm(group_means(scores, mixture_weights(labels, p), groups) - target)

    assert_least(loss, rate(QUANTy(quantiles=groups), task), slack=1e-6)


LOSSES = {
    "l1": lambda m, t: np.abs(m - t).sum(),
    "l2": lambda m, t: ((m - t) ** 2).sum(),
    "hellinger": lambda m, t: ((np.sqrt(m) - np.sqrt(t)) ** 2).sum(),
    "topsoe": lambda m, t: (rel_entr(m, (m + t) / 2) + rel_entr(t, (m + t) / 2)).sum(),
    "emd": lambda m, t: np.abs((m - t).reshape(-1, 8).cumsum(axis=1)).sum(),
}


def assert_least_on_simplex(loss, found, slack):
    classes = len(found)
    for start in (np.full(classes, 1 / classes), 0.99 * found + 0.01 / classes):
        rival = minimize(
            lambda p: loss(p.clip(1e-15) / p.clip(1e-15).sum()), start, bounds=[(0, 1)] * classes
        )
        assert loss(found) <= rival.fun + slack


@pytest.mark.parametrize("distance", LOSSES)
@given(task=tasks(classes=4))
def test_many_classes_reach_the_least_distance(distance, task):
    scores, labels, events = task

    def histograms(rows):
        return np.concatenate([np.histogram(s, 8, (0, 1))[0] / len(rows) for s in rows.T])

    matrix = np.column_stack([histograms(scores[labels == k]) for k in range(4)])
    target = histograms(events)
    found = DyS(bins=8, distance=distance).fit(scores, labels).predict(events)
    assert_least_on_simplex(lambda p: LOSSES[distance](matrix @ p, target), found, 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_kdey_maximises_the_likelihood_of_its_kernel_densities(classes):
    random = np.random.default_rng(0)
    scores, labels = reference(random, 300, classes)
    events = window(random, random.dirichlet(np.ones(classes)), 500)
    kernels = np.exp(-((events[:, None] - scores) ** 2).sum(axis=-1) / (2 * 0.1**2))
    densities = np.column_stack([kernels[:, labels == k].mean(axis=1) for k in range(classes)])
    found = KDEy(bandwidth=0.1).fit(scores, labels).predict(events)
    assert_least_on_simplex(lambda p: -np.log(densities @ p).mean(), found, 1e-7)


def test_kdey_thins_a_huge_reference_without_moving_the_estimate(monkeypatch):
    random = np.random.default_rng(0)
    data, events = reference(random, 2_000, 3), window(random, [0.7, 0.2, 0.1], 500)
    whole = KDEy().fit(*data).predict(events)
    monkeypatch.setattr("monitor.quantifiers.kdey.MAX_CENTRES", 1_500)
    thinned = KDEy().fit(*data).predict(events)
    assert 0 < np.abs(thinned - whole).max() < 0.01


def test_median_sweep_is_the_median_of_the_adjusted_counts():
    random = np.random.default_rng(0)
    scores, labels = reference(random, 201)
    scores, events = ((20 * s[:, 1]).round() / 20 for s in (scores, window(random, [0.7, 0.3])))
    fpr, tpr, count = (
        (s > scores[:, None]).mean(axis=1)
        for s in (scores[labels == 0], scores[labels == 1], events)
    )
    used = tpr - fpr >= 0.25
    expected = np.median((count - fpr)[used] / (tpr - fpr)[used])
    assert_allclose(rate(MS(), (scores, labels, events)), expected)
