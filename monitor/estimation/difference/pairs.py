"""The differences of many pairs of event sets, and the choice of what each rests on."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from monitor.estimation.difference import notes
from monitor.estimation.difference.drift import Unlike, hedged, misfits_reference, unlike_scores
from monitor.estimation.difference.from_labels import OwnLabels, from_labels, stand_alone
from monitor.estimation.difference.from_scores import Votes, from_scores
from monitor.estimation.difference.interval import Interval
from monitor.estimation.difference.result import Difference
from monitor.estimation.difference.sides import Pair, Scales, Side
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.parts import combine_estimates
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Array, Basis, join_notes

_COLUMNS_AT_ONCE = 256  # pairs × modelled classes; bounds the memory of a call
_ROUNDING = 1e-9


def differences(
    reference: FittedReference, quantifier: str, pairs: Sequence[tuple[EventSet, EventSet]]
) -> list[Difference | str]:
    """For each pair (these, against): their difference, or why there is none.

    The sides are taken as independent samples. No pair's result depends on the others.
    """
    comparison = _Comparison(reference, quantifier)
    step = max(_COLUMNS_AT_ONCE // (len(reference.settings.classes) - 1), 1)
    blocks = (pairs[start : start + step] for start in range(0, len(pairs), step))
    return [found for block in blocks for found in comparison.of(block)]


class _Choice(NamedTuple):
    """A difference's interval for the modelled classes, and what it rests on."""

    interval: Interval
    basis: Basis | None
    notes: Sequence[str | None] = ()


