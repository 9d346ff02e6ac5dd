"""How far in event time each source has been read, from which the watermark follows."""

from collections.abc import Collection

import sqlalchemy as sa

from monitor.store.statements import upsert
from monitor.store.tables import marks


def record(
    connection: sa.Connection,
    monitor_id: int,
    source: str,
    streams: Collection[str],
    finished: Collection[str],
    mark: int,
) -> None:
    """The source consists of `streams`, and the `finished` ones are read up to `mark`."""
    ours = (marks.c.monitor_id == monitor_id, marks.c.source == source)
    rows = connection.execute(sa.select(marks.c.stream, marks.c.mark).where(*ours))
    stored = {stream: old for stream, old in rows}
    if gone := stored.keys() - set(streams):
        connection.execute(marks.delete().where(*ours, marks.c.stream.in_(gone)))
    changes: dict[str, int | None] = {stream: None for stream in streams if stream not in stored}
    for stream in finished:
        if stored.get(stream) is None or stored[stream] < mark:
            changes[stream] = mark
    key = {"monitor_id": monitor_id, "source": source}
    upsert(connection, marks, [key | {"stream": s, "mark": new} for s, new in changes.items()])


def slowest(connection: sa.Connection, monitor_id: int, sources: Collection[str]) -> int | None:
    """The event time that all these sources have reached; None while one has yet to say."""
    query = sa.select(marks.c.source, marks.c.mark)
    rows = connection.execute(
        query.where(marks.c.monitor_id == monitor_id, marks.c.source.in_(sources))
    ).all()
    if {source for source, _ in rows} != set(sources) or any(mark is None for _, mark in rows):
        return None
    return min(mark for _, mark in rows)
