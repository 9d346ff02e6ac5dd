"""From a chunk of any format to the wanted fields of the records that a monitor is about."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import polars as pl

from monitor.events.batch import FrameChunk, MessageChunk, TableDialect, TextChunk
from monitor.events.columns import as_json, first_present, leads_to, matching, text_at
from monitor.events.fields.scores import ScoreReader
from monitor.events.formats.headers import column_indexes
from monitor.events.formats.json_records import read_json, read_messages
from monitor.events.formats.records import Records
from monitor.events.formats.table_records import read_rows
from monitor.events.paths.each import Unnester
from monitor.events.paths.listing import loaded, paths_in
from monitor.events.paths.lookup import find
from monitor.events.paths.partitions import partition_values
from monitor.events.paths.where import select
from monitor.events.schema import EventSchema


class RecordReader:
    """Parses a chunk, opens its batches (`each`) and selects its records (`where`).

    JSON gives the `text_fields` and those of `scores`. It is thread-safe.
    """

    def __init__(
        self, schema: EventSchema, text_fields: Sequence[str], scores: ScoreReader | None
    ) -> None:
        self._where, self._scores = schema.where, scores
        self._text_fields = tuple(dict.fromkeys([*text_fields, *schema.where]))
        self._fields = sorted({*schema.wanted_fields(), *text_fields})
        self._unnester = None
        if schema.each:
            read = {*self._text_fields, *(scores.fields if scores else ())}
            own = {*schema.whole().score_fields(), schema.fields.prediction or ""}
            self._unnester = Unnester(schema.each, sorted(read), own, schema.fields.id)
        self._table_plan = lru_cache(maxsize=256)(self._plan_table)

    def read(self, chunk: TextChunk | FrameChunk | MessageChunk) -> Records:
        records, no_list = self._parse(chunk), None
        if self._unnester:
            records, no_list = self._unnester.unnest(records)
        if "=" in chunk.origin and not isinstance(chunk, MessageChunk):
            records = _with_constants(records, partition_values(chunk.origin), self._fields)
        if self._where:
            is_log = isinstance(chunk, TextChunk) and chunk.dialect is None
            records = select(records, self._where, is_log)
        if no_list and len(no_list.rows):  # Only now, since `where` may have passed them over.
            lacking = np.isin(records.indexes, no_list.rows)
            faults = [*records.faults, replace(no_list, rows=records.indexes[lacking])]
            records = replace(records.only(~lacking), faults=faults)
        return records

    def _parse(self, chunk: TextChunk | FrameChunk | MessageChunk) -> Records:
        """With `each`, the fields are left for the unnester to find."""
        if isinstance(chunk, FrameChunk):
            return read_frame(chunk.frame, () if self._unnester else self._fields)
        if isinstance(chunk, TextChunk) and chunk.dialect:
            return self._read_table(chunk.data, chunk.dialect)
        fields, scores = ((), None) if self._unnester else (self._text_fields, self._scores)
        lists = self._unnester is not None and not self._unnester.lists[0]
        if isinstance(chunk, MessageChunk):
            return read_messages(chunk.bodies, fields, scores, lists)
        return read_json(chunk.data, fields, scores, lists)

    def _read_table(self, data: bytes, dialect: TableDialect) -> Records:
        indexes, holders, paths = self._table_plan(dialect.columns)
        records = read_rows(data, dialect, holders | indexes)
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
        indexes = {} if self._unnester else column_indexes(columns, self._fields)
        paths = [field for field in self._fields if field not in indexes]
        holders = column_indexes(columns, [name for name in columns if leads_to(name, paths)])
        return indexes, holders, [] if self._unnester else paths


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


def _with_constants(records: Records, values: dict[str, str], fields: Sequence[str]) -> Records:
    """Fields that all records have, unless they have a value of their own."""
    columns = dict(records.columns)
    for field in fields:
        for key in matching(values, field)[:1]:
            constant = pl.repeat(values[key], len(records.indexes), dtype=pl.String, eager=True)
            columns[field] = first_present([columns.get(field, constant), constant])
    return replace(records, columns=columns, names=lambda at: [*records.names(at), *values])
