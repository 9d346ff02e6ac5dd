"""One series over a long time, in the few columns that decide what a chart must show."""

from collections.abc import Iterator

import sqlalchemy as sa

from monitor.store.filter import Filter
from monitor.store.history import StoredMonitor, of_series
from monitor.store.tables import alerts, estimates

_PAGE_ROWS = 10_000  # Drivers hold a whole result in memory.

Outline = tuple[int, float | None, float | None, float | None, str | None]
"""A window's end, prevalence, naive count, fit p-value and basis."""


def outlines(
    connection: sa.Connection, monitor: StoredMonitor, segment_id: int, wanted: Filter
) -> Iterator[Outline]:
    """Oldest first. `wanted` names a quantifier, a class and both ends of the range."""
    column = estimates.c
    end = column.window_end
    query = sa.select(end, column.prevalence, column.naive, column.fit_pvalue, column.basis)
    query = query.where(column.segment_id == segment_id, *of_series(monitor, wanted))
    query = query.where(end <= wanted.until).order_by(end).limit(_PAGE_ROWS)
    since = wanted.since
    while found := connection.execute(query.where(end >= since)).all():
        yield from found
        since = found[-1][0] + 1


def alert_spans(connection: sa.Connection, wanted: Filter) -> Iterator[tuple[int, int | None]]:
    """When each alert of a segment fired and resolved, oldest first.

    With a class, those about other classes are left out.
    """
    column = alerts.c
    query = sa.select(column.fired_at, column.resolved_at).where(
        column.monitor == wanted.monitor,
        column.segment == wanted.segment,
        column.fired_at <= wanted.until,
        column.resolved_at.is_(None) | (column.resolved_at >= wanted.since),
    )
    if wanted.class_name is not None:
        query = query.where(column["class"].in_(["", wanted.class_name]))
    yield from connection.execute(query.order_by(column.fired_at))
