"""A pane: the bounded summary of a segment's events over a span of time."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monitor.quantifiers.sample import Array, Labelled, Sample
from monitor.windows.columns import Weighting, weights_of
from monitor.windows.summary import EVERY_RECORD, Group, Summary, combine

_OVERHEAD_BYTES = 600


@dataclass(frozen=True, slots=True, eq=False)
class Pane:
    """Immutable. The same events give the same pane, to the bit, however they were batched."""

    classes: int
    summaries: Mapping[Group, Summary]
    """In the order of their groups, so that sums over them are always taken in one order."""

    @property
    def records(self) -> int:
        """It grows with every change, so it also tells two versions of a stored pane apart."""
        return sum(summary.tally.records for _, summary in self._of_every_record())

    @property
    def events(self) -> int:
        """The records, each counted by its weight if that is a count."""
        return round(
            sum(
                _weight(group, summary)
                if group.weighting is Weighting.COUNT
                else summary.tally.records
                for group, summary in self._of_every_record()
            )
        )

    @property
    def weight(self) -> float:
        return sum(_weight(group, summary) for group, summary in self._of_every_record())

    @property
    def labels(self) -> int:
        """How many records came with a label."""
        return sum(
            summary.tally.records
            for group, summary in self.summaries.items()
            if group.label != EVERY_RECORD
        )

    @property
    def size(self) -> int:
        """About how many bytes of memory it holds."""
        return sum(summary.size + _OVERHEAD_BYTES for summary in self.summaries.values())

    def naive(self) -> Array:
        """The share of each predicted class. A tie goes to the first class."""
        weights = np.zeros(self.classes)
        for group, summary in self._of_every_record():
            weights += summary.predicted_weights(group.weighting, self.classes)
        return weights / weights.sum()

    def samples(self) -> dict[str, Sample]:
        """The weighted scores, by value of `reference_by` ("" for none)."""
        pieces = defaultdict(list)
        for group, summary in self._of_every_record():
            pieces[group.part].append(summary.sample(group.weighting))
        return {part: join_samples(samples) for part, samples in pieces.items()}

    def labelled(self) -> dict[str, Labelled]:
        """The labelled events, by value of `reference_by`. Values without any are left out."""
        parts = {group.part for group in self.summaries if group.label != EVERY_RECORD}
        means = self.means() if parts else {}
        return {
            part: replace(self._labelled(part), population=means[part]) for part in sorted(parts)
        }

    def means(self) -> dict[str, Sample]:
        """As `samples`, but with only the mean of the scores."""
        pieces = defaultdict(list)
        for group, summary in self._of_every_record():
            pieces[group.part].append(summary.mean(group.weighting, self.classes))
        return {part: join_samples(samples) for part, samples in pieces.items()}

    def for_labels(self) -> "Pane":
        """A pane that is cheaper to merge, and of use only for `labelled` and `means`."""
        summaries = {
            group: Summary(summary.tally, None) if group.label == EVERY_RECORD else summary
            for group, summary in self.summaries.items()
        }
        return Pane(self.classes, summaries)

    def _of_every_record(self) -> list[tuple[Group, Summary]]:
        return [item for item in self.summaries.items() if item[0].label == EVERY_RECORD]

    def _labelled(self, part: str) -> Labelled:
        own = [item for item in self.summaries.items() if item[0].part == part]
        labelled = [item for item in own if item[0].label != EVERY_RECORD]
        unstated = [item for item in labelled if not item[0].stated]
        # Labels of unknown probability stand for the part's weight, or for their share of it
        # if others have a stated one.
        scale = 1.0
        if unstated:
            scale = (
                sum(_weight(*item) for item in own if item[0].label == EVERY_RECORD)
                / sum(_weight(*item) for item in unstated)
                * sum(summary.tally.records for _, summary in unstated)
                / sum(summary.tally.records for _, summary in labelled)
            )
        pieces = []
        for group, summary in labelled:
            sample = summary.sample(group.weighting)
            labels = np.full(len(sample.weights), group.label)
            weights = sample.weights * (1.0 if group.stated else scale)
            pieces.append(Labelled(sample.scores, labels, summary.records_by_row(sample), weights))
        return join_labelled(pieces)


def merge(panes: Iterable[Pane]) -> Pane:
    """The pane of all these panes' events. There must be at least one."""
    first, *others = panes
    if not others:
        return first
    if any(pane.classes != first.classes for pane in others):
        raise ValueError("panes with different numbers of classes cannot be merged")
    groups = by_group([first, *others])
    return Pane(
        first.classes,
        {group: combine(groups[group], (), group.cap(first.classes)) for group in sorted(groups)},
    )


def by_group(panes: Iterable[Pane]) -> dict[Group, list[Summary]]:
    groups: dict[Group, list[Summary]] = {}
    for pane in panes:
        for group, summary in pane.summaries.items():
            groups.setdefault(group, []).append(summary)
    return groups


def join_samples(samples: Sequence[Sample]) -> Sample:
    if len(samples) == 1:
        return samples[0]
    return Sample(
        np.concatenate([sample.scores for sample in samples]),
        np.concatenate([sample.weights for sample in samples]),
        np.concatenate([sample.variance_weights for sample in samples]),
    )


def join_labelled(pieces: Sequence[Labelled]) -> Labelled:
    if len(pieces) == 1:
        return pieces[0]
    populations = [piece.population for piece in pieces if piece.population is not None]
    return Labelled(
        np.concatenate([piece.scores for piece in pieces]),
        np.concatenate([piece.labels for piece in pieces]),
        np.concatenate([piece.counts for piece in pieces]),
        np.concatenate([piece.weights for piece in pieces]),
        join_samples(populations) if populations else None,
    )


def _weight(group: Group, summary: Summary) -> float:
    return float(weights_of(group.weighting, summary.tally.sums).sum())
