"""Add labels by id, what they are joined to, and what a standing audit and its reviewers need."""

import json
import time

import sqlalchemy as sa
from alembic import op

from monitor.labels.keys import id_keys
from monitor.store.columns import TABLE_OPTIONS, Blob, LongText, Real, Seconds, name_type

revision = "0005"
down_revision = "0004"

_OPEN_SECONDS = 90 * 86_400  # An export from before the upgrade gets as long as a new one.


def upgrade() -> None:
    _create_tables()
    _add_columns(
        "audit_exports",
        sa.Column("since", Seconds),
        sa.Column("until", Seconds),
        sa.Column("size", sa.Integer),
        sa.Column("open_until", Seconds),
    )
    _add_columns(
        "audit_events",
        sa.Column("id_key", sa.BigInteger),
        sa.Column("reviewer", name_type()),
        sa.Column("labelled_at", sa.BigInteger),
        sa.Column("held_by", name_type()),
        sa.Column("held_until", Seconds),
    )
    _fill_exports(op.get_bind())
    for table, purpose, column in [
        ("audit_events", "key", "id_key"),
        ("shown_fields", "time", "time"),
        ("shown_fields", "age", "stored_at"),
        ("labels", "time", "time"),
        ("labels", "wait", "waiting_since"),
        ("labelled_panes", "revision", "revision"),
    ]:
        op.create_index(f"{table}_by_{purpose}", table, ["monitor_id", column], if_not_exists=True)


def _add_columns(table: str, *columns: sa.Column) -> None:
    # MariaDB cannot roll a schema change back, so an interrupted run may have added some.
    present = {column["name"] for column in sa.inspect(op.get_bind()).get_columns(table)}
    for column in columns:
        if column.name not in present:
            op.add_column(table, column)


def _fill_exports(connection: sa.Connection) -> None:
    key = ("monitor_id", "export")
    columns = (*key, "design", "since", "until", "size", "open_until")
    exports = sa.table("audit_exports", *map(sa.column, columns))
    events = sa.table("audit_events", *map(sa.column, (*key, "place", "id", "id_key")))
    for monitor_id, export, text in connection.execute(sa.select(exports.c[*key, "design"])).all():
        ours = {"monitor_id": monitor_id, "export": export}
        rows = connection.execute(sa.select(events.c["place", "id"]).filter_by(**ours)).all()
        keys = id_keys([row.id for row in rows]).tolist()
        if rows:
            connection.execute(
                events.update().filter_by(**ours).where(events.c.place == sa.bindparam("at")),
                [{"at": row.place, "id_key": each} for row, each in zip(rows, keys, strict=True)],
            )
        design = json.loads(text)
        facts = {"since": design["since"], "until": design["until"], "size": len(rows)}
        facts["open_until"] = int(time.time()) + _OPEN_SECONDS
        connection.execute(exports.update().filter_by(**ours).values(facts))


def _create_table(name: str, *columns: sa.Column) -> None:
    monitor = sa.Column("monitor_id", sa.Integer, primary_key=True, autoincrement=False)
    op.create_table(name, monitor, *columns, if_not_exists=True, **TABLE_OPTIONS)


def _create_tables() -> None:
    _create_table(
        "shown_fields",
        sa.Column("id_key", sa.BigInteger, primary_key=True),
        sa.Column("time", Seconds, nullable=False),
        sa.Column("stored_at", Seconds, nullable=False),
        sa.Column("drawn", sa.Boolean, nullable=False),
        sa.Column("fields", LongText, nullable=False),
    )
    _create_table(
        "labels",
        sa.Column("id_key", sa.BigInteger, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("label", sa.SmallInteger, nullable=False),
        sa.Column("reviewer", name_type(), nullable=False),
        sa.Column("probability", Real),
        sa.Column("labelled_at", sa.BigInteger),
        sa.Column("source", name_type(255), nullable=False),
        sa.Column("waiting_since", Seconds),
        sa.Column("time", Seconds),
        sa.Column("weight", Real),
        sa.Column("scores", sa.Text),
        sa.Column("part", name_type(400)),
        sa.Column("segments", sa.Text),
        sa.Column("on_event", sa.Boolean, nullable=False),
        sa.Column("source_label", sa.SmallInteger),
        sa.Column("in_audit", sa.Boolean, nullable=False),
    )
    _create_table(
        "labelled_panes",
        sa.Column("segment", name_type(400), primary_key=True),
        sa.Column("start", Seconds, primary_key=True),
        sa.Column("labels", sa.BigInteger, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"),
    )
    _create_table(
        "label_progress",
        sa.Column("complete_before", Seconds),
        sa.Column("drawn_through", Seconds),
        sa.Column("settings", LongText),
    )
    _create_table(
        "join_runs",
        sa.Column("run", sa.BigInteger, primary_key=True),
        sa.Column("events", sa.BigInteger, nullable=False),
        sa.Column("page_bits", sa.SmallInteger, nullable=False),
        sa.Column("first_read", Seconds, nullable=False),
        sa.Column("last_read", Seconds, nullable=False),
        sa.Column("layout", LongText, nullable=False),
    )
    _create_table(
        "join_pages",
        sa.Column("run", sa.BigInteger, primary_key=True),
        sa.Column("page", sa.Integer, primary_key=True),
        sa.Column("records", Blob, nullable=False),
    )
