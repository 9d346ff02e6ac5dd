"""Labels that come by id: late ones, those of reviewers who differ, and those of an audit."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.estimation.adaptation import Earlier, assess_whole
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.span_labels import Source, SpanLabels
from monitor.quantifiers.sample import Labelled, Sample
from testkit.adaptive import Events, Stream, draw, fit
from tests.windows.batches import one_pane


def labelled(events, rows, weights=None, **options):
    """Without weights, they are taken to be a uniform sample."""
    labels = events.truth[rows]
    ones, stated = np.ones(len(labels)), weights is not None
    weights = ones * (weights if stated else len(events.truth) / max(len(labels), 1))
    own = Labelled(events.scores[rows], labels, ones, weights, stated=stated, **options)
    return {"": own} if len(labels) else {}


def span(events, joined, audited=None):
    pane = one_pane(events.scores[:, 1])
    return pane, SpanLabels.of(pane, audited or {}, joined=joined)


def estimate(reference, spans):
    """That of the last span."""
    panes, labels = zip(*spans[::-1], strict=True)
    aged = list(enumerate(reference.evidence(panes[1:], labels[1:]), 1))
    earlier = Earlier(aged, [each for each in aged if any(e.labels for e in each[1].values())])
    return assess_whole(reference, panes[0], labels[:1], earlier).estimates["auto"]


def start(separation, prior=0.1, **options):
    rng = np.random.default_rng(0)
    return rng, fit(draw(rng, 5_000, prior, separation), **options)


def chargebacks(rng, negatives_labelled):
    """Every positive has its label, and that share of the negatives."""
    events = draw(rng, 2_000, 0.05, 0.5)
    rows = rng.random(2_000) < np.maximum(events.truth, negatives_labelled)
    return span(events, labelled(events, rows))


@pytest.mark.parametrize("shares", [[1, 1, 1, 0.7], [0.5, 1, 0.95, 1, 1, 0.6, 0.4, 0.2]])
def test_partly_labelled_spans_after_full_ones_are_left_out(shares):
    rng, reference = start(0.5, 0.05)
    found = estimate(reference, [chargebacks(rng, share) for share in shares])
    assert "of older events have a label, but only" in found.note
    assert "labels.complete_after" in found.note
    assert (found.basis, found.prevalence[1]) == ("labels", pytest.approx(0.05, abs=0.015))


@pytest.mark.parametrize("sizes", [[40, 60, 80, 95, 900], [900, 80, 70, 900, 900], [98, 400]])
def test_a_quiet_night_that_a_budget_covers_fully_is_no_sign_of_late_labels(sizes):
    rng, reference = start(2.0)
    windows = [draw(rng, size, 0.1) for size in sizes]
    assert estimate(reference, [span(e, labelled(e, slice(100))) for e in windows]).note is None


@pytest.mark.parametrize(("only", "windows"), [(1, 1), (1, 5), (0, 5)])
def test_labels_that_are_only_ever_of_one_class_are_left_out(only, windows):
    rng, reference = start(1.0, 0.2)
    drawn = [draw(rng, 3_000, 0.2, 1.0) for _ in range(windows)]
    found = estimate(reference, [span(e, labelled(e, e.truth == only)) for e in drawn])
    assert f"100% of them are 'c{only}'" in found.note
    assert found.prevalence[1] == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize(("seems", "rate"), [(0.03, 0.7), (0.3, 0.002), (0.002, 0.0)])
def test_honest_labels_that_reveal_a_large_drift_are_kept(seems, rate):
    rng, reference = start(2.0, 0.05)
    spans = []
    for _ in range(12):
        events = replace(draw(rng, 1_000, seems, 2.0), truth=(rng.random(1_000) < rate) * 1)
        spans.append(span(events, labelled(events, slice(20))))
        assert "left out" not in (estimate(reference, spans).note or "")


def test_joined_labels_of_flagged_events_need_their_probabilities():
    rng, reference = start(2.0)
    events = draw(rng, 5_000, 0.1, 2.0)
    chances = np.where(events.scores[:, 1] > 0.5, 0.3, 0.02)
    rows = rng.random(5_000) < chances
    unstated = estimate(reference, [span(events, labelled(events, rows))])
    assert (unstated.basis, "`probability`" in unstated.note) == ("label_shift", True)
    stated = estimate(reference, [span(events, labelled(events, rows, 1 / chances[rows]))])
    assert (stated.basis, stated.note) == ("labels", None)


@pytest.mark.parametrize("rate", [0.0, 0.004, 0.6, 1.0])
def test_a_fully_labelled_window_reads_its_labels_share(rate):
    rng, reference = start(2.0)
    events = replace(draw(rng, 1_000, 0.1, 2.0), truth=(rng.random(1_000) < rate) * 1)
    drawn = events.scores[:, 1] > 0.8
    found = estimate(
        reference, [span(events, labelled(events, ~drawn), labelled(events, drawn, 1))]
    )
    assert (found.prevalence[1], found.note) == (pytest.approx(events.truth.mean()), None)


def with_reviewers(reference, rates):
    settings = replace(reference.settings, reviewer_error_rates=rates)
    return FittedReference(settings, reference.rows, reference.file)


class Reviewed(Stream):
    """A model gives nine labels in ten, and calls 10% of the negatives positive."""

    def evidence(self, events):
        rows, ones = np.flatnonzero(events.labels >= 0), np.ones(len(events.truth))
        names = np.where(rows % 10, "model:small", "ada")
        given = Events(events.scores, events.labels, events.labels)
        labels = {Source.JOINED: labelled(given, rows, reviewers=names)[""]}
        return self.model.evidence([Sample(events.scores, ones, ones)], [labels])[0]


@pytest.mark.parametrize(
    ("rates", "corrected"),
    [
        ({"model:small": [0.1, 0.0], "model": [0.3, 0.3]}, True),
        ({"model": [0.1, 0.0]}, True),
        ({"model:large": [0.1, 0.0]}, False),
    ],
)
def test_each_label_is_corrected_by_its_own_reviewers_error_rates(rates, corrected):
    rng, reference = start(1.5)
    stream = Reviewed(with_reviewers(reference, rates))
    for _ in range(3):
        parts = {}
        for name, rate in ("a", 0.03), ("b", 0.15):
            parts[name] = draw(rng, 10_000, rate, 1.5, drift=0.4, labels=3_000)
            parts[name].labels[:3_000] |= (rng.random(3_000) < 0.1) & (np.arange(3_000) % 10 > 0)
        found = stream.segments(parts)
    read = [found[name].prevalence[1] for name in ("all", "a", "b")]
    assert (read == pytest.approx([0.09, 0.03, 0.15], abs=0.015)) == corrected
    assert found["a"].note.startswith("16,200 of the 18,000 labels are model-labelled.")
    assert ("taken as true" in found["all"].note) != corrected


def test_a_quantifier_that_does_not_adapt_also_names_model_labels():
    rng, reference = start(2.0, method="anchored", adapt=False)
    events = draw(rng, 1_000, 0.1, 2.0)
    names = np.array(["model", "modeller", ""] * 10)
    note = estimate(reference, [span(events, labelled(events, slice(30), reviewers=names))]).note
    assert "10 of the 30 labels are model-labelled. They are taken as true" in note


def test_labels_drawn_by_risk_narrow_the_interval_of_a_rare_class():
    rng, reference = start(2.9, 0.5)
    widths = []
    for _ in range(6):
        events = draw(rng, 200_000, 0.001, 2.9)
        chance = events.scores[:, 1] / (events.scores @ [999, 1])
        risks = np.sqrt(chance * (1 - chance))
        for relative in 1.0, 0.2 + 0.8 * risks / risks.mean():
            chances = np.full(200_000, 0.01) * relative
            rows = rng.random(200_000) < chances
            found = estimate(
                reference, [span(events, {}, labelled(events, rows, 1 / chances[rows]))]
            )
            widths.append(found.upper[1] - found.lower[1])
    assert np.mean(widths[1::2]) < 0.6 * np.mean(widths[::2])


@pytest.mark.parametrize("rare", [0, 1])
def test_one_heavy_label_against_the_scores_is_not_taken_for_many(rare):
    def turned(events):
        scores, truth = events.scores[:, ::-1], 1 - events.truth
        return events if rare else Events(scores, truth, truth)

    rng = np.random.default_rng(0)
    reference, spans = fit(turned(draw(rng, 5_000, 0.5, 2.9))), []
    for last in [False] * 7 + [True]:
        events = draw(rng, 20_000, 0.001, 2.9)
        chances = np.where(events.scores[:, 1] > 0.9, 0.2, 0.001)
        rows = np.flatnonzero(rng.random(20_000) < chances)
        events.truth[rows[events.scores[rows, 1].argmin()]] = last
        spans.append(span(turned(events), {}, labelled(turned(events), rows, 1 / chances[rows])))
    assert estimate(reference, spans).prevalence[rare] < 0.004
