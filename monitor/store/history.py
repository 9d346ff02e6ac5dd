"""Reading history. The queries seek by the estimates' primary key, and do not scan the table."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, Self

import sqlalchemy as sa

from monitor.quantifiers.sample import FIT_FAILS_BELOW
from monitor.store import class_rows, seeks
from monitor.store.filter import Filter
from monitor.store.monitors import IS_VISIBLE, class_names
from monitor.store.tables import estimates, monitors, segments
from monitor.windows.segments import ALL

_FIRST_COLUMNS = (
    *("monitor", "segment", "quantifier", "class", "window_start", "window_end", "events"),
    *("prevalence", "lower", "upper", "fit_pvalue", "labels", "final", "naive"),
)
# Each keeps its released columns in their places, so the two go on in different orders.
VIEW_COLUMNS = (*_FIRST_COLUMNS, "basis", "volume", "note")
COLUMNS = (*_FIRST_COLUMNS, "misfit", "fit_failed", "note", "basis", "volume")

Row = dict[str, Any]
"""A row of the history, the alerts or the rejects, by column name. Times are epoch seconds."""

_e = estimates.c
_STORED = [name for name in COLUMNS if name in _e]
"""The columns that are read as they are stored. `_rows` works out the others."""
_VALUES = sa.select(_e.segment_id, _e.class_index, *(_e[name] for name in _STORED))
_IN_SEGMENT = _e.segment_id == sa.bindparam("segment")
_IS_PRESENT = _e.class_index == 1  # Of a multi-label class: it, and not its absence.


@dataclass(frozen=True, slots=True)
class StoredMonitor:
    """What is needed of a monitor to read its history, even if it is no longer configured."""

    id: int
    name: str
    classes: tuple[str, ...]
    final_through: int | None
    is_one_class: bool = False
    """Whether it is a class of a multi-label monitor. Its absence, the first class, has no rows."""
    parts: tuple["StoredMonitor", ...] = ()
    """With `multi_label`, one for each class. The id above is the first's."""

    @property
    def classes_with_rows(self) -> tuple[str, ...]:
        return self.classes[1:] if self.is_one_class else self.classes

    def parts_with(self, class_name: str | None) -> list["StoredMonitor"]:
        """Its parts, or else itself. With a class, only what has rows of that class."""
        parts = self.parts or (self,)
        return [part for part in parts if class_name in (None, *part.classes_with_rows)]


class RowKey(NamedTuple):
    """A row's place in the order of history."""

    monitor: str
    segment: str
    window_end: int
    quantifier: str
    class_name: str

    @classmethod
    def of(cls, row: Row) -> Self:
        names = "monitor", "segment", "window_end", "quantifier", "class"
        return cls(*(row[name] for name in names))


def stored_monitors(connection: sa.Connection, name: str | None = None) -> list[StoredMonitor]:
    """The monitor of that name, or all of them by name."""
    column = monitors.c
    query = sa.select(column.name, column.id, column.final_through, column.class_of)
    rows = sorted(map(tuple, connection.execute(query.where(IS_VISIBLE))))
    return [
        _multi_label(connection, found)
        if class_of
        else StoredMonitor(monitor_id, found, class_names(connection, monitor_id), final_through)
        for found, monitor_id, final_through, class_of in rows
        if name in (None, found)
    ]


def _multi_label(connection: sa.Connection, name: str) -> StoredMonitor:
    parts = tuple(
        StoredMonitor(row.id, name, class_names(connection, row.id), row.final_through, True)
        for row in class_rows.rows_of(connection, name)
    )
    classes = tuple(part.classes[1] for part in parts)
    return StoredMonitor(parts[0].id, name, classes, parts[0].final_through, parts=parts)


def segment_ids(
    connection: sa.Connection, monitor_id: int, name: str | None = None
) -> dict[str, int]:
    """Ordered by name, `all` first. Ids follow arrival, on which no output may depend."""
    query = sa.select(segments.c.name, segments.c.id).where(segments.c.monitor_id == monitor_id)
    if name is not None:
        query = query.where(segments.c.name == name)
    found = [(found, segment_id) for found, segment_id in connection.execute(query)]
    return dict(sorted(found, key=lambda segment: segment_order(segment[0])))


