"""Reads a monitor's sources into two shadows, and compares them with what is stored.

One shadow reads all that the sources hold. The other goes on from the stored positions, which tells
the events that were never counted from those that were.
"""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import sqlalchemy as sa

from monitor.engine.ingest import Ingest
from monitor.engine.once import read_to_the_end
from monitor.engine.pipeline import DECODERS
from monitor.engine.registration import RegisteredMonitor
from monitor.engine.replay.comparison import Census, Comparison, compare
from monitor.engine.replay.counting import (
    StoredMonitor,
    increase,
    missing_records,
    records_by_pane,
    refused_records,
    scores_by_pane,
)
from monitor.engine.stored_settings import record_settings
from monitor.errors import UserError
from monitor.progress import Progress
from monitor.sources.protocol import NothingToReadError
from monitor.sources.rereading import positions_to_reread
from monitor.store import changes, counts, monitors, positions, replay
from monitor.store.counts import SourceCounts
from monitor.store.statements import pieces
from monitor.times import Clock

log = logging.getLogger(__name__)

_ATTEMPTS = 10  # Each takes moments, and fails only if an event older than the cut comes meanwhile.


class _Ingest(Ingest):
    found_nothing = False

    def run(self) -> None:
        try:
            super().run()
        except NothingToReadError as error:
            self.found_nothing = True
            log.warning("%s", error)

    @property
    def reuses_ids(self) -> bool:
        return self._repeats.has_retimed


@dataclass(frozen=True, slots=True)
class Shadows:
    """The two shadows of a monitor, or of one class of a multi-label monitor."""

    monitor: RegisteredMonitor
    """With the present configuration, and the stored id."""
    stored: StoredMonitor
    clock: Clock
    replayed_id: int
    unread_id: int


def _create(
    writer: sa.Connection, monitor: RegisteredMonitor, stored: StoredMonitor, clock: Clock
) -> Shadows:
    config = monitor.config

    def shadow(role: str, start: Mapping[str, str]) -> int:
        values = {"step": config.window.step, "schema_digest": config.reading_digest()}
        created = replay.create_shadow(writer, stored.state, role, **values)
        monitors.set_classes(writer, created, config.classes)
        positions.advance(writer, created, {key: (None, text) for key, text in start.items()})
        return created

    replayed_id = shadow("new", positions_to_reread(stored.positions))
    record_settings(writer, monitors.state(writer, replayed_id), config)
    unread_id = shadow("unread", stored.positions)
    monitors.update(writer, unread_id, earliest_event=stored.state.earliest_event)
    return Shadows(monitor, stored, clock, replayed_id, unread_id)


