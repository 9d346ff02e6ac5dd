"""The records of a label source or an audit file, to labels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from monitor.events.batch import Batch, Categorical, Chunk, MessageChunk, Reject, Rejects
from monitor.events.columns import as_text, first_present, is_absent, text_at
from monitor.events.decoder import Decoder, place_of, rejects_of
from monitor.events.fields.event_times import TimeReader
from monitor.events.fields.labels import NO_LABEL, UNKNOWN_LABEL
from monitor.events.fields.validator import RowValidator
from monitor.events.reasons import Reason
from monitor.events.rejects import Fault, listed, shown
from monitor.labels.given import (
    CANNOT_TELL,
    GivenLabel,
    LabelledEvent,
    answers,
)
from monitor.labels.schema import EXPORTED_PREDICTION, EXPORTED_TIME, LabelSchema
from monitor.labels.spreadsheets import unguarded
from monitor.quantifiers.sample import Array, as_matrix
from monitor.times import MICROSECONDS
from monitor.windows.segments import ALL, Segment

_TELLING_DECIMALS = 3  # Two events in one second seldom have the same score to more than these.


@dataclass(frozen=True, slots=True)
class LabelBatch:
    labels: list[GivenLabel]
    places: list[str]  # Where each one's record is.
    rejects: Rejects


class LabelDecoder:
    """A record with no label is passed over. It is thread-safe."""

    def __init__(self, schema: LabelSchema) -> None:
        self._schema, self._fields = schema, schema.label_fields
        self._events = Decoder(schema)
        in_any_spelling = schema.model_copy(update={"time_format": None})
        self._label_times = TimeReader(schema.with_fields(time=self._fields.labelled_at))
        self._export_times = TimeReader(in_any_spelling.model_copy(update={"timezone": "UTC"}))

    def decode(self, chunk: Chunk, now: float) -> LabelBatch:
        if isinstance(chunk, Reject):
            return LabelBatch([], [], self._events.decode(chunk, now).rejects)
        records = self._events.parse(chunk)
        validator, as_events = RowValidator(records), RowValidator(records)
        labels = self._read_labels(validator)
        ids = self._read_ids(validator)
        events = self._events.read_events(as_events, chunk, now, None)
        # With --scores, an export's `score` is that of the predicted class.
        as_events.valid &= is_absent(validator.column(EXPORTED_PREDICTION))
        self._refuse_nameless(validator, as_events, ids)
        probabilities = validator.label_probabilities(self._fields.probability, validator.valid)
        reviewers = as_text(validator.column(self._fields.reviewer))
        reviewers = reviewers.str.replace_all(r"\p{Cc}", " ")
        labelled_at = self._read_labelled_at(validator, now)
        exported_at = self._export_times.read(validator.column(EXPORTED_TIME)) // MICROSECONDS

        rows = np.flatnonzero(validator.valid)
        places = [place_of(chunk, index) for index in records.indexes[rows].tolist()]
        own_rows = rows[as_events.valid[rows]]
        own = dict(zip(own_rows.tolist(), _events(events.where(own_rows)), strict=True))
        seen: Counter[str] = Counter()
        given = [
            GivenLabel(
                unguarded(name) if name else _made_id(own[row], place, seen),
                label,
                reviewer or "",
                chance if chance > 0 else None,
                at if at >= 0 else None,
                own.get(row),
                time if time >= 0 else None,
            )
            for row, place, name, reviewer, label, chance, at, time in zip(
                rows.tolist(),
                places,
                *(column.gather(rows).to_list() for column in (ids, reviewers)),
                *(c[rows].tolist() for c in (labels, probabilities, labelled_at, exported_at)),
                strict=True,
            )
        ]
        as_events.take_faults()
        return LabelBatch(given, places, rejects_of(validator, chunk))

    def own_events(self, chunk: MessageChunk, now: float) -> dict[int, LabelledEvent]:
        """By index, those of the records that are valid events, whatever their labels."""
        validator = RowValidator(self._events.parse(chunk))
        events = self._events.read_events(validator, chunk, now, None).where(validator.valid)
        validator.take_faults()
        indexes = validator.records.indexes[validator.valid].tolist()
        return dict(zip(indexes, _events(events), strict=True))

    def _read_labels(self, validator: RowValidator) -> Array:
        field, classes, records = self._fields.label, self._schema.classes, validator.records
        column = as_text(validator.column(field))
        labels, cannot_tell = answers(column, classes)
        validator.refuse(
            Reason.BAD_LABEL,
            np.flatnonzero((labels == UNKNOWN_LABEL) & ~cannot_tell),
            lambda row: (
                f"{field} is {shown(column[row])}, not one of the classes {listed(classes)}"
            ),
        )
        lacking = np.flatnonzero(column.is_null().to_numpy())
        if field in records.columns:  # An empty cell, or a null that is written out, is no fault.
            rows = lacking.tolist() if records.exact_names else []
            lacking = lacking[[field not in records.names(records.indexes[r]) for r in rows] or []]
        validator.refuse(
            Reason.BAD_LABEL, lacking, lambda r: _missing(validator, r, field, "label")
        )
        validator.valid &= labels != NO_LABEL
        return np.where(cannot_tell, CANNOT_TELL, labels)

    def _read_ids(self, validator: RowValidator) -> pl.Series:
        return first_present([validator.ids(name) for name in self._schema.id_fields])

    def _refuse_nameless(
        self, validator: RowValidator, as_events: RowValidator, ids: pl.Series
    ) -> None:
        """A record needs an id or a valid event. If it tried for the second, that is its fault."""
        nameless, indexes = ids.is_null().to_numpy() & ~as_events.valid, validator.records.indexes
        for fault in as_events.faults[len(validator.records.faults) :]:
            if fault.reason not in (Reason.MISSING_TIME, Reason.MISSING_SCORE):
                rows = indexes.searchsorted(fault.rows)
                rows = rows[nameless[rows] & validator.valid[rows]]
                validator.valid[rows] = False
                validator.faults.append(Fault(fault.reason, indexes[rows], fault.explain))
        field = self._schema.id_fields[0]
        validator.refuse(
            Reason.BAD_ID,
            np.flatnonzero(nameless),
            lambda row: (
                _missing(validator, row, field, "id") + ", or give the event's time and score"
            ),
        )

    def _read_labelled_at(self, validator: RowValidator, now: float) -> Array:
        column = validator.column(self._fields.labelled_at)
        times = self._label_times.read(column)
        rows = np.flatnonzero((times < 0) & ~is_absent(column))
        validator.refuse(Reason.BAD_TIME, rows, lambda row: self._label_times.explain(column, row))
        validator.refuse(  # The later label wins, so this one would hold off every correction.
            Reason.FUTURE,
            np.flatnonzero(times > (now + self._schema.max_future) * MICROSECONDS),
            lambda row: f"the label is dated {shown(text_at(column, row))}, in the future",
        )
        return times


def _made_id(event: LabelledEvent, place: str, seen: Counter[str]) -> str:
    """An event's time and scores, which stay if its file is edited, unless many may share them."""
    decimals = _TELLING_DECIMALS if event.time % 60 else 2 * _TELLING_DECIMALS - 1
    if np.allclose(event.scores, np.round(event.scores, decimals), rtol=0, atol=1e-12):
        return f"{place}@{event.time}"
    content = f"{event.time}:{max(event.scores):.9g}:{min(event.scores):.9g}"
    seen[content] += 1
    return f"{content}#{seen[content]}"


def _missing(validator: RowValidator, row: int, field: str, role: str) -> str:
    names = validator.records.names(validator.records.indexes[row])
    return f"there is no {role} in {shown(field)}, among {listed(names)}: set labels.fields.{role}"


def _events(batch: Batch) -> list[LabelledEvent]:
    def names(column: Categorical, values: Sequence[str]) -> list[str]:
        return np.array([*values, ""], dtype=object)[column.codes].tolist()

    segments = [
        names(column, [Segment(field, value).name for value in column.values])
        for field, column in batch.segments.items()
    ]
    return [
        LabelledEvent(time, weight, scores, group, [ALL, *filter(None, own)])
        for time, weight, scores, group, *own in zip(
            (batch.times // MICROSECONDS).tolist(),
            [1.0] * len(batch) if batch.weights is None else batch.weights.tolist(),
            as_matrix(batch.scores).tolist(),
            names(batch.groups, batch.groups.values) if batch.groups else [""] * len(batch),
            *segments,
            strict=True,
        )
    ]
