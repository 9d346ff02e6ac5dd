"""Add each monitor's front, and the time that the last run trusted."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import TABLE_OPTIONS, Seconds

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    # MariaDB cannot roll a schema change back, so an interrupted run may have done a part.
    inspector = sa.inspect(op.get_bind())
    present = {column["name"] for column in inspector.get_columns("monitors")}
    for name in ("front", "front_lag"):
        if name not in present:
            op.add_column("monitors", sa.Column(name, Seconds))
    if not inspector.has_table("clock"):
        op.create_table(
            "clock",
            sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
            sa.Column("trusted", Seconds, nullable=False),
            sa.Column("doubted", Seconds),
            **TABLE_OPTIONS,
        )
