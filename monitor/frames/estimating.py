"""`monitor.estimate`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, Unpack, overload

import polars as pl

from monitor.commands.quantify.groups import Groups, estimate_groups
from monitor.commands.quantify.remarks import remarks_on
from monitor.frames.arguments import (
    Columns,
    Segments,
    Settings,
    Span,
    naming_segments,
    parse_arguments,
    parse_window,
)
from monitor.frames.reading import NO_ROWS, AnyPath, AnyTable, FrameInputs, PandasLike, kind_for
from monitor.frames.remarks import collected_remarks, warn
from monitor.frames.results import HISTORY_COLUMNS, Kind, Row, of_kind, table_of
from monitor.frames.rows import history_rows
from monitor.frames.windowed import WindowedEstimate
from monitor.progress import no_progress
from monitor.windows.segments import ALL

_Pandas = TypeVar("_Pandas", bound=PandasLike)
_Window = Span | Mapping[str, Any] | None


@overload
def estimate(
    events: pl.DataFrame | pl.LazyFrame,
    reference: AnyTable,
    *,
    window: _Window = None,
    step: Span | None = None,
    min_events: int | None = None,
    by: Columns = None,
    segments: Segments = None,
    **settings: Unpack[Settings],
) -> pl.DataFrame: ...
@overload
def estimate(
    events: _Pandas,
    reference: AnyTable,
    *,
    window: _Window = None,
    step: Span | None = None,
    min_events: int | None = None,
    by: Columns = None,
    segments: Segments = None,
    **settings: Unpack[Settings],
) -> _Pandas: ...
@overload
def estimate(
    events: AnyTable | Sequence[AnyPath],
    reference: AnyTable,
    *,
    window: _Window = None,
    step: Span | None = None,
    min_events: int | None = None,
    by: Columns = None,
    segments: Segments = None,
    kind: Kind | None = None,
    **settings: Unpack[Settings],
) -> Any: ...
def estimate(
    events: AnyTable | Sequence[AnyPath],
    reference: AnyTable,
    *,
    window: _Window = None,
    step: Span | None = None,
    min_events: int | None = None,
    by: Columns = None,
    segments: Segments = None,
    kind: Kind | None = None,
    **settings: Unpack[Settings],
) -> Any:
    """The true share of each class among classified events, with an interval.

    Parameters
    ----------
    events : a pandas or Polars frame, or paths and globs of files
        A row for each event, with the classifier's `score` and, for a window, the time `ts`.
    reference : a frame or a path
        Scores of the same classifier, with their true class in `label`.
    window : a duration such as "1d", a timedelta, or the configuration's table as a dict
        Gives the rows that the daemon would. Without it, all the events are one estimate.
    step, min_events
        The time between windows' ends, and the fewest events to estimate: `window` and 30.
    by : a column, or a list of them to cross
        Adds a segment for each value.
    segments : a column, or a list of them
        As the configuration's: the segments of each by itself. With `by`, they split its groups.
    kind : "pandas" or "polars"
        Of the result. By default that of the first frame given, or else Polars.
    **settings
        Keys of `[[monitor]]`, such as `fields={"score": "p"}`, `classes`, `quantifiers` and
        `confidence`. `rejects="raise"` makes the first row that is refused an error.

    Returns
    -------
    A frame with the history's columns, and a row for each segment, window, quantifier and class.
    What the numbers do not show comes as an `EstimateWarning`. Bad input raises `UserError`.
    """
    with naming_segments(by, segments), collected_remarks() as remarks:
        kind = kind_for(kind, events, reference)
        given = parse_arguments(settings, by, segments, ("window", "step", "min_events"))
        windows = parse_window(window, step, min_events, settings)
        inputs = FrameInputs(events, reference, given, timed=windows is not None)
        if inputs.is_empty:
            table = table_of([], HISTORY_COLUMNS)
            remarks.append(NO_ROWS)
        elif windows:
            estimates = WindowedEstimate(inputs, windows, given)
            table = table_of(estimates.rows(), HISTORY_COLUMNS)
            remarks += estimates.remarks
        else:
            groups = estimate_groups(inputs, no_progress)
            remarks += remarks_on(groups)
            table = table_of(_whole_rows(inputs, groups, given.name), HISTORY_COLUMNS)
    warn(remarks)
    # The history's order. Within it, classes stay in theirs.
    order = pl.col("segment") != ALL, "segment", "window_end", "quantifier"
    return of_kind(table.sort(order, maintain_order=True), kind)


def _whole_rows(inputs: FrameInputs, groups: Groups, name: str) -> Iterator[Row]:
    timeless = {"monitor": name, "window_start": None, "window_end": None, "final": True}
    for place, own in enumerate(groups.by_class):
        for segment, found in own.sets.items():
            window = timeless | {"segment": segment, "labels": found.pane.labels}
            yield from history_rows(inputs, place, window, found.assessment)
    # A group whose every row was refused must not just be missing.
    blank = dict.fromkeys(HISTORY_COLUMNS) | timeless | {"events": 0, "labels": 0, "volume": 0.0}
    for row in groups.rows():
        if not groups.records(row["segment"]):
            named = {column: row[column] for column in ("segment", "quantifier", "class")}
            yield blank | named | {"note": inputs.with_rejects(None, row["segment"])}
