"""Create the tables of alerts, of their rules' state, and of undelivered notifications."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import TABLE_OPTIONS, LongText, Seconds, Serial, name_type

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", name_type(32), primary_key=True),
        sa.Column("monitor", name_type(), nullable=False),
        sa.Column("segment", name_type(400), nullable=False),
        sa.Column("alert", name_type(), nullable=False),
        sa.Column("kind", name_type(16), nullable=False),
        sa.Column("class", name_type(), nullable=False),
        sa.Column("fired_at", Seconds, nullable=False),
        sa.Column("resolved_at", Seconds),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("resolution", sa.Text),
        sa.Column("details", sa.Text, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("announced", sa.Boolean, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_index("alerts_by_firing", "alerts", ["monitor", "fired_at"], if_not_exists=True)
    op.create_index(
        "alerts_by_resolution", "alerts", ["monitor", "resolved_at"], if_not_exists=True
    )
    op.create_table(
        "alert_states",
        sa.Column("monitor_id", sa.Integer, primary_key=True),
        sa.Column("alert", name_type(), primary_key=True),
        sa.Column("segment", name_type(400), primary_key=True),
        sa.Column("page", sa.Integer, primary_key=True),
        sa.Column("state", LongText, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_table(
        "outbox",
        sa.Column("id", Serial, primary_key=True),
        sa.Column("receiver", name_type(), nullable=False),
        sa.Column("monitor", name_type(), nullable=False),
        sa.Column("alert_id", name_type(32), nullable=False),
        sa.Column("alert", LongText, nullable=False),
        sa.Column("refusals", sa.Integer, nullable=False),
        sa.Column("not_before", Seconds, nullable=False),
        if_not_exists=True,
        **TABLE_OPTIONS,
    )
    op.create_index("outbox_by_receiver", "outbox", ["receiver", "id"], if_not_exists=True)
