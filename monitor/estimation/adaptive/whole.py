"""The estimate of a whole stream's window, and the choice of what it rests on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from monitor.estimation.adaptive.doubt import Aged, Doubt, pooled_doubt
from monitor.estimation.adaptive.evidence import Evidence, ReferenceModel
from monitor.estimation.adaptive.hedging import Hedge, widened
from monitor.estimation.adaptive.label_counts import settled
from monitor.estimation.adaptive.learning import Learned, learn
from monitor.estimation.adaptive.screening import random_labels
from monitor.estimation.model_labels import model_note
from monitor.estimation.note_phrases import LABELS_AGEING, LABELS_TOO_OLD
from monitor.estimation.recipe import RECENT_SPANS, lingering
from monitor.estimation.span_labels import Source
from monitor.quantifiers.sample import LABELLED_SPANS, RESHAPED, Estimate, join_notes
from monitor.rates import percent

_CONTRADICTED_FROM = 0.95  # the chance, given old labels, that label shift does not hold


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


def estimate_whole(
    model: ReferenceModel, own: Evidence, recent: Aged, labelled: Aged, parts: Aged = ()
) -> Whole:
    """`recent` and `labelled` are earlier spans: the latest, and the latest that have labels.

    A long period also comes as `parts`, since its labels may cover some and not others. Their ages
    are negative, as all ages count from its first part.
    """
    spans = [(0.0, own), *recent]
    doubt = pooled_doubt(model, spans)
    scores = [span for _, span in spans]
    within_reach = [each for each in labelled if each[0] < lingering(model.memory)]
    present = parts or [(0.0, own)]
    screened, left_out, warning = random_labels(model, [*present, *within_reach])
    window, usable = _window_and_usable(own, parts, screened)
    if not usable and not doubt.level:
        note = warning or _absence_note(model)
        return Whole(replace(own.shift, note=note), 0.0, left_out=left_out)

    hedge = Hedge.of(model, scores, doubt)
    earlier = [each for each in usable if each[0] > 0]
    now = [(0.0, replace(own, labels={})), *screened[: len(parts)]] if parts else [(0.0, window)]
    if remembered := [each for each in usable if each[0] < model.memory]:
        aged = [*now, *(each for each in remembered if each[0] > 0)]
        learned = learn(model, aged, scores[1:], hedge, doubt)
        used = {age: frozenset(s.labels) for age, s in [*remembered, (0.0, window)] if s.labels}
        reshaped = RESHAPED if learned.reshaped and not window.labels else None
        note = join_notes([warning, reshaped, _age_note(remembered[0][0]), _model_note(remembered)])
        estimate = settled(replace(learned.estimate, note=note), window.labels.values())
        return Whole(estimate, learned.chance_of_drift, learned, used, left_out)

    estimate, level = hedge.estimate(scores, [part for _, part in parts]), doubt.level
    notes = [_hedged_note(doubt), warning]
    if earlier:
        old = learn(model, [*now, *earlier], scores[1:], hedge, doubt)
        notes.append(f"{LABELS_TOO_OLD} = {model.memory} allows.")
        if level or old.chance_of_drift > _CONTRADICTED_FROM:
            ends = old.estimate.lower[None], old.estimate.upper[None]
            estimate, level = widened(estimate, estimate.prevalence, *ends, 1.0), 1.0
            notes.append("The interval spans what they showed, but the estimate does not use them.")
            notes.append(_model_note(earlier))
    elif not warning:
        notes.append(_absence_note(model))
    return Whole(replace(estimate, note=join_notes(notes)), level, left_out=left_out)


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
    return model_note(*np.sum([(c.count, c.model_labelled, c.taken_as_true) for c in sets], axis=0))


def _age_note(age: float) -> str | None:
    if age <= RECENT_SPANS:
        return None
    return f"The newest labels are {age:,.0f} windows old, {LABELS_AGEING}."


def _absence_note(model: ReferenceModel) -> str | None:
    if not model.expects_labels:
        return None
    return "There are no labels to learn from, so this rests on the scores alone."
