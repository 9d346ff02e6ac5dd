"""What a source does about events that come twice: it drops them by id, or else warns of them."""

import logging

import sqlalchemy as sa

from monitor.config.monitor import MonitorConfig
from monitor.engine.deduplication import IdMemory, PendingIds, Sifted
from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Batch
from monitor.events.schema import PLACE
from monitor.events.witnesses import Witnesses
from monitor.logs import Throttle
from monitor.sources.settings import SourceConfig
from monitor.store import witnesses
from monitor.times import MICROSECONDS, format_time

log = logging.getLogger(__name__)


def deduplicates(monitor: MonitorConfig, source: SourceConfig) -> bool:
    return source.id_horizon > 0 and monitor.fields.id is not None


def double_count_warning(monitor: MonitorConfig, source: SourceConfig, time: int) -> str:
    """For a repeat of the event at that time, in microseconds."""
    if deduplicates(monitor, source):
        advice = "Give every event an id, or raise deduplicate_for"
    elif monitor.fields.id in (None, PLACE):
        advice = "Set fields.id, and deduplicate_for on the source"
    else:
        advice = 'Set deduplicate_for on the source, as in deduplicate_for = "30d"'
    return (
        f"some events, such as that of {format_time(time // MICROSECONDS)}, come again and count "
        f"twice, as from a rewritten, compacted or overlapping export. {advice}"
    )


class RepeatGuard:
    """One ingest loop's. `begin` gives the part of it that goes into a commit."""

    def __init__(self, monitor: RegisteredMonitor, source: SourceConfig) -> None:
        self._monitor, self._source = monitor.by_class[0], source
        self._config = monitor.config
        self._memory = None
        if deduplicates(monitor.config, source):
            self._memory = IdMemory(self._monitor, source.id_horizon)
        self._witnesses: Witnesses | None = None  # Only files are exported again.
        self._throttle = Throttle()
        self.has_retimed = False  # Whether an event was dropped for one with another time.

    @property
    def drops_repeats(self) -> bool:
        return self._memory is not None

    def open(self) -> None:
        """Call it before the positions are read, so that no witness lies past them."""
        if self._source.file_pattern:
            with self._monitor.database.read() as connection:
                self._witnesses = witnesses.load(connection, self._monitor.id, self._source.label)

    def begin(self) -> "PendingRepeats":
        return PendingRepeats(self, PendingIds(self._memory) if self._memory else None)

    def watch(self, sifted: Sifted) -> None:
        if sifted.retimed:
            self.has_retimed = True
            self._warn(
                "retimed",
                f"{sifted.retimed:,} events were dropped for the ids of earlier ones that had "
                f"other times. If {self._config.fields.id!r} does not tell events apart, name "
                "a field that does in fields.id",
            )
        if self._witnesses is not None:
            if (time := self._witnesses.first_repeat(sifted.batch)) is not None:
                warning = double_count_warning(self._config, self._source, time)
                self._warn("doubled", f"{warning}. `prevmon replay` can then mend the history")
            self._witnesses.add(sifted.batch)

    def save(self, connection: sa.Connection) -> None:
        if self._witnesses is not None:
            witnesses.save(connection, self._monitor.id, self._source.label, self._witnesses)

    def _warn(self, topic: str, message: str) -> None:
        if self._throttle.allows(topic):
            log.warning("%s, source %s: %s", self._config.name, self._source.label, message)


class PendingRepeats:
    def __init__(self, guard: RepeatGuard, ids: PendingIds | None) -> None:
        self._guard, self._ids = guard, ids
        self._has_events = False

    @property
    def size(self) -> int:
        return self._ids.size if self._ids else 0

    def sift(self, batch: Batch, now: int) -> Sifted:
        sifted = self._ids.sift(batch, now) if self._ids else Sifted(batch)
        self._guard.watch(sifted)
        self._has_events |= bool(len(sifted.batch))
        return sifted

    def store(self, connection: sa.Connection, revision: int, earliest: int, now: int) -> None:
        if self._ids:
            self._ids.store(connection, revision, earliest, now)
        if self._has_events:
            self._guard.save(connection)
