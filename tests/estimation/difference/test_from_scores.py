"""Differences without labels."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from monitor.estimation.difference import differences
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.base import Quantifier
from monitor.quantifiers.counting import PCC
from monitor.quantifiers.registry import METHODS
from testkit.differences import Classifier, Rows, compare, fit, holds, sets_of

SCORES, VERDICTS = Classifier.scoring(), Classifier.verdicts()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def rows():
    return SCORES.reference(np.random.default_rng(1), 300)


@pytest.fixture(scope="module")
def reference(rows):
    return fit(rows)


def flagged(hits, size):
    counts = np.array([size - hits, hits], dtype=float)
    return Rows(np.eye(2), np.full(2, -1), weights=counts).where(counts > 0)


@pytest.mark.parametrize("classifier", [SCORES, VERDICTS], ids=["scores", "verdicts"])
def test_the_interval_holds_as_often_as_it_says_with_a_small_reference(classifier, rng):
    cells = [(0.001, 0.001, 10**6), (0.002, 0.001, 10**4), (0.3, 0.1, 10**6), (0.9, 0.85, 300)] * 2
    held = []
    for _ in range(30):
        pairs = [[classifier.counted(rng, n, rate) for rate in rates] for *rates, n in cells]
        found = compare(fit(classifier.reference(rng, 100)), pairs)
        held += [holds(own, a - b) for own, (a, b, _) in zip(found, cells, strict=True)]
    assert 0.9 < np.mean(held) < 0.99


def test_the_test_of_zero_is_that_of_the_raw_verdicts(rng):
    pair = flagged(1609, 2046), flagged(1528, 2046)
    (found,) = compare(fit(VERDICTS.rows(rng, 150, 0.83)), [pair])
    raw = chi2_contingency([side.weights for side in pair], correction=False).pvalue
    assert found.pvalue[1] == pytest.approx(raw, rel=0.02)
    assert raw < 0.004
    assert found.lower[1] > 0
    assert (found.basis, found.assumes_alike, found.note) == ("label_shift", True, None)


def test_uncorrected_counts_get_the_published_score_interval(rng):
    """Examples (a), (e) and (g) of Newcombe (1998), by Mee's method."""
    counts = [((56, 70), (48, 80)), ((0, 10), (0, 20)), ((10, 10), (0, 20))]
    pairs = [[flagged(*side) for side in pair] for pair in counts]
    found = compare(fit(VERDICTS.reference(rng, 20), "cc"), pairs)
    ends = np.array([(own.lower[1], own.upper[1]) for own in found])
    assert ends == pytest.approx(
        np.array([(0.0533, 0.3377), (-0.1611, 0.2775), (0.7225, 1)]), abs=2e-3
    )
    assert (found[0].basis, found[0].assumes_alike) == (None, False)


def test_one_hit_in_a_small_segment_is_no_extreme_finding(rng):
    reference = fit(Classifier.verdicts(0.9, 0.999).reference(rng, 2_000))
    (found,) = compare(reference, [(flagged(1, 30), flagged(100, 100_000))])
    assert found.pvalue[1] > 0.01  # It happens 3 times in 100. Pearson's test says 5 in 10⁸.


def test_small_p_values_are_rare_in_small_segments(reference, rng):
    pairs = [
        (SCORES.counted(rng, 30, 0.005), SCORES.counted(rng, 3_000, 0.005)) for _ in range(300)
    ]
    pvalues = np.array([found.pvalue[1] for found in compare(reference, pairs)])
    assert (pvalues < 0.05).mean() < 0.07
    assert pvalues.min() > 1e-4


@pytest.mark.parametrize("classes", [2, 4])
def test_a_row_agrees_with_itself_and_with_its_mirror(classes, rng):
    classifier = SCORES if classes == 2 else Classifier.of_many(classes)
    reference = fit(classifier.reference(rng, 400))
    sides = [
        classifier.rows(rng, size, rng.dirichlet(np.full(classes, 0.7))).labelled(rng, labels)
        for size, labels in zip([1, 5, 40, 200, 3_000] * 3, np.repeat([0, 8, 80], 5), strict=True)
    ]
    sets = sets_of(reference, sides)
    pairs = [(sets[i], sets[i - step]) for i in range(len(sets)) for step in (1, 4)]
    mirrors = differences(reference, "q", [pair[::-1] for pair in pairs])
    found = differences(reference, "q", pairs)
    for (these, _), own, mirror in zip(pairs, found, mirrors, strict=True):
        assert (own.prevalence == these.assessment.estimates["q"].prevalence).all()
        assert (
            np.diff([-np.ones(classes), own.lower, own.difference, own.upper], axis=0) >= 0
        ).all()
        adds_up = np.allclose(own.difference, own.prevalence - own.against)
        assert adds_up or "not that of the two estimates" in own.note
        assert ((own.pvalue < 0.05) == ((own.lower > 0) | (own.upper < 0))).all()
        assert own.lower == pytest.approx(-mirror.upper, abs=1e-6)
        assert own.pvalue == pytest.approx(mirror.pvalue, rel=1e-3)
        assert (own.basis, own.note) == (mirror.basis, mirror.note)
        assert classes > 2 or own.lower[0] == -own.upper[1]
    (alone,) = differences(reference, "q", pairs[8:9])
    assert alone.lower == pytest.approx(found[8].lower)


def test_a_difference_shows_although_both_rates_read_zero():
    truth = np.repeat([0, 1], 50)
    verdicts = np.concatenate([np.arange(50) < 6, np.arange(50) < 45]).astype(int)
    reference = fit(Rows(np.eye(2)[verdicts], truth), "ac")
    (found,) = compare(reference, [(flagged(108_000, 10**6), flagged(100_000, 10**6))])
    assert found.prevalence[1] == found.against[1] == 0
    assert found.difference[1] == pytest.approx(0.008 / 0.78)
    assert "below 0" in found.note


