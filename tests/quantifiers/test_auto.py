import numpy as np
import pytest
from scipy.special import expit

from monitor.errors import UserError
from monitor.events.batch import Batch
from monitor.quantifiers import PAC, Auto, auto_many, auto_softmax
from monitor.quantifiers.sample import Sample, as_matrix
from testkit.panes import summarise
from tests.quantifiers.simulated import reference, scores_of, window


@pytest.fixture
def random():
    return np.random.default_rng(7)


def counted(scores):
    ones = np.ones(len(scores))
    return Sample(as_matrix(scores), ones, ones)


def drawn(random, scores, chances, events):
    counts = random.multinomial(events, chances).astype(float)
    return Sample(scores[counts > 0], counts[counts > 0], counts[counts > 0])


def discrete_classifier(separation):
    evidence = np.linspace(-7, 7, 141)
    chances = np.exp(-((evidence - [[-separation / 2], [separation / 2]]) ** 2) / 2)
    return as_matrix(expit(separation * evidence)), chances / chances.sum(axis=1, keepdims=True)


def test_intervals_hold_the_rate_with_a_small_reference_at_any_window_size(random):
    scores, chances = discrete_classifier(2.0)
    cases = [(events, rate) for events in (100, 1_000_000) for rate in (0.1, 0.5, 0.9)]
    held = []
    for _ in range(300):
        auto = Auto().fit(*reference(random, 100, separation=2**0.5))
        windows = [drawn(random, scores, [1 - p, p] @ chances, events) for events, p in cases]
        estimates = auto.estimate_samples(windows, 0.95)
        held.append(
            [e.lower[1] <= p <= e.upper[1] for e, (_, p) in zip(estimates, cases, strict=True)]
        )
    assert 0.93 < np.mean(held) < 0.97
    assert np.mean(held, axis=0).min() > 0.9


@pytest.mark.parametrize(
    ("separation", "rows", "rate"),
    [(2.0, 10_000, 0.01), (2.0, 10_000, 0.99), (3.0, 10_000, 0.003), (3.0, 1_000, 0.03)],
)
def test_more_events_do_not_widen_the_interval(separation, rows, rate, random):
    scores, chances = discrete_classifier(separation)
    mixture = [1 - rate, rate] @ chances
    windows = [Sample(scores, mixture * 10**power, mixture * 10**power) for power in range(3, 8)]
    widths = np.zeros(len(windows))
    for _ in range(10):
        auto = Auto().fit(*reference(random, rows, separation=separation / 2**0.5))
        widths += [e.upper[1] - e.lower[1] for e in auto.estimate_samples(windows, 0.95)]
    assert (widths < 1.02 * np.minimum.accumulate(widths)).all()


def test_many_class_intervals_hold_the_rates(random):
    rates = np.array([0.1, 0.2, 0.3, 0.4])
    held = []
    for _ in range(40):
        estimate = Auto().fit(*reference(random, 60, 4)).estimate(window(random, rates, 5_000))
        held.append((estimate.lower <= rates) & (rates <= estimate.upper))
    assert 0.89 < np.mean(held) < 0.995


def test_errors_that_the_reference_never_shows_are_allowed_for():
    auto = Auto().fit([0.0] * 100 + [1.0] * 100, [0] * 100 + [1] * 100)
    estimate = auto.estimate([0.0, 1.0], [980_000, 20_000])
    assert estimate.prevalence[1] == pytest.approx(0.02, abs=1e-4)
    assert estimate.lower[1] == 0  # one clean hundred does not rule out 2% of false positives
    assert estimate.upper[1] < 0.025


def test_reference_without_signal_stays_unsure_of_a_window_unlike_it(random):
    events = random.random(20_000) ** 3
    widths = []
    for _ in range(40):
        estimate = Auto().fit(random.random(200), np.arange(200) % 2).estimate(events)
        widths.append(estimate.upper[1] - estimate.lower[1])
    assert np.mean(np.array(widths) > 0.9) >= 0.95


def test_rare_class_is_estimated_better_than_by_pac(random):
    errors = []
    for _ in range(20):
        scores, labels = reference(random, 3_000)
        events = window(random, [0.99, 0.01], 5_000)
        errors.append([q.fit(scores, labels).predict(events)[1] - 0.01 for q in (Auto(), PAC())])
    auto, pac = np.abs(errors).mean(axis=0)
    assert auto < 0.8 * pac


def test_signal_that_is_not_monotone_in_the_score_is_found(random):
    def scores(labels):
        return expit(random.normal(size=len(labels)) * np.where(labels, 3.0, 0.5))

    labels = np.repeat([0, 1], 2_000)
    estimate = Auto().fit(scores(labels), labels).estimate(scores(np.arange(20_000) < 4_000))
    assert estimate.lower[1] > 0.16
    assert estimate.upper[1] < 0.24


