"""The queries that move a monitor's front. Writers hold the monitor's revision."""

import sqlalchemy as sa

from monitor.store import history, segments, sweeps
from monitor.store.statements import pieces
from monitor.store.tables import estimates, marks, panes
from monitor.windows.front import RECENT_PANES, PaneCount
from monitor.windows.segments import ALL

_COUNTS = sa.select(panes.c.start, panes.c.events, panes.c.revision)


def panes_around(
    connection: sa.Connection, monitor_id: int, front: int | None, now: int
) -> list[PaneCount]:
    """The last panes of `all` up to the front, and those that have begun since, oldest first."""
    of_all = _COUNTS.where(
        panes.c.segment_id.in_(segments.ids(connection, monitor_id, [ALL]).values())
    )
    ahead, behind = of_all.where(panes.c.start <= now), []
    if front is not None:
        ahead = ahead.where(panes.c.start > front)
        recent = of_all.where(panes.c.start <= front).order_by(panes.c.start.desc())
        behind = list(connection.execute(recent.limit(RECENT_PANES)))
    return sorted(PaneCount(*row) for row in (*behind, *connection.execute(ahead)))


def mark_passed(
    connection: sa.Connection, monitor_id: int, revision: int, old: int, new: int
) -> None:
    """Have the next evaluation take up the panes that waited between two places of the front."""
    passed = panes.c.monitor_id == monitor_id, panes.c.start > old, panes.c.start <= new
    waited = panes.update().where(*passed, panes.c.revision < revision)
    connection.execute(waited.values(revision=revision))


def forget_beyond(connection: sa.Connection, monitor_id: int, front: int, newest_end: int) -> None:
    """The sources' marks past the front, and the windows that end later than its pane."""
    ahead = marks.update().where(marks.c.monitor_id == monitor_id, marks.c.mark > front)
    connection.execute(ahead.values(mark=front))
    later = estimates.delete().where(estimates.c.window_end > newest_end)
    for some in pieces(list(history.segment_ids(connection, monitor_id).values())):
        connection.execute(later.where(estimates.c.segment_id.in_(some)))
    sweeps.set_resume_point(connection, monitor_id, None)
