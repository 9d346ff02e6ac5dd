"""The events that audits can draw from, by period."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl
import sqlalchemy as sa

from monitor.labels import candidates
from monitor.store import shown
from monitor.store.large_values import whole
from monitor.store.statements import keep_highest, pieces, upsert
from monitor.store.tables import audit_candidates

_PERIODS_AT_ONCE = 50  # A period's candidates take up to a few hundred kilobytes.


def add(
    connection: sa.Connection, monitor_id: int, new: Mapping[int, pl.DataFrame], now: int
) -> None:
    """Merge candidates into the stored ones, and drop the periods past the newest that are kept."""
    has_new_period = False
    for periods in pieces(sorted(new), _PERIODS_AT_ONCE):
        stored = _candidates(connection, monitor_id, periods)
        has_new_period |= len(stored) < len(periods)
        rows = []
        for period in periods:
            merged = new[period].drop("shown", strict=False)
            if period in stored:
                merged = candidates.lowest([stored[period], merged])
                if merged.equals(stored[period]):
                    continue
            if "shown" in new[period].columns:
                before = stored.get(period, merged.clear())
                shown.follow_candidates(connection, monitor_id, new[period], before, merged, now)
            blob = candidates.to_bytes(merged)
            rows.append({"monitor_id": monitor_id, "period": period, "events": blob})
        upsert(connection, audit_candidates, rows)
    if has_new_period:
        keep_highest(connection, audit_candidates.c.period, monitor_id, candidates.PERIODS_KEPT)
        if any("shown" in frame.columns for frame in new.values()):
            oldest = sa.select(sa.func.min(audit_candidates.c.period))
            oldest = oldest.where(audit_candidates.c.monitor_id == monitor_id)
            shown.delete_undrawn(connection, monitor_id, 0, connection.scalar(oldest) or 0)


def read(
    connection: sa.Connection, monitor_id: int, since: int, until: int
) -> Iterator[pl.DataFrame]:
    """The candidates of each period that may have events in [since, until), oldest first."""
    period, ours = audit_candidates.c.period, audit_candidates.c.monitor_id == monitor_id
    first = connection.scalar(sa.select(sa.func.max(period)).where(ours, period <= since))
    query = sa.select(period).where(ours, period >= (first or 0), period < until)
    for periods in pieces(connection.scalars(query.order_by(period)).all(), _PERIODS_AT_ONCE):
        yield from _candidates(connection, monitor_id, periods).values()


def _candidates(
    connection: sa.Connection, monitor_id: int, periods: Sequence[int]
) -> dict[int, pl.DataFrame]:
    column = audit_candidates.c
    query = sa.select(column.period, column.events).filter_by(monitor_id=monitor_id)
    rows = connection.execute(query.where(column.period.in_(periods)).order_by(column.period))
    return {
        period: candidates.from_bytes(whole(connection, column.events, blob, monitor_id, period))
        for period, blob in rows.all()
    }
