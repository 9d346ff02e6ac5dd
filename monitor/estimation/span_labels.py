"""The labels of one span of time, from all the places that they come from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum, auto

from monitor.quantifiers.sample import Labelled, Sample
from monitor.windows.pane import Pane, join_labelled
from monitor.windows.summary import EVERY_RECORD

LabelsByGroup = Mapping[str, Labelled]
"""By reference group."""


class Source(IntEnum):
    """Where labels come from. As a key, an `IntEnum` hashes much faster than an `Enum`."""

    EVENTS = auto()
    """They came on the events. Someone else chose which, perhaps not at random."""
    AUDITS = auto()
    """They were imported for events that were drawn here, with known probabilities."""
    JOINED = auto()
    """They came later, for events that someone else chose, perhaps not at random."""


@dataclass(frozen=True, slots=True)
class SpanLabels:
    """The labels of one segment over one window length."""

    by_source: Mapping[Source, LabelsByGroup] = field(default_factory=dict)
    populations: Mapping[str, Sample] = field(default_factory=dict)
    """By group, the mean score of all the span's events."""
    records: Mapping[str, int] = field(default_factory=dict)
    """By group, how many records the span has."""

    @classmethod
    def of(
        cls,
        pane: Pane,
        imported: LabelsByGroup,
        on_events: bool = True,
        joined: LabelsByGroup | None = None,
    ) -> "SpanLabels":
        sources = {
            Source.EVENTS: pane.labelled() if on_events else {},
            Source.AUDITS: imported,
            Source.JOINED: joined or {},
        }
        present = {source: labels for source, labels in sources.items() if labels}
        if not present:
            return NO_LABELS
        records: Counter[str] = Counter()
        for key, summary in pane.summaries.items():
            records[key.group] += summary.tally.records if key.label == EVERY_RECORD else 0
        return cls(present, pane.means, records)

    def pooled(self) -> LabelsByGroup:
        """Every kind of label as one set, with all the span's events as its population."""
        sets: dict[str, list[Labelled]] = {}
        for labels in self.by_source.values():
            for group, own in labels.items():
                sets.setdefault(group, []).append(own)
        return {
            group: replace(_pooled(own), population=self.populations.get(group))
            for group, own in sets.items()
        }


NO_LABELS = SpanLabels()


def _pooled(sets: list[Labelled]) -> Labelled:
    """Each set stands for all the events, so together each takes a share by its size."""
    if len(sets) == 1:
        return sets[0]
    count = sum(each.counts.sum() for each in sets)
    weight = max(each.weights.sum() for each in sets)
    scales = [(each, weight * each.counts.sum() / count / each.weights.sum()) for each in sets]
    return join_labelled([replace(each, weights=each.weights * scale) for each, scale in scales])
