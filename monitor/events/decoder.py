"""Decoding a chunk from any source into a batch of valid events and its rejects."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from monitor.advice import Setting
from monitor.events.batch import (
    MAX_REJECTS_PER_BATCH,
    Batch,
    Categorical,
    Chunk,
    RecordChunk,
    Reject,
    Rejects,
    TextChunk,
)
from monitor.events.columns import as_text, leads_to
from monitor.events.fields import class_answers
from monitor.events.fields.event_times import TimeReader
from monitor.events.fields.labels import NO_LABEL, UNKNOWN_LABEL, class_indexes
from monitor.events.fields.review import place_ids, shown_fields
from monitor.events.fields.score_advice import explain_no_score
from monitor.events.fields.scores import ParsedScores, ScoreReader, one_hot
from monitor.events.fields.segment_columns import read_segments
from monitor.events.fields.segments import compact
from monitor.events.fields.validator import RowValidator
from monitor.events.fields.weights import explain_weight, read_weights
from monitor.events.formats.records import Records
from monitor.events.multi_label import advise_answer
from monitor.events.reasons import Reason
from monitor.events.record_places import part_with, rejects_of
from monitor.events.record_reader import RecordReader
from monitor.events.rejects import listed, shown
from monitor.events.schema import PLACE, EventSchema
from monitor.events.verdict_names import may_name_classes
from monitor.quantifiers.sample import Array
from monitor.times import MICROSECONDS, format_duration, format_time

log = logging.getLogger(__name__)

_UNKNOWN_LABELS_LOGGED = 20  # Enough to show a mistake, without flooding the log.
_PARTS_WITH_EXAMPLES = 10  # A joined chunk spells out as many rejects as so many others.


def wants(schema: EventSchema, column: str) -> bool:
    """Whether a column of `FrameChunk` would be read, or may tell what a score is for."""
    return leads_to(column, schema.wanted_fields()) or may_name_classes(column)


def event_fields(schema: EventSchema | None) -> list[str]:
    """The fields that a header is looked for by, the leading ones first."""
    if schema is None:
        return []
    return list(dict.fromkeys([*schema.leading_fields().values(), *sorted(schema.wanted_fields())]))


class Decoder:
    """Parses chunks and validates their records against a schema. It is thread-safe.

    Whether a record becomes an event depends on that record alone, never on its neighbours.
    With `timed=False` no time field is read, and every event's time is 0. `show` names those of
    the schema's extra fields that are kept for reviewers. Of a chunk's rejects, up to `examples`
    are spelled out.
    """

    def __init__(
        self,
        schema: EventSchema,
        timed: bool = True,
        show: Sequence[str] = (),
        examples: int = MAX_REJECTS_PER_BATCH,
    ) -> None:
        self._asked, schema = schema, schema.whole()  # One class is read with all the others.
        self._schema, self._show, self._examples = schema, show, examples
        self._times = TimeReader(schema) if timed else None
        self._scores = None if schema.fields.prediction else ScoreReader(schema)
        named = schema.fields.named()
        others = [
            named[role]
            for role in named
            if not role.startswith("score") and (timed or role != "time")
        ]
        others += [
            *schema.segment_fields,
            *filter(None, [schema.reference_by]),
            *schema.answer_fields(),
            *schema.extra_fields(),
        ]
        self._records = RecordReader(schema, others, self._scores)
        self._unknown_labels: set[str] = set()

    def decode(
        self, chunk: Chunk, now: float, earliest: int | None = None, brief: bool = False
    ) -> Batch:
        """Events before `earliest`, or more than `max_future` after `now`, are rejects too.

        If `brief`, only enough rejects are spelled out to show every reason.
        """
        if isinstance(chunk, Reject):
            rejects = Rejects(examples=[chunk])
            rejects.counts[chunk.reason] += chunk.count
            return replace(self._no_events, rejects=rejects)
        return self._validate(RowValidator(self.parse(chunk)), chunk, now, earliest, brief)

    def _validate(
        self,
        validator: RowValidator,
        chunk: RecordChunk,
        now: float,
        earliest: int | None,
        brief: bool = False,
    ) -> Batch:
        batch = self.read_events(validator, chunk, now, earliest)
        parts = min(len(chunk.parts.chunks), _PARTS_WITH_EXAMPLES) if chunk.parts else 1
        rejects = rejects_of(validator, chunk, len(Reason) if brief else self._examples * parts)
        if not validator.valid.all():
            rejects.segments = {
                field: Categorical(coded.codes[validator.refused], coded.values)
                for field, coded in batch.segments.items()
            }
            rejects.weights = None if batch.weights is None else batch.weights[validator.refused]
            batch = batch.where(validator.valid)
            batch = replace(
                batch,
                segments={field: compact(coded) for field, coded in batch.segments.items()},
                groups=batch.groups and compact(batch.groups),
            )
        if chunk.parts:
            owners = chunk.parts.of(validator.records.places)
            counts = [
                np.bincount(owners[rows], minlength=len(chunk.parts.chunks))
                for rows in (validator.valid, validator.refused)
            ]
            batch = replace(batch, part_counts=np.column_stack(counts))
        return replace(batch, rejects=rejects)

    def read_events(
        self,
        validator: RowValidator,
        chunk: RecordChunk,
        now: float,
        earliest: int | None,
    ) -> Batch:
        """A row for every record. The validator then says which of them are events."""
        fields = self._schema.fields
        weights = self._read_weights(validator, fields.weight, chunk) if fields.weight else None
        times = self._read_times(validator)
        scores = (
            self._read_scores(validator, self._scores)
            if self._scores
            else self._read_predictions(validator)
        )
        if weights is not None and fields.weight:
            _check_weights(validator, fields.weight, weights)
        segments = read_segments(validator, self._schema.segments)
        groups = validator.values(self._schema.reference_by) if self._schema.reference_by else None
        if fields.id == PLACE:
            ids: pl.Series | None = place_ids(chunk, validator.records, times)
        else:
            ids = validator.ids(fields.id) if fields.id else None
        labels, probabilities = self._read_labels(validator, chunk)
        if self._times:
            self._check_range(validator, times, now, earliest)
        batch = Batch(times, scores, weights, segments, groups, ids, labels, probabilities)
        batch = batch.of_class(self._asked)
        return replace(batch, shown=shown_fields(validator, self._show)) if self._show else batch

    @cached_property
    def _no_events(self) -> Batch:
        return self.decode(TextChunk("", 1, b""), now=0)

    def parse(self, chunk: RecordChunk) -> Records:
        return self._records.read(chunk)

    def _read_times(self, validator: RowValidator) -> Array:
        if self._times is None:
            return np.zeros(validator.length, dtype=np.int64)
        schema, field, reader = self._schema, self._schema.fields.time, self._times
        key = "times", field, schema.timezone, schema.time_format
        times = validator.memo.get(key, partial(reader.read, validator.held(field)))
        unread = np.flatnonzero(times < 0)
        rows = validator.refuse_missing(Reason.MISSING_TIME, unread, "time", field)
        validator.refuse(
            Reason.BAD_TIME, rows, lambda row: reader.explain(validator.column(field), row)
        )
        return times

    def _check_range(
        self, validator: RowValidator, times: Array, now: float, earliest: int | None
    ) -> None:
        limit = self._schema.max_future
        validator.refuse(
            Reason.FUTURE,
            np.flatnonzero(times > int((now + limit) * MICROSECONDS)),
            lambda row: (
                f"{format_time(times[row] // MICROSECONDS)} is more than {format_duration(limit)} "
                "ahead of this machine's clock: check the producer's clock, "
                f"or raise {Setting.MAX_FUTURE}"
            ),
        )
        if earliest is not None:
            validator.refuse(
                Reason.TOO_LATE,
                np.flatnonzero(times < earliest * MICROSECONDS),
                lambda row: (
                    f"{format_time(times[row] // MICROSECONDS)} is before {format_time(earliest)}, "
                    "and its windows need panes that have been pruned: keep panes for longer"
                ),
            )

    def _first_scores(self, validator: RowValidator, reader: ScoreReader) -> ParsedScores:
        """From the columns as they were parsed. The invalid ones are then written over."""
        records = validator.records
        return reader.read(records.columns, validator.length, guessed=records.reread is not None)

    def _read_scores(self, validator: RowValidator, reader: ScoreReader) -> Array:
        records = validator.records
        scores = self._first_scores(validator, reader)
        values = scores.values
        rows = np.flatnonzero(scores.invalid & validator.valid)
        if not len(rows):
            return values
        if records.reread:
            columns = records.reread(rows)
        else:
            columns = {name: column.gather(rows) for name, column in records.columns.items()}
        scores = reader.read(columns, len(rows))
        values[rows] = scores.values
        invalid = np.flatnonzero(scores.invalid)
        missing = reader.is_missing(columns, invalid)

        def explain_missing(row: int) -> str:
            names = records.names(records.indexes[row])
            by_class = explain_no_score(reader.schema, names, records.exact_names)
            return by_class or validator.explain_missing("score", reader.field, row)

        validator.refuse(Reason.MISSING_SCORE, rows[invalid[missing]], explain_missing)
        validator.refuse(
            Reason.BAD_SCORE,
            rows[invalid[~missing]],
            lambda row: reader.explain(columns, scores, int(rows.searchsorted(row))),
        )
        return values

    def _read_predictions(self, validator: RowValidator) -> Array:
        field, classes = self._schema.fields.prediction or "", self._schema.classes
        if self._schema.multi_label:
            return class_answers.read_predictions(validator, field, classes)
        column = as_text(validator.column(field))
        indexes = class_indexes(column, classes)
        rows = np.flatnonzero(indexes < 0)
        validator.refuse(
            Reason.BAD_PREDICTION,
            validator.refuse_missing(Reason.MISSING_SCORE, rows, "prediction", field),
            lambda row: (
                f"{field} is {shown(column[row])}, not one of the classes {listed(classes)}"
            ),
        )
        return one_hot(indexes, len(classes))

    def _read_weights(self, validator: RowValidator, field: str, chunk: Chunk) -> Array:
        counts = self._schema.weight_kind in ("count", "exposure")
        dialect = chunk.dialect if isinstance(chunk, TextChunk) else None
        separator = dialect.separator if dialect else None
        weights = read_weights(validator.column(field), counts, separator)
        if counts:
            validator.valid &= (
                weights != 0
            )  # a row that stands for no events or views is an empty row
        return weights

    def _read_labels(
        self, validator: RowValidator, chunk: RecordChunk
    ) -> tuple[Array | None, Array | None]:
        fields = self._schema.fields
        if not fields.label:
            return None, None
        report = partial(self._report_unknown_labels, chunk, validator.records)
        if self._schema.multi_label:
            labels = class_answers.read_labels(
                validator, fields.label, self._schema.classes, report
            )
        else:
            column = as_text(validator.column(fields.label))
            labels = class_indexes(column, self._schema.classes)
            if (unknown := labels == UNKNOWN_LABEL).any():
                report(column, unknown)
                labels[unknown] = NO_LABEL
        if not fields.label_probability:
            return labels, None
        labelled = (labels.max(axis=1) if labels.ndim == 2 else labels) >= 0
        return labels, validator.label_probabilities(fields.label_probability, labelled)

    def _report_unknown_labels(
        self,
        chunk: RecordChunk,
        records: Records,
        labels: pl.Series,
        unknown: Array,
    ) -> None:
        # Refusing the event would bias the rate, since what is mislabelled is seldom random.
        logged, schema = self._unknown_labels, self._schema
        why = f"is not one of the classes {listed(schema.classes)}"
        if schema.multi_label:
            why = f"is no answer: {advise_answer(schema.fields.label or '', schema.classes)}"
        firsts = labels.filter(unknown).arg_unique().head(_UNKNOWN_LABELS_LOGGED).to_numpy()
        for row in np.flatnonzero(unknown)[firsts].tolist():
            label = shown(labels[row])
            if label not in logged and len(logged) < _UNKNOWN_LABELS_LOGGED:
                logged.add(label)
                origin = part_with(chunk, int(records.places[row]))[0].origin
                log.warning(
                    "%s: the label %s %s; its events count as unlabelled", origin, label, why
                )


def _check_weights(validator: RowValidator, field: str, weights: Array) -> None:
    invalid, column = np.flatnonzero(~(weights > 0)), validator.column(field)
    rows = validator.refuse_missing(Reason.BAD_WEIGHT, invalid, "weight", field)
    validator.refuse(Reason.BAD_WEIGHT, rows, partial(explain_weight, field, column))
