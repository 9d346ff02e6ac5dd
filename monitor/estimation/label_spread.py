"""Whether a period's labels are spread over its parts as its events are."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from monitor.estimation.span_labels import LabelsByGroup, Source, SpanLabels
from monitor.quantifiers.sample import Array
from monitor.windows.pane import Pane, join_labelled
from monitor.windows.summary import EVERY_RECORD

# The share of the labels that may lie in the wrong parts, beyond chance. A rate from them is then
# off by at most this share of how much the classifier's bias varies within the period.
_MISPLACED = 0.05
_BY_CHANCE = 0.7  # times the sum of the parts' standard errors. Chance gives 0.4 on average.
_COVERING = 0.95  # of the events lie in parts that have labels


@dataclass(frozen=True, slots=True)
class LabelSpread:
    uneven: frozenset[Source] = frozenset()
    """The sources whose labels, taken together, are no random sample of the period."""
    by_parts: dict[Source, LabelsByGroup] = field(default_factory=dict)
    """Those of them that cover it, with each part's labels standing for that part's events."""
    covered: float = 1.0
    """The share of the events that lie in parts with any labels."""

    @classmethod
    def of(cls, panes: Sequence[Pane], labels: Sequence[SpanLabels]) -> Self:
        """From each part that has events."""
        if not (sources := {source for own in labels for source in own.by_source}):
            return cls()
        volumes, records = np.array([(pane.volume, pane.records) for pane in panes]).T
        shares, uneven, by_parts = volumes / volumes.sum(), set(), {}
        for source in sources:
            sets = [own.by_source.get(source, {}) for own in labels]
            counts = np.array([sum(each.counts.sum() for each in own.values()) for own in sets])
            weights = np.array([sum(each.weights.sum() for each in own.values()) for own in sets])
            # Labels of unknown probability are merged one for one, and others by their weights.
            stated = _are_stated(source, sets, panes)
            if _is_uneven(*((weights, volumes) if stated else (counts, records)), counts.sum()):
                uneven.add(source)
                if shares @ (counts > 0) >= _COVERING:
                    by_parts[source] = _joined(sets)
        covered = float(shares @ [bool(own.by_source) for own in labels])
        return cls(frozenset(uneven), by_parts, covered if len(uneven) == len(sources) else 1.0)

    @property
    def has_gaps(self) -> bool:
        """Whether many events lie in parts that have no labels, and not by chance."""
        return self.covered < _COVERING


def _are_stated(source: Source, sets: Sequence[LabelsByGroup], panes: Sequence[Pane]) -> bool:
    if source is Source.EVENTS:
        return all(k.stated for pane in panes for k in pane.summaries if k.label != EVERY_RECORD)
    return all(each.stated for own in sets for each in own.values())


def _is_uneven(of_labels: Array, of_events: Array, count: float) -> bool:
    expected = of_events / of_events.sum()
    misplaced = np.abs(of_labels / of_labels.sum() - expected).sum() / 2
    return bool(misplaced > _MISPLACED + _BY_CHANCE * np.sqrt(expected / count).sum())


def _joined(sets: Sequence[LabelsByGroup]) -> LabelsByGroup:
    groups = sorted(set().union(*sets))
    return {name: join_labelled([own[name] for own in sets if name in own]) for name in groups}
