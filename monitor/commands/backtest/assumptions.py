"""Tests, on the user's events, of what a backtest's figures assume."""

from dataclasses import replace

import numpy as np

from monitor.commands.backtest.survey import Survey
from monitor.commands.options import parse_method
from monitor.commands.reading import pane_of
from monitor.estimation.assessment import Assessment, assess
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.randomness import why_not_random
from monitor.estimation.recipe import EstimationSettings, ReferenceRows
from monitor.events.batch import Batch
from monitor.quantifiers.sample import FIT_FAILS_BELOW
from monitor.rates import percent, percents_apart
from monitor.times import MICROSECONDS, format_time
from monitor.windows.pane import join_labelled, join_samples

_LABEL_SHIFT = "auto:adapt=false"
_CONFIDENCE = 0.999  # As strict as the fit check.
# A drift that comes and goes shows in stretches of the events, and a slight one in all of them.
_MOST_STRETCHES, _EVENTS_PER_STRETCH = 24, 500
_FEWEST_FLAWLESS = 100  # A strong classifier gets fewer labels all right by chance.


def follows_the_scores(labelled: Batch) -> bool:
    """Whether the labels are what a threshold on the score, or the top score, would give."""
    scores, labels = labelled.scores, np.asarray(labelled.labels)
    if len(labels) < _FEWEST_FLAWLESS or labels.min() == labels.max():
        return False
    if scores.ndim == 1:
        return bool(scores[labels == 0].max() < scores[labels == 1].min())
    return bool((scores.argmax(axis=1) == labels).all())


class Assumptions:
    """Each test gives the evidence against an assumption as a clause, or None."""

    def __init__(
        self, settings: EstimationSettings, rows: ReferenceRows, file: str, weight_kind: str | None
    ) -> None:
        own = replace(settings, min_events=1, confidence=_CONFIDENCE)
        self.reference = FittedReference(
            replace(own, quantifiers=[parse_method(_LABEL_SHIFT)]), rows, file
        )
        self._weight_kind = weight_kind

    def why_not_random(self, events: Survey) -> str | None:
        """Of the labelled events, as a sample of all."""
        if events.labelled is None or len(events.labelled) == events.counts.events:
            return None
        whole, labelled = (
            pane_of([batch], self.reference, self._weight_kind)
            for batch in (events.sample, events.labelled)
        )
        return why_not_random(
            join_samples(list(whole.samples().values())),
            join_labelled(list(labelled.labelled().values())),
            self.reference.settings.classes,
        )

    def why_scores_drifted(self, sample: Batch) -> str | None:
        count = min(len(sample) // _EVENTS_PER_STRETCH, _MOST_STRETCHES)
        stretches = np.array_split(np.arange(len(sample)), count) if count > 1 else []
        parts = [sample, *map(sample.where, stretches)]
        failing = [
            (fit.misfit, part)
            for part in parts
            if (fit := self._assess(part).fit) and fit.pvalue < FIT_FAILS_BELOW / len(parts)
        ]
        if not failing:
            return None
        misfit, worst = max(failing, key=lambda each: each[0])
        first, last = (format_time(time // MICROSECONDS) for time in worst.times[[0, -1]].tolist())
        return f"{percent(misfit)} of the scores from {first} to {last} fit no mix of its classes"

    def why_labels_disagree(self, labelled: Batch) -> str | None:
        """Labels also show a drift that looks like a change of rate, which no fit check can."""
        estimate = self._assess(labelled).estimates.get(_LABEL_SHIFT)
        if estimate is None:
            return None
        classes = self.reference.settings.classes
        totals = np.bincount(np.asarray(labelled.labels), labelled.weights, len(classes))
        truth = totals / totals.sum()
        outside = np.maximum(estimate.lower - truth, truth - estimate.upper)
        if outside.max() <= 0:
            return None
        worst = 1 if len(classes) == 2 else int(outside.argmax())
        found, read = percents_apart(truth[worst], estimate.prevalence[worst])
        return (
            f"{found} of {len(labelled):,} labelled events are {classes[worst]}, where "
            f"their scores read {read}"
        )

    def _assess(self, events: Batch) -> Assessment:
        return assess(self.reference, [pane_of([events], self.reference, self._weight_kind)])[0]
