import numpy as np
import pytest

from monitor.estimation.randomness import why_not_random
from tests.windows.batches import one_pane, random_scores


def reason(scores, chances, seed=0, stated=False):
    picked = np.random.default_rng(seed).random(len(scores)) < chances
    pane = one_pane(
        scores,
        labels=np.where(picked, 0, -1),
        label_probabilities=np.broadcast_to(chances, len(scores)) if stated else None,
    )
    return why_not_random(pane.samples()[""], pane.labelled()[""], "abcd"[: pane.classes])


SCORES = np.random.default_rng(0).beta(0.4, 2.0, 3_000)


def test_only_flagged_events_get_reviewed():
    assert "100% of the labelled events are predicted 'b'" in reason(SCORES, 0.1 * (SCORES > 0.5))


def test_only_doubtful_events_get_reviewed():
    scores = random_scores(np.random.default_rng(0), 3_000, 4)
    assert "lowest confidence" in reason(scores, 0.2 * (scores.max(axis=1) < 0.5))


@pytest.mark.parametrize("share", [0.005, 0.05, 1.0])
def test_random_labels_raise_no_doubt(share):
    assert [reason(SCORES, share, seed) for seed in range(100)] == [None] * 100


def test_stated_probabilities_excuse_an_uneven_sample():
    chances = np.where(SCORES > 0.5, 0.9, 0.02)
    assert reason(SCORES, chances) is not None
    assert [reason(SCORES, chances, seed, stated=True) for seed in range(100)] == [None] * 100
