"""How often the tests of findings name a segment, on drawn histograms."""

import numpy as np
import pytest
from scipy.special import ndtri
from scipy.stats import hypergeom

from monitor.estimation.breakdown.binned_rates import Histograms, standard_scores
from testkit.comparisons import BinnedStream, Classifier

SEGMENTS, TRIALS = 1_000, 40


@pytest.mark.parametrize(
    ("classifier", "rate", "growth"),
    [(Classifier(), 0.05, 1), (Classifier(separation=7, bare=True), 0.001, 0.03)],
)
def test_chance_is_no_finding_among_a_thousand_segments(classifier, rate, growth):
    rng = np.random.default_rng(0)
    stream = BinnedStream(rng, classifier)
    usual = rng.lognormal(np.log(60 / growth), 1, SEGMENTS)
    named = [stream.named(rng.poisson([usual * growth, usual]), rate).any() for _ in range(TRIALS)]
    assert np.mean(named) <= 0.05


@pytest.mark.parametrize(("others", "planted", "size"), [(0.05, 0.25, 500), (0.1, 0.3, 400)])
def test_a_planted_change_is_found_among_a_thousand_segments(others, planted, size):
    stream = BinnedStream(np.random.default_rng(1), Classifier())
    rates = np.full((2, SEGMENTS), 0.05)
    rates[0], rates[0, 3] = others, planted
    named = np.array([stream.named(np.full((2, SEGMENTS), size), rates) for _ in range(10)])
    assert named[:, 3].all()
    assert named.sum() <= 11


def test_a_few_positives_in_a_small_set_score_as_in_fishers_test():
    counts = np.array([[[28.0, 2.0]], [[2997.0, 3.0]]])
    first, second = (Histograms(each, each) for each in counts)
    values = np.array([[0.0], [1.0]])
    gaps = first.means(values) - second.means(values)
    exact = -ndtri(hypergeom.sf(1, 3030, 5, 30))  # 3.1, where a normal approximation gives 8.8
    assert standard_scores(first, second, values, gaps).item() == pytest.approx(exact, abs=0.4)
    assert standard_scores(second, first, values, -gaps).item() == pytest.approx(exact, abs=0.4)
