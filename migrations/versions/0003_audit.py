"""Create the tables of the audit loop."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import TABLE_OPTIONS, Blob, LongText, Real, Seconds, name_type

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "audit_candidates",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("period", Seconds, primary_key=True),
        sa.Column("events", Blob, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "audit_exports",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("export", sa.Integer, primary_key=True),
        sa.Column("created_at", Seconds, nullable=False),
        sa.Column("design", LongText, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "audit_events",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("export", sa.Integer, primary_key=True),
        sa.Column("place", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("time", Seconds, nullable=False),
        sa.Column("period", Seconds, nullable=False),
        sa.Column("priority", Real, nullable=False),
        sa.Column("weight", Real, nullable=False),
        sa.Column("scores", sa.Text, nullable=False),
        sa.Column("part", name_type(400), nullable=False),
        sa.Column("segments", sa.Text, nullable=False),
        sa.Column("label", sa.SmallInteger),
        sa.Column("probability", Real),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_index(
        "audit_events_by_time", "audit_events", ["monitor_id", "time"], if_not_exists=True
    )
