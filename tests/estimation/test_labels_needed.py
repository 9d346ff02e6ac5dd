import numpy as np
import pytest

from monitor.estimation.labels_needed import labels_needed
from testkit.adaptive import Stream, draw, fit
from tests.windows.batches import one_pane


def needed(width, separation=2.0, size=10_000, **options):
    rng = np.random.default_rng(0)
    reference = fit(draw(rng, 4_000, 0.3, separation), **options)
    return labels_needed(reference, one_pane(draw(rng, size, 0.2, separation).scores[:, 1]), width)


def test_that_many_labels_give_the_width_while_the_classifier_drifts():
    rng, labels = np.random.default_rng(1), needed(0.06)
    stream = Stream(fit(draw(rng, 4_000, 0.3, 2.0)))
    found = [stream.estimate(draw(rng, 10_000, 0.2, 2.0, rng.normal(), labels)) for _ in range(10)]
    assert 0.04 < np.mean([each.upper[1] - each.lower[1] for each in found]) < 0.066


def test_a_useless_classifier_needs_as_many_as_labels_alone():
    assert needed(0.1, separation=0.02, size=200_000) == pytest.approx(1.96**2 / 0.1**2, rel=0.4)


def test_erring_reviewers_need_more_and_other_quantifiers_the_same():
    assert needed(0.06, error_rates=[0.1, 0.1]) > 1.5 * needed(0.06)
    assert needed(0.06, adapt=False) == needed(0.06)


def test_no_number_does_in_a_window_that_is_too_small():
    assert needed(0.06, size=300) is None
