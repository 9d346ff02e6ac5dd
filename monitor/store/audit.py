"""Exports, and the events that they drew, with their labels. A standing audit's draw is one too."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson
import polars as pl
import sqlalchemy as sa

from monitor.labels.design import AuditDesign
from monitor.store.statements import pieces
from monitor.store.tables import audit_events, audit_exports

_event, _export = audit_events.c, audit_exports.c
_COLUMNS = [
    column for column in _event if column.name not in ("monitor_id", "held_by", "held_until")
]
_OF_ITS_EXPORT = (_export.monitor_id == _event.monitor_id) & (_export.export == _event.export)


def designs(
    connection: sa.Connection, monitor_id: int, since: int, until: int
) -> dict[int, AuditDesign]:
    """By number, oldest first, those of the exports that drew from some of [since, until)."""
    query = sa.select(_export.export, _export.design).where(_export.monitor_id == monitor_id)
    query = query.where(_export.since < until, _export.until > since).order_by(_export.export)
    return {number: AuditDesign.from_json(text) for number, text in connection.execute(query)}


def drawn_range(
    connection: sa.Connection, monitor_id: int, numbers: Collection[int]
) -> tuple[int, int]:
    """The [since, until) that holds the ranges of these exports."""
    query = sa.select(_export.since, _export.until).where(_export.monitor_id == monitor_id)
    ranges = [
        row
        for piece in pieces(sorted(numbers))
        for row in connection.execute(query.where(_export.export.in_(piece)))
    ]
    return min(since for since, _ in ranges), max(until for _, until in ranges)


def responses(
    connection: sa.Connection, monitor_id: int, since: int, until: int
) -> dict[int, float]:
    """For the same exports as `designs`, the share of each one's events that have a label."""
    query = (
        sa.select(_export.export, _export.size, sa.func.count())
        .join_from(audit_exports, audit_events, _OF_ITS_EXPORT)
        .where(_export.monitor_id == monitor_id, _export.since < until, _export.until > since)
        .where(_event.label >= 0)
        .group_by(_export.export, _export.size)
    )
    return {number: labelled / size for number, size, labelled in connection.execute(query)}


def count_exports(connection: sa.Connection, monitor_id: int) -> int:
    return (
        connection.scalar(sa.select(sa.func.count()).where(_export.monitor_id == monitor_id)) or 0
    )


def add_export(
    connection: sa.Connection,
    monitor_id: int,
    design: AuditDesign,
    events: pl.DataFrame,
    now: int,
    open_until: int,
) -> None:
    """The events have the columns of candidates, `export`, `place` and `id_key`."""
    insert = audit_exports.insert().values(monitor_id=monitor_id, export=events["export"][0])
    insert = insert.values(since=design.since, until=design.until, size=len(events), revision=0)
    connection.execute(
        insert.values(created_at=now, open_until=open_until, design=design.to_json())
    )
    rows = [
        row
        | {"monitor_id": monitor_id}
        | {name: orjson.dumps(row[name]).decode() for name in ("scores", "segments")}
        for row in events.select(name for name in events.columns if name in _event).to_dicts()
    ]
    connection.execute(audit_events.insert(), rows)


def drawn_ids(connection: sa.Connection, monitor_id: int) -> list[str]:
    return list(connection.scalars(sa.select(_event.id).where(_event.monitor_id == monitor_id)))


def _read(
    connection: sa.Connection, monitor_id: int, classes: int, *conditions: sa.ColumnElement[bool]
) -> pl.DataFrame:
    query = sa.select(*_COLUMNS).where(_event.monitor_id == monitor_id, *conditions)
    rows = connection.execute(query.order_by(_event.export, _event.place))
    schema = {column.name: column.type.python_type for column in _COLUMNS}
    return pl.DataFrame(list(map(tuple, rows)), schema=schema, orient="row").with_columns(
        pl.col("scores").str.json_decode(pl.List(pl.Float64)).list.to_array(classes),
        pl.col("segments").str.json_decode(pl.List(pl.String)),
        pl.col("reviewer").fill_null(""),
    )


