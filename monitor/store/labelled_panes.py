"""Where the joined labels lie, by segment and step, and when they changed there."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from monitor.store import label_progress, tables
from monitor.store.panes import PaneKey, PaneRange
from monitor.store.statements import pieces, upsert
from monitor.store.tables import labelled_panes

_column = labelled_panes.c


def add(
    connection: sa.Connection, monitor_id: int, changes: Mapping[PaneKey, int], revision: int
) -> None:
    """Add to each pane's number of labels, perhaps 0, and have its windows amended."""
    if not changes:
        return
    complete_before = label_progress.read(connection, monitor_id).complete_before
    counting, early = [], []
    for (segment, start), change in sorted(changes.items()):
        row = {"monitor_id": monitor_id, "segment": segment, "start": start, "labels": change}
        if complete_before is None or start < complete_before:
            counting.append(row | {"revision": revision})
        else:
            early.append(row)
    for rows in (counting, early):
        upsert(connection, labelled_panes, rows, adding=("labels",))


def mark_changed(
    connection: sa.Connection, monitor_id: int, since: int, until: int | None, revision: int
) -> None:
    """Have the windows of the panes in [since, until) amended."""
    update = labelled_panes.update().where(_column.monitor_id == monitor_id, _column.start >= since)
    update = update if until is None else update.where(_column.start < until)
    connection.execute(update.values(revision=revision))


def changed_since(connection: sa.Connection, monitor_id: int, revision: int) -> list[PaneKey]:
    """Of the segments that have events."""
    known = tables.segments.c
    query = sa.select(_column.segment, _column.start).where(_column.monitor_id == monitor_id)
    query = query.where(known.monitor_id == monitor_id, known.name == _column.segment)
    return [
        (name, start)
        for name, start in connection.execute(query.where(_column.revision > revision))
    ]


def starts(
    connection: sa.Connection, monitor_id: int, ranges: Sequence[PaneRange]
) -> dict[str, list[int]]:
    """For each segment, the sorted starts in its [from, to) of the panes that have labels."""
    found: dict[str, list[int]] = {segment: [] for segment, _, _ in ranges}
    sharing: dict[tuple[int, int], list[str]] = {}
    for segment, first, stop in ranges:
        sharing.setdefault((first, stop), []).append(segment)
    query = sa.select(_column.segment, _column.start).where(_column.monitor_id == monitor_id)
    query = query.where(_column.labels > 0).order_by(_column.start)
    for (first, stop), names in sharing.items():
        for piece in pieces(names):
            ours = _column.segment.in_(piece), _column.start >= first, _column.start < stop
            for segment, start in connection.execute(query.where(*ours)):
                found[segment].append(start)
    return found


def exist(connection: sa.Connection, monitor_id: int) -> bool:
    query = sa.select(_column.start).where(_column.monitor_id == monitor_id)
    return connection.scalar(query.limit(1)) is not None


def delete_before(connection: sa.Connection, monitor_id: int, time: int) -> None:
    connection.execute(
        labelled_panes.delete().where(_column.monitor_id == monitor_id, _column.start < time)
    )
