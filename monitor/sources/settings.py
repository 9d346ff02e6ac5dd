"""What every `[[monitor.source]]` table has, and what a kind of source declares about itself."""

from abc import abstractmethod
from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import ClassVar, Literal

from monitor.settings import Name, PositiveDuration, Section


class SourceConfig(Section):
    """The settings of one source. A kind adds its own keys, and overrides what differs.

    Its module is imported when a configuration is loaded, so it must not import a client library.
    """

    source_class: ClassVar[str]
    """The `Source` that reads it, as `module:Class`. It is imported only to read or probe."""
    client_package: ClassVar[str | None] = None
    """The optional package that the kind needs. The extra that installs it has the kind's name."""
    duplicate_advice: ClassVar[str | None] = "remove one"
    """What to do about two sources of one monitor with the same `key`. None allows them."""
    sharing_advice: ClassVar[str]
    """For a kind with a `shared_consumer`: how to give each monitor all the messages."""

    kind: str
    name: Name | None = None
    start: Literal["earliest", "latest"] = "earliest"
    """Where to begin while the database has no position."""
    deduplicate_for: PositiveDuration | None = None
    """How long each event's id is remembered, so that an event which comes again counts once."""

    @property
    @abstractmethod
    def key(self) -> str:
        """Names what is read, as in `redis:scores`. Most kinds store their position under it."""

    @property
    def label(self) -> str:
        """The source's name in logs, metrics and stored counts."""
        return self.name or self.key

    @property
    def has_positions(self) -> bool:
        """False if records cannot be read again by position, but come again until acknowledged."""
        return True

    @property
    def id_horizon(self) -> int:
        """For how many seconds event ids are remembered, to drop repeats. 0 remembers none."""
        return self.deduplicate_for or 0

    @property
    def record_format(self) -> str | None:
        """The setting, if any, that says how to read a record.

        If every event so far was refused, a change in it makes the monitor read again.
        """
        return None

    @property
    def shared_consumer(self) -> Hashable | None:
        """Identifies a consumer group or queue, whose readers each get a part of the messages."""
        return None

    @property
    def file_pattern(self) -> str | None:
        """An absolute glob, if the events lie in files that a command can read by itself."""
        return None


def check_distinct_positions(sources: Iterable[SourceConfig]) -> None:
    """Refuse two sources of one monitor that would keep their positions under one key."""
    for first, second in combinations(sources, 2):
        if first.duplicate_advice and (first.kind, first.key) == (second.kind, second.key):
            raise ValueError(f"two sources read {first.key}: {first.duplicate_advice}")


def check_distinct_consumers(sources: Iterable[tuple[str, SourceConfig]]) -> None:
    """Refuse two monitors, given by name, that would each get a part of the same messages."""
    readers: dict[Hashable, str] = {}
    for monitor, source in sources:
        if source.shared_consumer:
            first = readers.setdefault((source.kind, source.shared_consumer), monitor)
            if first != monitor:
                raise ValueError(
                    f"monitors {first!r} and {monitor!r} would each get only a part of "
                    f"{source.key}: {source.sharing_advice}"
                )
