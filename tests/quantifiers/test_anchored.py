import numpy as np
import pytest
from scipy.special import softmax

from monitor.errors import UserError
from monitor.quantifiers import Anchored, Auto
from monitor.quantifiers.sample import Labelled, Sample


def draw(rng, rates, size, blind_to_last=False):
    """With `blind_to_last`, half of the last class scores as the first does: a drift that still
    looks like a mixture, so that only labels can show it."""
    labels = rng.choice(len(rates), size, p=rates)
    hidden = blind_to_last & (labels == len(rates) - 1) & (rng.random(size) < 0.5)
    signal = np.eye(len(rates))[np.where(hidden, 0, labels)]
    return softmax(2 * rng.normal(2 * signal), axis=1), labels


def reviewed(window, count=100):
    return window[0][:count], window[1][:count]


@pytest.fixture(params=[[0.6, 0.4], [0.3, 0.3, 0.4]], ids=["two", "three"])
def setting(request):
    rng = np.random.default_rng(0)
    return rng, request.param, draw(rng, request.param, 4000)


def test_without_labels_it_is_auto(setting):
    rng, rates, reference = setting
    scores, _ = draw(rng, rates, 500)
    ours = Anchored().fit(*reference).estimate(scores, labels=[None, None])
    theirs = Auto().fit(*reference).estimate(scores)
    assert np.array_equal([ours.prevalence, ours.lower], [theirs.prevalence, theirs.lower])


def test_a_few_labels_undo_a_drift_that_no_score_shows(setting):
    rng, rates, reference = setting
    anchored = Anchored().fit(*reference)
    windows = [draw(rng, rates, 2000, blind_to_last=True) for _ in range(6)]
    estimate = anchored.estimate(windows[0][0], labels=[reviewed(window) for window in windows])
    assert anchored.predict(windows[0][0])[-1] < 0.25
    assert estimate.prevalence[-1] == pytest.approx(0.4, abs=0.05)
    assert estimate.lower[-1] < 0.4 < estimate.upper[-1]
    assert estimate.prevalence.sum() == pytest.approx(1)


def test_the_interval_widens_as_the_labels_grow_old(setting):
    rng, rates, reference = setting
    anchored = Anchored().fit(*reference)
    windows = [draw(rng, rates, 2000, blind_to_last=True) for _ in range(4)]
    widths = []
    for age in (0, 1, 5, 30):
        labels = [None] * age + [reviewed(window, 300) for window in windows]
        estimate = anchored.estimate(windows[0][0], labels=labels)
        widths.append((estimate.upper - estimate.lower)[-1])
    assert (np.diff(widths) > 0).all()


def test_under_label_shift_it_follows_a_jump_as_auto_does(setting):
    rng, rates, reference = setting
    anchored = Anchored().fit(*reference)
    jumped = draw(rng, [0.1 / (len(rates) - 1)] * (len(rates) - 1) + [0.9], 2000)
    earlier = [reviewed(draw(rng, rates, 100)) for _ in range(10)]
    estimate = anchored.estimate(jumped[0], labels=[reviewed(jumped, 20), *earlier])
    assert estimate.prevalence == pytest.approx(anchored.predict(jumped[0]), abs=0.02)


def test_with_every_event_labelled_it_is_their_share(setting):
    rng, rates, reference = setting
    scores, labels = draw(rng, rates, 500)
    labels = (labels + 1) % len(rates)
    estimate = Anchored().fit(*reference).estimate(scores, labels=[(scores, labels)])
    assert estimate.prevalence == pytest.approx(np.bincount(labels) / 500, abs=0.003)


def test_labels_beyond_its_memory_are_not_read(setting):
    rng, rates, reference = setting
    anchored = Anchored(memory=2).fit(*reference)
    window = draw(rng, rates, 500, blind_to_last=True)
    estimate = anchored.estimate(window[0], labels=[None, None, window])
    assert estimate.prevalence == pytest.approx(anchored.predict(window[0]))


def test_an_unknown_label_is_refused(setting):
    _, _, (scores, labels) = setting
    with pytest.raises(UserError, match="one label of"):
        Anchored().fit(scores, labels).estimate(scores, labels=[(scores, labels + 7)])


def test_estimate_labelled_takes_its_released_keywords(setting):
    _, _, (scores, labels) = setting
    anchored, ones = Anchored().fit(scores, labels), np.ones(len(labels))
    estimate = anchored.estimate_labelled(
        sample=Sample(scores, ones, ones),
        spans=[Labelled(scores, labels, ones, ones)],
        confidence=0.95,
    )
    assert estimate.lower == pytest.approx(
        anchored.estimate(scores, labels=[(scores, labels)]).lower
    )
