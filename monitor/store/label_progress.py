"""How far a monitor's work on labels has come."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from monitor.store.statements import upsert
from monitor.store.tables import label_progress


@dataclass(frozen=True, slots=True)
class LabelProgress:
    """A row of the table `label_progress`, whose definition explains the columns."""

    complete_before: int | None = None
    drawn_through: int | None = None
    settings: str | None = None


def read(connection: sa.Connection, monitor_id: int) -> LabelProgress:
    column = label_progress.c
    query = sa.select(column.complete_before, column.drawn_through, column.settings)
    return LabelProgress(
        *connection.execute(query.where(column.monitor_id == monitor_id)).first() or ()
    )


def update(connection: sa.Connection, monitor_id: int, **values: Any) -> None:
    upsert(connection, label_progress, [{"monitor_id": monitor_id, **values}])
