"""Shadow monitors, which a replay builds out of sight and then puts in a monitor's place.

A shadow's name keeps it out of the reports. Once it has estimates it has no classes, which keeps
it out of the SQL view.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from monitor.store import counts, monitors, tables
from monitor.store.monitors import SHADOW_SUFFIX, MonitorState
from monitor.store.statements import insert_for_id, pieces
from monitor.store.tables import estimates, join_runs, panes, recipes, segments, shown_fields

TABLE_FATES = {
    "classes": "written anew",
    "segments": "rebuilt, with those of the kept history",
    "panes": "rebuilt from the cut on, and copied before it",
    "estimates": "rebuilt from the cut on, and copied before it",
    "recipes": "copied with the kept history",
    "positions": "rebuilt, with those of what was not read again",
    "marks": "rebuilt",
    "seen_ids": "moved",
    "id_runs": "rebuilt, with those of what was not read again",
    "id_pages": "rebuilt, with those of what was not read again",
    "witnesses": "rebuilt",
    "receipts": "moved",
    "counts": "rebuilt, with what the sources cannot tell again",
    "rejects": "rebuilt, with what the sources cannot tell again",
    "audit_candidates": "rebuilt from the cut on, and merged before it",
    "audit_exports": "copied",
    "audit_events": "copied, with their events' present segments",
    "shown_fields": "rebuilt, with those of kept and of drawn events",
    "labels": "copied, with their events as they are read now",
    "labelled_panes": "derived from the labels",
    "label_progress": "copied, with the present settings",
    "join_runs": "rebuilt, and moved if they may hold other events",
    "join_pages": "rebuilt, and moved if they may hold other events",
    "alert_states": "moved, and marked as outdated",
    **{table.name: "with their rows" for table in tables.VALUE_PIECES.values()},
}
"""What a replay does with each table that has a monitor's rows. A new table needs a decision."""


def create_shadow(connection: sa.Connection, of: MonitorState, role: str, **values: Any) -> int:
    """Its revisions go on from the monitor's, so that copied rows can keep theirs."""
    carried = ("revision", "evaluated_revision", "history_revision")
    name = f"~replay of {of.id}, {role}{SHADOW_SUFFIX}"  # It sorts last in a user's own query.
    insert = tables.monitors.insert().values(
        name=name, **{c: getattr(of, c) for c in carried}, **values
    )
    return insert_for_id(connection, insert)


def leftovers(connection: sa.Connection) -> list[int]:
    """The ids of replaced or deleted monitors whose rows are still there, and then of shadows."""
    known, owner = tables.monitors.c, tables.classes.c.monitor_id
    shadows = sa.select(known.id).where(monitors.IS_SHADOW)
    replaced = sa.select(owner).where(owner.not_in(sa.select(known.id))).distinct()
    return [*connection.scalars(replaced), *connection.scalars(shadows)]


def discard(writer: sa.Connection, monitor_id: int) -> None:
    """Delete all of a leftover's rows, in many transactions. What marks it as one goes last."""
    with writer.begin():
        ids = writer.scalars(sa.select(segments.c.id).filter_by(monitor_id=monitor_id)).all()
        runs = writer.scalars(sa.select(join_runs.c.run).filter_by(monitor_id=monitor_id)).all()
    names = sorted(TABLE_FATES, key=lambda name: name == "classes")
    owned = (table for name in names if "monitor_id" in (table := tables.metadata.tables[name]).c)
    for delete in (
        *(table.delete().filter_by(segment_id=i) for i in ids for table in (estimates, panes)),
        *(tables.join_pages.delete().filter_by(monitor_id=monitor_id, run=run) for run in runs),
        *(table.delete().filter_by(monitor_id=monitor_id) for table in owned),
        tables.monitors.delete().filter_by(id=monitor_id),
    ):
        with writer.begin():
            writer.execute(delete)


def drop_panes_before(connection: sa.Connection, monitor_id: int, time: int) -> None:
    """And the segments that have no others. Call it before there are estimates."""
    connection.execute(panes.delete().filter_by(monitor_id=monitor_id).where(panes.c.start < time))
    emptied = segments.delete().where(segments.c.last_pane < time)
    connection.execute(emptied.filter_by(monitor_id=monitor_id))


def _copy(
    connection: sa.Connection, table: sa.Table, changes: Mapping[str, Any], *which: Any
) -> None:
    """Insert the rows again, with other values in some columns."""
    values = [changes.get(column.name, column) for column in table.c]
    rows = sa.select(*(sa.literal(v) if isinstance(v, int) else v for v in values)).where(*which)
    connection.execute(table.insert().from_select(list(table.c), rows))


def copy_audits(connection: sa.Connection, old: int, new: int) -> None:
    for table in (tables.audit_exports, tables.audit_events):
        _copy(connection, table, {"monitor_id": new}, table.c.monitor_id == old)


def copy_recipes(connection: sa.Connection, old: int, new: int) -> dict[int, int]:
    """Returns the copies' ids, by those of their originals."""
    rows = connection.execute(recipes.select().filter_by(monitor_id=old).order_by(recipes.c.id))
    copies = {}
    for row in rows.mappings().all():
        values = {name: row[name] for name in row if name != "id"} | {"monitor_id": new}
        copies[row["id"]] = insert_for_id(connection, recipes.insert().values(values))
    return copies


def last_kept(connection: sa.Connection, segment_id: int, cut: int) -> int | None:
    """The start of the segment's last pane before the cut, or else of its last such window."""
    pane = sa.select(sa.func.max(panes.c.start)).where(panes.c.start < cut)
    window = sa.select(sa.func.max(estimates.c.window_start)).where(estimates.c.window_end <= cut)
    found = (connection.scalar(query.filter_by(segment_id=segment_id)) for query in (pane, window))
    return next((start for start in found if start is not None), None)