def test_scores_in_a_narrow_range(random):
    scores, labels = reference(random, 2_000)
    events = window(random, [0.8, 0.2], 20_000)
    auto = Auto().fit(0.4995 + scores[:, 1] / 1_000, labels)
    estimate = auto.estimate(0.4995 + events[:, 1] / 1_000)
    assert estimate.prevalence[1] == pytest.approx(0.2, abs=0.03)
    assert estimate.lower[1] < 0.2 < estimate.upper[1]


@pytest.mark.parametrize("classes", [2, 3])
def test_shrinking_moves_only_uncertain_estimates(classes, random):
    rates = np.append(np.full(classes - 1, 0.1), 1 - 0.1 * (classes - 1))

    def move(rows, events, separation):
        scores, labels = reference(random, rows, classes, separation)
        events = window(random, rates, events, separation)
        shrunk, plain = (Auto(shrink=s).fit(scores, labels).predict(events) for s in (True, False))
        return plain[-1] - shrunk[-1]

    assert move(100, 200, 0.6) > 0.01
    assert abs(move(2_000, 20_000, 2.0)) < 0.0005


def test_shrink_must_be_a_boolean(random):
    with pytest.raises(UserError, match="true or false"):
        Auto(shrink="no").fit(*reference(random))


def test_readings_are_unbiased_with_honest_errors_at_one_in_a_thousand(random):
    scores, chances = discrete_classifier(3.0)
    auto = Auto().fit(
        np.tile(scores, (2, 1)), np.repeat([0, 1], len(scores)), chances.ravel() * 1e6
    )
    readings = auto.read_samples(
        [drawn(random, scores, [0.999, 0.001] @ chances, 300) for _ in range(4_000)]
    )
    rates, errors = np.array([(reading.rate[1], reading.error[1]) for reading in readings]).T
    assert rates.mean() == pytest.approx(0.001, abs=3 * rates.std() / len(rates) ** 0.5)
    assert np.mean(errors**2) == pytest.approx(rates.var(), rel=0.1)


def test_sampling_by_score_is_not_punished_as_sampling_at_random(random):
    auto = Auto().fit(*reference(random, 20_000, separation=3.0))
    events = window(random, [0.99, 0.01], 100_000, 3.0)
    chance = np.where(events[:, 1] > 0.02, 1.0, 0.1)
    kept = random.random(len(events)) < chance
    by_score = auto.estimate(events[kept], 1 / chance[kept], weight_kind="sampling")
    at_random = auto.estimate(events[: kept.sum()])
    assert by_score.lower[1] < 0.01 < by_score.upper[1]
    assert np.diff([by_score.lower, by_score.upper], axis=0)[0, 1] < 0.7 * (
        at_random.upper[1] - at_random.lower[1]
    )


@pytest.mark.parametrize("separation", [1.0, 6.0])
def test_stored_pane_gives_the_estimate_of_its_raw_scores(separation, random):
    auto = Auto().fit(*reference(random, separation=separation))
    events = window(random, [0.9, 0.1], 20_000, separation)[:, 1]
    batch = Batch(np.zeros(len(events), dtype=np.int64), events)
    stored = summarise(batch, 60, None, 2, {}, [])["all", 0].samples()[""]
    ours, raw = auto.estimate_samples([stored, counted(events)], 0.95)
    np.testing.assert_allclose(ours.prevalence, raw.prevalence, atol=1e-5)
    np.testing.assert_allclose(ours.upper, raw.upper, atol=1e-4)


def test_hundreds_of_samples_round_as_each_does_alone(random):
    auto = Auto().fit(*reference(random))
    samples = [counted(window(random, [0.7, 0.3], size)) for size in range(1, 300)]
    together = zip(auto.estimate_samples(samples, 0.95), auto.read_samples(samples), strict=True)
    for sample, results in zip(samples, together, strict=True):
        alone = auto.estimate_samples([sample], 0.95)[0], auto.read_samples([sample])[0]
        for ours, theirs in zip(results, alone, strict=True):
            for field in ours.__slots__:
                assert np.array_equal(getattr(ours, field), getattr(theirs, field))


def test_order_of_a_many_class_reference_changes_nothing(random):
    scores, labels = reference(random, 80, 3)
    order, events = random.permutation(len(labels)), window(random, [0.6, 0.3, 0.1])
    ordered = Auto().fit(scores, labels).estimate(events)
    shuffled = Auto().fit(scores[order], labels[order]).estimate(events)
    assert np.array_equal(ordered.lower, shuffled.lower)


def test_thinning_a_large_reference_keeps_a_score_that_many_rows_share(random, monkeypatch):
    monkeypatch.setattr(auto_many, "_MAX_REFERENCE_SCORES", 9_000)
    monkeypatch.setattr(auto_softmax, "_MAX_TRAINING_ROWS", 600)

    def scores(labels):
        sure = random.random((len(labels), 1)) < 0.6
        return np.where(sure, np.eye(3)[labels], scores_of(random, labels, 3, 1.0))

    labels, rates = np.repeat([0, 1, 2], 10_000), [0.7, 0.2, 0.1]
    auto = Auto().fit(scores(labels), labels)
    assert auto.predict(scores(random.choice(3, 20_000, p=rates))) == pytest.approx(rates, abs=0.03)
