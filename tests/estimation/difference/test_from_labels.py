"""Differences with labels, where a judge may err differently on the two sides."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.estimation.adaptation import Earlier, Past
from monitor.estimation.difference import differences
from monitor.estimation.event_set import assess_sets
from monitor.estimation.span_labels import SpanLabels
from monitor.quantifiers.sample import Labelled
from monitor.windows.pane import merge
from testkit.differences import Classifier, Rows, compare, fit, holds, panes_of, sets_of

USUAL, HARSH = Classifier.verdicts(), Classifier.verdicts(0.9, 0.7)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="module")
def rows():
    return USUAL.reference(np.random.default_rng(1), 2_000)


@pytest.fixture(scope="module")
def reference(rows):
    return fit(rows)


def unlike(rng, size=2_000):
    """Two sides with one rate, of which the judge flags one far more often."""
    return [judge.rows(rng, size, 0.3) for judge in (HARSH, USUAL)]


@pytest.mark.parametrize("draw", ["equal", "by verdict", "by something else"])
def test_labels_from_each_side_need_no_assumption(draw, reference, rng):
    def labelled(side):
        if draw == "equal":
            return side.labelled(rng, 100)
        often = side.scores[:, 1] > 0.5 if draw == "by verdict" else rng.random(2_000) < 0.3
        return side.audited(rng, np.where(often, 0.3, 0.03))

    sets = sets_of(reference, [labelled(side) for _ in range(60) for side in unlike(rng)])
    rates = [own.assessment.estimates["q"] for own in sets]
    assert np.mean([holds(own, 0.3) for own in rates]) > 0.85
    found = differences(reference, "q", list(zip(sets[::2], sets[1::2], strict=True)))
    assert np.mean([holds(own, 0) for own in found]) > 0.88
    assert np.mean([own.upper[1] - own.lower[1] for own in found]) < 0.24
    assert {(own.basis, own.assumes_alike) for own in found} == {("labels", False)}


def test_a_handful_of_labels_leaves_the_interval_alone(reference, rng):
    pair = [USUAL.rows(rng, 5_000, rate) for rate in (0.35, 0.3)]
    labelled = [[side.labelled(rng, count) for side in pair] for count in (0, 3, 20)]
    plain, *others = compare(reference, labelled)
    for found in others:
        assert found.lower == pytest.approx(plain.lower, abs=0.003)
        assert found.assumes_alike
        assert "it takes 50 on each side" in found.note


def test_labels_that_never_show_a_rare_class_are_not_enough(reference, rng):
    pair = [USUAL.rows(rng, 50_000, 0.002).labelled(rng, 60) for _ in range(2)]
    (found,) = compare(reference, [pair])
    assert found.upper[1] - found.lower[1] < 0.02
    assert "10 outside the commonest class" in found.note


def test_small_sides_that_are_fully_labelled_read_their_labels(reference, rng):
    pair = [side.labelled(rng, 30) for side in unlike(rng, 30)]
    (found,) = compare(reference, [pair])
    assert found.basis == "labels"
    assert found.difference[1] == pytest.approx(pair[0].truth.mean() - pair[1].truth.mean())


def test_labels_on_one_side_can_contradict_the_assumption(reference, rng):
    these, against = unlike(rng, 5_000)
    pairs = [(these.labelled(rng, count), against.labelled(rng, 0)) for count in (0, 1_000)]
    without, found = compare(reference, pairs)
    assert without.lower[1] > 0.1
    assert holds(found, these.truth.mean() - against.truth.mean())
    assert (found.basis, found.assumes_alike) == ("hedged", True)
    assert "Labels show other errors" in found.note


def test_hand_picked_labels_are_left_out(reference, rng):
    pair = [replace(s, labels=np.where(s.scores[:, 1] > 0.5, s.truth, -1)) for s in unlike(rng)]
    (found,) = compare(reference, [pair])
    assert found.assumes_alike
    assert "left out" in found.note


def test_labels_that_are_still_arriving_are_left_out(reference, rng):
    """Only the earlier spans, which are fully labelled, show it."""

    def joined(side, known):
        (pane,), ones = panes_of([side]), np.ones(known.sum())
        own = Labelled(
            side.scores[known], side.truth[known], ones, ones / known.mean(), stated=False
        )
        return {"all": pane}, {"all": SpanLabels.of(pane, {}, joined={"": own})}

    old, new = (USUAL.rows(rng, 2_000, 0.3) for _ in range(2))
    before = assess_sets(reference, *joined(old, np.full(2_000, True)))["all"]
    spans = [(1.0, before.assessment.evidence)]
    arriving = joined(new, np.arange(2_000) % 10 == 0)
    for earlier, left_out in (Earlier(), False), (Earlier(spans, spans), True):
        after = assess_sets(reference, *arriving, Past(lambda _, own=earlier: own))["all"]
        (found,) = differences(reference, "q", [(after, before)])
        assert found.assumes_alike == left_out == ("200 labels were left out" in (found.note or ""))


def test_other_segments_labels_do_not_replace_the_assumption(reference, rng):
    sides = [USUAL.rows(rng, 3_000, 0.3).labelled(rng, count) for count in (0, 0, 200)]
    panes = {f"side={index}": pane for index, pane in enumerate(panes_of(sides))}
    sets = assess_sets(reference, {"all": merge(panes.values()), **panes})
    (found,) = differences(reference, "q", [(sets["side=0"], sets["side=1"])])
    assert sets["side=0"].assessment.estimates["q"].basis == "labels"
    assert (found.basis, found.assumes_alike) == ("label_shift", True)
    assert found.upper[1] - found.lower[1] < 0.07


def test_reviewers_error_rates_are_corrected(rows, rng):
    def reviewed(side):
        wrong = rng.random(len(side.truth)) < 0.2
        return replace(side, labels=np.where(wrong, 1 - side.truth, side.truth))

    pair = [reviewed(USUAL.rows(rng, 10_000, rate)) for rate in (0.5, 0.2)]
    corrected, raw = (compare(fit(rows, error_rates=e), [pair])[0] for e in ([0.2, 0.2], None))
    assert holds(corrected, 0.3)
    assert raw.upper[1] < 0.22


def test_each_reference_group_needs_labels(rows, rng):
    reference = fit(Rows.joined([rows.in_group("a"), rows.in_group("b")]))

    def side(judge, counts):
        parts = zip("ab", (0.1, 0.5), counts, strict=True)
        return Rows.joined(
            [judge.rows(rng, 3_000, r).labelled(rng, n).in_group(g) for g, r, n in parts]
        )

    pairs = [(side(HARSH, counts), side(USUAL, (300, 300))) for counts in ((600, 100), (600, 0))]
    covered, partly = compare(reference, pairs)
    assert covered.basis == "labels"
    assert holds(covered, 0)
    assert "some in each reference group" in partly.note


def test_a_method_that_does_not_adapt_ignores_labels(rows, rng):
    reference = fit(rows, adapt=False)
    sets = sets_of(reference, [side.labelled(rng, 200) for side in unlike(rng)])
    (found,) = differences(reference, "q", [tuple(sets)])
    assert found.basis == "label_shift"
    assert "does not rest on the labels" in found.note
