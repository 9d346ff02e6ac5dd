"""From batches of events to the panes of each segment."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from monitor.events.batch import Batch
from monitor.quantifiers.sample import Array
from monitor.windows.codec import as_stored
from monitor.windows.folding import USUAL_UNIT, fold
from monitor.windows.new_panes import NewPanes
from monitor.windows.pane import Pane
from monitor.windows.pane_columns import CELL_BITS, PaneColumns, addresses, summed
from monitor.windows.placement import Placed, Placement, Places
from monitor.windows.priority import cap_for
from monitor.windows.summary import Summary, SummaryKey
from monitor.windows.summary_builder import EncodedRecords, SummaryBuilder, encode_records
from monitor.windows.tally import Weighting, distinct

_SUMMARY_BYTES = 1_000  # What the Python objects of one summary take, once it is in a pane.
# Two numbers make one key as `a * _RADIX + b`. With a power of two, a dict's hashes would collide.
_RADIX = 16_180_339

_Key = TypeVar("_Key", bound=Hashable)


class _RecordKind(NamedTuple):
    """Records that one SummaryBuilder can take together."""

    weighting: Weighting
    labelled: bool = False
    stated: bool = False


class PaneAccumulator:
    """The panes of all the batches added so far. For one thread."""

    def __init__(
        self, step: int, weight_kind: str | None, classes: int, compact: bool = True
    ) -> None:
        """Unless `compact`, samples of many classes have more rows than could be stored."""
        self._step = step
        self._compact = compact
        self._classes = classes
        self._weighting = Weighting[(weight_kind or "sampling").upper()]
        self._builders: dict[_RecordKind, SummaryBuilder] = {}
        # Each of these numbers its keys from 0, in their order of arrival.
        self._segments: dict[str, int] = {}
        self._keys: dict[SummaryKey, int] = {}
        self._panes: dict[int, int] = {}  # By step and the segment's number.
        self._slots: dict[_RecordKind, dict[int, int]] = {}  # By the numbers of pane and key.

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        held = sum(builder.size for builder in self._builders.values())
        return held + _SUMMARY_BYTES * sum(map(len, self._slots.values()))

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
        groups = ["", *group_names]
        records, placed = _every_record(batch, weighting, placement)
        self._add(_RecordKind(weighting), records, placed, groups)
        if batch.labels is None:
            return
        chances = batch.label_probabilities
        stated = np.zeros(len(batch), dtype=bool) if chances is None else ~np.isnan(chances)
        plain = batch.where((batch.labels >= 0) & ~stated)
        if len(plain):
            kind = _RecordKind(weighting, labelled=True)
            records = encode_records(plain.times, plain.scores, weighting, plain.weights)
            self._add(kind, records, replace(placement, batch=plain).by_label(), groups)
        drawn = batch.where((batch.labels >= 0) & stated)
        if len(drawn) and drawn.label_probabilities is not None:
            weights = (1.0 if drawn.weights is None else drawn.weights) / drawn.label_probabilities
            kind = _RecordKind(Weighting.SAMPLING, labelled=True, stated=True)
            records = encode_records(drawn.times, drawn.scores, kind.weighting, weights)
            self._add(kind, records, replace(placement, batch=drawn).by_label(), groups)

    def panes(self) -> dict[tuple[str, int], Pane]:
        """The panes by (segment, start). The accumulator keeps them; start a new one to drain."""
        found: list[dict[SummaryKey, Summary]] = [{} for _ in self._panes]
        keys, names = list(self._keys), list(self._segments)
        for kind, slots in self._slots.items():
            owners, own_keys = (each.tolist() for each in _pairs(slots))
            summaries = self._builders[kind].summaries()
            for owner, key, summary in zip(owners, own_keys, summaries, strict=True):
                found[owner][keys[key]] = summary
        segments, starts = (each.tolist() for each in self._segments_and_starts())
        return {
            (names[segment], start): Pane(
                self._classes, own if len(own) == 1 else dict(sorted(own.items()))
            )
            for segment, start, own in zip(segments, starts, found, strict=True)
        }

    def stored_panes(self) -> dict[tuple[str, int], Pane]:
        """The same, as they would come back from the database."""
        return {key: as_stored(pane) for key, pane in self.panes().items()}

    def new_panes(self) -> NewPanes:
        """The same, of which there must be some, in the form that is fastest to store."""
        if self._classes > 2:
            return NewPanes.of(self.panes())
        segments, starts = self._segments_and_starts()
        order = np.lexsort((starts, segments))
        ranks, pieces = order.argsort(), []
        for kind, slots in self._slots.items():
            owners, keys = _pairs(slots)
            tally = self._builders[kind].tally()
            slot, cells = np.divmod(tally.keys, 1 << CELL_BITS)
            pieces.append(
                (kind.weighting, addresses(ranks[owners], keys)[slot] | cells, tally.sums)
            )
        columns = PaneColumns(len(order), list(self._keys), summed(pieces))
        names, (used, segments) = list(self._segments), distinct(segments[order])
        return NewPanes([names[each] for each in used.tolist()], segments, starts[order], columns)

    def _segments_and_starts(self) -> tuple[Array, Array]:
        steps, segments = _pairs(self._panes)
        return segments, steps * self._step

    def _add(
        self, kind: _RecordKind, records: EncodedRecords, placed: Placed, groups: Sequence[str]
    ) -> None:
        if kind not in self._builders:
            # Labels have one cap in any pane, and it is no sign of a busy one.
            compact = self._compact and not kind.labelled
            cap = cap_for(self._classes, kind.labelled, compact)
            self._builders[kind] = SummaryBuilder(cap, compact)
        builder, known = self._builders[kind], self._slots.setdefault(kind, {})
        in_all, fields = placed
        steps, keys = in_all.steps * _RADIX, self._key_numbers(kind, in_all, groups)
        for names, segments, places, codes, rows in fields:
            panes = steps[places] + _numbered(self._segments, names)[segments]
            summaries = _numbered(self._panes, panes.tolist()) * _RADIX + keys[places]
            slots = _numbered(known, summaries.tolist())
            builder.add(slots, codes, records if rows is None else records[rows])

    def _key_numbers(self, kind: _RecordKind, places: Places, groups: Sequence[str]) -> Array:
        found, codes = distinct(places.labels * len(groups) + places.groups)
        pairs = (divmod(each, len(groups)) for each in found.tolist())
        keys = (SummaryKey(groups[b], kind.weighting, label, kind.stated) for label, b in pairs)
        return _numbered(self._keys, keys)[codes]


def _every_record(
    batch: Batch, weighting: Weighting, placement: Placement
) -> tuple[EncodedRecords, Placed]:
    """The work on each event is done once for all the monitors that have these arrays."""
    given = batch.times, batch.scores, weighting, batch.weights
    if batch.memo is None:
        return encode_records(*given), placement.of_every_record
    records = batch.memo.get_by_identity(given, lambda: encode_records(*given))
    columns = (*batch.segments.values(), batch.groups)
    unit = math.gcd(placement.step, USUAL_UNIT)
    folded = batch.memo.get_by_identity(
        (records, *columns), lambda: fold(batch, records, unit), (unit, *batch.segments)
    )
    if folded is None:
        return records, placement.of_every_record
    stand_ins, sums = folded
    return sums, replace(placement, batch=stand_ins).of_every_record


def _numbered(numbers: dict[_Key, int], keys: Iterable[_Key]) -> Array:
    """The number of each key. A new one gets the next."""
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def _pairs(numbers: Mapping[int, int]) -> tuple[Array, Array]:
    """The two parts of each key, in the order of their numbers."""
    return np.divmod(np.fromiter(numbers, np.int64, len(numbers)), _RADIX)
