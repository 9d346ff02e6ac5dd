"""The labels behind each window: those that came on events, and those imported from audits."""

import logging
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from monitor.engine.label_index import ImportedLabels, LabelledPanes
from monitor.engine.registration import RegisteredMonitor
from monitor.labels.randomness import why_not_random
from monitor.logs import Throttle
from monitor.quantifiers.sample import LABELLED_SPANS, Labelled, Sample
from monitor.store import panes
from monitor.windows.pane import Pane, join_labelled, join_samples
from monitor.windows.sliding import WindowMerger

log = logging.getLogger(__name__)

Block = dict[str, Labelled]
"""The labels of one segment over one window's length, by value of `reference_by`."""
Window = tuple[str, int]
"""A segment and an end."""

_BLOCK_BYTES = 32 << 20
_MERGER_BYTES = 64 << 20
_MERGERS = LABELLED_SPANS + 8
_OBJECT_BYTES = 1_000
_FEWEST_TO_DOUBT = 3


class Anchoring:
    """For one thread. Call `begin` in each new transaction, before anything else."""

    def __init__(self, monitor: RegisteredMonitor) -> None:
        self._monitor = monitor
        self._imported = ImportedLabels(monitor)
        self._on_events = LabelledPanes(monitor.id)
        self._blocks: OrderedDict[tuple[str, int, int], Block] = OrderedDict()
        self._block_bytes = 0
        self._mergers: dict[int, WindowMerger] = {}
        self._throttle = Throttle()
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection, changed: Sequence[tuple[str, int]]) -> None:
        """Read through this transaction, and drop what these (segment, start) panes went into."""
        self._connection = connection
        self._imported.begin(connection)
        for merger in self._mergers.values():
            merger.forget(changed)
        earliest: dict[str, int] = {}
        for segment, start in changed:
            earliest[segment] = min(start, earliest.get(segment, start))
        self._on_events.forget(earliest)
        for key in [key for key in self._blocks if key[1] > earliest.get(key[0], key[1])]:
            self._block_bytes -= _size(self._blocks.pop(key))

    def imported_counts(self, windows: Sequence[Window], size: int) -> list[int]:
        """How many imported labels each window has."""
        self._imported.reach_back_to(min(end for _, end in windows) - size)
        return [
            int(times.searchsorted(end) - times.searchsorted(end - size)) if len(times) else 0
            for segment, end in windows
            for times in [self._imported.times(segment)]
        ]

    def blocks(self, windows: Sequence[Window], size: int, memory: int) -> list[list[Block]]:
        """For each window, its own labels and then those of each earlier span of its size.

        A list ends with the last of the newest LABELLED_SPANS spans that have any.
        """
        ends = [end for _, end in windows]
        since = min(ends) - memory * size
        self._imported.reach_back_to(since)
        if self._monitor.config.fields.label:
            self._on_events.cover(self._connection, {s for s, _ in windows}, since, max(ends))
        ages = [self._labelled_ages(segment, end, size, memory) for segment, end in windows]
        spans: dict[int, set[Window]] = defaultdict(set)
        for (segment, end), own in zip(windows, ages, strict=True):
            for age in own:
                spans[age].add((segment, end - age * size))
        found: dict[Window, Block] = {}
        for age in sorted(spans):
            found.update(self._blocks_of(spans[age] - found.keys(), size, age))
        return [
            [found.get((segment, end - age * size), {}) for age in range(max(own, default=0) + 1)]
            for (segment, end), own in zip(windows, ages, strict=True)
        ]

    def doubt(self, segment: str, pane: Pane) -> str | None:
        """A warning, which is also logged, if the labels on a window's events look hand-picked."""
        if pane.labels < _FEWEST_TO_DOUBT:
            return None
        config = self._monitor.config
        reason = why_not_random(
            join_samples(list(pane.samples().values())),
            join_labelled(list(pane.labelled().values())),
            config.classes,
        )
        if reason is None:
            return None
        warning = (
            f"the labels do not look like a random sample: {reason}. Label events at random, "
            "or give each one's chance of a label in fields.label_probability"
        )
        if self._throttle.allows("labels"):
            log.warning("%s, segment %s: %s", config.name, segment, warning)
        return warning

    def _labelled_ages(self, segment: str, end: int, size: int, memory: int) -> list[int]:
        edges = end - size * np.arange(memory + 1)
        before = self._imported.times(segment).searchsorted(edges)
        before += self._on_events.times(segment).searchsorted(edges)
        return np.flatnonzero(before[:-1] > before[1:])[:LABELLED_SPANS].tolist()

    def _blocks_of(
        self, spans: Iterable[Window], size: int, age: int
    ) -> Iterator[tuple[Window, Block]]:
        missing: dict[str, list[int]] = defaultdict(list)
        for segment, end in sorted(spans):
            if (segment, end, size) in self._blocks:
                self._blocks.move_to_end((segment, end, size))
                yield (segment, end), self._blocks[segment, end, size]
            else:
                missing[segment].append(end)
        if not missing:
            return
        config, newest = self._monitor.config, max(ends[-1] for ends in missing.values())
        merged = self._merger(age).windows(missing, size, config.window.step, newest)
        digests = {(segment, end): self._digest(pane) for segment, end, pane in merged}
        for segment, ends in missing.items():
            for end in ends:
                on_events, means = digests.get((segment, end), ({}, {}))
                block = _pooled(on_events, self._imported.between(segment, end - size, end))
                block = {p: replace(rows, population=means.get(p)) for p, rows in block.items()}
                self._remember((segment, end, size), block)
                yield (segment, end), block

    def _digest(self, pane: Pane) -> tuple[Block, dict[str, Sample]]:
        return pane.labelled() if self._monitor.config.fields.label else {}, pane.means()

    def _merger(self, age: int) -> WindowMerger:
        """Each age slides a window of its own, so a miss costs the same for any window size."""
        merger = self._mergers.pop(age, None) or WindowMerger(self._load, _MERGER_BYTES // _MERGERS)
        self._mergers[age] = merger
        if len(self._mergers) > _MERGERS:
            del self._mergers[next(iter(self._mergers))]
        return merger

    def _remember(self, key: tuple[str, int, int], block: Block) -> None:
        self._blocks[key] = block
        self._block_bytes += _size(block)
        while self._block_bytes > _BLOCK_BYTES:
            self._block_bytes -= _size(self._blocks.popitem(last=False)[1])

    def _load(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[tuple[str, int, Pane]]:
        stored = panes.load(self._connection, self._monitor.id, ranges)
        return ((segment, start, pane.for_labels()) for segment, start, pane in stored)


def _pooled(first: Block, second: Block) -> Block:
    """Each stands for all the events, so together each takes a share by its number of labels."""
    block = first | second
    for part in first.keys() & second.keys():
        both = first[part], second[part]
        count = sum(each.counts.sum() for each in both)
        weight = max(each.weights.sum() for each in both)
        shares = [weight * each.counts.sum() / count / each.weights.sum() for each in both]
        block[part] = join_labelled(
            [replace(each, weights=each.weights * s) for each, s in zip(both, shares, strict=True)]
        )
    return block


def _size(block: Block) -> int:
    arrays = sum(each.scores.nbytes + 3 * each.weights.nbytes for each in block.values())
    return arrays + _OBJECT_BYTES * (1 + len(block))
