"""The panes and windows that the rules read, for one span of event time."""

from collections import defaultdict

import sqlalchemy as sa

from monitor.alerts.inputs import FinalWindow
from monitor.alerts.records import Series
from monitor.quantifiers.sample import Basis
from monitor.store.panes import decoded
from monitor.store.statements import pieces
from monitor.store.tables import alerts, estimates, monitors, panes, segments
from monitor.windows.pane import Pane


def next_pane(connection: sa.Connection, monitor_id: int, since: int | None) -> int | None:
    """The earliest start of a pane, from `since` on."""
    query = sa.select(sa.func.min(panes.c.start)).where(panes.c.monitor_id == monitor_id)
    return connection.scalar(query if since is None else query.where(panes.c.start >= since))


def final_panes(
    connection: sa.Connection, monitor_id: int, names: dict[int, str], step: int, span: range
) -> dict[int, dict[str, Pane]]:
    """The panes that start in the span, by end and segment."""
    query = sa.select(panes.c.start, panes.c.segment_id, panes.c.summary).where(
        panes.c.monitor_id == monitor_id, panes.c.start >= span.start, panes.c.start < span.stop
    )
    found: dict[int, dict[str, Pane]] = defaultdict(dict)
    for start, segment_id, summary in connection.execute(query).all():
        # A segment that a late event has just created is not among the names.
        if segment_id in names:
            found[start + step][names[segment_id]] = decoded(connection, segment_id, start, summary)
    return dict(sorted(found.items()))


def final_windows(
    connection: sa.Connection, names: dict[int, str], quantifier: str, span: range
) -> dict[int, dict[str, FinalWindow]]:
    """The estimated windows whose last pane starts in the span, by end and segment."""
    column = estimates.c
    query = sa.select(
        *(column.window_end, column.segment_id, column.fit_pvalue, column.misfit),
        *(column.basis, column.note),
        *(column.class_index, column.prevalence, column.lower, column.upper),
    ).where(
        column.window_end > span.start,
        column.window_end <= span.stop,
        column.quantifier == quantifier,
        column.prevalence.is_not(None),
    )
    found: dict[int, dict[str, FinalWindow]] = defaultdict(dict)
    for piece in pieces(list(names)):
        rows = connection.execute(query.where(column.segment_id.in_(piece))).all()
        for end, segment_id, pvalue, misfit, basis, note, index, prevalence, lower, upper in rows:
            at_end, segment = found[end], names[segment_id]
            if segment not in at_end:
                at_end[segment] = FinalWindow(pvalue, misfit, {}, basis and Basis(basis), note)
            at_end[segment].estimates[index] = (prevalence, lower, upper)
    return dict(sorted(found.items()))


def last_resolved(connection: sa.Connection, monitor: str, label: str) -> dict[Series, int]:
    """When the last alert of each of a rule's series resolved."""
    series = alerts.c.segment, alerts.c["class"]
    query = sa.select(*series, sa.func.max(alerts.c.resolved_at)).group_by(*series)
    query = query.where(alerts.c.monitor == monitor, alerts.c.alert == label)
    rows = connection.execute(query.where(alerts.c.resolved_at.is_not(None)))
    return {(segment, class_name): resolved_at for segment, class_name, resolved_at in rows}


def newest_panes(connection: sa.Connection, monitor_id: int) -> dict[str, tuple[int, int]]:
    """The start of each segment's newest pane, and its events. An arrival changes one.

    Events ahead of the front count with the newest pane before it, or a stray would hide that.
    """
    front = connection.scalar(sa.select(monitors.c.front).where(monitors.c.id == monitor_id))
    own, newest = panes.alias(), segments.c.last_pane.label("newest")
    if front is not None:
        reached = sa.select(sa.func.max(own.c.start)).where(
            own.c.segment_id == segments.c.id, own.c.start <= front
        )
        newest = sa.func.coalesce(reached.scalar_subquery(), segments.c.last_pane).label("newest")
    each = (
        sa.select(segments.c.id, segments.c.name, newest)
        .filter_by(monitor_id=monitor_id)
        .subquery()
    )
    since = (panes.c.segment_id == each.c.id) & (panes.c.start >= each.c.newest)
    query = sa.select(each.c.name, each.c.newest, sa.func.sum(panes.c.events)).join(panes, since)
    rows = connection.execute(query.group_by(each.c.name, each.c.newest))
    return {name: (start, int(events)) for name, start, events in rows}