def test_many_classes_hold(rng):
    classifier, held = Classifier.of_many(4), []
    rates = np.array([[0.5, 0.35, 0.14, 0.01], [0.6, 0.25, 0.14, 0.01]])
    for _ in range(8):
        pairs = [[classifier.counted(rng, 3_000, own) for own in rates] for _ in range(4)]
        for found in compare(fit(classifier.reference(rng, 400)), pairs):
            held += [holds(found, rates[0, c] - rates[1, c], c) for c in range(4)]
            assert found.upper[0] < 0 < found.lower[1]
    assert np.mean(held) > 0.88


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"cc", "pcc"}))
def test_every_method_cancels_the_references_error(method, rows, rng):
    pair = SCORES.counted(rng, 10**6, 0.21), SCORES.counted(rng, 10**6, 0.2)
    (found,) = compare(fit(rows, method), [pair])
    assert 0.006 < found.lower[1] < found.upper[1] < 0.014


@pytest.mark.parametrize(("kind", "method"), [(Auto, "auto"), (PCC, "pcc")])
def test_a_method_without_a_statistic_of_its_own(kind, method, rows, rng, monkeypatch):
    reference, pair = fit(rows, method), [SCORES.counted(rng, 10**5, r) for r in (0.3, 0.2)]
    (usual,) = compare(reference, [pair])
    fitted = reference.quantifier("q", "")
    assert isinstance(fitted, kind)
    monkeypatch.setattr(fitted, "voting", lambda weights: Quantifier.voting(fitted, weights))
    (found,) = compare(reference, [pair])
    assert (found.lower[1], found.upper[1]) == pytest.approx(
        (usual.lower[1], usual.upper[1]), abs=1e-3
    )


def test_sampled_events_count_as_few_as_they_are(rng):
    reference = fit(VERDICTS.reference(rng, 2_000))
    pair = [replace(VERDICTS.rows(rng, 500, r), weights=np.full(500, 100.0)) for r in (0.3, 0.2)]
    sampled, counted = (compare(reference, [pair], kind)[0] for kind in ("sampling", "count"))
    (plain,) = compare(reference, [[replace(side, weights=None) for side in pair]])
    assert sampled.lower == pytest.approx(plain.lower, abs=1e-4)
    assert counted.lower[1] > sampled.lower[1] + 0.03


def test_the_error_cancels_only_within_a_reference_group(rows, rng):
    reference = fit(Rows.joined([rows.in_group("a"), rows.in_group("b")]))

    def side(**sizes):
        return Rows.joined([SCORES.counted(rng, n, 0.2).in_group(g) for g, n in sizes.items()])

    even = {"a": 10**6, "b": 10**6}
    others = [even, {"a": 15 * 10**5, "b": 5 * 10**5}, {**even, "c": 10**5}]
    pairs = [(side(**even), side(**sizes)) for sizes in others] + [(side(a=10**6), side(b=10**6))]
    same, shifted, unknown, apart = found = compare(reference, pairs)
    assert same.upper[1] - same.lower[1] < 0.003
    assert 0.01 < shifted.upper[1] - shifted.lower[1] < (apart.upper[1] - apart.lower[1]) / 3
    assert unknown.upper[1] - unknown.lower[1] > 1 / 21
    assert "no reference" in unknown.note
    assert all(holds(own, 0) for own in found[1:])
    (refused,) = compare(reference, [(side(a=100), side(c=100))])
    assert "the reference lacks" in refused


def test_a_reference_without_signal_finds_nothing():
    reference = fit(Rows(np.eye(2)[np.arange(100) % 2], np.repeat([0, 1], 50)))
    (found,) = compare(reference, [(flagged(600, 1_000), flagged(500, 1_000))])
    assert (found.lower[1], found.upper[1]) == (-1, 1)
    assert found.pvalue[1] > 0.05


def test_scores_that_drift_between_the_sides_are_no_finding(reference, rng):
    drifted = Classifier.scoring(drift=0.4)
    pair = drifted.counted(rng, 10**5, 0.2), SCORES.counted(rng, 10**5, 0.2)
    (found,) = compare(reference, [pair])
    assert found.difference[1] > 0.02
    assert holds(found, 0)
    assert found.basis == "hedged"
    assert "no change of rate explains" in found.note


def test_a_drift_that_both_sides_share_leaves_a_finding(rng):
    drifted = Classifier.scoring(drift=0.5)
    pair = drifted.counted(rng, 10**5, 0.23), drifted.counted(rng, 10**5, 0.2)
    (found,) = compare(fit(SCORES.reference(rng, 4_000)), [pair])
    assert found.lower[1] > 0
    assert found.basis == "hedged"
    assert "do not fit the reference" in found.note


def test_verdicts_cannot_fall_by_more_than_there_was(rng):
    pair = flagged(0, 10**5), flagged(26_000, 10**5)
    (found,) = compare(fit(VERDICTS.reference(rng, 10_000)), [pair])
    assert found.upper[1] > -found.against[1]
    assert "further than the two rates allow" in found.note


def test_a_failure_spoils_only_its_own_pair(rows, rng, monkeypatch):
    reference = fit(rows)
    fitted = reference.quantifier("q", "")
    usual = fitted.voting
    monkeypatch.setattr(fitted, "voting", lambda w: usual(w if w[1] < w[0] else w * np.nan))
    pairs = [[SCORES.counted(rng, 1_000, rate) for _ in range(2)] for rate in (0.1, 0.9)]
    with np.errstate(all="ignore"):
        good, bad = compare(reference, pairs)
    assert good.lower[1] < good.upper[1]
    assert bad.startswith("q failed")