class Rereading:
    """Fills the shadows. Those of the first class have the stream's positions and counts."""

    def __init__(
        self,
        writer: sa.Connection,
        monitor: RegisteredMonitor,
        stored: Sequence[StoredMonitor],
        clock: Clock,
    ) -> None:
        """`stored` has one for each of `monitor.by_class`."""
        self.monitor, self.stored, self.clock = monitor, stored[0], clock
        self._sources = [source for source in monitor.config.sources if source.has_positions]
        self._reuses_ids = False
        self.missing: Mapping[str, int] = {}
        """By source, how many of the records that it delivered it no longer holds."""
        with writer.begin():
            pairs = zip(monitor.by_class, stored, strict=True)
            self.by_class = [_create(writer, each, own, clock) for each, own in pairs]
            self.replayed_id, self.unread_id = (
                self.by_class[0].replayed_id,
                self.by_class[0].unread_id,
            )
            replay.copy_ids(writer, self.stored.state.id, self.unread_id)

    def compare(self, cut: int | None, progress: Progress) -> Comparison:
        """Read both shadows to the end. `cut` is the user's, if any. `progress` may raise."""
        database = self.monitor.database
        self._read(self.replayed_id, progress)
        for _ in range(_ATTEMPTS):
            with database.read() as reader:
                revision = monitors.state(reader, self.replayed_id).revision
                totals = counts.totals(reader, self.replayed_id)
            # The sources may be growing. What the first shadow holds before and after the second
            # is read differs by all that is uncertain, and none of that may lie before the cut.
            self._read(self.unread_id, progress)
            self._read(self.replayed_id, progress)
            with database.read() as reader:
                comparison = self._compare(reader, totals, cut, progress)
                arrived = changes.oldest(reader, self.replayed_id, revision)
            if comparison.cut is None or arrived is None or arrived >= comparison.cut:
                return comparison
        raise UserError(
            "events keep arriving that belong to the history which would be kept. Try again when "
            "the producer has caught up, or pass an earlier --since"
        )

    def hold_watermark(self, writer: sa.Connection) -> None:
        """A source that was not read may still have events for the windows that it held open."""
        if len(self._sources) < len(self.monitor.config.sources):
            held = self.stored.state.watermark
            reached = monitors.state(writer, self.replayed_id).watermark
            watermark = None if held is None or reached is None else min(held, reached)
            for each in self.by_class:
                monitors.update(writer, each.replayed_id, watermark=watermark)

    def _read(self, shadow: int, progress: Progress) -> None:
        """As a single run does, which joins no consumer group and tells no broker anything."""
        config, sources = self.monitor.config, self._sources
        halt = threading.Event()  # A failure sets it, and must not stop the other monitors.
        labels = config.labels.model_copy(update={"join_for": None, "show": None})
        if shadow == self.replayed_id:
            sources = [source.model_copy(update={"start": "earliest"}) for source in sources]
            labels = config.labels
            has_labels = any(each.stored.has_labels for each in self.by_class)
            if has_labels and config.fields.id:  # Their events must be found again.
                labels = labels.model_copy(update={"join_for": labels.unmatched_for})
        config = config.model_copy(update={"sources": tuple(sources), "labels": labels})
        ids = (s.replayed_id if shadow == self.replayed_id else s.unread_id for s in self.by_class)
        parts = zip(self.monitor.by_class, ids, config.by_class(), strict=True)
        monitor = RegisteredMonitor.of(config, [replace(m, id=i, config=c) for m, i, c in parts])
        with ThreadPoolExecutor(DECODERS, thread_name_prefix="decode") as decoders:
            ingests = [_Ingest(monitor, s, decoders, halt, self.clock, True) for s in sources]
            read_to_the_end(ingests, halt, progress)
        if shadow == self.replayed_id:
            self._reuses_ids |= any(ingest.reuses_ids for ingest in ingests)
        pairs = zip(self._sources, ingests, strict=True)
        self._sources = [source for source, ingest in pairs if not ingest.found_nothing]
        if not self._sources:
            raise UserError("its sources hold nothing to read again")

    def _compare(
        self,
        reader: sa.Connection,
        earlier: Mapping[str, SourceCounts],
        cut: int | None,
        progress: Progress,
    ) -> Comparison:
        stored, step = self.stored, self.stored.step
        later, unread = (counts.totals(reader, i) for i in (self.replayed_id, self.unread_id))
        self.missing = missing_records(stored.totals, later, unread)
        most = missing_records(stored.totals, earlier, unread)
        census = Census(
            step,
            stored.records,
            records_by_pane(reader, self.replayed_id, step, progress),
            records_by_pane(reader, self.unread_id, step, progress),
            sum(own.events for own in stored.totals.values()),
            (sum(self.missing.values()), sum(most.values())),
            sum(map(refused_records, stored.totals.values())),
            increase(refused_records, {}, later, unread),
            increase(lambda own: own.duplicates, stored.totals, later, unread),
            self._reuses_ids,
            increase(lambda own: own.skipped, stored.totals, later, unread),
        )

        def scores(starts: Sequence[int]) -> Iterator[tuple[int, Counter[int], Counter[int]]]:
            for piece in pieces(starts):
                progress("Comparing", None, "")
                old, new = (
                    scores_by_pane(reader, monitor_id, step, piece)
                    for monitor_id in (self.monitor.id, self.replayed_id)
                )
                # Beside a daemon, as in a dry run, a stored pane may have grown since.
                same = (t for t in piece if old[t].total() == stored.records.get(t, 0))
                yield from ((start, old[start], new[start]) for start in same)

        earliest = stored.aligned(stored.state.earliest_event)
        cut = stored.aligned(cut)
        wants_all = cut is not None and cut <= min(census.replayed, default=cut)
        if wants_all and earliest is not None and census.holds_all_before(earliest):
            census, earliest = census.without_pruned(), None
        if cut is None and earliest is None and any(s.start == "latest" for s in self._sources):
            earliest = min(stored.records, default=None)
        return compare(census, scores, earliest, cut)
