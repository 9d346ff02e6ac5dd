"""The contract between the ingest loop and every kind of source."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from monitor.errors import UserError
from monitor.events.batch import Chunk
from monitor.events.schema import EventSchema
from monitor.sources.settings import SourceConfig
from monitor.times import Clock

Settings = TypeVar("Settings", bound=SourceConfig)

StoredPositions = Callable[[], Mapping[str, str]]
"""Reads the monitor's committed positions, by key, from the database at the time of the call."""


class NothingToReadError(UserError):
    """What a source names does not exist. For a single run of events, that is a mistake."""


@dataclass(frozen=True, slots=True)
class Move:
    """A position's change. The commit fails, whole, unless the stored value is still `old`."""

    key: str
    """Names the file or partition, not the configured source. At most 248 characters."""
    old: str | None
    """None if the key is new. Within a source, the `new` of the key's previous move."""
    new: str | None
    """None forgets the key."""


@dataclass(frozen=True, slots=True)
class Gap:
    """Entries that were dropped before they were read."""

    detail: str
    entries: int | None = None


@dataclass(frozen=True, slots=True)
class Read:
    """Records and the moves that pass over them. They are committed together or not at all."""

    chunks: Sequence[Chunk] = ()
    moves: Sequence[Move] = ()
    gaps: Sequence[Gap] = ()
    receipt: object = None
    """Handed back to `acknowledge` once this read is committed."""


@dataclass(frozen=True, slots=True)
class RoundEnd:
    """Everything that was there when the round began has been returned."""

    streams: Sequence[str] = ("",)
    """All that can hold the watermark back: every partition, or one name for the whole source."""
    finished: Sequence[str] = ("",)
    """Those that this process has read to their noted end."""


@dataclass(frozen=True, slots=True)
class Probe:
    """A look at a source that consumes and changes nothing."""

    description: str
    chunks: Sequence[Chunk] = ()
    warning: str | None = None
    """Why there is no sample, if that is not because the source is empty."""


class Source(ABC, Generic[Settings]):
    """Hands over records, and the changes of position that pass over them.

    One thread calls everything here: `open`, and then rounds, each of `begin_round` and of
    `read` until that gives a `RoundEnd`. The ingest loop stores a read's events and its moves in
    one transaction, which is what counts each event once. Reads run ahead of those commits.

    A commit that fails is repeated. After any other failure the loop drops what is not committed,
    calls `close`, waits, and calls `open` again. So a source never reconnects or rewinds by itself:
    it raises `UnavailableError`, or `UserError` for what no retry can mend. Neither may hold a
    secret.

    The constructor must not connect. docs/extending/source.md has a whole example.
    """

    backlog_unit = "messages"
    """What `backlog` counts: `messages` or `bytes`."""
    most_records: int | None = None
    """Set by the loop: about how many records a read should have, if it could have more."""
    least_ahead = 0
    """Set by the loop: how many records it needs before it will commit any."""
    limits_redelivery = False
    """Whether closing may destroy what is not acknowledged. The loop then keeps uncommitted reads
    in memory, and closes the source only after a failure of the source's own."""

    def __init__(
        self, config: Settings, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        self._config = config
        self._schema = schema
        self._monitor_name = monitor_name
        self._clock = clock

    @abstractmethod
    def open(self, stored: StoredPositions, once: bool) -> None:
        """Connect, and resume at the stored positions. With `once`, there will be one round."""

    @abstractmethod
    def begin_round(self) -> None:
        """Note the present end of every file or partition. Cheap: an idle daemon repeats it."""

    @abstractmethod
    def read(self) -> Read | RoundEnd:
        """The next few megabytes at most. Returns within about a second, if need be empty."""

    @abstractmethod
    def probe(self) -> Probe:
        """Reach the source and sample its first records. Called instead of `open`."""

    def acknowledge(self, receipts: Sequence[object]) -> None:
        """The reads with these receipts, in order, are committed. For brokers that must be told."""

    def keep_alive(self) -> None:
        """Called about once a second while the loop waits for the database, for heartbeats."""

    def backlog(self) -> int | None:
        """What is known to be unread, without asking the broker again. Called after a read."""
        return None

    def missing(self) -> str | None:
        """Why there is nothing to read, if what the source names does not exist at present."""
        return None

    def close(self) -> None:
        """Release everything. Safe at any point, also twice, and never raises."""
