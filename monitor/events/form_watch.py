"""Notice from a stream's records that its scores mean something else than they are read as.

One record cannot show that its score is the winner's confidence, and refusing those that seem to
would bias the rate. So nothing here decides what becomes of a record. Whoever reads the stream
asks before keeping what was read, and stops if there is a refusal.
"""

import re
import threading
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.batch import Batch, Chunk, FrameChunk, MessageChunk, Reject, TextChunk
from monitor.events.columns import as_text, matching, text_at
from monitor.events.fields import score_pairs
from monitor.events.fields.labels import describe_codes
from monitor.events.fields.scores import ScoreReader, lone_probabilities, only_highest
from monitor.events.formats.thinning import thinned
from monitor.events.record_reader import RecordReader
from monitor.events.rejects import shown
from monitor.events.schema import CLASS, EventSchema
from monitor.events.score_classes import (
    LEAST_HIGH_SHARE,
    RARE,
    Confidences,
    ListOrder,
    contradictions,
    list_order,
    may_name_classes,
    naming_fields,
)
from monitor.quantifiers.sample import Array

# A look costs a few milliseconds whatever the chunk's size, so a known stream gets few.
_SAMPLED_RECORDS, _SAMPLED_FIELDS, _NAMES_SEEN = 300, 60, 1_000
_CHUNKS_BETWEEN_LOOKS, _HIGH_EVENTS_BETWEEN_LOOKS = 64, 20_000
FEW_EVENTS = 20
"""This many events that show nothing amiss make a stream known."""
_MANY_EVENTS = 1_000  # Where one class is nearly all, this many do.
# The records that make a form plain. A known stream needs more, since a stop costs more there.
_PLAIN_WINNERS, _PLAIN_IF_KNOWN = 5, 30
_PLAIN_NAME = re.compile(r"[\w@][\w .\[\]-]{0,99}")  # Anything may be a key, but not a setting.
_BESIDE_A_SCORE = ("label", "labels", "class", "classes")

_Records = TextChunk | FrameChunk | MessageChunk


