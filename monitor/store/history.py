"""Reading history. Every query follows the estimates' primary key, so none grows with the table."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor.quantifiers.sample import FIT_FAILS_BELOW
from monitor.store.filter import Filter
from monitor.store.monitors import class_names
from monitor.store.tables import estimates, monitors, segments
from monitor.windows.segments import ALL

VIEW_COLUMNS = (
    *("monitor", "segment", "quantifier", "class", "window_start", "window_end", "events"),
    *("prevalence", "lower", "upper", "fit_pvalue", "labels", "final", "naive"),
)
COLUMNS = (*VIEW_COLUMNS, "misfit", "fit_failed", "note")

Row = dict[str, Any]
"""A row of the history, the alerts or the rejects, by column name. Times are epoch seconds."""

_e = estimates.c
_VALUES = sa.select(
    *(_e.segment_id, _e.window_end, _e.quantifier, _e.class_index, _e.window_start, _e.events),
    *(_e.prevalence, _e.lower, _e.upper, _e.fit_pvalue, _e.labels, _e.naive, _e.misfit, _e.note),
)
_IN_SEGMENT = _e.segment_id == sa.bindparam("segment")


@dataclass(frozen=True, slots=True)
class StoredMonitor:
    id: int
    name: str
    classes: tuple[str, ...]
    final_through: int | None


class RowKey(NamedTuple):
    """A row's place in the order of history."""

    monitor: str
    segment: str
    window_end: int
    quantifier: str
    class_name: str

    @classmethod
    def of(cls, row: Row) -> "RowKey":
        return cls(
            row["monitor"], row["segment"], row["window_end"], row["quantifier"], row["class"]
        )


def stored_monitors(connection: sa.Connection, name: str | None = None) -> list[StoredMonitor]:
    """The monitor of that name, or all of them by name."""
    query = sa.select(monitors.c.name, monitors.c.id, monitors.c.final_through)
    return [
        StoredMonitor(monitor_id, found, class_names(connection, monitor_id), final_through)
        for found, monitor_id, final_through in sorted(map(tuple, connection.execute(query)))
        if name in (None, found)
    ]


def segment_ids(
    connection: sa.Connection, monitor_id: int, name: str | None = None
) -> dict[str, int]:
    """By name, `all` first. The ids follow the order of arrival, which must not show."""
    query = sa.select(segments.c.name, segments.c.id).where(segments.c.monitor_id == monitor_id)
    if name is not None:
        query = query.where(segments.c.name == name)
    found = [(found, segment_id) for found, segment_id in connection.execute(query)]
    return dict(sorted(found, key=lambda segment: _rank(segment[0])))


def has_quantifier(connection: sa.Connection, monitor_id: int, name: str) -> bool:
    query = sa.select(_e.window_end).where(_in_all(monitor_id), _e.quantifier == name)
    return connection.scalar(query.order_by(_e.window_end.desc()).limit(1)) is not None


def quantifier_names(connection: sa.Connection, monitor_id: int) -> list[str]:
    query = sa.select(_e.quantifier).where(_in_all(monitor_id)).distinct()
    return sorted(connection.scalars(query))


def first_window_end(connection: sa.Connection, monitor_id: int) -> int | None:
    query = sa.select(_e.window_end).where(_in_all(monitor_id))
    return connection.scalar(query.order_by(_e.window_end).limit(1))


def last_window_end(
    connection: sa.Connection, monitor_id: int, until: int | None = None
) -> int | None:
    query = sa.select(_e.window_end).where(_in_all(monitor_id))
    if until is not None:
        query = query.where(_e.window_end <= until)
    return connection.scalar(query.order_by(_e.window_end.desc()).limit(1))


def newest_final_window(connection: sa.Connection, monitor: StoredMonitor) -> list[Row]:
    """The rows of every segment that has events in it."""
    if monitor.final_through is None:
        return []
    end = last_window_end(connection, monitor.id, monitor.final_through)
    if end is None:
        return []
    names = {number: name for name, number in segment_ids(connection, monitor.id).items()}
    places = {number: place for place, number in enumerate(names)}
    ours = sa.select(segments.c.id).where(segments.c.monitor_id == monitor.id)
    found = connection.execute(_VALUES.where(_e.segment_id.in_(ours), _e.window_end == end)).all()
    return _rows(monitor, names, sorted(found, key=lambda row: (places[row[0]], row[2], row[3])))


