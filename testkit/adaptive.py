"""Simulated windows through the adaptive quantifier, with no panes and no database."""

from dataclasses import dataclass

import numpy as np

from monitor.estimation.adaptation import Earlier, Past, adapt
from monitor.estimation.assessment import Assessment
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import EstimationSettings, QuantifierSettings, ReferenceRows
from monitor.estimation.span_labels import Source
from monitor.quantifiers.sample import Labelled, Sample, as_matrix
from testkit.project import draw_scores

KEY = "auto", ""


@dataclass
class Events:
    scores: np.ndarray
    truth: np.ndarray
    labels: np.ndarray  # -1 where there is none

    @classmethod
    def joined(cls, parts):
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))


def draw(rng, size, rate, separation=3.0, drift=0.0, labels=0):
    """The negatives' scores are `drift` standard deviations higher than in the reference."""
    truth = (rng.random(size) < rate).astype(int)
    scores = draw_scores(np.where(truth, 1.0, drift / separation), rng, separation)
    return Events(as_matrix(scores), truth, np.where(np.arange(size) < labels, truth, -1))


def fit(events, method="auto", error_rates=None, **parameters):
    classes = [f"c{index}" for index in range(events.scores.shape[1])]
    quantifier = QuantifierSettings.with_defaults("auto", method, parameters)
    settings = EstimationSettings(classes, 1, 30, 0.95, None, [quantifier], error_rates)
    rows = ReferenceRows(events.scores, events.truth, np.full(len(events.truth), ""))
    return FittedReference(settings, rows, "reference")


class Stream:
    """Tumbling windows, one after another."""

    def __init__(self, reference):
        self.reference, self.model, self._spans = reference, reference.models[KEY], []

    def evidence(self, events):
        ones, known = np.ones(len(events.truth)), events.labels >= 0
        labels = {}
        if known.any():
            weights = ones[known] / known.mean()
            own = Labelled(events.scores[known], events.labels[known], ones[known], weights)
            labels = {Source.EVENTS: own}
        return self.model.evidence([Sample(events.scores, ones, ones)], [labels])[0]

    def add(self, events):
        """A window that is not estimated. Give a dict for segments, by name."""
        parts = events if isinstance(events, dict) else {}
        whole = Events.joined(parts.values()) if parts else events
        named = {"all": whole, **{f"group={name}": own for name, own in parts.items()}}
        self._spans.append({name: {KEY: self.evidence(own)} for name, own in named.items()})

    def segments(self, events):
        """The next window's estimates, by segment."""
        self.add(events)
        *earlier, now = self._spans

        def aged(segment):
            return [(a, s[segment]) for a, s in enumerate(earlier[::-1], 1) if segment in s]

        def spans(segment):
            return Earlier(aged(segment)[:24], [e for e in aged(segment) if e[1][KEY].labels])

        def labels(segment):
            return {age: {KEY: span[KEY].labels} for age, span in aged(segment)}

        windows = {n: Assessment(0, 0, np.empty(0), [1.0], evidence=own) for n, own in now.items()}
        adapt(self.reference, windows, Past(spans, labels))
        assert not self.reference.failures.counts, windows["all"].notes
        return {name.removeprefix("group="): w.estimates["auto"] for name, w in windows.items()}

    def estimate(self, events):
        return self.segments(events)["all"]

    def label_shift(self, events):
        return self.evidence(events).shift
