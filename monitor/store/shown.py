"""The fields that reviewers see. They are kept while an event can be drawn, or once it is."""

from collections.abc import Collection, Sequence

import orjson
import polars as pl
import sqlalchemy as sa

from monitor.labels.keys import id_keys
from monitor.store.statements import pieces, upsert
from monitor.store.tables import shown_fields

_column = shown_fields.c


def follow_candidates(
    connection: sa.Connection,
    monitor_id: int,
    new: pl.DataFrame,
    before: pl.DataFrame,
    after: pl.DataFrame,
    now: int,
) -> None:
    """A period's candidates have changed. The `new` events have the column `shown`."""
    ours = _column.monitor_id == monitor_id
    for keys in pieces(id_keys(before.join(after, "id", how="anti")["id"]).tolist()):
        connection.execute(
            shown_fields.delete().where(ours, _column.id_key.in_(keys), ~_column.drawn)
        )
    entering = new.join(after, "id", how="semi").join(before, "id", how="anti")
    by_key = dict(
        zip(id_keys(entering["id"]).tolist(), entering["time", "shown"].rows(), strict=True)
    )
    common = {"monitor_id": monitor_id, "stored_at": now, "drawn": False}
    for keys in pieces(list(by_key)):
        # An id that comes again must not change what a reviewer sees of the event that was drawn.
        drawn = sa.select(_column.id_key).where(ours, _column.id_key.in_(keys), _column.drawn)
        wanted = set(keys).difference(connection.scalars(drawn))
        rows = [
            common | {"id_key": k, "time": by_key[k][0], "fields": by_key[k][1]} for k in wanted
        ]
        upsert(connection, shown_fields, rows)


def mark_drawn(connection: sa.Connection, monitor_id: int, keys: Sequence[int]) -> None:
    for piece in pieces(keys):
        ours = _column.monitor_id == monitor_id, _column.id_key.in_(piece)
        connection.execute(shown_fields.update().where(*ours).values(drawn=True))


def delete_undrawn(
    connection: sa.Connection, monitor_id: int, since: int, until: int, but: Collection[int] = ()
) -> None:
    """Those of the events in [since, until) that no audit drew, but for these keys."""
    ours = _column.monitor_id == monitor_id
    query = sa.select(_column.id_key).where(ours, _column.time >= since, _column.time < until)
    keys = set(connection.scalars(query.where(~_column.drawn))).difference(but)
    for piece in pieces(sorted(keys)):
        connection.execute(shown_fields.delete().where(ours, _column.id_key.in_(piece)))


def any_stored_before(connection: sa.Connection, monitor_id: int, time: int) -> bool:
    query = sa.select(_column.id_key).where(_column.monitor_id == monitor_id)
    return connection.scalar(query.where(_column.stored_at < time).limit(1)) is not None


def delete_stored_before(connection: sa.Connection, monitor_id: int, time: int) -> None:
    old = _column.monitor_id == monitor_id, _column.stored_at < time
    connection.execute(shown_fields.delete().where(*old))


def read(
    connection: sa.Connection, monitor_id: int, keys: Sequence[int], stored_since: int
) -> dict[int, dict[str, str]]:
    """By key, the fields that have a value."""
    query = sa.select(_column.id_key, _column.fields).where(_column.monitor_id == monitor_id)
    query = query.where(_column.stored_at >= stored_since)
    return {
        key: {name: value for name, value in orjson.loads(text).items() if value is not None}
        for piece in pieces(keys)
        for key, text in connection.execute(query.where(_column.id_key.in_(piece)))
    }