def page(connection: sa.Connection, wanted: Filter, limit: int, after: RowKey | None) -> list[Row]:
    """The next rows, by monitor, segment, window end, quantifier and class."""
    rows: list[Row] = []
    # MariaDB sorts a whole series if the order names a column that the filter fixes.
    filters = ((_e.quantifier, wanted.quantifier), (_e.class_index, wanted.class_name))
    order = (_e.window_end, *(column for column, fixed in filters if fixed is None))
    for monitor, conditions, ids in _scopes(connection, wanted):
        query = _VALUES.where(*conditions).order_by(*order)
        for segment, segment_id in ids.items():
            rest = query
            if after is not None:
                if (monitor.name, _rank(segment)) < (after.monitor, _rank(after.segment)):
                    continue
                if (monitor.name, segment) == (after.monitor, after.segment):
                    rest = _VALUES.where(*_past(after, monitor), *conditions).order_by(*order)
            found = connection.execute(rest.limit(limit - len(rows)), {"segment": segment_id})
            rows += _rows(monitor, {segment_id: segment}, found.all())
            if len(rows) == limit:
                return rows
    return rows


def newest_ends(connection: sa.Connection, wanted: Filter, count: int) -> list[int]:
    """The window end of each of the newest `count` rows, oldest first."""
    ends: list[int] = []
    for _, conditions, ids in _scopes(connection, wanted):
        query = sa.select(_e.window_end).where(*conditions)
        query = query.order_by(_e.window_end.desc()).limit(count)
        for segment_id in ids.values():
            newer = query.where(_e.window_end > ends[0]) if len(ends) == count else query
            for end in connection.scalars(newer, {"segment": segment_id}):
                (heapq.heappushpop if len(ends) == count else heapq.heappush)(ends, end)
    return sorted(ends)


def _rank(segment: str) -> tuple[bool, str]:
    return segment != ALL, segment


def _in_all(monitor_id: int) -> sa.ColumnElement[bool]:
    """The segment `all` has every window that any other has."""
    ours = (segments.c.monitor_id == monitor_id, segments.c.name == ALL)
    return _e.segment_id == sa.select(segments.c.id).where(*ours).scalar_subquery()


def _scopes(
    connection: sa.Connection, wanted: Filter
) -> Iterator[tuple[StoredMonitor, list[sa.ColumnElement[bool]], dict[str, int]]]:
    """Each monitor that can match, the conditions on one segment's rows, and its segments."""
    for monitor in stored_monitors(connection, wanted.monitor):
        conditions = [_IN_SEGMENT]
        if wanted.class_name is not None:
            if wanted.class_name not in monitor.classes:
                continue
            conditions.append(_e.class_index == monitor.classes.index(wanted.class_name))
        if wanted.final_only and monitor.final_through is None:
            continue
        bounds = (wanted.until, monitor.final_through if wanted.final_only else None)
        if (until := min((b for b in bounds if b is not None), default=None)) is not None:
            conditions.append(_e.window_end <= until)
        if wanted.since is not None:
            conditions.append(_e.window_end >= wanted.since)
        if wanted.quantifier is not None:
            conditions.append(_e.quantifier == wanted.quantifier)
        if wanted.every:
            conditions.append(_e.window_end % wanted.every == 0)
        yield monitor, conditions, segment_ids(connection, monitor.id, wanted.segment)


def _past(key: RowKey, monitor: StoredMonitor) -> list[sa.ColumnElement[bool]]:
    """The plain bound comes first: SQLite seeks by the first one it meets."""
    index = monitor.classes.index(key.class_name) if key.class_name in monitor.classes else -1
    later_class = sa.and_(_e.quantifier == key.quantifier, _e.class_index > index)
    return [
        _e.window_end >= key.window_end,
        sa.or_(_e.window_end > key.window_end, _e.quantifier > key.quantifier, later_class),
    ]


def _rows(monitor: StoredMonitor, segment_names: dict[int, str], found: Iterable[Any]) -> list[Row]:
    rows = []
    for values in found:
        segment_id, end, quantifier, class_index, start, events, *rest = values
        prevalence, lower, upper, fit_pvalue, labels, naive, misfit, note = rest
        rows.append(
            {
                "monitor": monitor.name,
                "segment": segment_names[segment_id],
                "quantifier": quantifier,
                "class": monitor.classes[class_index],
                "window_start": start,
                "window_end": end,
                "events": events,
                "prevalence": prevalence,
                "lower": lower,
                "upper": upper,
                "fit_pvalue": fit_pvalue,
                "labels": labels,
                "final": monitor.final_through is not None and end <= monitor.final_through,
                "naive": naive,
                "misfit": misfit,
                "fit_failed": None if fit_pvalue is None else fit_pvalue < FIT_FAILS_BELOW,
                "note": note,
            }
        )
    return rows
