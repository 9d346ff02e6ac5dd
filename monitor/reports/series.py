"""One series over any range of time, thinned to what a chart can draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

import sqlalchemy as sa

from monitor.reports.reader import Reader
from monitor.reports.thinning import ALERT, GAP, Stretches, thin
from monitor.store import history, monitors, series
from monitor.store.filter import Filter
from monitor.store.history import Row, StoredMonitor


@dataclass(frozen=True, slots=True)
class ThinnedSeries:
    rows: list[Row] = field(default_factory=list)
    """Rows of history, oldest first, each with `gap_before`."""
    stretches: list[Row] = field(default_factory=list)
    windows: int = 0
    bucket_seconds: int | None = None


def thinned_series(reader: Reader, wanted: Filter, buckets: int) -> ThinnedSeries:
    """`wanted` names a monitor, a segment, a quantifier and a class."""
    with reader.checked(wanted) as connection:
        for whole in history.stored_monitors(connection, wanted.monitor):
            for part in whole.parts_with(wanted.class_name):
                return _read(connection, part, wanted, buckets)
    return ThinnedSeries()


def thinned_together(
    reader: Reader, wanted: Sequence[Filter], buckets: int
) -> Iterator[ThinnedSeries]:
    """Many series whose names are known to be right. Checking each would read every monitor."""
    with reader.database.read() as connection:
        stored = {each.name: each for each in history.stored_monitors(connection)}
    for each in wanted:
        whole = stored.get(each.monitor or "")
        parts = whole.parts_with(each.class_name) if whole else []
        with reader.database.read() as connection:
            found = _read(connection, parts[0], each, buckets) if parts else ThinnedSeries()
        yield found


def _read(
    connection: sa.Connection, monitor: StoredMonitor, wanted: Filter, buckets: int
) -> ThinnedSeries:
    ids = history.segment_ids(connection, monitor.id, wanted.segment)
    since = history.first_window_end(connection, monitor.id)
    until = history.last_window_end(connection, monitor.id)
    if not ids or since is None or until is None:
        return ThinnedSeries()
    ((segment, segment_id),) = ids.items()
    step = monitors.state(connection, monitor.id).step
    if wanted.since is not None:
        since = max(since, -(-wanted.since // step) * step)
    if wanted.until is not None:
        until = min(until, wanted.until // step * step)
    wanted = replace(wanted, since=since, until=until)
    bucket = step * max(1, -(-((until - since) // step + 1) // buckets))

    thinned = thin(series.outlines(connection, monitor, segment_id, wanted), step, bucket)
    windows = [(segment_id, end) for end in thinned.kept]
    rows = history.rows_at(connection, monitor, wanted, {segment_id: segment}, windows)
    rows.sort(key=itemgetter("window_end"))
    for row in rows:
        row["gap_before"] = thinned.kept[row["window_end"]]

    stretches = thinned.stretches
    if rows and rows[-1]["window_end"] < until:
        stretches.add(GAP, rows[-1]["window_end"] + step, until)
    # With two classes, an alert about one is about the other as well.
    is_binary = len(monitor.classes) == 2 and not monitor.is_one_class
    about = replace(wanted, class_name=None) if is_binary else wanted
    for fired, resolved in series.alert_spans(connection, about) if since <= until else ():
        last = until if resolved is None else min(resolved, until)
        stretches.add(ALERT, max(fired, since), last)
    return ThinnedSeries(rows, _as_rows(stretches), thinned.windows, bucket)


def _as_rows(stretches: Stretches) -> list[Row]:
    return [
        {"kind": kind, "first": first, "last": last}
        for kind, runs in sorted(stretches.by_kind.items())
        for first, last in runs
    ]
