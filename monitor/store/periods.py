"""What a period's estimate needs to know of a monitor, besides its panes and labels."""

import sqlalchemy as sa

from monitor.store.tables import estimates, panes, recipes


def pane_range(connection: sa.Connection, segment_id: int) -> tuple[int, int] | None:
    """The starts of a segment's oldest and newest pane."""
    query = sa.select(panes.c.start).where(panes.c.segment_id == segment_id).limit(1)
    first = connection.scalar(query.order_by(panes.c.start))
    last = connection.scalar(query.order_by(panes.c.start.desc()))
    return None if first is None or last is None else (first, last)


def recipe_digests(connection: sa.Connection, monitor_id: int) -> dict[int, str]:
    """By id."""
    query = sa.select(recipes.c.id, recipes.c.digest).where(recipes.c.monitor_id == monitor_id)
    return dict(connection.execute(query).all())


def recipe_at(connection: sa.Connection, segment_id: int, time: int | None) -> int | None:
    """That of the first window that ends after this time, or else of the newest."""
    end = estimates.c.window_end
    query = sa.select(estimates.c.recipe_id).where(estimates.c.segment_id == segment_id).limit(1)
    found = None if time is None else connection.scalar(query.where(end > time).order_by(end))
    return connection.scalar(query.order_by(end.desc())) if found is None else found