def has_quantifier(connection: sa.Connection, monitor_id: int, name: str) -> bool:
    """Whether any window has an estimate by it. This looks at the newest windows first."""
    query = sa.select(_e.window_end).where(_in_segment_all(monitor_id), _e.quantifier == name)
    return connection.scalar(query.order_by(_e.window_end.desc()).limit(1)) is not None


def quantifier_names(connection: sa.Connection, monitor_id: int) -> list[str]:
    """Every quantifier in the history. Unlike the other queries, this scans a whole segment."""
    query = sa.select(_e.quantifier).where(_in_segment_all(monitor_id)).distinct()
    return sorted(connection.scalars(query))


def first_window_end(connection: sa.Connection, monitor_id: int) -> int | None:
    query = sa.select(_e.window_end).where(_in_segment_all(monitor_id))
    return connection.scalar(query.order_by(_e.window_end).limit(1))


def last_window_end(
    connection: sa.Connection, monitor_id: int, until: int | None = None
) -> int | None:
    query = sa.select(_e.window_end).where(_in_segment_all(monitor_id))
    if until is not None:
        query = query.where(_e.window_end <= until)
    return connection.scalar(query.order_by(_e.window_end.desc()).limit(1))


def newest_final_window(connection: sa.Connection, monitor: StoredMonitor) -> list[Row]:
    """The rows of the newest final window, for every segment that has events in it."""
    if monitor.final_through is None:
        return []
    end = last_window_end(connection, monitor.id, monitor.final_through)
    if end is None:
        return []
    names = {number: name for name, number in segment_ids(connection, monitor.id).items()}
    places = {number: place for place, number in enumerate(names)}
    ours = sa.select(segments.c.id).where(segments.c.monitor_id == monitor.id)
    query = _VALUES.where(_e.segment_id.in_(ours), _e.window_end == end)
    found = list(connection.execute(query.where(_IS_PRESENT) if monitor.is_one_class else query))
    found.sort(key=lambda row: (places[row.segment_id], row.quantifier, row.class_index))
    return _rows(monitor, names, found)


def rows_at(
    connection: sa.Connection,
    monitor: StoredMonitor,
    wanted: Filter,
    names: dict[int, str],
    windows: Sequence[tuple[int, int]],
) -> list[Row]:
    """The rows of the wanted quantifier and class in these windows, each a segment id and an end.

    `monitor` is one without parts, and `names` has its segments. The rows come in no order.
    """
    query = _VALUES.where(seeks.AT_WINDOWS, *of_series(monitor, wanted))
    found = (row for batch in seeks.batches(windows) for row in connection.execute(query, batch))
    return _rows(monitor, names, found)


def of_series(monitor: StoredMonitor, wanted: Filter) -> list[sa.ColumnElement[bool]]:
    """Conditions for the wanted quantifier and class, of a monitor that `parts_with` gave."""
    conditions = [] if wanted.quantifier is None else [_e.quantifier == wanted.quantifier]
    if monitor.is_one_class:
        conditions.append(_IS_PRESENT)
    elif wanted.class_name is not None:
        conditions.append(_e.class_index == monitor.classes.index(wanted.class_name))
    return conditions


