"""Redis stream entries to chunks. An entry is its id and a flat list of names and values."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from operator import itemgetter

import polars as pl

from monitor.events.batch import MAX_RECORD_BYTES, Chunk, FrameChunk, MessageChunk, Reject
from monitor.events.decoder import wants
from monitor.events.reasons import Reason
from monitor.events.rejects import excerpt
from monitor.events.schema import EventSchema
from monitor.sources.broker.source import Places
from monitor.sources.redis.settings import RedisSourceConfig

Entry = tuple[bytes, list[bytes]]
EntryColumns = dict[bytes, list[bytes]]

_CACHED_NAMES = 1_024  # Bounded, since a producer may invent a field's name for each entry.


class EntryReader:
    """Turns entries into columns, without a dictionary for each (benchmarks/source_speed.py).

    How an entry is read depends on that entry alone, never on its neighbours.
    """

    def __init__(self, config: RedisSourceConfig, schema: EventSchema) -> None:
        self._origin = config.stream
        self._field = config.field.encode() if config.field else None
        self._wants = lru_cache(_CACHED_NAMES)(partial(wants, schema))

    def chunks(self, entries: Sequence[Entry]) -> list[Chunk]:
        if not entries:
            return []
        ids, lists = list(map(itemgetter(0), entries)), list(map(itemgetter(1), entries))
        width, flat = len(lists[0]), list(chain.from_iterable(lists))
        names_at = range(0, width, 2)
        same_names = (flat[at::width].count(flat[at]) == len(lists) for at in names_at)
        if set(map(len, lists)) == {width} and all(same_names):
            # The usual case: every entry has the same fields, in the same order.
            return self._from_columns(ids, {flat[at]: flat[at + 1 :: width] for at in names_at})
        groups: dict[tuple[bytes, ...], list[list[bytes]]] = defaultdict(list)
        for entry_id, items in entries:
            fields = dict(zip(items[::2], items[1::2], strict=True))
            names = self._wanted_fields(list(fields))
            groups[names].append([entry_id, *(fields[name] for name in names)])
        chunks = []
        for names, rows in groups.items():
            ids, *columns = map(list, zip(*rows, strict=True))
            chunks += self._from_columns(ids, dict(zip(names, columns, strict=True)))
        return chunks

    def _wanted_fields(self, names: list[bytes]) -> tuple[bytes, ...]:
        """The fields to keep. Dropping the others lets unlike entries share a chunk."""
        if self._field:
            kept = [self._field] if self._field in names else []
        else:
            kept = [name for name in names if self._wants(_text(name))]
        # A lone field is read as JSON, so dropping must not leave one alone.
        fewest = 1 if self._field else 2
        return tuple(sorted(kept) if len(kept) >= fewest else names)

    def _from_columns(self, ids: list[bytes], columns: EntryColumns) -> list[Chunk]:
        if self._field and self._field not in columns:
            detail = f"the entry has no field {_text(self._field)!r}: check `field`"
            rows = range(len(ids))
            return [self._reject(ids, columns, row, detail, Reason.MALFORMED) for row in rows]
        # An event needs a time and a score, so a lone field can only be all of it.
        if self._field or len(columns) == 1:
            bodies = columns[self._field or next(iter(columns))]
            return [MessageChunk(self._origin, bodies, Places(bytes.decode, ids))]
        wanted = self._wanted_fields(list(columns))
        return self._table(ids, {name: columns[name] for name in wanted})

    def _table(self, ids: list[bytes], columns: EntryColumns) -> list[Chunk]:
        frame = pl.DataFrame({_text(n): pl.Series(v, dtype=pl.Binary) for n, v in columns.items()})
        sizes = pl.sum_horizontal(pl.all().bin.size())
        if frame.select((sizes <= MAX_RECORD_BYTES).all()).item():
            try:
                return [FrameChunk(self._origin, frame.cast(pl.String), Places(bytes.decode, ids))]
            except pl.exceptions.PolarsError:
                pass  # Some value is not UTF-8. The search below finds it.
        faults = [_fault([values[row] for values in columns.values()]) for row in range(len(ids))]
        valid = [row for row, fault in enumerate(faults) if not fault]
        chunks: list[Chunk] = [
            self._reject(ids, columns, row, *fault) for row, fault in enumerate(faults) if fault
        ]
        if valid:
            places = [ids[row].decode() for row in valid]
            chunks.append(FrameChunk(self._origin, frame[valid].cast(pl.String), places))
        return chunks

    def _reject(
        self, ids: list[bytes], columns: EntryColumns, row: int, detail: str, reason: Reason
    ) -> Reject:
        text = b" ".join(name + b"=" + values[row] for name, values in columns.items())
        return Reject(reason.value, f"{self._origin}:{ids[row].decode()}", excerpt(text), detail)


def _fault(values: list[bytes]) -> tuple[str, Reason] | None:
    if sum(map(len, values)) > MAX_RECORD_BYTES:
        return f"the entry is longer than the limit of {MAX_RECORD_BYTES:,} bytes", Reason.TOO_LONG
    try:
        b" ".join(values).decode()
    except UnicodeDecodeError:
        return "a field of the entry is not UTF-8", Reason.MALFORMED
    return None


def _text(name: bytes) -> str:
    return name.decode(errors="replace")
