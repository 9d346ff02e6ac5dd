"""Give each table whose values can outgrow MariaDB's packet a second one, for their pieces."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import TABLE_OPTIONS, Blob, Seconds, name_type

revision = "0010"
down_revision = "0009"

_KEYS = {
    "panes": {"segment_id": sa.Integer, "start": Seconds},
    "audit_candidates": {"monitor_id": sa.Integer, "period": Seconds},
    "join_runs": {"monitor_id": sa.Integer, "run": sa.BigInteger},
    "join_pages": {"monitor_id": sa.Integer, "run": sa.BigInteger, "page": sa.Integer},
    "alert_states": {
        "monitor_id": sa.Integer,
        "alert": name_type(),
        "segment": name_type(400),
        "page": sa.Integer,
    },
}


def upgrade() -> None:
    # MariaDB cannot roll a schema change back, so an interrupted run may have made some.
    present = sa.inspect(op.get_bind()).get_table_names()
    for table, key in _KEYS.items():
        if f"{table}_pieces" not in present:
            op.create_table(
                f"{table}_pieces",
                *(sa.Column(name, kind, primary_key=True) for name, kind in key.items()),
                sa.Column("piece", sa.Integer, primary_key=True),
                sa.Column("data", Blob, nullable=False),
                sa.ForeignKeyConstraint(
                    list(key),
                    [f"{table}.{name}" for name in key],
                    name=f"{table}_pieces_of",
                    ondelete="CASCADE",
                    onupdate="CASCADE",
                ),
                **TABLE_OPTIONS,
            )