def page(connection: sa.Connection, wanted: Filter, limit: int, after: RowKey | None) -> list[Row]:
    """Up to `limit` rows past `after`, by monitor, segment, window end, quantifier and class."""
    rows: list[Row] = []
    for monitor in stored_monitors(connection, wanted.monitor):
        parts = list(_to_read(connection, monitor, wanted))
        for segment in sorted({name for _, _, ids in parts for name in ids}, key=segment_order):
            series = monitor.name, segment_order(segment)
            if after and series < (after.monitor, segment_order(after.segment)):
                continue
            key = after if after and (monitor.name, segment) == after[:2] else None
            room = limit - len(rows)
            piece = -(-room // len(parts))
            each_part = [
                _series(connection, monitor, part, wanted, segment, key, piece)
                for part in parts
                if segment in part.segment_ids
            ]
            merged = heapq.merge(*each_part, key=itemgetter("window_end", "quantifier"))
            rows += islice(merged, room)
            if len(rows) == limit:
                return rows
    return rows


def newest_ends(connection: sa.Connection, wanted: Filter, count: int) -> list[int]:
    """The window end of each of the newest `count` rows, oldest first."""
    ends: list[int] = []  # a heap, with the oldest first
    monitors_named = stored_monitors(connection, wanted.monitor)
    for _, conditions, ids in (p for m in monitors_named for p in _to_read(connection, m, wanted)):
        query = sa.select(_e.window_end).where(*conditions)
        query = query.order_by(_e.window_end.desc()).limit(count)
        for segment_id in ids.values():
            newer = query.where(_e.window_end > ends[0]) if len(ends) == count else query
            for end in connection.scalars(newer, {"segment": segment_id}):
                (heapq.heappushpop if len(ends) == count else heapq.heappush)(ends, end)
    return sorted(ends)


def segment_order(segment: str) -> tuple[bool, str]:
    return segment != ALL, segment


def _in_segment_all(monitor_id: int) -> sa.ColumnElement[bool]:
    """A condition for the monitor's segment `all`, which has every window that any other has."""
    ours = (segments.c.monitor_id == monitor_id, segments.c.name == ALL)
    return _e.segment_id == sa.select(segments.c.id).where(*ours).scalar_subquery()


class _Part(NamedTuple):
    """A monitor or one of its `parts`, the conditions on one segment's rows, and its segments."""

    monitor: StoredMonitor
    conditions: list[sa.ColumnElement[bool]]
    segment_ids: dict[str, int]


def _to_read(connection: sa.Connection, whole: StoredMonitor, wanted: Filter) -> Iterator[_Part]:
    """Those that can match."""
    for monitor in whole.parts_with(wanted.class_name):
        conditions = [_IN_SEGMENT, *of_series(monitor, wanted)]
        if wanted.final_only and monitor.final_through is None:
            continue
        bounds = (wanted.until, monitor.final_through if wanted.final_only else None)
        if (until := min((b for b in bounds if b is not None), default=None)) is not None:
            conditions.append(_e.window_end <= until)
        if wanted.since is not None:
            conditions.append(_e.window_end >= wanted.since)
        if wanted.every:
            conditions.append(_e.window_end % wanted.every == 0)
        yield _Part(monitor, conditions, segment_ids(connection, monitor.id, wanted.segment))


def _series(
    connection: sa.Connection,
    whole: StoredMonitor,
    part: _Part,
    wanted: Filter,
    segment: str,
    after: RowKey | None,
    piece: int,
) -> Iterator[Row]:
    """A part's rows of one segment, in order. Each query reads `piece` of them."""
    monitor, segment_id = part.monitor, part.segment_ids[segment]
    # MariaDB sorts a whole series if the order names a column that the filter fixes.
    one_class = monitor.is_one_class or wanted.class_name
    filters = ((_e.quantifier, wanted.quantifier), (_e.class_index, one_class))
    order = (_e.window_end, *(column for column, fixed in filters if not fixed))
    while True:
        rest = _rows_after(after, whole, monitor) if after else []
        query = _VALUES.where(*rest, *part.conditions).order_by(*order).limit(piece)
        found = connection.execute(query, {"segment": segment_id}).all()
        yield from (rows := _rows(monitor, {segment_id: segment}, found))
        if len(rows) < piece:
            return
        after = RowKey.of(rows[-1])


def _rows_after(
    key: RowKey, whole: StoredMonitor, part: StoredMonitor
) -> list[sa.ColumnElement[bool]]:
    """Conditions for the rest of a segment. The plain bound is first: SQLite seeks by that one."""
    index = whole.classes.index(key.class_name) if key.class_name in whole.classes else -1
    if part.is_one_class:
        index = int(whole.parts.index(part) <= index)
    later_class = sa.and_(_e.quantifier == key.quantifier, _e.class_index > index)
    return [
        _e.window_end >= key.window_end,
        sa.or_(_e.window_end > key.window_end, _e.quantifier > key.quantifier, later_class),
    ]


def _rows(monitor: StoredMonitor, segment_names: dict[int, str], found: Iterable[Any]) -> list[Row]:
    rows, blank = [], dict.fromkeys(COLUMNS)
    for segment_id, class_index, *values in found:
        row: Row = blank.copy()  # which keeps the columns in order
        row.update(zip(_STORED, values, strict=True))
        row["monitor"] = monitor.name
        row["segment"] = segment_names[segment_id]
        row["class"] = monitor.classes[class_index]
        through, pvalue = monitor.final_through, row["fit_pvalue"]
        row["final"] = through is not None and row["window_end"] <= through
        row["fit_failed"] = None if pvalue is None else pvalue < FIT_FAILS_BELOW
        rows.append(row)
    return rows
