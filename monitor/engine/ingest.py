"""The ingest loop of a source of events, which fills panes and moves the watermark."""

import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from monitor.clock import TOLERANCE, read_clock
from monitor.config.monitor import MonitorConfig
from monitor.engine.form_gate import FormGate
from monitor.engine.ingest_loop import IngestLoop
from monitor.engine.pending_events import PendingEvents
from monitor.engine.pending_front import clock_limit
from monitor.engine.pending_panes import active_segments
from monitor.engine.repeats import RepeatGuard
from monitor.events.batch import MAX_REJECTS_PER_BATCH, Batch, Chunk, TextChunk, text_size
from monitor.events.decoder import Decoder
from monitor.events.form_watch import FEW_EVENTS
from monitor.events.formats.records import Records
from monitor.events.joining import join_small
from monitor.events.mixed_metrics import MetricSearch
from monitor.quantifiers.sample import Array
from monitor.sources.protocol import Read, RoundEnd, Source
from monitor.sources.registry import create_source
from monitor.store import monitors
from monitor.store.monitors import MonitorState
from monitor.times import MICROSECONDS
from monitor.windows.admission import Admission
from monitor.windows.bounded_panes import FULL_PANES

log = logging.getLogger(__name__)

# Silent segments give up their places only after days, so this need not be often.
_ADMISSION_RENEWAL_SECONDS = 600
_TELLING_EVENTS = 100  # Fewer say little of how many events share a pane.
# Panes of many classes hold samples and are slow to commit. The decoders need work meanwhile.
_READS_AHEAD_OF_SAMPLES = 6
_SCORES_PER_READ = 1 << 20  # A bare prediction is a few bytes, and becomes a score for each class.
_TINY_FILE_BYTES = 16 << 10