class FormWatch:
    """Samples the chunks that it is shown. It is thread-safe.

    `scores` and `labels` are the reference's. A stream that has long been read is `known`.
    """

    def __init__(
        self, schema: EventSchema, scores: Array, labels: Array, known: bool = False
    ) -> None:
        schema = schema.whole()
        self._schema, self._scores, self._labels, self._known = schema, scores, labels, known
        self.classes, fields = schema.classes, schema.fields
        self._guesses = not (fields.prediction or fields.score_class)
        self._lock = threading.Lock()
        self._chunks = self._high_events = self._sampled = 0
        self._origin = ""
        self._winners: dict[str, Confidences] = {}
        self._contradictions = 0
        self._lists: dict[str, ListOrder] = {}
        """Fields that list the classes. While the scores may be sorted, every record is seen."""
        self.refusal: str | None = None
        """Why the stream must not be read like this. Once set, it stays."""
        self.codes: dict[str, str] = {}
        """For each field whose 0 and 1 name the classes by position, how they are read."""
        self.warning: str | None = None
        self.fixes: dict[Setting, str | int] = {}
        """The settings that would most likely mend the refusal and the warning."""

    @property
    def doubt(self) -> str | None:
        """The refusal that a few more events would confirm or rule out, at a stream's start."""
        with self._lock:
            field = None if self._known or self._sampled >= FEW_EVENTS else self._suspect(1)
        return field and f"too few events have come to be sure, but {self._about_winners(field)}"

    def look_at(self, chunk: Chunk, batch: Batch) -> None:
        """`batch` is what the chunk was decoded to. Most chunks are passed over."""
        if isinstance(chunk, Reject):
            return
        with self._lock:
            if not self.refusal and self._is_due(chunk, batch):
                self._high_events = 0
                self._examine(self._columns(thinned(chunk, _SAMPLED_RECORDS)))
            unsure = [name for name, order in self._lists.items() if not order.varies]
            if unsure and not self.refusal:
                wanted = [self._schema.fields.score, *unsure]
                self._compare_lists(_read(self._schema, wanted, chunk), unsure)

    def _is_due(self, chunk: _Records, batch: Batch) -> bool:
        self._chunks += 1
        is_new, self._origin = chunk.origin != self._origin, chunk.origin
        if not self._known or self._contradictions or self._chunks % _CHUNKS_BETWEEN_LOOKS == 1:
            return True
        if not self._guesses or batch.scores.ndim > 1:
            return self._guesses and batch.rejects.counts["bad_score"] > len(batch)
        if np.count_nonzero(batch.scores >= 0.5) < LEAST_HIGH_SHARE * len(batch):
            self._winners.clear()
            return False
        self._high_events += len(batch)
        is_large = is_new and len(batch) >= _PLAIN_IF_KNOWN
        return bool(self._winners) or is_large or self._high_events >= _HIGH_EVENTS_BETWEEN_LOOKS

    def _columns(self, chunk: _Records) -> dict[str, pl.Series]:
        schema, fields = self._schema, self._schema.fields
        named = [*schema.score_fields(), *filter(None, [fields.prediction, fields.label])]
        records = RecordReader(schema, named, None).read(chunk)
        if self._guesses and len(records.indexes):
            some = set(records.indexes[[0, len(records.indexes) // 2, -1]].tolist())
            names = dict.fromkeys(name for index in sorted(some) for name in records.names(index))
            if parent := fields.score.rpartition(".")[0]:
                names |= dict.fromkeys(f"{parent}.{key}" for key in _BESIDE_A_SCORE)
            read = [*named, *fields.named().values()]
            others = [name for name in islice(names, _NAMES_SEEN) if _PLAIN_NAME.fullmatch(name)]
            others = [name for name in others if not matching(read, name)]
            others.sort(key=lambda name: not may_name_classes(name))
            if others:
                return _read(schema, [*named, *others[:_SAMPLED_FIELDS]], chunk)
        return {name: column.alias(name) for name, column in records.columns.items()}

    def _examine(self, columns: Mapping[str, pl.Series]) -> None:
        schema, fields = self._schema, self._schema.fields
        length = max(map(len, columns.values()), default=0)
        self._sampled += length
        self._note_codes(columns)
        score = columns.get(fields.score)
        if score is not None and length:
            if len(schema.classes) > 2 and not schema.multi_label:
                self._note_highest(columns, length)
            elif not schema.multi_label:
                self._note_low_winners(columns, length)
            if self._guesses:
                self._count(columns, score)
        self._decide()

    def _count(self, columns: Mapping[str, pl.Series], score: pl.Series) -> None:
        schema = self._schema
        read = {schema.fields.time, schema.fields.label, schema.fields.id, *schema.score_fields()}
        others = [name for name in columns if name not in read]
        lone = lone_probabilities(score, schema)
        is_lone = ~np.isnan(lone)
        if not is_lone.all():
            self._compare_lists(columns, others)
        if schema.multi_label or not is_lone.any():
            return
        named = naming_fields((columns[name].filter(is_lone) for name in others), schema.classes)
        if len(schema.classes) > 2:
            unread = is_lone & ScoreReader(schema).read(columns, len(lone)).invalid
            if named and unread.mean() > LEAST_HIGH_SHARE and unread.sum() >= self._plain(1):
                self.fixes[Setting.SCORE_CLASS_FIELD] = name = next(iter(named))
                self.refusal = (
                    f"one score cannot describe {len(schema.classes)} classes, unless it is for "
                    f"the class in {shown(name)}: " + Setting.SCORE_CLASS_FIELD.advise(f'"{name}"')
                )
            return
        self._compare_class_fields(columns, score, lone)
        for name, indexes in named.items():
            counts = Confidences(lone[is_lone], indexes)
            if name in self._winners:
                self._winners[name] += counts
            else:
                self._winners[name] = counts

    def _compare_lists(self, columns: Mapping[str, pl.Series], names: Sequence[str]) -> None:
        if (score := columns.get(self._schema.fields.score)) is None:
            return
        for name in filter(columns.__contains__, names):
            order = list_order(columns[name], score, self.classes, self._lists.get(name))
            if order is None:
                continue
            self._lists[name] = order
            if len(order.at_odds) > RARE * len(score) * order.varies:
                self.fixes[Setting.SCORE_CLASS_FIELD] = name
                self.refusal = (
                    f"{shown(name)} lists the classes of the scores, and not in the order of "
                    f"{Setting.CLASSES}, {_example(order.at_odds, columns[name], score)}: "
                    f"{self._name_it(name)}"
                )

    def _compare_class_fields(
        self, columns: Mapping[str, pl.Series], score: pl.Series, lone: Array
    ) -> None:
        second = self._schema.class_field_sets()[0][1]
        if second not in columns or not len(rows := contradictions(columns, lone, self._schema)):
            return
        self._contradictions += len(rows)
        if self._contradictions >= max(self._plain(1), RARE * self._sampled):
            self.fixes[Setting.SCORE_FIELD] = f"p_{CLASS}"
            fix = Setting.SCORE_FIELD.advise('"p_{class}"')
            self.refusal = (
                f"{shown(score.name)} contradicts {shown(second)}, "
                f"{_example(rows, score, columns[second])}: {fix} to read the fields of the "
                f"classes, or {self._keep_it()} to read {shown(score.name)}"
            )

    def _plain(self, at_first: int) -> int:
        return _PLAIN_IF_KNOWN if self._known else at_first

    def _decide(self) -> None:
        least = self._plain(_PLAIN_WINNERS)
        if field := self._suspect(least):
            self.fixes[Setting.SCORE_CLASS_FIELD] = field
            self.refusal = self.refusal or self._about_winners(field)
        is_open = self._contradictions or any(
            counts.are_winners(name) and counts.first < least
            for name, counts in self._winners.items()
        )
        if self._sampled >= (_MANY_EVENTS if is_open else FEW_EVENTS):
            self._known, self._sampled, self._contradictions = True, 0, 0
            self._winners.clear()

    def _suspect(self, least: int) -> str | None:
        for name, counts in self._winners.items():
            is_plain = counts.first >= least and counts.are_winners(name)
            if is_plain and not counts.are_like(name, self._scores[:, 1], self._labels):
                return name
        return None

    def _about_winners(self, field: str) -> str:
        first, second = map(shown, self._schema.classes)
        return (
            f"{shown(self._schema.fields.score)} is high also where {shown(field)} is {first}, so "
            f"it looks like the confidence in that class, and not the probability of {second}: "
            f"{self._name_it(field)}"
        )

    def _name_it(self, field: str) -> str:
        fix = Setting.SCORE_CLASS_FIELD.advise(f'"{field}"')
        return f"{fix}. If that field has nothing to do with the scores, {self._keep_it()}"

    def _keep_it(self) -> str:
        return Setting.SCORE_CLASS_FIELD.advise(f'"@{self._schema.classes[1]}"')

    def _note_codes(self, columns: Mapping[str, pl.Series]) -> None:
        schema, fields = self._schema, self._schema.fields
        for name in (fields.prediction, fields.label, fields.score_class, fields.score):
            if not name or name not in columns or schema.multi_label or len(schema.classes) > 2:
                continue
            values = columns[name].head(_SAMPLED_RECORDS)
            if name == fields.score:
                values = score_pairs.from_objects(as_text(values.head(1))).names
            elif name == fields.score_class:
                values = score_pairs.names_in(values)
            if way := describe_codes(values, schema.classes):
                self.codes[name] = f"in the events' {shown(name)}, {way}"

    def _note_low_winners(self, columns: Mapping[str, pl.Series], length: int) -> None:
        """The opposite mistake: an ordinary score that is read as the named class's."""
        schema = self._schema
        scores = ScoreReader(schema).read(columns, length)
        if schema.fixed_score_class or scores.written.numbers.shape[1] == 1:
            return
        lone = scores.written.partial & ~scores.invalid
        of_first = lone & np.isnan(scores.written.numbers[:, 1])
        is_mixed = _PLAIN_WINNERS <= of_first.sum() < lone.sum()
        if not is_mixed or (scores.values[of_first] > 0.5).mean() < LEAST_HIGH_SHARE:
            return
        first, second = map(shown, self.classes)
        problem = f"the scores that are named for {first} are mostly low, as those of {second} are"
        if schema.fields.score_class:
            self.warning = f"{problem}: if all are the second's, remove {Setting.SCORE_CLASS_FIELD}"
        else:
            self.refusal = (
                f"{problem}: if all are the second's, {Setting.SCORE_FIELD.advise()} to the "
                f"number's own path. If not, also name the class's in {Setting.SCORE_CLASS_FIELD}"
            )

    def _note_highest(self, columns: Mapping[str, pl.Series], length: int) -> None:
        top = highest_given(self._schema, columns, length)
        if top and not np.allclose(only_highest(self._scores, top), self._scores, atol=1e-6):
            self.fixes[Setting.TOP_SCORES] = top
            self.warning = (
                f"the events have only their {top} highest of {len(self._schema.classes)} scores, "
                "and the reference has more, which biases the estimates: "
                f"{Setting.TOP_SCORES.advise(str(top))}, to read both alike"
            )


def highest_given(schema: EventSchema, columns: Mapping[str, pl.Series], length: int) -> int | None:
    """How many scores most records have, if that leaves out more than one class."""
    scores = ScoreReader(schema).read(columns, length)
    given = (~np.isnan(scores.written.numbers[~scores.invalid])).sum(axis=1)
    top = int(np.median(given)) if len(given) else len(schema.classes)
    return top if top < len(schema.classes) - 1 else None


def _example(rows: Array, *columns: pl.Series) -> str:
    values = (f"{column.name} is {shown(text_at(column, int(rows[0])))}" for column in columns)
    return f"as where {' and '.join(values)}"


def _read(schema: EventSchema, fields: Sequence[str], chunk: _Records) -> dict[str, pl.Series]:
    columns = RecordReader(schema, fields, None).read(chunk).columns
    return {name: column.alias(name) for name, column in columns.items()}
