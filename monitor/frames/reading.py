"""From what a caller passes as events and reference to a fitted reference and batches."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Protocol

import polars as pl

from monitor.advice import Setting
from monitor.commands.quantify.inputs import Inputs
from monitor.config.labels import LabelsConfig
from monitor.errors import UserError
from monitor.events.batch import Batch
from monitor.events.columns import leads_to
from monitor.events.fields.score_advice import explain_no_score
from monitor.events.formats.frames import Frame, Table
from monitor.events.formats.parquet import PEEKED_ROWS
from monitor.events.rejects import listed, shown
from monitor.events.schema import EventSchema, Fields, field_of_class
from monitor.frames.arguments import Arguments
from monitor.frames.polars_frames import PolarsFrame
from monitor.frames.results import Kind, check_kind
from monitor.progress import Progress
from monitor.quantifiers.sample import join_notes
from monitor.spelling import nearest
from monitor.validation import validated
from monitor.windows.segments import ALL


class PandasLike(Protocol):
    """A pandas DataFrame, for type checkers. They need not have pandas or its stubs."""

    @property
    def iloc(self) -> Any: ...


AnyPath = str | os.PathLike[str]
AnyTable = pl.DataFrame | pl.LazyFrame | PandasLike | AnyPath

NO_ROWS = "The events have no rows, so the result has none."
_TIME_NAME = re.compile(r"time(stamp)?$|date$|_at$", re.IGNORECASE)


def kind_for(kind: Kind | None, *given: object) -> Kind:
    """The one asked for, or else that of the first frame."""
    of_frames = [own for each in given if (own := _kind_of(each))]
    return check_kind(kind or (of_frames[0] if of_frames else "polars"))


class FrameInputs(Inputs):
    """As a command's, but a frame's columns are known, and checked before any row is read."""

    def __init__(self, events: object, reference: object, given: Arguments, timed: bool) -> None:
        fields = validated(Fields, given.keys.get("fields", {}), under=["fields"])
        labels = validated(LabelsConfig, {"error_rates": given.error_rates}, under=["labels"])
        time_field = fields.time if timed else None
        is_paths = isinstance(events, list | tuple) and events and all(map(_is_path, events))
        each = events if isinstance(events, list | tuple) and is_paths else [events]
        sources = [_as_table(own, "events", time_field) for own in each]
        table = sources[0] if reference is events else _as_table(reference, "reference", None)
        if _has_no_rows(table):
            raise UserError(f"{table} has no rows, but a reference needs some of every class")
        super().__init__(
            sources, table, given.quantifiers, given.confidence, given.keys, labels.error_rates
        )
        try:
            labels.check(self.schema)
        except ValueError as error:
            raise UserError(str(error)) from None
        self._raises_rejects = given.raises_rejects
        self.is_empty = _has_no_rows(sources[0])
        self.types: Mapping[str, pl.DataType] = {}
        """Those of the events' columns, if they are a frame."""
        if isinstance(sources[0], Frame) and not self.is_empty:
            _check_columns(sources[0], self.schema, timed)
            self.types = sources[0].head(PEEKED_ROWS).schema

    def batches(self, progress: Progress, timed: bool = False) -> Iterator[Batch]:
        for batch in super().batches(progress, timed):
            if self._raises_rejects and self.counts.rejects:
                raise UserError(self.counts.first_reject)
            yield batch

    def with_rejects(self, note: str | None, *segments: str) -> str | None:
        """A row's note, which goes where warnings do not: into saved files and other programs."""
        if not self.counts.rejects:
            return note
        counts = {ALL: self.counts.rejects.total(), **self.counts.rejects_by_segment}
        refused = (
            f"In all, {count:,} {'row' if count == 1 else 'rows'}"
            f"{'' if name == ALL else f' of {name}'} {'was' if count == 1 else 'were'} refused."
            for name in segments
            if (count := counts.get(name))
        )
        return join_notes([note, *refused])


def _kind_of(given: object) -> Kind | None:
    if isinstance(given, pl.DataFrame | pl.LazyFrame):
        return "polars"
    pandas = sys.modules.get("pandas")  # Whoever has one of its frames has imported it.
    return "pandas" if pandas and isinstance(given, pandas.DataFrame) else None


def _is_path(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _as_table(given: Any, name: str, time_field: str | None) -> Table:
    if _is_path(given):
        return os.path.expanduser(given)
    if (kind := _kind_of(given)) == "polars":
        return PolarsFrame(given, name)
    if kind == "pandas":
        from monitor.frames.pandas_frames import PandasFrame

        return PandasFrame(given, name, time_field)
    raise UserError(
        f"{name} is of type {type(given).__name__}: pass a pandas or Polars DataFrame, or a "
        "file's path. For arrays of scores, use monitor.quantifiers"
    )


def _has_no_rows(table: Table) -> bool:
    return isinstance(table, Frame) and not table.head(PEEKED_ROWS).height


def _check_columns(frame: Frame, schema: EventSchema, timed: bool) -> None:
    """A stream's field may come later, but a column that a frame lacks is a mistake."""
    for setting, names in _needed(schema, timed):
        if any(leads_to(column, names) for column in frame.columns):
            continue
        likely = nearest(names[0], frame.columns)
        if setting is Setting.TIME_FIELD:
            types = frame.head(PEEKED_ROWS).schema.items()
            typed = (name for name, kind in types if kind in (pl.Datetime, pl.Date))
            likely = next(chain(typed, filter(_TIME_NAME.search, frame.columns)), likely)
        fix = setting.advise(f'"{likely}"') if likely else f"name the right one in {setting}"
        if likely and setting in (Setting.SEGMENTS, Setting.WHERE):
            fix = f"did you mean {shown(likely)} in {setting}?"
        problem = f"there is no column {shown(names[0])}, only {listed(frame.columns)}: {fix}"
        if setting is Setting.SCORE_FIELD:
            problem = explain_no_score(schema, frame.columns, exact_names=False) or problem
        raise UserError(f"{frame}: {problem}")


def _needed(schema: EventSchema, timed: bool) -> Iterator[tuple[Setting, Sequence[str]]]:
    """For each setting, fields of which the events must have one."""
    if schema.each:  # The others are then paths within its items.
        return
    for role, name in schema.fields.named().items():
        if role == "score":
            yield Setting.SCORE_FIELD, schema.score_fields()
        elif role in ("label", "prediction") and schema.multi_label:
            own = [field_of_class(name, each) for each in schema.classes]
            yield Setting.for_field(role), [*own, name]
        elif (timed or role != "time") and not (role == "score_class" and schema.fixed_score_class):
            yield Setting.for_field(role), [name]
    yield from ((Setting.SEGMENTS, [name]) for name in schema.segment_fields)
    yield from ((Setting.WHERE, [name]) for name in schema.where)
    if schema.reference_by:
        yield Setting.REFERENCE_BY, [schema.reference_by]
