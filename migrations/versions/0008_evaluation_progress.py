"""Record how far an unfinished evaluation has come, and find changed labels by time."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import Seconds

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # MariaDB cannot roll a schema change back, so an interrupted run may have done a part.
    present = {column["name"] for column in sa.inspect(op.get_bind()).get_columns("monitors")}
    for column in (sa.Column("resume_revision", sa.BigInteger), sa.Column("resume_after", Seconds)):
        if column.name not in present:
            op.add_column("monitors", column)
    op.create_index(
        "labelled_panes_by_start", "labelled_panes", ["monitor_id", "start"], if_not_exists=True
    )
