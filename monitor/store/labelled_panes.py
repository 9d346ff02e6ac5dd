"""Where the panes with labels are, without reading them."""

from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from monitor.store import segments
from monitor.store.statements import pieces
from monitor.store.tables import panes


def labelled_starts(
    connection: sa.Connection, monitor_id: int, spans: Mapping[str, tuple[int, int]]
) -> dict[str, list[int]]:
    """For each segment, the sorted starts in its [from, to) of the panes that have labels."""
    ids = segments.ids(connection, monitor_id, spans)
    names = {segment_id: name for name, segment_id in ids.items()}
    sharing: dict[tuple[int, int], list[int]] = defaultdict(list)
    for name, segment_id in ids.items():
        sharing[spans[name]].append(segment_id)
    found: dict[str, list[int]] = {name: [] for name in spans}
    for (first, stop), sharers in sharing.items():
        query = sa.select(panes.c.segment_id, panes.c.start).order_by(*panes.primary_key)
        query = query.where(panes.c.labels > 0, panes.c.start >= first, panes.c.start < stop)
        for piece in pieces(sharers):
            for segment_id, start in connection.execute(query.where(panes.c.segment_id.in_(piece))):
                found[names[segment_id]].append(start)
    return found
