"""Estimates from panes, with no configuration and no database."""

import numpy as np
import pytest

from monitor.estimation.adaptation import Past, adapt
from monitor.estimation.assessment import assess, read_rates
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, QuantifierSettings, ReferenceRows
from monitor.estimation.span_labels import SpanLabels
from monitor.events.batch import Batch
from monitor.quantifiers.counting import PCC
from monitor.quantifiers.sample import Estimate, Needs, as_matrix
from testkit.panes import summarise
from testkit.project import draw_scores


def fitted(*methods):
    labels = np.arange(2000) % 2
    scores = as_matrix(draw_scores(labels, np.random.default_rng(0)))
    quantifiers = [QuantifierSettings.with_defaults(method, method, {}) for method in methods]
    settings = EstimationSettings(["ham", "spam"], 60, 30, 0.95, None, quantifiers)
    return FittedReference(settings, ReferenceRows(scores, labels, np.full(2000, "")), "reference")


def window(events, rate=0.2):
    labels = (np.arange(events) < rate * events).astype(int)
    batch = Batch(np.arange(events), draw_scores(labels, np.random.default_rng(1)), labels=labels)
    return summarise(batch, 60, None, 2, {}, [])["all", 0]


def test_a_failure_spoils_only_its_own_window_and_quantifier(monkeypatch):
    estimate = PCC.estimate_samples

    def fail_on_500(self, samples, confidence):
        if any(sample.weights.sum() == 500 for sample in samples):
            raise ArithmeticError("overflow")
        return estimate(self, samples, confidence)

    monkeypatch.setattr(PCC, "estimate_samples", fail_on_500)
    reference = fitted("auto", "pcc")
    good, bad, small = assess(reference, [window(4000), window(500), window(10)])
    for each in (good, bad, small):
        adapt(reference, {"all": each}, Past())
    assert (set(good.estimates), good.notes) == ({"auto", "pcc"}, {})
    assert good.estimates["auto"].prevalence[1] == pytest.approx(0.2, abs=0.03)
    assert (list(bad.estimates), bad.notes) == (["auto"], {"pcc": "pcc failed: overflow"})
    assert (small.estimates, small.fit) == ({}, None)
    assert small.notes["auto"] == "fewer than min_events (30) events"
    assert reference.failures.counts == {"pcc": 1}
    assert [r is None for r in read_rates(reference, [window(500), window(10)])] == [False, True]


def test_any_quantifier_that_declares_labels_gets_as_many_spans_as_it_asks_for(monkeypatch):
    def count_labels(_self, _sample, labels, _confidence):
        counts = np.array([span.counts.sum() for span in labels])
        return Estimate(counts, counts, counts)

    monkeypatch.setattr(PCC, "needs", Needs(labels=True, windows=2))
    monkeypatch.setattr(PCC, "estimate_labelled", count_labels)
    reference = fitted("auto", "pcc")
    assert (reference.filtering, reference.look_back) == (["pcc"], 2)
    spans = [SpanLabels.of(window(events), {}) for events in (100, 200, 300)]
    [assessment] = assess(reference, [window(100)], [spans])
    assert assessment.estimates["pcc"].prevalence.tolist() == [100, 200]
