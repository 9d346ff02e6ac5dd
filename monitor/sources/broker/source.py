"""The base classes of the sources that read from a broker."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from monitor.clock import Clock
from monitor.events.batch import Chunk
from monitor.events.schema import EventSchema
from monitor.sources.broker.errors import BrokerErrors
from monitor.sources.broker.limits import ReadSize
from monitor.sources.broker.settings import BrokerConfig
from monitor.sources.cursor import Cursor
from monitor.sources.protocol import Gap, Probe, Read, RoundEnd, Source, StoredPositions

BrokerSettings = TypeVar("BrokerSettings", bound=BrokerConfig)


class BrokerSource(Source[BrokerSettings]):
    """A source that connects in the same way to read and to probe."""

    max_read_messages = 10_000
    """Keeps a request short: Redis, for one, serves nobody else during it."""

    def __init__(
        self, config: BrokerSettings, schema: EventSchema, monitor_name: str, clock: Clock
    ) -> None:
        super().__init__(config, schema, monitor_name, clock)
        self._errors = BrokerErrors(config)
        self._size = ReadSize(self.max_read_messages)
        self._on_close = ExitStack()

    @abstractmethod
    def _connect(self) -> None:
        """Reach the broker, and add whatever must be released to `_on_close`."""

    @abstractmethod
    def _sample(self) -> Probe:
        """Probe over the open connection."""

    def open(self, stored: StoredPositions, once: bool) -> None:
        self._errors.once = once
        self._connect()

    def probe(self) -> Probe:
        self._errors.once = True
        self._connect()
        return self._sample()

    def close(self) -> None:
        # Closing a broken connection can fail in any way. The stack still runs every callback.
        with suppress(Exception):
            self._on_close.close()


class LogSource(BrokerSource[BrokerSettings]):
    """A source that follows one numbered log.

    Its `begin_round` aligns `_cursor` and sets `_end`. What is lost on the way goes in `_gaps`.
    """

    @abstractmethod
    def _fetch(self) -> Sequence[Chunk]:
        """The next messages, if any come soon. Moves `_cursor` past them."""

    def open(self, stored: StoredPositions, once: bool) -> None:
        super().open(stored, once)
        self._cursor = Cursor(self._config.key, stored())
        self._end = 0
        self._gaps: list[Gap] = []

    def read(self) -> Read | RoundEnd:
        is_behind = self._cursor.offset < self._end
        chunks = self._fetch() if is_behind else ()
        read = Read(chunks, self._cursor.moves(), self._gaps)
        self._gaps = []
        return read if is_behind or read.moves or read.gaps else RoundEnd()

    def backlog(self) -> int | None:
        return max(0, self._end - self._cursor.offset)


class Places(Sequence[Any]):
    """Each message's place, worked out from its item only if the message is rejected."""

    def __init__(self, place_of: Callable[[Any], int | str], items: Sequence[Any]) -> None:
        self._place_of = place_of
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        item = self._items[index]
        return Places(self._place_of, item) if isinstance(index, slice) else self._place_of(item)
