"""The two sides of a comparison, and the one statistic by which both are read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.special import softmax

from monitor.estimation.difference.interval import Interval, pvalue_of
from monitor.estimation.difference.sampling import Values
from monitor.estimation.event_set import EventSet
from monitor.estimation.fitted_reference import FittedReference
from monitor.quantifiers.sample import Array, Estimate, Sample
from monitor.quantifiers.unmixing import Voting, class_margins
from monitor.windows.pane import join_samples

FAR_Z = 4.5
"""The reference's margins are also taken this far out, for small p-values."""
_SCALES_KEPT = 256  # With many classes nearly every pair has its own, and each is large.
_LEAST_WEIGHT = -5.0  # A class's log-weight, below the heaviest's. Less would rest on a thin tail.


@dataclass(frozen=True, eq=False)
class Side:
    """An event set, as one quantifier sees it."""

    events: EventSet
    estimate: Estimate
    samples: dict[str, Sample]
    """By reference group, as are the `shares` of the events that have a reference."""
    shares: dict[str, float]
    unreferenced: float
    """The share of all the events that has none."""

    @classmethod
    def of(cls, reference: FittedReference, quantifier: str, events: EventSet) -> "Side | str":
        """Or why it has no estimate."""
        assessment = events.assessment
        if quantifier not in assessment.estimates:
            return assessment.notes.get(quantifier, f"{quantifier} has no estimate")
        grouped = reference.by_group(events.pane)
        total = sum(grouped.weights)
        shares = {g: w / total for g, w in zip(grouped.samples, grouped.weights, strict=True)}
        unreferenced = grouped.unreferenced / (total + grouped.unreferenced)
        return cls(events, assessment.estimates[quantifier], grouped.samples, shares, unreferenced)

    @cached_property
    def size(self) -> float:
        """The effective number of events."""
        return 1 / sum(self.shares[g] ** 2 / own.effective_size for g, own in self.samples.items())

    def values(self, values: Array, lowest: Array, highest: Array) -> Values:
        """Its events, given a row of values for each row of its samples."""
        joined = join_samples(list(self.samples.values()))
        weights = joined.weights, joined.variance_weights
        return Values(values, *weights, lowest, highest, joined.exposure)


Pair = tuple[Side, Side]


def with_unreferenced(
    pairs: Sequence[Pair],
    modelled: slice,
    centre: Array,
    margins: Sequence[Array],
    towards_zero: Callable[[Array], Array],
) -> Interval:
    """The intervals with these margins, if the events without a reference may be of any class."""
    shares = np.array([[[side.unreferenced] for side in pair] for pair in pairs])
    rates = np.array([[side.estimate.prevalence[modelled] for side in pair] for pair in pairs])
    falls, rises = shares * rates, shares * (1 - rates)
    down, up = falls[:, 0] + rises[:, 1], rises[:, 0] + falls[:, 1]
    pvalue = pvalue_of(np.abs(centre) - np.where(centre > 0, down, up), towards_zero)
    return Interval(centre, centre - margins[0] - down, centre + margins[1] + up, pvalue)


@dataclass(frozen=True, slots=True)
class Scale:
    """A statistic of one reference group, and what the reference leaves unknown of it."""

    voting: Voting
    margins: Array
    """(z or FAR_Z, up or down, true class, class voted for): those of the mean votes."""
    variances: Array
    """(true class, class voted for): those of a vote."""


class Scales:
    """Chooses the statistic for each pair. Pairs that are alike share one."""

    def __init__(self, reference: FittedReference, quantifier: str, z: float) -> None:
        self._reference, self._quantifier, self._z = reference, quantifier, z
        self._known = lru_cache(_SCALES_KEPT)(self._scale)

    def of(self, pair: Pair, group: str) -> Scale:
        """The one under which the difference has the least error. The sides' order is no matter."""
        these, against = pair
        # The middle of an interval is off 0, so that no class loses all its weight.
        of_events = sum((s.estimate.lower + s.estimate.upper) / 2 / s.size for s in pair)
        moved = these.shares.get(group, 0.0) * these.estimate.prevalence
        moved = moved - against.shares.get(group, 0.0) * against.estimate.prevalence
        share = max(side.shares.get(group, 0.0) for side in pair)
        weights = share * of_events + moved**2 / self._reference.groups[group].class_sizes + 1e-100
        steps = np.log(weights / weights.max()).clip(_LEAST_WEIGHT).round()
        return self._known(group, tuple(steps.tolist()))

    def _scale(self, group: str, log_weights: tuple[float, ...]) -> Scale:
        class_weights = softmax(log_weights)
        voting = self._reference.quantifier(self._quantifier, group).voting(class_weights)
        voting = voting or self._reference.groups[group].default.voting(class_weights)
        if voting.spread is None:
            square = len(class_weights), len(class_weights)
            return Scale(voting, np.zeros((2, 2, *square)), np.zeros(square))
        margins = np.array([class_margins(voting.spread, z) for z in (self._z, FAR_Z)])
        return Scale(voting, margins, voting.spread.variances)
