"""Segments are pooled towards the whole, but only as far as they are alike."""

import numpy as np
import pytest

from testkit.adaptive import Stream, draw, fit


def start(seed, separation=3.0):
    rng = np.random.default_rng(seed)
    return rng, Stream(fit(draw(rng, 4_000, 0.5, separation)))


def test_small_segments_of_a_rare_class_average_to_the_whole():
    rng, stream = start(0, 2.0)
    parts = {str(index): draw(rng, 50, 0.01, 2.0) for index in range(400)}
    estimates = stream.segments(parts)
    whole = estimates.pop("all").prevalence[1]
    assert (
        np.mean([stream.label_shift(own).prevalence[1] for own in parts.values()]) > whole + 0.005
    )
    assert np.mean([own.prevalence[1] for own in estimates.values()]) == pytest.approx(
        whole, abs=0.002
    )


def test_pooling_does_not_hide_one_hot_segment():
    rng, stream = start(1, 2.0)
    parts = {str(index): draw(rng, 50, 0.01, 2.0) for index in range(200)}
    hot = draw(rng, 50, 0.4, 2.0)
    estimate = stream.segments(parts | {"hot": hot})["hot"]
    assert estimate.prevalence[1] == pytest.approx(hot.truth.mean(), abs=0.12)


def test_segments_that_really_differ_are_no_worse_for_pooling():
    rng, stream = start(2, 2.0)
    parts = {str(i): draw(rng, 100, rate, 2.0) for i, rate in enumerate(rng.beta(0.7, 2, 200))}
    estimates = stream.segments(parts)
    errors = [
        (estimates[name].prevalence[1], stream.label_shift(own).prevalence[1]) - own.truth.mean()
        for name, own in parts.items()
    ]
    pooled, alone = np.abs(errors).mean(axis=0)
    assert pooled < 1.03 * alone


def test_a_large_segment_keeps_its_own_estimate_under_label_shift():
    rng, stream = start(3)
    parts = {"a": draw(rng, 5_000, 0.1), "b": draw(rng, 5_000, 0.4)}
    estimate, own = stream.segments(parts)["b"], stream.label_shift(parts["b"])
    assert estimate.basis == "label_shift"
    for field in ("prevalence", "lower", "upper"):
        assert getattr(estimate, field) == pytest.approx(getattr(own, field))


def test_the_only_segment_is_the_whole():
    rng, stream = start(4)
    estimates = stream.segments({"a": draw(rng, 500, 0.1, drift=1, labels=20)})
    assert (estimates["a"].prevalence == estimates["all"].prevalence).all()


def test_a_segment_without_labels_learns_from_the_others():
    rng, stream = start(5)
    found = []
    for _ in range(20):
        large, small = draw(rng, 5_000, 0.02, drift=0.5, labels=200), draw(rng, 40, 0.02, drift=0.5)
        found.append(stream.segments({"large": large, "small": small})["small"])
    assert {estimate.basis for estimate in found} == {"labels"}
    assert np.mean([each.prevalence[1] for each in found[5:]]) == pytest.approx(0.02, abs=0.012)


def test_segments_that_drift_apart_follow_their_own_labels():
    rng, stream = start(6, 2.0)
    for _ in range(12):
        drifts = {"a": 0.0, "b": 1.0, "c": -0.5}
        parts = {n: draw(rng, 2_000, 0.1, 2.0, drift, labels=100) for n, drift in drifts.items()}
        estimates = stream.segments(parts)
    assert [each.prevalence[1] for each in estimates.values()] == pytest.approx([0.1] * 4, abs=0.03)


def test_a_spike_in_one_segment_shows_there_and_not_elsewhere():
    rng, stream = start(7)
    for rate in [0.02] * 10 + [0.2]:
        labels = 60 if rate == 0.02 else 0
        rates = {"a": 0.02, "b": 0.02, "c": 0.02, "hit": rate}
        parts = {n: draw(rng, 2_000, own, drift=0.5, labels=labels) for n, own in rates.items()}
        estimates = stream.segments(parts)
    assert estimates["hit"].prevalence[1] == pytest.approx(0.2, abs=0.05)
    assert [estimates[name].prevalence[1] for name in "abc"] == pytest.approx([0.02] * 3, abs=0.015)


def test_one_misfit_suggests_reference_by_and_casts_no_doubt_on_the_rest():
    rng, stream = start(8)
    parts = {name: draw(rng, 3_000, 0.1, drift=1.0 * (name == "odd")) for name in ("a", "b", "odd")}
    estimates = stream.segments(parts)
    for name in ("all", "odd"):
        assert estimates[name].basis == "hedged"
        assert "Only group=odd fails" in estimates[name].note
        assert 'reference_by = "group"' in estimates[name].note
    for name in "ab":
        assert (estimates[name].basis, estimates[name].note) == ("label_shift", None)
        assert estimates[name].prevalence[1] == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("other", [3_000, 30])
def test_a_drift_in_every_segment_is_blamed_on_none(other):
    rng, stream = start(9)
    parts = {"a": draw(rng, 3_000, 0.1, drift=0.6), "b": draw(rng, other, 0.1, drift=0.6)}
    for estimate in stream.segments(parts).values():
        assert (estimate.basis, "reference_by" in estimate.note) == ("hedged", False)


def test_labels_from_one_segment_serve_it_even_if_they_misrepresent_the_whole():
    rng, stream = start(10)
    for _ in range(4):
        reviewed = draw(rng, 1_000, 0.5, drift=0.5, labels=100)
        estimates = stream.segments({"reviewed": reviewed, "rest": draw(rng, 5_000, 0.02)})
    assert "left out" in estimates["all"].note
    assert "labels" not in (estimates["all"].basis, estimates["rest"].basis)
    assert estimates["reviewed"].basis == "labels"
    assert estimates["reviewed"].prevalence[1] == pytest.approx(reviewed.truth.mean(), abs=0.04)


def test_a_misfitting_segment_does_not_use_labels_that_the_whole_left_out():
    rng, stream = start(11)
    parts = {str(i): draw(rng, 300, 0.05, drift=1.2 * (i == 0)) for i in range(40)}
    for events in parts.values():
        events.labels[np.flatnonzero(events.truth)[:3]] = 1
    estimates = stream.segments(parts)
    assert "left out" in estimates["all"].note
    assert estimates["0"].basis == "hedged"