class _Comparison:
    """One quantifier's differences."""

    def __init__(self, reference: FittedReference, quantifier: str) -> None:
        self._reference, self._quantifier = reference, quantifier
        self._z = float(ndtri(0.5 + reference.settings.confidence / 2))
        self._two = len(reference.settings.classes) == 2
        self._modelled = slice(1, 2) if self._two else slice(None)
        self._scales = Scales(reference, quantifier, self._z)
        self._models = {g: m for (name, g), m in reference.models.items() if name == quantifier}

    def of(self, sets: Sequence[tuple[EventSet, EventSet]]) -> list[Difference | str]:
        side = cache(lambda events: Side.of(self._reference, self._quantifier, events))
        found: dict[int, Difference | str] = {}
        pairs: dict[int, Pair] = {}
        for index, (first, second) in enumerate(sets):
            these, against = side(first), side(second)
            if isinstance(these, str):
                found[index] = these
            elif isinstance(against, str):
                found[index] = against
            else:
                pairs[index] = these, against
        if pairs:
            found |= zip(pairs, self._differences(list(pairs.values())), strict=True)
        return [found[index] for index in range(len(sets))]

    def _differences(self, pairs: Sequence[Pair]) -> list[Difference | str]:
        """A failure spoils only its own pair."""
        try:
            return list(map(self._difference, pairs, self._choices(pairs)))
        except Exception as error:
            if len(pairs) == 1:
                return [self._reference.note_failure(self._quantifier, error)]
            return [found for pair in pairs for found in self._differences([pair])]

    def _choices(self, pairs: Sequence[Pair]) -> list[_Choice]:
        votes = [Votes.of(pair, self._scales, self._modelled) for pair in pairs]
        shifted = from_scores(pairs, votes, self._modelled, self._z)
        unlike = unlike_scores(self._reference, pairs, votes)
        labels_of = cache(lambda side: OwnLabels.of(self._reference, self._quantifier, side))
        labels = [[labels_of(side) for side in pair] for pair in pairs]
        by_labels: list[Interval | None] = [None] * len(pairs)
        if both := [index for index, own in enumerate(labels) if all(side.cover for side in own)]:
            chosen = [pairs[index] for index in both], [labels[index] for index in both]
            intervals = from_labels(self._models, *chosen, self._modelled, self._z)
            for row, index in enumerate(both):
                by_labels[index] = intervals.row(row)
        rows = map(shifted.row, range(len(pairs)))
        return list(map(self._choose, pairs, votes, rows, unlike, labels, by_labels))

    def _choose(
        self,
        pair: Pair,
        votes: Votes,
        shifted: Interval,
        unlike: Unlike,
        labels: Sequence[OwnLabels],
        by_labels: Interval | None,
    ) -> _Choice:
        these, against = (side.estimate for side in pair)
        apart = Interval.between(these, against, self._z).columns(self._modelled)
        if these.basis is None or against.basis is None:
            # A method of the user's that corrects nothing has only its own intervals to go by.
            return _Choice(apart if votes.variances.any() else shifted, None, [notes.UNCORRECTED])

        learned = [own.basis is Basis.LABELS for own in (these, against)]
        interval, doubt = shifted, None
        if unlike.pvalue < FIT_FAILS_BELOW or misfits_reference(pair):
            doubt = notes.UNLIKE if unlike.pvalue < FIT_FAILS_BELOW else notes.MISFIT
            interval = hedged(shifted, apart, pair, votes, unlike, self._modelled, self._z)
        if any(learned) and (
            not apart.holds(shifted.centre) or any(map(self._labels_contradict, pair))
        ):
            doubt = doubt or notes.OTHER_ERRORS
            interval = apart if all(learned) else interval.spanning(apart)
        elif apart.misses(interval):
            doubt, interval = doubt or notes.OUT_OF_RANGE, interval.spanning(apart)
        elif doubt and all(learned):
            interval = min(interval, apart, key=Interval.width)
        if by_labels is not None and by_labels.misses(interval):
            doubt, interval = doubt or notes.OTHER_ERRORS, interval.spanning(by_labels)

        if by_labels is not None and stand_alone(labels, by_labels.width(), interval.width()):
            return _Choice(by_labels, Basis.LABELS, notes.of_labels(self._models, labels))
        basis = Basis.HEDGED if doubt else Basis.LABEL_SHIFT
        unused = notes.of_unused(pair, labels) if self._models else notes.of_ignored(pair)
        return _Choice(interval, basis, [doubt, unused])

    def _labels_contradict(self, side: Side) -> bool:
        """Whether labels, perhaps of other events, have moved its estimate off label shift's."""
        if side.estimate.basis is not Basis.LABELS:
            return False
        if self._models:
            evidence = side.events.assessment.evidence
            shifts = [evidence[self._quantifier, group].shift for group in side.samples]
        else:
            confidence = self._reference.settings.confidence
            shifts = [
                self._reference.groups[group].default.estimate_samples([sample], confidence)[0]
                for group, sample in side.samples.items()
            ]
        shift = combine_estimates(shifts, list(side.shares.values()))
        return not Interval.between(side.estimate, shift, self._z).holds(np.zeros(1))

    def _difference(self, pair: Pair, choice: _Choice) -> Difference:
        these, against = (side.estimate.prevalence for side in pair)
        centre, lower, upper, pvalue = self._of_every_class(choice.interval)
        if not np.isfinite([centre, lower, upper, pvalue]).all():
            raise ArithmeticError("the difference is not a number")
        own, mismatch = these - against, None
        if ((own < lower - _ROUNDING) | (own > upper + _ROUNDING)).any():
            own, mismatch = centre, notes.of_mismatch(pair, choice.basis)
        assumes = choice.basis in (Basis.LABEL_SHIFT, Basis.HEDGED)
        note = join_notes([*choice.notes, notes.of_unreferenced(pair), mismatch])
        ends = np.minimum(lower, own), np.maximum(upper, own)
        return Difference(these, against, own, *ends, pvalue, choice.basis, assumes, note)

    def _of_every_class(self, interval: Interval) -> tuple[Array, Array, Array, Array]:
        centre, lower, upper = np.clip(interval[:3], -1.0, 1.0)
        # Where the reference cannot tell a class from the rest, a difference has no known sign.
        level, pvalue = 1 - self._reference.settings.confidence, interval.pvalue
        pvalue = np.where((lower <= 0) & (upper >= 0) & (pvalue < level), 1.0, pvalue)
        if not self._two:
            return centre, lower, upper, pvalue
        ends = np.append(-upper, lower), np.append(-lower, upper)
        return np.append(-centre, centre), *ends, pvalue.repeat(2)
