"""Add what makes a repeated event or request count once: runs of ids, witnesses and receipts."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import TABLE_OPTIONS, Blob, Seconds, name_type

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    times = ("first_time", "last_time", "first_expiry", "last_expiry")
    _create_table(
        "id_runs",
        sa.Column("run", sa.BigInteger, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("ids", sa.BigInteger, nullable=False),
        *(sa.Column(name, Seconds, nullable=False) for name in times),
    )
    _create_table(
        "id_pages",
        sa.Column("run", sa.BigInteger, primary_key=True),
        sa.Column("page", sa.Integer, primary_key=True),
        sa.Column("id_keys", Blob, nullable=False),
    )
    _create_table(
        "witnesses",
        sa.Column("source", name_type(255), primary_key=True),
        sa.Column("events", Blob, nullable=False),
    )
    _create_table(
        "receipts",
        sa.Column("key_digest", name_type(32), primary_key=True),
        sa.Column("body_digest", name_type(32), nullable=False),
        sa.Column("receipt", Blob, nullable=False),
        sa.Column("expires_at", Seconds, nullable=False),
    )
    columns = ["monitor_id", "expires_at"]
    op.create_index("receipts_by_expiry", "receipts", columns, if_not_exists=True)


def _create_table(name: str, *columns: sa.Column) -> None:
    # MariaDB cannot roll a schema change back, so an interrupted run may have made it.
    monitor = sa.Column("monitor_id", sa.Integer, primary_key=True, autoincrement=False)
    op.create_table(name, monitor, *columns, if_not_exists=True, **TABLE_OPTIONS)
