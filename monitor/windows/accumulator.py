"""From batches of events to the panes of each segment."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.events.batch import Batch, Categorical
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS
from monitor.windows.pane import Pane
from monitor.windows.priority import cap_for
from monitor.windows.segments import ALL
from monitor.windows.summary import EVERY_RECORD, Summary, SummaryKey
from monitor.windows.summary_builder import EncodedRecords, SummaryBuilder, encode_records
from monitor.windows.tally import Weighting, distinct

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
        self._numbers: dict[_RecordKind, dict[tuple[str, int, str, int], int]] = {}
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
        self, batch: Batch, segment_names: Mapping[str, Sequence[str]], group_names: Sequence[str]
    ) -> None:
        """Count each event in "all" and in the named segment of each field that it has."""
        if not len(batch):
            return
        weighting = Weighting.NONE if batch.weights is None else self._weighting
        self._add(_RecordKind(weighting), batch, batch.weights, segment_names, group_names)
        if batch.labels is None:
            return
        chances = batch.label_probabilities
        stated = np.zeros(len(batch), dtype=bool) if chances is None else ~np.isnan(chances)
        plain = batch.where((batch.labels >= 0) & ~stated)
        if len(plain):
            kind = _RecordKind(weighting, labelled=True)
            self._add(kind, plain, plain.weights, segment_names, group_names)
        drawn = batch.where((batch.labels >= 0) & stated)
        if len(drawn) and drawn.label_probabilities is not None:
            weights = (1.0 if drawn.weights is None else drawn.weights) / drawn.label_probabilities
            kind = _RecordKind(Weighting.SAMPLING, labelled=True, stated=True)
            self._add(kind, drawn, weights, segment_names, group_names)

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
        self,
        kind: _RecordKind,
        batch: Batch,
        weights: Array | None,
        segment_names: Mapping[str, Sequence[str]],
        group_names: Sequence[str],
    ) -> None:
        records = encode_records(batch.times, batch.scores, kind.weighting, weights)
        places, codes = self._places(batch, group_names, kind.labelled)
        self._fill(kind, [(ALL, *place) for place in places], codes, records)
        for field, column in batch.segments.items():
            names = segment_names[field]
            own, own_records = column.codes.astype(np.int64) * len(places) + codes, records
            if column.codes.min() < 0:
                present = np.flatnonzero(column.codes >= 0)
                if not len(present):
                    continue
                own, own_records = own[present], records[present]
            found, own = distinct(own)
            pairs = zip(*(each.tolist() for each in np.divmod(found, len(places))), strict=True)
            self._fill(kind, [(names[a], *places[b]) for a, b in pairs], own, own_records)

    def _places(
        self, batch: Batch, group_names: Sequence[str], labelled: bool
    ) -> tuple[list[tuple[int, str, int]], Array]:
        """The distinct (pane start, group, label) of the events, and each event's index in them."""
        numbers, codes = distinct(batch.times // (self._step * MICROSECONDS))
        starts = (numbers * self._step).tolist()
        if batch.groups is None and not labelled:
            return [(start, "", EVERY_RECORD) for start in starts], codes
        groups = ["", *group_names]
        shape = len(starts), len(groups), self._classes + 1
        labels = batch.labels + 1 if labelled and batch.labels is not None else 0
        found, codes = distinct((codes * shape[1] + _from_one(batch.groups)) * shape[2] + labels)
        triples = zip(*(each.tolist() for each in np.unravel_index(found, shape)), strict=True)
        return [(starts[a], groups[b], label - 1) for a, b, label in triples], codes

    def _fill(
        self,
        kind: _RecordKind,
        places: list[tuple[str, int, str, int]],
        codes: Array,
        records: EncodedRecords,
    ) -> None:
        if kind not in self._builders:
            self._builders[kind] = SummaryBuilder(cap_for(self._classes, kind.labelled))
        numbers = self._numbers.setdefault(kind, {})
        known = len(numbers)
        slots = [numbers.setdefault(place, len(numbers)) for place in places]
        if len(numbers) > known:
            self._panes.update([place[:2] for place in places])
        self._builders[kind].add(np.array(slots), codes, records)


def _from_one(column: Categorical | None) -> Array | int:
    """Codes from 1, with 0 for an event that has no value."""
    return 0 if column is None else column.codes.astype(np.int64) + 1
