"""One parse of a chunk for several monitors, of which each gets the records that it would alone."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import polars as pl

from monitor.events.batch import FrameChunk, MessageChunk, RecordChunk, TextChunk
from monitor.events.fields.scores import ScoreReader
from monitor.events.formats.records import Records
from monitor.events.formats.table_records import has_empty_rows_or_headers
from monitor.events.memo import Memo
from monitor.events.packed_text import only_columns
from monitor.events.paths.each import Unnester
from monitor.events.record_reader import RecordParser, RecordReader
from monitor.events.rejects import Fault

_Types = dict[str, Any]  # Polars types by field.
# Monitors parse on their own threads what they do not share, and a parse takes much memory.
_parsing = threading.Semaphore(2)


class SharedRecords(NamedTuple):
    records: Records
    memo: Memo
    """For what follows from the columns. All that get it have the same rows."""
    is_reshaped: bool = False
    """Whether the others' paths may have changed how a value or an item is spelled in a reject."""


class JointReader:
    """Parses the fields of all its readers at once. It is thread-safe."""

    def __init__(self, readers: Sequence[RecordReader]) -> None:
        """They must be one of the lists that `joinable` gives."""
        self._scores = [reader.scores for reader in readers if reader.scores]
        unnesters = [reader.parser.unnester for reader in readers if reader.parser.unnester]
        unnester = None
        if unnesters:
            fields = sorted({field for each in unnesters for field in each.routes})
            own = {field for each in unnesters for field in each.own}
            unnester = Unnester(unnesters[0].each, fields, own, unnesters[0].id_field)
        self._parser = RecordParser(
            _union(reader.parser.text_fields for reader in readers),
            sorted(_union(reader.parser.fields for reader in readers)),
            unnester,
        )

    def read(self, reader: RecordReader, chunk: RecordChunk, memo: Memo) -> SharedRecords:
        """What `reader.read` gives. `memo` is the chunk's, or that of the same rows of a frame."""
        if isinstance(chunk, FrameChunk):  # There is nothing to parse.
            return SharedRecords(reader.read(chunk), memo.get((self, reader.selection), Memo))
        parsed, scores = memo.get((self, "parsed"), lambda: self._parse(chunk))
        if not self._suits(reader, chunk, parsed):
            return read_alone(reader, chunk)

        def selected() -> tuple[Records, Memo]:
            opened = memo.get((self, "opened"), lambda: self._open(parsed, chunk))
            return reader.select(*opened, chunk), Memo()

        records, derived = memo.get((self, reader.selection), selected)
        own, guess = reader.parser, reader.scores and scores.guesses.get(reader.scores)
        names = [*own.text_fields, *guess] if guess else own.fields
        reread = records.reread if guess else None
        records = replace(
            records,
            columns=only_columns(records.columns, names),
            reread=reread and (lambda rows: only_columns(reread(rows), own.fields)),
        )
        has_paths = reader.scores and not guess and any(map(_is_path, reader.scores.fields))
        is_reshaped = bool(own.unnester or has_paths) and own.fields != self._parser.fields
        return SharedRecords(records, derived, is_reshaped)

    def _parse(self, chunk: TextChunk | MessageChunk) -> tuple[Records, "_JointScores"]:
        scores = _JointScores(self._scores)
        with _parsing:
            return self._parser.parse(chunk, scores, skips_headers=False), scores

    def _open(
        self, parsed: Records, chunk: TextChunk | MessageChunk
    ) -> tuple[Records, Fault | None]:
        with _parsing if self._parser.unnester else nullcontext():
            return self._parser.open(parsed, chunk)

    @staticmethod
    def _suits(reader: RecordReader, chunk: TextChunk | MessageChunk, parsed: Records) -> bool:
        """Which of a table's rows are empty, or repeat its header, depends on the columns read."""
        if not (isinstance(chunk, TextChunk) and chunk.dialect):
            return True
        indexes = reader.parser.columns_in(chunk.dialect)
        own = only_columns(parsed.columns, indexes)
        return bool(own) and not has_empty_rows_or_headers(own, chunk.dialect, indexes)


def read_alone(reader: RecordReader, chunk: RecordChunk) -> SharedRecords:
    with _parsing:
        return SharedRecords(reader.read(chunk), Memo())


def joinable(readers: Iterable[RecordReader]) -> list[list[RecordReader]]:
    """The readers, in lists of those that one parse can serve."""
    lists: list[list[RecordReader]] = []
    for reader in readers:
        fitting = (own for own in lists if all(_open_alike(reader, other) for other in own))
        if (found := next(fitting, None)) is None:
            lists.append(found := [])
        found.append(reader)
    return lists


def _open_alike(one: RecordReader, other: RecordReader) -> bool:
    """Whether they open the same lists, and look in the same places for a field that both read."""
    first, second = one.parser.unnester, other.parser.unnester
    if first is None or second is None:
        return first is second
    return (first.each, first.id_field) == (second.each, second.id_field) and not any(
        field in b.own and field not in a.own
        for a, b in ((first, second), (second, first))
        for field in a.routes
    )


class _JointScores:
    """Stands in for several score readers, in the parse of one chunk of JSON."""

    def __init__(self, readers: Sequence[ScoreReader]) -> None:
        self._readers = readers
        self.fields = _union(reader.fields for reader in readers)
        self.guesses: dict[ScoreReader, _Types] = {}
        """Those that the parse followed. The other readers' fields were all read as text."""

    def guess_types(self, lookup: Callable[[str], object]) -> _Types | None:
        guesses = {own: guess for own in self._readers if (guess := own.guess_types(lookup))}
        while guesses:
            unguessed = _union(own.fields for own in self._readers if own not in guesses)
            types: _Types = dict.fromkeys(unguessed, pl.String)
            for guess in guesses.values():
                types = guess | types
            agreeing = {
                own: guess
                for own, guess in guesses.items()
                if all(types[name] == kind for name, kind in guess.items())
            }
            if len(agreeing) == len(guesses):
                self.guesses = guesses
                return types
            guesses = agreeing
        return None


def _union(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(lists)))


def _is_path(field: str) -> bool:
    return "." in field or "[" in field
