"""The tables of alerts, as the newest migration leaves them."""

import sqlalchemy as sa

from monitor.store.columns import TABLE_OPTIONS, LongText, Seconds, Serial, name_type
from monitor.store.tables import metadata

alerts = sa.Table(
    "alerts",
    metadata,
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
    sa.Index("alerts_by_firing", "monitor", "fired_at"),
    sa.Index("alerts_by_resolution", "monitor", "resolved_at"),
    **TABLE_OPTIONS,
)

# What each rule remembers of each segment, as JSON. The row with no alert is the monitor's own.
alert_states = sa.Table(
    "alert_states",
    metadata,
    sa.Column("monitor_id", sa.Integer, primary_key=True),
    sa.Column("alert", name_type(), primary_key=True),
    sa.Column("segment", name_type(400), primary_key=True),
    sa.Column("page", sa.Integer, primary_key=True),
    sa.Column("state", LongText, nullable=False),
    **TABLE_OPTIONS,
)

outbox = sa.Table(
    "outbox",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("receiver", name_type(), nullable=False),
    sa.Column("monitor", name_type(), nullable=False),
    sa.Column("alert_id", name_type(32), nullable=False),
    sa.Column("alert", LongText, nullable=False),
    sa.Column("refusals", sa.Integer, nullable=False),
    sa.Column("not_before", Seconds, nullable=False),
    sa.Index("outbox_by_receiver", "receiver", "id"),
    **TABLE_OPTIONS,
)
