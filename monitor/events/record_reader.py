"""From a chunk of any format to the wanted fields of the records that a monitor is about."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from monitor.events.batch import FrameChunk, MessageChunk, RecordChunk, TableDialect, TextChunk
from monitor.events.columns import as_json, first_present, leads_to, matching, text_at
from monitor.events.fields.scores import ScoreReader
from monitor.events.formats.headers import column_indexes
from monitor.events.formats.json_records import ScoreTypes, read_json, read_messages
from monitor.events.formats.records import Records
from monitor.events.formats.table_records import read_rows
from monitor.events.packed_text import only_columns
from monitor.events.paths.each import Unnester
from monitor.events.paths.listing import loaded, paths_in
from monitor.events.paths.lookup import find
from monitor.events.paths.partitions import partition_values
from monitor.events.paths.where import select
from monitor.events.rejects import Fault
from monitor.events.schema import EventSchema


class RecordReader:
    """Parses a chunk, opens its batches (`each`) and selects its records (`where`).

    JSON gives the `text_fields` and those of `scores`. It is thread-safe.
    """

    def __init__(
        self, schema: EventSchema, text_fields: Sequence[str], scores: ScoreReader | None
    ) -> None:
        self._where, self.scores = schema.where, scores
        self.selection = repr(schema.where)  # As text, since 1 is not true here.
        as_text = tuple(dict.fromkeys([*text_fields, *schema.where]))
        unnester = None
        if schema.each:
            read = {*as_text, *(scores.fields if scores else ())}
            own = {*schema.whole().score_fields(), schema.fields.prediction or ""}
            unnester = Unnester(schema.each, sorted(read), own, schema.fields.id)
        self.parser = RecordParser(as_text, sorted({*schema.wanted_fields(), *as_text}), unnester)

    def read(self, chunk: RecordChunk) -> Records:
        return self.select(*self.parser.open(self.parser.parse(chunk, self.scores), chunk), chunk)

    def select(self, records: Records, no_list: Fault | None, chunk: RecordChunk) -> Records:
        """From what `RecordParser.open` gives."""
        if self._where:
            is_log = isinstance(chunk, TextChunk) and chunk.dialect is None
            records = select(records, self._where, is_log)
        if no_list and len(no_list.rows):  # Only now, since `where` may have passed them over.
            lacking = np.isin(records.indexes, no_list.rows)
            faults = [*records.faults, replace(no_list, rows=records.indexes[lacking])]
            records = replace(records.only(~lacking), faults=faults)
        return records


class RecordParser:
    """Finds `fields` in a table or a frame. Of JSON it reads the `text_fields`, and the scores."""

    def __init__(
        self, text_fields: Sequence[str], fields: Sequence[str], unnester: Unnester | None
    ) -> None:
        self.text_fields, self.fields, self.unnester = text_fields, fields, unnester
        self._table_plan = lru_cache(maxsize=256)(self._plan_table)

    def parse(
        self,
        chunk: RecordChunk,
        scores: ScoreTypes | None,
        skips_headers: bool = True,
    ) -> Records:
        """With `each`, the fields are left for `open` to find."""
        if isinstance(chunk, FrameChunk):
            return read_frame(chunk.frame, () if self.unnester else self.fields)
        if isinstance(chunk, TextChunk) and chunk.dialect:
            return self._read_table(chunk.data, chunk.dialect, skips_headers)
        fields, scores = ((), None) if self.unnester else (self.text_fields, scores)
        lists = self.unnester is not None and not self.unnester.lists[0]
        if isinstance(chunk, MessageChunk):
            return read_messages(chunk.bodies, fields, scores, lists)
        return read_json(chunk.data, fields, scores, lists, chunk.line_ends)

    def open(self, records: Records, chunk: RecordChunk) -> tuple[Records, Fault | None]:
        """A row for each item, with its folders' fields, and the fault of records with no list."""
        no_list = None
        if self.unnester:
            records, no_list = self.unnester.unnest(records)
        if "=" in chunk.origin and not isinstance(chunk, MessageChunk):
            records = _with_folders(records, chunk, self.fields)
        return records, no_list

    def columns_in(self, dialect: TableDialect) -> dict[str, int]:
        """The indexes of the table's columns that are read."""
        indexes, holders, _ = self._table_plan(dialect.columns)
        return holders | indexes

    def _read_table(self, data: bytes, dialect: TableDialect, skips_headers: bool) -> Records:
        _, holders, paths = self._table_plan(dialect.columns)
        records = read_rows(data, dialect, self.columns_in(dialect), skips_headers)
        if not (holders and records.columns):
            return records
        whole = pl.DataFrame({name: records.columns[name] for name in holders}).to_struct()
        return replace(
            records, columns={**records.columns, **find(whole, paths)}, whole=lambda: whole
        )

    def _plan_table(
        self, columns: tuple[str, ...]
    ) -> tuple[dict[str, int], dict[str, int], list[str]]:
        """The fields that are columns, the columns that hold the others, and those others."""
        indexes = {} if self.unnester else column_indexes(columns, self.fields)
        paths = [field for field in self.fields if field not in indexes]
        holders = column_indexes(columns, [name for name in columns if leads_to(name, paths)])
        return indexes, holders, [] if self.unnester else paths


def read_frame(frame: pl.DataFrame, fields: Collection[str]) -> Records:
    """The records of a chunk that is in columns already."""

    def text(row: int) -> str:
        cells = {column.name: text_at(column, row) for column in frame}
        return as_json({name: cell for name, cell in cells.items() if cell})

    return Records(
        find(frame.to_struct(), fields) if frame.width else {},
        np.arange(frame.height),
        text,
        names=lambda row: [*dict.fromkeys([*frame.columns, *paths_in(loaded(text(int(row))))])],
        whole=frame.to_struct,
    )


def _with_folders(
    records: Records, chunk: TextChunk | FrameChunk, fields: Sequence[str]
) -> Records:
    """The fields that the records' folders give, unless they have a value of their own."""
    columns, values = only_columns(records.columns, records.columns), partition_values(chunk.origin)
    by_part, owners = [values], np.zeros_like(records.indexes)
    if chunk.parts:  # Their folders have the same keys.
        by_part = [partition_values(part.origin) for part in chunk.parts.chunks]
        owners = chunk.parts.of(records.places)
    for field in fields:
        for key in matching(values, field)[:1]:
            given = pl.Series("repeat", [each[key] for each in by_part]).gather(owners)
            columns[field] = first_present([columns.get(field, given), given])
    return replace(records, columns=columns, names=lambda at: [*records.names(at), *values])
