"""Create the tables of events and estimates, and the history view."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import TABLE_OPTIONS, Blob, LongText, Real, Seconds, Serial, name_type

revision = "0001"
down_revision = None

_TIME = {
    "sqlite": "strftime('%Y-%m-%dT%H:%M:%SZ', {}, 'unixepoch')",
    "postgresql": "to_timestamp({})",
    "mariadb": "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {} SECOND",
}
_HISTORY = """
{create} VIEW prevalence_history AS
SELECT m.name AS monitor, s.name AS segment, e.quantifier, c.name AS class,
       {window_start} AS window_start, {window_end} AS window_end,
       e.events, e.prevalence, e.lower, e.upper, e.fit_pvalue, e.labels,
       (m.final_through IS NOT NULL AND e.window_end <= m.final_through) AS final, e.naive
FROM estimates e
JOIN segments s ON s.id = e.segment_id
JOIN monitors m ON m.id = s.monitor_id
JOIN classes c ON c.monitor_id = m.id AND c.class_index = e.class_index
"""


def upgrade() -> None:
    # MariaDB cannot roll a schema change back, so each step must be safe to repeat.
    op.create_table(
        "monitors",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", name_type(), nullable=False, unique=True),
        sa.Column("step", Seconds, nullable=False),
        sa.Column("schema_digest", name_type(64), nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("newest_event", Seconds),
        sa.Column("watermark", Seconds),
        sa.Column("pruned_before", Seconds),
        sa.Column("earliest_event", Seconds),
        sa.Column("evaluated_revision", sa.BigInteger, nullable=False),
        sa.Column("evaluated_through", Seconds),
        sa.Column("final_through", Seconds),
        sa.Column("history_revision", sa.BigInteger, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "classes",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("class_index", sa.SmallInteger, primary_key=True),
        sa.Column("name", name_type(), nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "segments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("monitor_id", sa.Integer, nullable=False),
        sa.Column("name", name_type(400), nullable=False),
        sa.Column("last_pane", Seconds, nullable=False),
        sa.UniqueConstraint("monitor_id", "name", name="segments_by_name"),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "panes",
        sa.Column("segment_id", sa.Integer, primary_key=True),
        sa.Column("start", Seconds, primary_key=True),
        sa.Column("monitor_id", sa.Integer, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("events", sa.BigInteger, nullable=False),
        sa.Column("labels", sa.BigInteger, nullable=False),
        sa.Column("summary", Blob, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_index("panes_by_revision", "panes", ["monitor_id", "revision"], if_not_exists=True)
    op.create_index("panes_by_start", "panes", ["monitor_id", "start"], if_not_exists=True)
    op.create_table(
        "reference_pieces",
        sa.Column("digest", name_type(64), primary_key=True),
        sa.Column("piece", sa.Integer, primary_key=True),
        sa.Column("data", Blob, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "recipes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("monitor_id", sa.Integer, nullable=False),
        sa.Column("digest", name_type(64), nullable=False),
        sa.Column("reference_digest", name_type(64), nullable=False),
        sa.Column("reference_file", LongText, nullable=False),
        sa.Column("settings", LongText, nullable=False),
        sa.Column("reach", Seconds, nullable=False),
        sa.Column("created_at", Seconds, nullable=False),
        sa.UniqueConstraint("monitor_id", "digest", name="recipes_by_digest"),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "estimates",
        sa.Column("segment_id", sa.Integer, primary_key=True),
        sa.Column("window_end", Seconds, primary_key=True),
        sa.Column("quantifier", name_type(), primary_key=True),
        sa.Column("class_index", sa.SmallInteger, primary_key=True),
        sa.Column("window_start", Seconds, nullable=False),
        sa.Column("recipe_id", sa.Integer, nullable=False),
        sa.Column("events", sa.BigInteger, nullable=False),
        sa.Column("labels", sa.BigInteger, nullable=False),
        sa.Column("naive", Real),
        sa.Column("prevalence", Real),
        sa.Column("lower", Real),
        sa.Column("upper", Real),
        sa.Column("fit_pvalue", Real),
        sa.Column("misfit", Real),
        sa.Column("note", sa.Text),
        sqlite_with_rowid=False,
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "positions",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("place", name_type(255), primary_key=True),
        sa.Column("position", LongText, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "marks",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("source", name_type(255), primary_key=True),
        sa.Column("stream", name_type(255), primary_key=True),
        sa.Column("mark", Seconds),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "writers",
        sa.Column("writer", name_type(32), primary_key=True),
        sa.Column("commit_number", sa.BigInteger, nullable=False),
        sa.Column("committed_at", Seconds, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "seen_ids",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("digest", name_type(32), primary_key=True),
        sa.Column("expires_at", Seconds, nullable=False),
        sqlite_with_rowid=False,
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_index(
        "seen_ids_by_expiry", "seen_ids", ["monitor_id", "expires_at"], if_not_exists=True
    )
    op.create_table(
        "counts",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("source", name_type(255), primary_key=True),
        sa.Column("kind", name_type(16), primary_key=True),
        sa.Column("reason", name_type(40), primary_key=True),
        sa.Column("total", sa.BigInteger, nullable=False),
        sa.Column("updated_at", Seconds, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "rejects",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("monitor_id", sa.Integer, nullable=False),
        sa.Column("source", name_type(255), nullable=False),
        sa.Column("received_at", Seconds, nullable=False),
        sa.Column("reason", name_type(40), nullable=False),
        sa.Column("place", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_index("rejects_by_monitor", "rejects", ["monitor_id", "id"], if_not_exists=True)
    dialect = op.get_bind().dialect.name
    view = _HISTORY.format(
        create="CREATE" if dialect == "sqlite" else "CREATE OR REPLACE",
        window_start=_TIME[dialect].format("e.window_start"),
        window_end=_TIME[dialect].format("e.window_end"),
    )
    op.get_bind().exec_driver_sql(view)
