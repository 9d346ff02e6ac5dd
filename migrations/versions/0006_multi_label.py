"""Let several rows of `monitors` be the classes of one monitor. The view shows them as that one."""

import sqlalchemy as sa
from alembic import op

from monitor.store.columns import name_type

revision = "0006"
down_revision = "0005"

_TIME = {
    "sqlite": "strftime('%Y-%m-%dT%H:%M:%SZ', {}, 'unixepoch')",
    "postgresql": "to_timestamp({})",
    "mariadb": "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {} SECOND",
}
_HISTORY = """
{create} VIEW prevalence_history AS
SELECT COALESCE(m.class_of, m.name) AS monitor, s.name AS segment, e.quantifier, c.name AS class,
       {window_start} AS window_start, {window_end} AS window_end,
       e.events, e.prevalence, e.lower, e.upper, e.fit_pvalue, e.labels,
       (m.final_through IS NOT NULL AND e.window_end <= m.final_through) AS final, e.naive,
       e.basis, e.volume, e.note
FROM estimates e
JOIN segments s ON s.id = e.segment_id
JOIN monitors m ON m.id = s.monitor_id
JOIN classes c ON c.monitor_id = m.id AND c.class_index = e.class_index
WHERE m.class_of IS NULL OR c.class_index = 1
"""


def upgrade() -> None:
    connection = op.get_bind()
    dialect, inspector = connection.dialect.name, sa.inspect(connection)
    if dialect == "postgresql" and inspector.has_table("prevalence_history"):
        # Readers lock the view and then its tables. The other order could deadlock with them.
        connection.exec_driver_sql("LOCK TABLE prevalence_history")
    # MariaDB cannot roll a schema change back, so an interrupted run may have added the column.
    if "class_of" not in {column["name"] for column in inspector.get_columns("monitors")}:
        op.add_column("monitors", sa.Column("class_of", name_type()))
    if dialect == "sqlite":  # The others replace the view, which keeps its grants.
        connection.exec_driver_sql("DROP VIEW IF EXISTS prevalence_history")
    view = _HISTORY.format(
        create="CREATE" if dialect == "sqlite" else "CREATE OR REPLACE",
        window_start=_TIME[dialect].format("e.window_start"),
        window_end=_TIME[dialect].format("e.window_end"),
    )
    connection.exec_driver_sql(view)
