"""The labels behind each window: those that came on events, and those imported from audits."""

import logging
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import sqlalchemy as sa

from monitor.daemon.live import LiveMonitor
from monitor.daemon.logs import Throttle
from monitor.quantifiers.sample import Array, Labelled
from monitor.store import audit, panes
from monitor.windows.label_check import why_not_random
from monitor.windows.pane import Pane, join_labelled, join_samples
from monitor.windows.sliding import WindowMerger

log = logging.getLogger(__name__)

Block = dict[str, Labelled]
"""The labels of one segment over one window's length, by value of `reference_by`."""
Window = tuple[str, int]
"""A segment and an end."""

_BLOCK_BYTES = 32 << 20
_MERGER_BYTES = 32 << 20
_EMPTY_BLOCK_BYTES = 300
_FEWEST_TO_DOUBT = 3


class Anchoring:
    """For one thread. Call `begin` in each new transaction, before anything else."""

    def __init__(self, monitor: LiveMonitor) -> None:
        self._monitor = monitor
        self._imported = _ImportedLabels(monitor)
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
        for key in [key for key in self._blocks if key[1] > earliest.get(key[0], key[1])]:
            self._block_bytes -= _size(self._blocks.pop(key))

    def imported_counts(self, windows: Sequence[Window], size: int) -> list[int]:
        """How many imported labels each window has."""
        self._imported.reach_back_to(min(end for _, end in windows) - size)
        return [len(self._imported.rows(segment, end - size, end)) for segment, end in windows]

    def blocks(self, windows: Sequence[Window], size: int, memory: int) -> list[list[Block]]:
        """For each window, its own labels and then those of each earlier span of its size."""
        self._imported.reach_back_to(min(end for _, end in windows) - memory * size)
        found: dict[Window, Block] = {}
        for age in range(memory):
            spans = {(segment, end - age * size) for segment, end in windows} - found.keys()
            found.update(self._blocks_of(spans, size, age, memory))
        return [
            [found[segment, end - age * size] for age in range(memory)] for segment, end in windows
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

    def _blocks_of(
        self, spans: Iterable[Window], size: int, age: int, memory: int
    ) -> Iterator[tuple[Window, Block]]:
        missing: dict[str, list[int]] = defaultdict(list)
        for segment, end in sorted(spans):
            if (segment, end, size) in self._blocks:
                self._blocks.move_to_end((segment, end, size))
                yield (segment, end), self._blocks[segment, end, size]
            else:
                missing[segment].append(end)
        on_events: dict[Window, Block] = {}
        if missing and self._monitor.config.fields.label:
            # Each age slides a window of its own, so a miss costs the same for any window size.
            if age not in self._mergers:
                self._mergers[age] = WindowMerger(self._load, _MERGER_BYTES // memory)
            newest = max(ends[-1] for ends in missing.values())
            step = self._monitor.config.window.step
            for segment, end, pane in self._mergers[age].windows(missing, size, step, newest):
                on_events[segment, end] = pane.labelled()
        for segment, ends in missing.items():
            for end in ends:
                imported = self._imported.block(segment, end - size, end)
                block = _pooled(on_events.get((segment, end), {}), imported)
                self._remember((segment, end, size), block)
                yield (segment, end), block

    def _remember(self, key: tuple[str, int, int], block: Block) -> None:
        self._blocks[key] = block
        self._block_bytes += _size(block)
        while self._block_bytes > _BLOCK_BYTES:
            self._block_bytes -= _size(self._blocks.popitem(last=False)[1])

    def _load(self, ranges: Sequence[tuple[str, int, int]]) -> Iterator[tuple[str, int, Pane]]:
        stored = panes.load(self._connection, self._monitor.id, ranges, labelled_only=True)
        return ((segment, start, pane.for_labels()) for segment, start, pane in stored)


class _ImportedLabels:
    """The imported labels from some time on, held until an import changes them."""

    def __init__(self, monitor: LiveMonitor) -> None:
        self._monitor = monitor
        self._revision = 0
        self._since: int | None = None
        self._by_segment: dict[str, tuple[Array, Array]] = {}
        self._connection: sa.Connection

    def begin(self, connection: sa.Connection) -> None:
        self._connection = connection
        revision = audit.labels_revision(connection, self._monitor.id)
        if revision != self._revision:
            self._revision, self._since = revision, None

    def reach_back_to(self, since: int) -> None:
        if not self._revision or (self._since is not None and self._since <= since):
            return
        classes = len(self._monitor.config.classes)
        events = audit.exported(self._connection, self._monitor.id, classes, since)
        events = events.sort("time", "id").with_row_index("row")
        self._since = since
        self._parts = events["part"].to_numpy()
        self._scores, self._labels = events["scores"].to_numpy(), events["label"].to_numpy()
        self._weights = (events["weight"] / events["probability"]).to_numpy()
        members = events.select("row", "time", pl.col("segments")).explode("segments")
        self._by_segment = {
            segment: (rows["time"].to_numpy(), rows["row"].to_numpy())
            for (segment,), rows in members.partition_by("segments", as_dict=True).items()
        }

    def rows(self, segment: str, start: int, end: int) -> Sequence[int] | Array:
        if segment not in self._by_segment:
            return ()
        times, rows = self._by_segment[segment]
        return rows[times.searchsorted(start) : times.searchsorted(end)]

    def block(self, segment: str, start: int, end: int) -> Block:
        rows = np.asarray(self.rows(segment, start, end))
        if not len(rows):
            return {}
        parts = self._parts[rows]
        return {
            part: Labelled(
                self._scores[own], self._labels[own], np.ones(len(own)), self._weights[own]
            )
            for part in sorted(set(parts))
            for own in [rows[parts == part]]
        }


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
    return arrays + _EMPTY_BLOCK_BYTES * (1 + 2 * len(block))
