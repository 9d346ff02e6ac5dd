"""The estimate of a whole stream's window, and the choice of what it rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from monitor.estimation.adaptive.doubt import Aged, Doubt, pooled_doubts
from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.hedging import Hedge, widened
from monitor.estimation.adaptive.label_counts import settled
from monitor.estimation.adaptive.learning import Learned, Lesson, learn
from monitor.estimation.adaptive.screening import random_labels
from monitor.estimation.model_labels import model_note
from monitor.estimation.note_phrases import LABELS_AGEING, LABELS_TOO_OLD
from monitor.estimation.recipe import RECENT_SPANS, lingering
from monitor.estimation.span_labels import Source
from monitor.quantifiers.sample import LABELLED_SPANS, RESHAPED, Estimate, join_notes
from monitor.rates import percent

_CONTRADICTED_FROM = 0.95  # the chance, given old labels, that label shift does not hold
_SPANS_OLD_LABELS = "The interval spans what they showed, but the estimate does not use them."


@dataclass(frozen=True, slots=True)
class Whole:
    """A window's estimate, and what its segments share."""

    estimate: Estimate
    doubt: float
    """From 0 to 1: how little label shift is trusted."""
    learned: Learned | None = None
    used: Mapping[float, frozenset[Source]] = field(default_factory=dict)
    """By age, the sources of the labels that it learned from."""
    left_out: float = 0.0
    """How many labels had scores that did not look random."""


class Spans(NamedTuple):
    """What a window's estimate is made from."""

    own: Evidence
    recent: Aged = ()
    """The latest earlier spans."""
    labelled: Aged = ()
    """The latest that have labels."""
    parts: Aged = ()
    """A long period's, since its labels may cover some and not others.

    Their ages are negative, as all ages count from its first part.
    """


def estimate_whole(model: ReferenceModel, own: Evidence, recent: Aged, labelled: Aged) -> Whole:
    """That of one window."""
    return estimate_wholes(model, [Spans(own, recent, labelled)])[0]


def estimate_wholes(model: ReferenceModel, windows: Sequence[Spans]) -> list[Whole]:
    """Each by itself. Together they share their NumPy calls."""
    doubts = pooled_doubts(model, [[(0.0, each.own), *each.recent] for each in windows])
    choices = [_Choice(model, *each) for each in zip(windows, doubts, strict=True)]
    learned = iter(learn(model, [each.lesson for each in choices if each.lesson]))
    return [each.whole(next(learned) if each.lesson else None) for each in choices]


class _Choice:
    """What one window's estimate rests on."""

    def __init__(self, model: ReferenceModel, spans: Spans, doubt: Doubt) -> None:
        own, recent, labelled, parts = spans
        self._model, self._spans, self._doubt = model, spans, doubt
        self._scores = [own, *(span for _, span in recent)]
        within_reach = [each for each in labelled if each[0] < lingering(model.memory)]
        present = parts or [(0.0, own)]
        screened, self._left_out, self._warning = random_labels(model, [*present, *within_reach])
        self._window, usable = _window_and_usable(own, parts, screened)
        self._hedge = Hedge.of(model, self._scores, doubt) if usable or doubt.level else None
        self._remembered = [each for each in usable if each[0] < model.memory]
        self._earlier = [each for each in self._remembered or usable if each[0] > 0]
        self.lesson: Lesson | None = None
        if self._hedge and (self._remembered or self._earlier):
            now = [(0.0, replace(own, labels={}) if parts else self._window)]
            aged = [*now, *screened[: len(parts)], *self._earlier]
            self.lesson = Lesson(aged, self._scores[1:], self._hedge, doubt)

    def whole(self, learned: Learned | None) -> Whole:
        """Given what was learned from its `lesson`, if it has one."""
        if self._hedge is None:
            note = self._warning or _absence_note(self._model)
            return Whole(replace(self._spans.own.shift, note=note), 0.0, left_out=self._left_out)
        if learned and self._remembered:
            return self._from_labels(learned)
        return self._hedged(self._hedge, learned)

    def _from_labels(self, learned: Learned) -> Whole:
        window, remembered = self._window, self._remembered
        used = {age: frozenset(s.labels) for age, s in [*remembered, (0.0, window)] if s.labels}
        reshaped = RESHAPED if learned.reshaped and not window.labels else None
        notes = [self._warning, reshaped, _age_note(remembered[0][0]), _model_note(remembered)]
        estimate = settled(
            replace(learned.estimate, note=join_notes(notes)), window.labels.values()
        )
        return Whole(estimate, learned.chance_of_drift, learned, used, self._left_out)

    def _hedged(self, hedge: Hedge, old: Learned | None) -> Whole:
        estimate = hedge.estimate(self._scores, [part for _, part in self._spans.parts])
        level, notes = self._doubt.level, [_hedged_note(self._doubt), self._warning]
        if old:
            notes.append(f"{LABELS_TOO_OLD} = {self._model.memory} allows.")
            if level or old.chance_of_drift > _CONTRADICTED_FROM:
                ends = old.estimate.lower[None], old.estimate.upper[None]
                estimate, level = widened(estimate, estimate.prevalence, *ends, 1.0), 1.0
                notes += [_SPANS_OLD_LABELS, _model_note(self._earlier)]
        elif not self._warning:
            notes.append(_absence_note(self._model))
        return Whole(replace(estimate, note=join_notes(notes)), level, left_out=self._left_out)


def _window_and_usable(own: Evidence, parts: Aged, screened: Aged) -> tuple[Evidence, Aged]:
    """The window with the sources of which no label was left out, and the spans to learn from."""
    usable = [each for each in screened if each[1].labels]
    if not parts:
        return screened[0][1], usable[:LABELLED_SPANS]
    pairs = zip(parts, screened, strict=False)
    spoilt = {s for (_, part), (_, kept) in pairs for s in part.labels.keys() - kept.labels.keys()}
    window = replace(own, labels={s: each for s, each in own.labels.items() if s not in spoilt})
    return window, usable[: max(LABELLED_SPANS, sum(age < 0 for age, _ in usable))]


def _hedged_note(doubt: Doubt) -> str | None:
    if not doubt.level:
        return None
    return (
        f"The scores contradict label shift: about {percent(doubt.misfit)} of them fit no mix "
        "of the reference's classes."
    )


def _model_note(spans: Aged) -> str | None:
    sets = [counts for _, span in spans for counts in span.labels.values()]
    if not any(counts.model_labelled for counts in sets):
        return None
    return model_note(*np.sum([(c.count, c.model_labelled, c.taken_as_true) for c in sets], axis=0))


def _age_note(age: float) -> str | None:
    if age <= RECENT_SPANS:
        return None
    return f"The newest labels are {age:,.0f} windows old, {LABELS_AGEING}."


def _absence_note(model: ReferenceModel) -> str | None:
    if not model.expects_labels:
        return None
    return "There are no labels to learn from, so this rests on the scores alone."
