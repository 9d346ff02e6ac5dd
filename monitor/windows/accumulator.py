"""From batches of events to the panes of each segment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.events.batch import Batch
from monitor.quantifiers.sample import Array
from monitor.windows.pane import Pane
from monitor.windows.placement import FieldPlaces, Place, Placement
from monitor.windows.priority import cap_for
from monitor.windows.summary import Summary, SummaryKey
from monitor.windows.summary_builder import SummaryBuilder, encode_records
from monitor.windows.tally import Weighting

_SUMMARY_BYTES = 1_000  # What the Python objects of one summary take, once it is in a pane.


class _RecordKind(NamedTuple):
    """Records that one SummaryBuilder can take together."""

    weighting: Weighting
    labelled: bool = False
    stated: bool = False


class PaneAccumulator:
    """The panes of all the batches added so far. For one thread."""

    def __init__(self, step: int, weight_kind: str | None, classes: int) -> None:
        self._step = step
        self._classes = classes
        self._weighting = Weighting[(weight_kind or "sampling").upper()]
        self._builders: dict[_RecordKind, SummaryBuilder] = {}
        self._numbers: dict[_RecordKind, dict[Place, int]] = {}
        self._panes: set[tuple[str, int]] = set()

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        held = sum(builder.size for builder in self._builders.values())
        return held + _SUMMARY_BYTES * sum(map(len, self._numbers.values()))

    @property
    def pane_count(self) -> int:
        return len(self._panes)

    def add(
        self,
        batch: Batch,
        segment_names: Mapping[str, Sequence[str]],
        group_names: Sequence[str],
        placement: Placement | None = None,
    ) -> None:
        """Count each event in "all" and in the named segment of each field that it has.

        `placement` is that of these events, if the caller has one.
        """
        if not len(batch):
            return
        weighting = Weighting.NONE if batch.weights is None else self._weighting
        placement = placement or Placement(batch, self._step, segment_names, group_names)
        self._add(_RecordKind(weighting), batch, batch.weights, placement.of_every_record)
        if batch.labels is None:
            return
        chances = batch.label_probabilities
        stated = np.zeros(len(batch), dtype=bool) if chances is None else ~np.isnan(chances)
        plain = batch.where((batch.labels >= 0) & ~stated)
        if len(plain):
            kind = _RecordKind(weighting, labelled=True)
            self._add(kind, plain, plain.weights, replace(placement, batch=plain).by_label())
        drawn = batch.where((batch.labels >= 0) & stated)
        if len(drawn) and drawn.label_probabilities is not None:
            weights = (1.0 if drawn.weights is None else drawn.weights) / drawn.label_probabilities
            kind = _RecordKind(Weighting.SAMPLING, labelled=True, stated=True)
            self._add(kind, drawn, weights, replace(placement, batch=drawn).by_label())

    def panes(self) -> dict[tuple[str, int], Pane]:
        """The panes by (segment, start). The accumulator keeps them; start a new one to drain."""
        found: dict[tuple[str, int], dict[SummaryKey, Summary]] = {}
        for kind, numbers in self._numbers.items():
            summaries = self._builders[kind].summaries()
            for (segment, start, group, label), summary in zip(numbers, summaries, strict=True):
                key = SummaryKey(group, kind.weighting, label, kind.stated)
                found.setdefault((segment, start), {})[key] = summary
        return {
            place: Pane(self._classes, own if len(own) == 1 else dict(sorted(own.items())))
            for place, own in found.items()
        }

    def _add(
        self, kind: _RecordKind, batch: Batch, weights: Array | None, fields: Sequence[FieldPlaces]
    ) -> None:
        records = encode_records(batch.times, batch.scores, kind.weighting, weights)
        if kind not in self._builders:
            self._builders[kind] = SummaryBuilder(cap_for(self._classes, kind.labelled))
        builder, numbers = self._builders[kind], self._numbers.setdefault(kind, {})
        for places, codes, rows in fields:
            known = len(numbers)
            slots = [numbers.setdefault(place, len(numbers)) for place in places]
            if len(numbers) > known:
                self._panes.update([place[:2] for place in places])
            builder.add(np.array(slots), codes, records if rows is None else records[rows])
