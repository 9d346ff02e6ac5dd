"""The ingest loop of a label source. It counts each record once, as that of events does."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import sqlalchemy as sa

from monitor.clock import read_clock
from monitor.config.monitor import MonitorConfig
from monitor.engine.ingest_loop import IngestLoop
from monitor.engine.labelling import store_labels
from monitor.engine.pending import PendingCommit
from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Chunk, Reject
from monitor.events.reasons import Reason
from monitor.labels.given import GivenLabel, Outcome
from monitor.labels.records import LabelBatch, LabelDecoder
from monitor.sources.protocol import NothingToReadError, Read, Source
from monitor.sources.registry import create_source
from monitor.sources.settings import SourceConfig
from monitor.store import counts
from monitor.store.monitors import MonitorState
from monitor.store.positions import LABEL_PREFIX
from monitor.store.statements import pieces
from monitor.times import Clock

_FULL_LABELS = 20_000  # A commit of this many holds other writers up for a few seconds.
_REFUSED = {Outcome.CONTRADICTED: Reason.BAD_TIME, Outcome.CLOSED: Reason.TOO_LATE}


def create_label_source(monitor: MonitorConfig, config: SourceConfig, clock: Clock) -> Source:
    return create_source(config, monitor.label_schema, f"{monitor.name}-labels", clock)


def probe_labels(
    monitor: MonitorConfig, config: SourceConfig, clock: Clock
) -> tuple[str, list[LabelBatch]]:
    """A description of the source, and its first records. It consumes and changes nothing."""
    probe, decoder = (
        create_label_source(monitor, config, clock).probe(),
        LabelDecoder(monitor.label_schema),
    )
    description = "; ".join(filter(None, [probe.description, probe.warning]))
    return description, [decoder.decode(chunk, clock()) for chunk in probe.chunks]


class PendingLabels(PendingCommit):
    def __init__(self, monitor: RegisteredMonitor, source: str, clock: Clock) -> None:
        super().__init__(monitor, source)
        self._clock = clock
        self._labels: list[GivenLabel] = []
        self._places: list[str] = []
        self.outcomes: Counter[Outcome] = Counter()

    @property
    def is_full(self) -> bool:
        return len(self._labels) >= _FULL_LABELS

    def add_read(self, read: Read) -> None:
        moves = [replace(move, key=LABEL_PREFIX + move.key) for move in read.moves]
        super().add_read(replace(read, moves=moves))

    def add_batch(self, batch: LabelBatch) -> None:
        self._add_rejects(batch.rejects)
        self._totals[counts.LABEL, ""] += len(batch.labels)
        self._labels += batch.labels
        self._places += batch.places

    def _store(self, connection: sa.Connection, state: MonitorState, now: float) -> None:
        config, source = self._monitor.config, self._source
        earliest = int(read_clock(self._clock).earliest)
        outcomes: list[Outcome] = []
        for piece in pieces(self._labels, _FULL_LABELS):  # One read may hold many times as many.
            self.tick()
            outcomes += store_labels(connection, state, config, piece, source, int(now), earliest)
        refused = [
            Reject(_REFUSED[outcome].value, place, label.id, outcome.explanation)
            for label, place, outcome in zip(self._labels, self._places, outcomes, strict=True)
            if outcome in _REFUSED
        ]
        self._store_counts(
            connection, Counter((counts.REJECT, r.reason) for r in refused), refused, now
        )
        self.outcomes = Counter(outcomes)


class LabelIngest(IngestLoop[LabelBatch, PendingLabels]):
    """Labels have no bearing on the watermark, so a source that has none holds nothing up."""

    def run(self) -> None:
        try:
            super().run()
        except NothingToReadError:
            self.report.warn("no file matches, so no labels are read")

    def _prepare(self) -> tuple[str, Source]:
        config = self.monitor.config
        self._decoder = LabelDecoder(config.label_schema)
        source = create_label_source(config, self.config, self._clock)
        source.most_records = _FULL_LABELS // 4  # A read is committed whole.
        return config.labels.source_label(self.config), source

    def _decode(self, chunk: Chunk, now: float, state: MonitorState) -> LabelBatch:
        return self._decoder.decode(chunk, read_clock(self._clock).latest)

    def _add(self, batch: LabelBatch, state: MonitorState) -> None:
        self.report.decoded_labels(len(batch.labels), batch.rejects)
        self._pending.add_batch(batch)

    def _committed(self, pending: PendingLabels) -> None:
        self.report.stored_labels(pending.outcomes)

    def _new_pending(self) -> PendingLabels:
        return PendingLabels(self.monitor, self.label, self._clock)

    def _stored_positions(self) -> Mapping[str, str]:
        stored = super()._stored_positions().items()
        return {
            key.removeprefix(LABEL_PREFIX): at for key, at in stored if key.startswith(LABEL_PREFIX)
        }
