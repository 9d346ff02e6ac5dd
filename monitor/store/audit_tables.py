"""The tables of the audit loop, as the newest migration leaves them."""

import sqlalchemy as sa

from monitor.store.columns import TABLE_OPTIONS, Blob, LongText, Real, Seconds, name_type
from monitor.store.tables import metadata

audit_candidates = sa.Table(
    "audit_candidates",
    metadata,
    sa.Column("monitor_id", sa.Integer, primary_key=True),
    sa.Column("period", Seconds, primary_key=True),
    sa.Column("events", Blob, nullable=False),
    **TABLE_OPTIONS,
)

audit_exports = sa.Table(
    "audit_exports",
    metadata,
    sa.Column("monitor_id", sa.Integer, primary_key=True),
    # From 0, without gaps.
    sa.Column("export", sa.Integer, primary_key=True),
    sa.Column("created_at", Seconds, nullable=False),
    sa.Column("design", LongText, nullable=False),
    # The monitor's revision when labels last changed, so that readers know when to look again.
    sa.Column("revision", sa.BigInteger, nullable=False),
    **TABLE_OPTIONS,
)

audit_events = sa.Table(
    "audit_events",
    metadata,
    sa.Column("monitor_id", sa.Integer, primary_key=True),
    sa.Column("export", sa.Integer, primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("time", Seconds, nullable=False),
    sa.Column("period", Seconds, nullable=False),
    sa.Column("priority", Real, nullable=False),
    sa.Column("weight", Real, nullable=False),
    sa.Column("scores", sa.Text, nullable=False),
    # The reference group.
    sa.Column("part", name_type(400), nullable=False),
    sa.Column("segments", sa.Text, nullable=False),
    sa.Column("label", sa.SmallInteger),
    # The chance that the event had of a label, over all exports. Set once it has one.
    sa.Column("probability", Real),
    sa.Index("audit_events_by_time", "monitor_id", "time"),
    **TABLE_OPTIONS,
)
