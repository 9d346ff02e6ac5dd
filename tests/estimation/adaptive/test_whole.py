"""What a whole stream's estimate rests on, and whether it is right."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from monitor.estimation.adaptive.whole import estimate_whole
from monitor.estimation.span_labels import Source
from monitor.quantifiers.sample import Labelled, Sample, as_matrix
from testkit.adaptive import Events, Stream, draw, fit


def start(seed, separation=3.0, prior=0.5, **options):
    rng = np.random.default_rng(seed)
    return rng, Stream(fit(draw(rng, 4_000, prior, separation), **options))


def holds(estimate, rate):
    return estimate.lower[1] <= rate <= estimate.upper[1]


def test_label_shift_stands_while_nothing_contradicts_it():
    rng, stream = start(0)
    for rate in rng.uniform(0.02, 0.9, 30):
        events = draw(rng, 3_000, rate)
        estimate = stream.estimate(events)
        assert (estimate.basis, estimate.note) == ("label_shift", None)
        assert (estimate.prevalence == stream.label_shift(events).prevalence).all()


def test_a_drift_too_small_for_one_window_shows_over_many():
    rng, stream = start(1)
    windows = [draw(rng, 150, 0.1, drift=0.25) for _ in range(24)]
    assert np.median([stream.evidence(events).fit.pvalue for events in windows]) > 0.01
    estimates = [stream.estimate(events) for events in windows]
    assert (estimates[0].basis, estimates[-1].basis) == ("label_shift", "hedged")
    assert "contradict label shift" in estimates[-1].note


def test_a_mended_classifier_is_trusted_again():
    rng, stream = start(2)
    assert stream.estimate(draw(rng, 3_000, 0.1, drift=1)).basis == "hedged"
    assert [stream.estimate(draw(rng, 3_000, 0.1)) for _ in range(25)][-1].basis == "label_shift"


@pytest.mark.parametrize("prior", [0.05, 0.2, 0.5])
@pytest.mark.parametrize("drift", [-0.5, 1.0])
def test_the_hedged_interval_spans_label_shift_and_the_truth(prior, drift):
    rng, stream = start(3, prior=prior)
    events = draw(rng, 5_000, 0.05, drift=drift)
    estimate, shift = stream.estimate(events), stream.label_shift(events)
    assert estimate.basis == "hedged"
    assert holds(estimate, events.truth.mean())
    assert holds(estimate, shift.lower[1] + 1e-9)
    assert holds(estimate, shift.upper[1] - 1e-9)


def test_hedging_lets_a_campaign_show():
    rng, stream = start(4, 2.0, prior=0.1)
    usual = [stream.estimate(draw(rng, 4_000, 0.1, 2.0, 0.4)) for _ in range(10)][-1]
    campaign = stream.estimate(draw(rng, 4_000, 0.3, 2.0, 0.4))
    assert campaign.basis == "hedged"
    assert campaign.prevalence[1] - usual.prevalence[1] > 0.15


@pytest.mark.parametrize("separation", [2.0, 3.0])
def test_labels_correct_a_drift_and_do_not_hide_a_spike(separation):
    spikes = []
    for seed in range(5):
        rng, stream = start(seed, separation)
        for _ in range(9):
            stream.add(draw(rng, 5_000, 0.02, separation, 0.5, labels=200))
        usual = stream.estimate(draw(rng, 5_000, 0.02, separation, 0.5, labels=200))
        assert (usual.basis, usual.note) == ("labels", None)
        assert usual.prevalence[1] == pytest.approx(0.02, abs=0.01)
        spikes.append(stream.estimate(draw(rng, 5_000, 0.1, separation, 0.5)).prevalence[1])
    assert spikes == pytest.approx([0.1] * 5, abs=0.02)


def test_a_window_with_every_label_reads_its_true_share():
    rng, stream = start(5, 1.0)
    events = draw(rng, 500, 0.2, 1.0, drift=1, labels=500)
    assert stream.estimate(events).prevalence[1] == pytest.approx(events.truth.mean(), abs=0.005)


def test_labels_past_memory_still_contradict_what_no_fit_check_can():
    def verdicts(events):
        return Events(events.scores.round(), events.truth, events.labels)

    rng = np.random.default_rng(6)
    stream = Stream(fit(verdicts(draw(rng, 4_000, 0.5)), memory=30))
    for _ in range(5):
        stream.add(verdicts(draw(rng, 2_000, 0.05, drift=1, labels=200)))
    by_age = {n: stream.estimate(verdicts(draw(rng, 2_000, 0.05, drift=1))) for n in range(1, 31)}
    assert (by_age[1].basis, by_age[1].note) == ("labels", None)
    assert (by_age[29].basis, "29 windows old" in by_age[29].note) == ("labels", True)
    assert (by_age[30].basis, "older than memory" in by_age[30].note) == ("hedged", True)
    assert by_age[30].prevalence[1] > 0.2
    assert all(holds(estimate, 0.05) for estimate in by_age.values())


def test_anchored_says_when_it_has_no_labels():
    rng, stream = start(7, method="anchored")
    estimate = stream.estimate(draw(rng, 1_000, 0.1))
    assert (estimate.basis, "scores alone" in estimate.note) == ("label_shift", True)


@pytest.mark.parametrize(("count", "windows"), [(50, 1), (2, 12)])
def test_labels_of_flagged_events_only_are_left_out(count, windows):
    rng, stream = start(8)
    for _ in range(windows):
        events = draw(rng, 2_000, 0.1)
        flagged = np.flatnonzero(events.scores[:, 1] > 0.5)[:count]
        events.labels[flagged] = events.truth[flagged]
        estimate = stream.estimate(events)
    assert estimate.basis == "label_shift"
    assert f"{count * windows} labels were left out" in estimate.note
    assert (estimate.prevalence == stream.label_shift(events).prevalence).all()


def test_reviewers_error_rates_undo_their_bias():
    found = []
    for error_rates in (None, [0.01, 0.01]):
        rng, stream = start(9, 2.0, error_rates=error_rates)
        for _ in range(12):
            events = draw(rng, 10_000, 0.005, 2.0, 0.25, labels=1_000)
            events.labels[:1_000] ^= rng.random(1_000) < 0.01
            estimate = stream.estimate(events)
        found.append(estimate.prevalence[1])
    assert found[0] > 0.01
    assert found[1] == pytest.approx(0.005, abs=0.0025)


def test_the_interval_holds_a_rare_rate():
    held = []
    for seed in range(6):
        rng, stream = start(seed)
        windows = (draw(rng, 5_000, 0.001, drift=0.3, labels=300) for _ in range(10))
        held += [holds(stream.estimate(events), 0.001) for events in windows]
    assert np.mean(held) >= 0.92


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**16),
    classes=st.sampled_from([2, 2, 3, 6]),
    separation=st.sampled_from([0.7, 3.0, 60.0]),
    drift=st.sampled_from([0.0, 1.0, 30.0]),
    size=st.sampled_from([1, 30, 600]),
    labelled=st.sampled_from([0.0, 0.03, 1.0]),
    evenness=st.sampled_from([0.02, 2.0]),
    bare=st.booleans(),
)
def test_any_stream_gives_shares_within_their_intervals(
    seed, classes, separation, drift, size, labelled, evenness, bare
):
    rng = np.random.default_rng(seed)

    def events(truth, moved):
        evidence = separation * np.eye(classes)[truth] + rng.normal(size=(len(truth), classes))
        evidence[:, 0] += moved
        scores = np.eye(classes)[evidence.argmax(axis=1)] if bare else softmax(evidence, axis=1)
        shown = rng.random(len(truth)) < labelled
        return Events(as_matrix(scores), truth, np.where(shown, truth, -1))

    stream = Stream(fit(events(np.arange(300 * classes) % classes, 0.0)))
    for _ in range(6):
        truths = [rng.choice(classes, size, p=rng.dirichlet([evenness] * classes)) for _ in "abc"]
        parts = {name: events(truth, drift) for name, truth in zip("abc", truths, strict=True)}
        for estimate in stream.segments(parts).values():
            assert estimate.prevalence.sum() == pytest.approx(1)
            ends = np.array(
                [0 * estimate.lower, estimate.lower, estimate.prevalence, estimate.upper]
            )
            assert (np.diff(ends, axis=0, append=1) >= 0).all()


@pytest.mark.parametrize("drift", [0.5, 1.0])
@pytest.mark.parametrize("labelled", [1, 10])
def test_labels_from_before_a_drift_do_not_vouch_for_the_scores_after_it(drift, labelled):
    rng, stream = start(11, prior=0.2)
    for _ in range(labelled):
        stream.add(draw(rng, 5_000, 0.02, labels=2_000 // labelled))
    for _ in range(20):
        estimate = stream.estimate(draw(rng, 5_000, 0.02, drift=drift))
        assert holds(estimate, 0.02)
        assert "changed shape since the labels" in estimate.note


@pytest.mark.parametrize("labelled", [1, 3])
def test_a_spike_shows_after_only_a_few_labelled_windows(labelled):
    rng, stream = start(12, 2.0)
    for left in range(20, 0, -1):
        stream.add(draw(rng, 5_000, 0.02, 2.0, 0.5, 2_000 // labelled * (left <= labelled)))
    spike = stream.estimate(draw(rng, 5_000, 0.1, 2.0, 0.5))
    assert spike.prevalence[1] == pytest.approx(0.1, abs=0.025)


def test_heavy_weights_do_not_make_a_few_labels_count_as_all():
    held = []
    for seed in range(40):
        rng, stream = start(seed)
        events, views = draw(rng, 5_000, 0.1, drift=0.5), rng.lognormal(0, 2, 5_000)
        sample = Sample(events.scores, views, views**2, exposure=True)
        labels = Labelled(events.scores[:200], events.truth[:200], np.ones(200), 25 * views[:200])
        [evidence] = stream.model.evidence([sample], [{Source.AUDITS: labels}])
        estimate = estimate_whole(stream.model, evidence, (), ()).estimate
        held.append(holds(estimate, np.average(events.truth, weights=views)))
    assert np.mean(held) >= 0.9


def test_doubt_does_not_narrow_the_interval_of_a_useless_classifier():
    rng, stream = start(13, 0.05, prior=0.2)
    assert holds(stream.estimate(draw(rng, 5_000, 0.6, 0.05, drift=0.5)), 0.6)


def test_a_fall_after_a_drift_shows_in_full():
    found = []
    for seed in range(5):
        rng, stream = start(seed)
        for _ in range(10):
            stream.add(draw(rng, 5_000, 0.1, drift=0.5, labels=200))
        found.append(stream.estimate(draw(rng, 5_000, 0.02, drift=0.5)).prevalence[1])
    assert np.mean(found) == pytest.approx(0.02, abs=0.01)


def test_reports_of_a_rare_class_among_random_labels_are_noticed():
    rng = np.random.default_rng(15)
    stream = Stream(fit(draw(rng, 4_000, 0.5, 4.5)))
    for _ in range(15):
        events = draw(rng, 5_000, 0.01, 4.5, labels=200)
        events.labels[np.flatnonzero(events.truth)[-6:]] = 1
        estimate = stream.estimate(events)
    assert (estimate.basis, "left out" in estimate.note) == ("label_shift", True)


def test_an_audit_that_was_answered_only_for_one_class_is_left_out():
    rng, stream = start(16)
    events, ones = draw(rng, 5_000, 0.02), np.ones(5_000)
    rows = np.flatnonzero(events.truth)[:30]
    labels = Labelled(events.scores[rows], events.truth[rows], ones[rows], 100 * ones[rows])
    sample = Sample(events.scores, ones, ones)
    [evidence] = stream.model.evidence([sample], [{Source.AUDITS: labels}])
    estimate = estimate_whole(stream.model, evidence, (), ()).estimate
    assert (estimate.basis, "Label every exported event" in estimate.note) == ("label_shift", True)


def test_one_much_viewed_item_does_not_make_random_labels_look_chosen():
    rng, stream = start(17)
    events, views = draw(rng, 5_000, 0.1), np.append(np.ones(4_999), 20_000)
    sample = Sample(events.scores, views, views**2, exposure=True)
    labels = Labelled(events.scores[:200], events.truth[:200], np.ones(200), np.full(200, 125.0))
    [evidence] = stream.model.evidence([sample], [{Source.EVENTS: labels}])
    estimate = estimate_whole(stream.model, evidence, (), ()).estimate
    assert (estimate.basis, estimate.note) == ("labels", None)