def labelled(
    connection: sa.Connection, monitor_id: int, classes: int, since: int, until: int | None = None
) -> pl.DataFrame:
    """The events in [since, until) that have a label."""
    before = sa.true() if until is None else _event.time < until
    return _read(connection, monitor_id, classes, _event.time >= since, before, _event.label >= 0)


def unanswered(connection: sa.Connection, monitor_id: int, classes: int) -> pl.DataFrame:
    return _read(connection, monitor_id, classes, _event.label.is_(None))


def of_exports(
    connection: sa.Connection, monitor_id: int, classes: int, numbers: Collection[int]
) -> pl.DataFrame:
    """All the events of those of these exports that are open."""
    query = sa.select(_export.export).where(_export.monitor_id == monitor_id)
    open_ones = set(connection.scalars(query.where(_export.open_until.is_not(None))))
    chosen = list(pieces(sorted(open_ones.intersection(numbers)))) or [[]]
    return pl.concat(_read(connection, monitor_id, classes, _event.export.in_(n)) for n in chosen)


def by_keys(
    connection: sa.Connection, monitor_id: int, classes: int, keys: Sequence[int]
) -> pl.DataFrame:
    chosen = list(pieces(keys)) or [[]]
    return pl.concat(_read(connection, monitor_id, classes, _event.id_key.in_(k)) for k in chosen)


def update_events(
    connection: sa.Connection, monitor_id: int, rows: Sequence[Mapping[str, Any]]
) -> None:
    """Each row has `of_export`, `at_place` and the same columns to set."""
    if rows:
        connection.execute(
            audit_events.update()
            .where(_event.monitor_id == monitor_id, _event.export == sa.bindparam("of_export"))
            .where(_event.place == sa.bindparam("at_place")),
            rows,
        )


def note_revision(
    connection: sa.Connection, monitor_id: int, numbers: Collection[int], revision: int
) -> None:
    """The labels of these exports have changed."""
    for piece in pieces(sorted(numbers)):
        ours = _export.monitor_id == monitor_id, _export.export.in_(piece)
        connection.execute(audit_exports.update().where(*ours).values(revision=revision))


def closed(connection: sa.Connection, monitor_id: int) -> dict[int, int]:
    """By number, the end of the range of each export that is closed."""
    query = sa.select(_export.export, _export.until).where(_export.monitor_id == monitor_id)
    return dict(connection.execute(query.where(_export.open_until.is_(None))).all())


def due_to_close(connection: sa.Connection, monitor_id: int, now: int) -> list[int]:
    query = sa.select(_export.export).where(_export.monitor_id == monitor_id)
    return list(connection.scalars(query.where(_export.open_until < now)))


def close(connection: sa.Connection, monitor_id: int, numbers: Sequence[int]) -> None:
    """Delete these exports' unanswered events, and the designs that no chance needs any more."""
    ours = _export.monitor_id == monitor_id
    for piece in pieces(numbers):
        unanswered = (
            _event.monitor_id == monitor_id,
            _event.export.in_(piece),
            _event.label.is_(None),
        )
        connection.execute(audit_events.delete().where(*unanswered))
        closing = audit_exports.update().where(ours, _export.export.in_(piece))
        connection.execute(closing.values(open_until=None))
    first_open = sa.select(sa.func.min(_export.since)).where(ours, _export.open_until.is_not(None))
    needed_from = connection.scalar(first_open)
    query = sa.select(_export.export, _export.since, _export.until).where(ours, _export.size > 0)
    query = query.where(_export.open_until.is_(None))
    for number, since, until in connection.execute(query).all():
        if needed_from is None or until <= needed_from:
            empty = AuditDesign(since, until, 0.0, {}).to_json()
            update = audit_exports.update().where(ours, _export.export == number)
            connection.execute(update.values(design=empty, size=0))


def delete_before(connection: sa.Connection, monitor_id: int, time: int) -> None:
    """The events of the exports that ended before that time, and whose design is gone."""
    done = _export.monitor_id == monitor_id, _export.size == 0, _export.until <= time
    old = _event.export.in_(sa.select(_export.export).where(*done))
    connection.execute(audit_events.delete().where(_event.monitor_id == monitor_id, old))
