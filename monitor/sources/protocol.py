"""The contract between the ingest loop and every kind of source."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from monitor.events.batch import Chunk

StoredPositions = Callable[[], Mapping[str, str]]
"""Reads the monitor's committed positions, by key, from the database at the time of the call."""


@dataclass(frozen=True, slots=True)
class Move:
    """A position's change. The commit fails, whole, unless the stored value is still `old`."""

    key: str
    """Names the file or partition, not the configured source. At most 255 characters."""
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
    chunks: Sequence[Chunk] = field(default_factory=tuple)


class Source(Protocol):
    """One thread calls everything here, in rounds: `begin_round`, then `read` until `RoundEnd`.

    Reads run ahead of commits. After any failure, the source's own or a commit's, the loop
    drops what is not committed, calls `close`, waits, and calls `open` again. So a source
    never reconnects or rewinds by itself: it raises `UnavailableError`, or `UserError` for what
    no retry can mend.
    """

    positional: bool
    """False if the broker redelivers instead, so that only `fields.id` can count once."""
    backlog_unit: str
    """`bytes` or `messages`."""

    def open(self, stored: StoredPositions, once: bool) -> None:
        """Connect and resume. With `once` there is one round, and nothing more will be written."""

    def begin_round(self) -> None:
        """Note the present end of every file or partition. Cheap: an idle daemon repeats it."""

    def read(self) -> Read | RoundEnd:
        """The next few megabytes at most. Returns within about a second, if need be empty."""

    def acknowledge(self, receipts: Sequence[object]) -> None:
        """These reads, in order, are committed."""

    def keep_alive(self) -> None:
        """Called about once a second while the loop waits, for heartbeats."""

    def backlog(self) -> int | None:
        """What is known to be unread, without asking the broker again."""

    def probe(self) -> Probe:
        """Reach the source and sample its first records. Called instead of `open`."""

    def close(self) -> None:
        """Release everything. Safe at any point, also twice, and never raises."""
