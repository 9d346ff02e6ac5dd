"""`monitor.compare`."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any, TypeVar, Unpack, overload

import polars as pl

from monitor.commands.quantify.groups import Groups, estimate_groups
from monitor.commands.quantify.remarks import remarks_on
from monitor.errors import UserError
from monitor.events.columns import as_text
from monitor.events.crossings import Crossing, fields_of
from monitor.events.rejects import shown
from monitor.frames.arguments import (
    Columns,
    Segments,
    Settings,
    as_list,
    is_list,
    naming_segments,
    parse_arguments,
)
from monitor.frames.cells import cell_text
from monitor.frames.reading import NO_ROWS, AnyPath, AnyTable, FrameInputs, PandasLike, kind_for
from monitor.frames.remarks import collected_remarks, warn
from monitor.frames.results import Kind, Row, of_kind, table_of
from monitor.progress import no_progress
from monitor.reports.comparison import COLUMNS, Comparison, compare_sets
from monitor.windows.segments import Segment

_Pandas = TypeVar("_Pandas", bound=PandasLike)
_COLUMNS = (*COLUMNS, "sentence")


@overload
def compare(
    events: pl.DataFrame | pl.LazyFrame,
    reference: AnyTable,
    *,
    by: Columns,
    against: object,
    segments: Segments = None,
    **settings: Unpack[Settings],
) -> pl.DataFrame: ...
@overload
def compare(
    events: _Pandas,
    reference: AnyTable,
    *,
    by: Columns,
    against: object,
    segments: Segments = None,
    **settings: Unpack[Settings],
) -> _Pandas: ...
@overload
def compare(
    events: AnyTable | Sequence[AnyPath],
    reference: AnyTable,
    *,
    by: Columns,
    against: object,
    segments: Segments = None,
    kind: Kind | None = None,
    **settings: Unpack[Settings],
) -> Any: ...
def compare(
    events: AnyTable | Sequence[AnyPath],
    reference: AnyTable,
    *,
    by: Columns,
    against: object,
    segments: Segments = None,
    kind: Kind | None = None,
    **settings: Unpack[Settings],
) -> Any:
    """Each group's true shares against one group's, with an interval for the difference.

    The error of the reference that they share cancels, so that interval is narrower than the two
    groups' own would suggest.

    Parameters
    ----------
    events, reference, kind, **settings
        As for `estimate`.
    by : a column, or a list of them to cross
        Each of its values is a group.
    against : a value of `by`, or a list with one for each of its columns
        The group that every other is compared with.
    segments : a column, or a list of them
        Each difference is split among the values of each.

    Returns
    -------
    A frame with the columns of `prevmon compare`, and a row for each other group, quantifier and
    class. With `segments`, the rows of a group's segments follow its own. A group's own rows have
    the command's closing sentence in `sentence`.
    """
    with naming_segments(by, segments), collected_remarks() as remarks:
        kind = kind_for(kind, events, reference)
        if not as_list(by):
            raise UserError('by must name the column of the groups, as in by="prompt"')
        given = parse_arguments(settings, by, segments, ("against",))
        if "max_segments" in settings:
            raise UserError("max_segments goes with a window, which a comparison has none of")
        inputs = FrameInputs(events, reference, given, timed=False)
        baseline = _baseline(against, inputs.schema.segments[0], inputs.types)
        if inputs.is_empty:
            table = table_of([], _COLUMNS)
            remarks.append(NO_ROWS)
        else:
            groups = estimate_groups(inputs, no_progress, baseline)
            remarks += remarks_on(groups)
            table = table_of(_rows(inputs, groups, given.name, remarks), _COLUMNS)
    warn(remarks)
    return of_kind(table, kind)


def _baseline(against: Any, field: str, types: Mapping[str, pl.DataType]) -> str:
    """The value, or the whole name of a crossed group."""
    if isinstance(against, str):
        return against
    columns, given = fields_of(field), list(against) if is_list(against) else [against]
    if len(given) != len(columns):
        raise UserError(
            f"against needs one value for {' and one for '.join(map(shown, columns))}: it names "
            "the group that all others are compared with"
        )
    values = [_value_text(each, types.get(name)) for each, name in zip(given, columns, strict=True)]
    return Segment(field, field.value(values)).name if isinstance(field, Crossing) else values[0]


def _value_text(value: object, column: pl.DataType | None) -> str:
    if (text := cell_text(value)) is None:
        raise UserError("against has no value: rows without one are in no group")
    if not isinstance(value, date) or not isinstance(column, pl.Datetime | pl.Date):
        return text
    # A time is spelled in its column's zone and unit. Without a zone, it is in the column's.
    time = pl.Series([value])
    if isinstance(column, pl.Datetime) and getattr(value, "tzinfo", None) is None:
        time = time.cast(pl.Datetime).dt.replace_time_zone(
            column.time_zone, ambiguous="earliest", non_existent="null"
        )
    return as_text(time.cast(column))[0] or text


def _rows(inputs: FrameInputs, groups: Groups, name: str, remarks: list[str]) -> Iterator[Row]:
    others = [n for n in groups.of_field(inputs.schema.segments[0]) if n != groups.baseline]
    is_split = len(inputs.schema.segments) > 1
    for segment in others:
        # A comparison searches all the names that it is given, so among many groups it gets two.
        wanted = groups.names if is_split else [segment, groups.baseline or ""]
        sets = [{n: own.sets[n] for n in wanted if n in own.sets} for own in groups.by_class]
        for quantifier in inputs.references[0].names:
            by_class = [
                compare_sets(
                    own.reference,
                    own_sets,
                    own_sets,
                    segment=segment,
                    against_segment=groups.baseline,
                    quantifier=quantifier,
                    class_name=own.schema.only_class,
                    monitor=name,
                    comparisons=len(others) * len(groups.by_class),
                    known=own.differences[quantifier, segment],
                )
                for own, own_sets in zip(groups.by_class, sets, strict=True)
            ]
            comparison = Comparison.of_classes(by_class)
            if is_split:  # Otherwise `remarks_on` has said it all.
                remarks += comparison.remarks
            sentence = comparison.sentence
            for row in comparison.rows:
                sides = row["segment"], row["against_segment"]
                yield row | {
                    "note": inputs.with_rejects(row["note"], *sides),
                    "sentence": None if row["field"] else sentence,
                }
