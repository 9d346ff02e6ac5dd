"""Noticing a log that holds several metrics, whose scores would be taken for one classifier's."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from monitor.advice import Setting, option_for
from monitor.events.batch import Chunk, FrameChunk, MessageChunk, RecordChunk, Reject
from monitor.events.columns import as_json, as_numbers, as_text, matching
from monitor.events.formats.records import Records
from monitor.events.metric_names import is_telling, may_mention_metric, may_name_metric
from monitor.events.paths.partitions import partition_values
from monitor.events.record_reader import RecordReader
from monitor.events.rejects import listed
from monitor.events.schema import EventSchema, fold

_MOST_METRICS = 30  # A field with more values names something else, such as users.
_LEAST_RECORDS = 5  # Of each of two metrics.
_CLEARLY_APART = 4  # Standard errors between two mean scores.
# Each look parses a chunk again. So after the first records, few chunks are looked at.
_FIRST_RECORDS, _FIRST_CHUNKS, _THEN_EVERY = 20_000, 200, 16
_HEAD_BYTES = 8_192


@dataclass(slots=True)
class _Scores:
    """Those of the records with one value."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance_of_mean(self) -> float:
        return max(0.0, self.squares / self.count - self.mean**2) / self.count


class MetricSearch:
    """Looks for a field such as `metric` with a few values, which no setting makes use of.

    A field with a vaguer name, such as `name`, counts only if its values' scores clearly differ.
    """

    def __init__(self, schema: EventSchema) -> None:
        self._schema = schema
        self._seen: dict[str, dict[str, _Scores]] = {}
        self._ruled_out: set[str] = set()
        self._records = self._chunks = 0
        self.field: str | None = None
        self.values: list[str] = []  # The most frequent first.

    @property
    def warning(self) -> str | None:
        if self.field is None:
            return None
        value = self.values[0]
        key = self.field if re.fullmatch(r"[\w-]+", self.field, re.ASCII) else as_json(self.field)
        is_option = option_for(Setting.WHERE.value)
        condition = f"'{self.field}={value}'" if is_option else f"{{ {key} = {as_json(value)} }}"
        return (
            f"the records seem to hold several metrics, which are merged: {self.field} is "
            f"{listed(self.values)}. To keep one, {Setting.WHERE.advise(condition)}; "
            "if they belong together, list them all there"
        )

    def look_at(self, chunk: Chunk, parsed: Callable[[Any], Records] | None = None) -> bool:
        """Whether this chunk is the one that shows it. `parsed` gives its records, if at hand."""
        if not isinstance(chunk, Reject) and chunk.parts:  # Each file may have fields of its own.
            return any(map(self.look_at, chunk.parts.chunks))
        self._chunks += 1
        is_early = self._records < _FIRST_RECORDS and self._chunks <= _FIRST_CHUNKS
        is_due = is_early or self._chunks % _THEN_EVERY == 0
        if self.field or isinstance(chunk, Reject) or not (is_due and _mentions_one(chunk)):
            return False
        schema, score = self._schema, self._schema.fields.score
        records = (parsed or RecordReader(schema, [score], None).read)(chunk)
        self._records += len(records.indexes)
        used = schema.wanted_fields()
        ends = [*records.indexes[:3].tolist(), *records.indexes[-1:].tolist()]
        names = {name for index in ends for name in records.names(index) if may_name_metric(name)}
        if names := {name for name in names - self._ruled_out if not matching(used, name)}:
            columns = RecordReader(schema, [score, *names], None).read(chunk).columns
            for name in sorted(names & columns.keys()):
                if not columns[name].dtype.is_nested():
                    self._add(name, columns[name], columns.get(score))
        return self.field is not None

    def _add(self, field: str, column: pl.Series, score: pl.Series | None) -> None:
        is_plain = score is not None and not score.dtype.is_nested()
        numbers = as_numbers(score) if score is not None and is_plain else np.zeros(len(column))
        table = pl.DataFrame(
            {"value": as_text(column), "score": np.nan_to_num(numbers).clip(-1e9, 1e9)}
        )
        sums = pl.len(), pl.col("score").sum(), (pl.col("score") ** 2).sum().alias("squares")
        groups = table.drop_nulls().group_by("value").agg(sums).head(_MOST_METRICS + 1)
        seen = self._seen.setdefault(field, defaultdict(_Scores))
        for value, count, total, squares in groups.iter_rows():
            own = seen[value]
            own.count, own.total = own.count + count, own.total + total
            own.squares += squares
        classes = set(map(fold, self._schema.classes))
        if len(seen) > _MOST_METRICS or (len(seen) > 1 and classes.issuperset(map(fold, seen))):
            self._ruled_out.add(field)
            del self._seen[field]
            return
        usual = sorted(
            (s for s in seen.values() if s.count >= _LEAST_RECORDS), key=lambda s: s.mean
        )
        if (
            len(usual) > 1
            and not self.field
            and (is_telling(field) or _differ(usual[0], usual[-1]))
        ):
            self.field, self.values = field, sorted(seen, key=lambda v: (-seen[v].count, v))


def _differ(low: _Scores, high: _Scores) -> bool:
    error = math.sqrt(low.variance_of_mean + high.variance_of_mean)
    return high.mean - low.mean > _CLEARLY_APART * error + 1e-9


def _mentions_one(chunk: RecordChunk) -> bool:
    """A quick test, so that other logs are not parsed again."""
    if any(map(may_name_metric, partition_values(chunk.origin))):
        return True
    if isinstance(chunk, FrameChunk):
        members = (f.name for each in chunk.frame.dtypes for f in getattr(each, "fields", ()))
        return any(map(may_name_metric, [*chunk.frame.columns, *members]))
    if isinstance(chunk, MessageChunk):
        return bool(chunk.bodies and may_mention_metric(chunk.bodies[0][:_HEAD_BYTES]))
    if chunk.dialect:
        return any(map(may_name_metric, chunk.dialect.columns))
    return may_mention_metric(chunk.data[:_HEAD_BYTES])