class Ingest(IngestLoop[Batch, PendingEvents]):
    _pending_class = PendingEvents
    _decoder_class = Decoder
    _reject_examples = MAX_REJECTS_PER_BATCH
    _admission: Admission | None = None
    _admission_expires = 0.0
    _mark_inputs: object = None
    """What the last stored mark depended on. While that stays, a round need not commit."""

    def run(self) -> None:
        if self._is_redelivered and not self._repeats.drops_repeats:
            log.warning(
                "%s: events are counted at least once. Set fields.id to remove redeliveries",
                self.report.where,
            )
        super().run()

    @property
    def _is_redelivered(self) -> bool:
        return not self.config.has_positions

    def _forget_uncommitted(self) -> None:
        self._admission = self._mark_inputs = None
        self._gate.reopen()
        self._repeats.open()
        super()._forget_uncommitted()

    def _trial_commit(self, state: MonitorState) -> PendingEvents:
        at = max(int(self._clock()), state.earliest_event or 0)
        pending, batch = self._new_pending(), _made_up_event(self.monitor.config, at)
        pending.add_batch(pending.sift(batch).batch, Admission(0, (), ()))
        return pending

    def _prepare(self) -> tuple[str, Source]:
        monitor = self.monitor.config
        self._decoder = self._decoder_class(
            monitor, show=monitor.labels.show or (), examples=self._reject_examples
        )
        self._metrics = MetricSearch(monitor)
        self._gate = FormGate(self.monitor, self.config.label)
        self._repeats = RepeatGuard(self.monitor, self.config)
        source = create_source(self.config, monitor, monitor.name, self._clock)
        # Until a batch shows otherwise, each event may have panes to itself.
        panes_each = (len(monitor.segments) + 1) * len(self.monitor.by_class)
        source.most_records = self._most_records(1, panes_each)
        return self.config.label, source

    @property
    def _reads_ahead(self) -> int:
        monitor = self.monitor.config
        if self.config.kind == "file" and len(monitor.classes) > 2 and not monitor.multi_label:
            return _READS_AHEAD_OF_SAMPLES
        return super()._reads_ahead

    def _begin_decoding(self, read: Read, state: MonitorState) -> None:
        if self.config.kind == "file":
            read = replace(read, chunks=join_small(read.chunks))
        super()._begin_decoding(read, state)

    def _decoding_of(self, chunk: Chunk, state: MonitorState) -> Callable[[], Batch]:
        """Tiny files are mostly work for the interpreter, which a second thread only disturbs."""
        parts = chunk.parts.chunks if isinstance(chunk, TextChunk) and chunk.parts else ()
        if text_size([chunk]) < _TINY_FILE_BYTES * len(parts):
            return partial(self._decode, chunk, self._clock(), state)
        return super()._decoding_of(chunk, state)

    def _decode(self, chunk: Chunk, now: float, state: MonitorState) -> Batch:
        # No event may be lost as `future` because our own clock is behind.
        latest = max(read_clock(self._clock).latest, state.front or 0)
        batch = self._decoder.decode(chunk, latest, state.earliest_event, not self._wants_examples)
        return self._looked_at(chunk, batch)

    @property
    def _wants_examples(self) -> bool:
        """Spelling out rejects is slow, and a commit stores only so many."""
        return self._pending.has_room_for_rejects

    def _looked_at(
        self, chunk: Chunk, batch: Batch, parsed: Callable[[Any], Records] | None = None
    ) -> Batch:
        """Watch for signs that the records mean something else than they are read as."""
        self._gate.watch.look_at(chunk, batch)
        if self._metrics.look_at(chunk, parsed):
            self.report.warn(str(self._metrics.warning))
        return batch

    def _commit(self) -> None:
        # A client that posts waits for its answer, and sends no more events meanwhile.
        is_last = self._once and self._last_end is not None
        if self._gate.allows_commit(can_wait=not is_last and self.config.kind != "http"):
            super()._commit()
        else:
            self.source.least_ahead = FEW_EVENTS

    def _add(self, batch: Batch, state: MonitorState) -> None:
        self._count(batch, state)

    def _count(self, batch: Batch, state: MonitorState) -> Array | None:
        """Add it to the pending commit. If it has repeats, returns a mask of the other events."""
        self.report.decoded(batch)
        sifted = self._pending.sift(batch)
        admission = self._current_admission(state)
        self._fill(sifted.batch, state, admission)
        if admission.overflowed:
            self.report.overflowed(self.monitor.config.max_segments)
        return sifted.kept

    def _fill(self, batch: Batch, state: MonitorState, admission: Admission) -> None:
        """The part of counting that needs no database."""
        self._count_untimely(batch, state)
        panes = self._pending.add_batch(batch, admission)
        if len(batch) >= _TELLING_EVENTS:
            self.source.most_records = self._most_records(len(batch), panes)

    def _most_records(self, events: int, panes: int) -> int:
        """A read is held and committed whole. So many events are known to make so many panes."""
        fitting_memory = _SCORES_PER_READ // len(self.monitor.config.classes)
        return min(events * FULL_PANES // panes, fitting_memory)

    def _count_untimely(self, batch: Batch, state: MonitorState) -> None:
        if not len(batch):
            return
        earliest, latest = batch.time_span
        if earliest < (final := (state.watermark or 0) // state.step * state.step * MICROSECONDS):
            self.report.late_events += int(np.count_nonzero(batch.times < final))
        if latest > (ahead := int(self._clock() + TOLERANCE) * MICROSECONDS):
            self.report.early_events += int(np.count_nonzero(batch.times > ahead))

    def _new_pending(self) -> PendingEvents:
        return self._pending_class(self.monitor, self.label, self._repeats.begin(), self._clock)

    def _commit_round(self, state: MonitorState, end: RoundEnd) -> None:
        """Commit also the event time that the round has reached."""
        mark, inputs = state.front, self._mark_inputs
        if state.newest_event is not None:
            # While the clock caps the front, each pane that it lets close needs a commit.
            window, limit = self.monitor.config.window, clock_limit(read_clock(self._clock))
            capped_at = (min(state.newest_event, limit) - window.lateness) // window.step
            inputs = (mark, capped_at, tuple(end.streams), tuple(end.finished))
            if inputs != self._mark_inputs:
                self._pending.finished = (end, mark)
        self._commit()
        self._mark_inputs = inputs

    def _state(self) -> MonitorState:
        """An event is too late once any class has pruned the panes that it needs."""
        with self.monitor.database.read() as connection:
            states = [monitors.state(connection, each.id) for each in self.monitor.by_class]
        limits = (each.earliest_event for each in states if each.earliest_event is not None)
        return replace(states[0], earliest_event=max(limits, default=None))

    def _current_admission(self, state: MonitorState) -> Admission:
        """Renewed now and then, to learn of places that silent segments have given up."""
        if self._admission is None or time.monotonic() > self._admission_expires:
            with self.monitor.database.read() as connection:
                known = active_segments(connection, self.monitor, state)
            referenced = {name for each in self.monitor.by_class for name in each.reference.groups}
            self._admission = Admission(self.monitor.config.max_segments, known, referenced)
            self._admission_expires = time.monotonic() + _ADMISSION_RENEWAL_SECONDS
        return self._admission


def _made_up_event(config: MonitorConfig, at: int) -> Batch:
    classes = len(config.classes)
    is_one_score = classes == 2 and not config.multi_label
    return Batch(
        times=np.array([at * MICROSECONDS]),
        scores=np.full(1 if is_one_score else (1, classes), 1 / classes),
        weights=np.ones(1) if config.fields.weight else None,
        ids=pl.Series([uuid.uuid4().hex]) if config.fields.id else None,
    )
