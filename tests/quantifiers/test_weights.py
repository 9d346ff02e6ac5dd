"""References that were sampled with unequal chances, and events that are weighted by views."""

import numpy as np
import pytest

from monitor.errors import UserError
from monitor.quantifiers import AC, PAC, Auto
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.registry import build
from monitor.quantifiers.sample import Sample
from monitor.quantifiers.sampling_weights import by_score_alone
from tests.quantifiers.simulated import CORRECTED, reference, review_queue, scores_of, window

VIEWS = {
    "lognormal": lambda random, items: np.ceil(random.lognormal(2, 2, items)),
    "pareto": lambda random, items: np.ceil(10 + 10 * random.pareto(1.2, items)),
    "zipf": lambda random, items: np.ceil(1e6 / random.permutation(np.arange(1, items + 1))),
}


def sampled(quantifier, scores, labels, weights):
    return quantifier.fit(scores, labels, weights, weight_kind="sampling")


def holds(estimate, rate):
    return estimate.lower[1] <= rate <= estimate.upper[1]


def width(estimate):
    return estimate.upper[1] - estimate.lower[1]


def test_a_review_queue_misleads_without_its_weights_and_not_with_them():
    random = np.random.default_rng(0)
    weighted, plain, pvalues = [], [], []
    for _ in range(150):
        scores, labels, weights = review_queue(random)
        events, ones = window(random, [0.98, 0.02], 10_000), np.ones(10_000)
        weighted.append(sampled(Auto(), scores, labels, weights).estimate(events))
        plain.append(Auto().fit(scores, labels).estimate(events))
        [fit] = FitCheck(scores, labels, weights=weights).check([Sample(events, ones, ones)])
        pvalues.append(fit.pvalue)
    assert np.mean([holds(estimate, 0.02) for estimate in plain]) < 0.2
    assert np.mean([holds(estimate, 0.02) for estimate in weighted]) >= 0.92
    assert np.mean([each.prevalence[1] for each in weighted]) == pytest.approx(0.02, abs=0.002)
    assert np.median(list(map(width, weighted))) < 0.02
    assert np.mean(np.array(pvalues) < 0.05) <= 0.1


def test_the_fit_check_of_a_weighted_reference_still_sees_drift():
    random = np.random.default_rng(1)
    scores, labels, weights = review_queue(random)
    events, ones = window(random, [0.98, 0.02], 5_000, separation=1.5), np.ones(5_000)
    [fit] = FitCheck(scores, labels, weights=weights).check([Sample(events, ones, ones)])
    assert fit.pvalue < 1e-6


@pytest.mark.parametrize("shares", [(0.9, 0.1), (0.9, 0.04, 0.06)])
@pytest.mark.parametrize("method", CORRECTED)
def test_only_the_ratios_of_sampling_weights_matter(method, shares):
    random = np.random.default_rng(2)
    scores, labels, weights = review_queue(random, shares)
    events = window(random, shares, 5_000)
    parameters = {"calib_function": "bcts"} if method == "emq" else {}
    first, second = (
        sampled(build(method, parameters), scores, labels, weights * scale).estimate(events)
        for scale in (1, 2.0**-20)
    )
    assert holds(first, shares[1])
    assert width(first) < 0.15
    assert np.allclose([first.lower, first.upper], [second.lower, second.upper])


def test_equal_sampling_weights_are_no_weights():
    random = np.random.default_rng(3)
    (scores, labels), events = reference(random), window(random, [0.9, 0.1])
    weighted = sampled(Auto(), scores, labels, np.full(len(labels), 50)).estimate(events)
    plain = Auto().fit(scores, labels).estimate(events)
    assert np.array_equal([weighted.lower, weighted.upper], [plain.lower, plain.upper])


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("method", [Auto, PAC])
def test_weights_that_go_with_the_class_alone_cost_no_precision(method, rounded):
    random = np.random.default_rng(4)
    (scores, labels), events = reference(random), window(random, [0.9, 0.1], 20_000)
    if rounded:
        scores, events = scores.round(), events.round()
    weighted = sampled(method(), scores, labels, np.where(labels, 1, 50)).estimate(events)
    plain = method().fit(scores, labels).estimate(events)
    assert width(weighted) == pytest.approx(width(plain), rel=0.1)


def test_weights_that_go_with_the_score_alone_are_kept():
    scores, labels, weights = review_queue(np.random.default_rng(5))
    ratios = by_score_alone(scores, labels, weights) / weights
    assert ratios == pytest.approx(ratios[0])


@pytest.mark.parametrize("method", [Auto, AC])
def test_the_interval_allows_for_positives_that_the_unflagged_rows_missed(method):
    flagged = np.repeat([0.9, 0.9, 0.1], [250, 250, 500])
    labels = np.repeat([1, 0, 0], [250, 250, 500])
    weights = np.repeat([1, 1, 50], [250, 250, 500])
    events = np.repeat([0.9, 0.1], [50_000, 50_000])
    estimate = sampled(method(), flagged, labels, weights).estimate(events)
    # Two such rows, which one sample in seven would miss, mean that 29% go unflagged.
    assert estimate.prevalence[1] == pytest.approx(0.495, abs=0.01)
    assert estimate.upper[1] > 0.495 / 0.71
    assert estimate.lower[1] > 0.47


def test_a_class_that_one_heavy_row_dominates_gets_a_warning():
    scores, labels = reference(np.random.default_rng(6))
    weights = np.append(np.ones(len(labels) - 1), 500)
    warnings = sampled(PAC(), scores, labels, weights).warnings_
    assert any("worth fewer than 30 rows of '1'" in warning for warning in warnings)


def test_a_reference_has_no_exposures():
    with pytest.raises(UserError, match="weight_kind"):
        Auto().fit(*reference(np.random.default_rng(7)), weight_kind="exposure")


@pytest.mark.parametrize("views", VIEWS.values(), ids=VIEWS)
def test_heavy_tailed_views_pass_the_fit_check_and_are_covered(views):
    random = np.random.default_rng(8)
    rows = reference(random, 2_000)
    quantifier, check = Auto().fit(*rows), FitCheck(*rows)
    held, counted, samples = [], [], []
    for _ in range(150):
        labels, weights = (random.random(2_000) < 0.05).astype(int), views(random, 2_000)
        scores, share = scores_of(random, labels), np.average(labels, weights=weights)
        held.append(holds(quantifier.estimate(scores, weights, weight_kind="exposure"), share))
        counted.append(holds(quantifier.estimate(scores, weights), share))
        samples.append(Sample(scores, weights, weights**2, exposure=True))
    assert np.mean(held) >= 0.92
    assert np.mean(counted) < 0.7
    assert np.mean([fit.pvalue < 0.05 for fit in check.check(samples)]) <= 0.08


@pytest.mark.parametrize("method", ["auto", "pac", "pcc"])
def test_a_viral_item_widens_the_interval_whatever_it_scores(method):
    random = np.random.default_rng(9)
    quantifier = build(method, {}).fit(*reference(random))
    events = np.append(window(random, [0.9, 0.1])[:, 1], 0.1)
    weights = np.append(np.ones(2_000), 500)
    exposure, sampling = (
        quantifier.estimate(events, weights, weight_kind=kind) for kind in ("exposure", "sampling")
    )
    assert width(exposure) > 1.2 * width(sampling)