def copy_panes(
    connection: sa.Connection, old_segment: int, new_segment: int, monitor_id: int, cut: int
) -> None:
    changes = {"segment_id": new_segment, "monitor_id": monitor_id}
    _copy(connection, panes, changes, panes.c.segment_id == old_segment, panes.c.start < cut)
    large = tables.VALUE_PIECES[panes.c.summary]
    _copy(connection, large, changes, large.c.segment_id == old_segment, large.c.start < cut)


def copy_estimates(
    connection: sa.Connection,
    old_segment: int,
    new_segment: int,
    recipe_ids: Mapping[int, int],
    cut: int,
    last_end: int,
) -> None:
    """Those of the windows that start before the cut and end by `last_end`."""
    column = estimates.c
    changes = {"segment_id": new_segment, "recipe_id": sa.case(recipe_ids, value=column.recipe_id)}
    kept = column.window_start < cut, column.window_end <= last_end
    _copy(connection, estimates, changes, column.segment_id == old_segment, *kept)


def id_keys(writer: sa.Connection, table: sa.Table, monitor_id: int, size: int) -> Iterator[list]:
    """The keys of the monitor's rows, so many at a time. Each page is read in a transaction."""
    key = table.c.id_key
    query = sa.select(key).where(table.c.monitor_id == monitor_id).order_by(key).limit(size)
    after = key.is_not(None)
    while True:
        with writer.begin():
            keys = list(writer.scalars(query.where(after)))
        if not keys:
            return
        yield keys
        after = key > keys[-1]


def has_labels(connection: sa.Connection, monitor_id: int) -> bool:
    """Whether any label by id is stored, or any event was drawn to get one."""
    return any(
        connection.scalar(sa.select(table.c.id).filter_by(monitor_id=monitor_id).limit(1))
        for table in (tables.labels, tables.audit_events)
    )


def drop_candidates(
    connection: sa.Connection, monitor_id: int, before: int, but: Collection[int]
) -> None:
    table = tables.audit_candidates
    query = sa.select(table.c.period).filter_by(monitor_id=monitor_id)
    periods = set(connection.scalars(query.where(table.c.period < before))).difference(but)
    for piece in pieces(sorted(periods)):
        delete = table.delete().filter_by(monitor_id=monitor_id)
        connection.execute(delete.where(table.c.period.in_(piece)))


def copy_shown(connection: sa.Connection, old: int, new: int, cut: int | None) -> None:
    """Those of drawn events, and of events before the cut, that were not read again."""
    column, other = shown_fields.c, shown_fields.alias().c
    is_read = sa.exists().where(other.monitor_id == new, other.id_key == column.id_key)
    is_kept = column.drawn if cut is None else column.drawn | (column.time < cut)
    ours = column.monitor_id == old
    _copy(connection, shown_fields, {"monitor_id": new}, ours, is_kept, ~is_read)


def move_join_runs(connection: sa.Connection, old: int, new: int) -> None:
    """They get numbers below 0, so that an event which was read again is found as it is now."""
    newest = connection.scalar(sa.select(sa.func.max(join_runs.c.run)).filter_by(monitor_id=old))
    for table in (join_runs, tables.join_pages) if newest is not None else ():
        update = table.update().filter_by(monitor_id=old)
        connection.execute(update.values(monitor_id=new, run=table.c.run - (newest + 1)))


def copy_ids(connection: sa.Connection, old: int, new: int) -> None:
    for table in (tables.id_runs, tables.id_pages):
        _copy(connection, table, {"monitor_id": new}, table.c.monitor_id == old)


def move_ids(connection: sa.Connection, old: int, new: int) -> None:
    for table in (tables.id_runs, tables.id_pages):
        connection.execute(table.update().filter_by(monitor_id=old).values(monitor_id=new))


def drop_duplicate_totals(connection: sa.Connection, monitor_id: int) -> None:
    totals = tables.counts.delete().filter_by(monitor_id=monitor_id, kind=counts.DUPLICATE)
    connection.execute(totals)


def move_rejects(
    connection: sa.Connection, old: int, new: int, sources: Sequence[str], reasons: Sequence[str]
) -> None:
    """Those from any of these sources, or with any of these reasons."""
    column = tables.rejects.c
    update = tables.rejects.update().filter_by(monitor_id=old).values(monitor_id=new)
    connection.execute(update.where(column.source.in_(sources) | column.reason.in_(reasons)))


def count_rows(connection: sa.Connection, monitor_id: int) -> list[sa.Row]:
    return list(connection.execute(tables.counts.select().filter_by(monitor_id=monitor_id)))


def set_events(
    connection: sa.Connection, monitor_id: int, totals: Mapping[str, tuple[int, int]]
) -> None:
    """By source: its total of events, and when the last one arrived."""
    connection.execute(tables.counts.delete().filter_by(monitor_id=monitor_id, kind=counts.EVENT))
    for source, (total, arrived) in totals.items():
        counts.add(connection, monitor_id, source, {(counts.EVENT, ""): total}, arrived)


def take_place(connection: sa.Connection, old: int, new: int, name: str) -> None:
    """Make the shadow the monitor. The old id is gone, so no worker can write under it again."""
    for table in (tables.seen_ids, tables.receipts, tables.alert_states):
        connection.execute(table.update().filter_by(monitor_id=old).values(monitor_id=new))
    connection.execute(tables.monitors.delete().filter_by(id=old))
    monitors.note_history_changed(connection, new, name=name)
