"""How far a monitor's unfinished evaluation has come."""

from typing import NamedTuple

import sqlalchemy as sa

from monitor.store import monitors, tables


class ResumePoint(NamedTuple):
    revision: int  # The monitor's, when the evaluation began.
    after: int  # The windows up to this end are done.


def resume_point(connection: sa.Connection, monitor_id: int) -> ResumePoint | None:
    column = tables.monitors.c
    query = sa.select(column.resume_revision, column.resume_after).filter_by(id=monitor_id)
    row = connection.execute(query.where(column.resume_revision.is_not(None))).first()
    return None if row is None else ResumePoint(*row)


def set_resume_point(connection: sa.Connection, monitor_id: int, point: ResumePoint | None) -> None:
    revision, after = point or (None, None)
    monitors.update(connection, monitor_id, resume_revision=revision, resume_after=after)
