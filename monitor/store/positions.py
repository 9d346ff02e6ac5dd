"""How far each source has been read, and what makes each of its events count once.

A position is a place in a file or partition, and a mark is the event time reached there.
"""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from monitor.store.statements import pieces, upsert
from monitor.store.tables import counts, marks, positions, rejects, writers

_WRITERS_KEPT_SECONDS = 30 * 86_400  # Far longer than any loop waits to repeat a commit.
LABEL_PREFIX = "labels/"  # Before the keys of label sources, which may read what events come from.
_POSITIONS = sa.select(positions.c.place, positions.c.position)


class ConflictError(Exception):
    """The database has moved on since these events were read. Read them again."""


def load(connection: sa.Connection, monitor_id: int) -> dict[str, str]:
    """The stored positions, by the key of their file or partition."""
    return dict(connection.execute(_POSITIONS.where(positions.c.monitor_id == monitor_id)).all())


def advance(
    connection: sa.Connection, monitor_id: int, moves: Mapping[str, tuple[str | None, str | None]]
) -> None:
    """Compare and set: each place goes from its old position to its new one, or none does."""
    ours = positions.c.monitor_id == monitor_id
    for places in pieces(list(moves)):
        query = _POSITIONS.where(ours, positions.c.place.in_(places))
        stored = dict(connection.execute(query).all())
        for place in places:
            if stored.get(place) != moves[place][0]:
                raise ConflictError(f"another reader has moved the position of {place}")
        if gone := [place for place in places if moves[place][1] is None]:
            connection.execute(positions.delete().where(ours, positions.c.place.in_(gone)))
    moved = [
        {"monitor_id": monitor_id, "place": place, "position": new}
        for place, (_, new) in moves.items()
        if new is not None
    ]
    upsert(connection, positions, moved)


def start_over(
    connection: sa.Connection, monitor_id: int, sources: Collection[str], of_labels: bool = False
) -> None:
    """Drop the positions of events or of labels, and these sources' totals and rejects."""
    prefixed = positions.c.place.startswith(LABEL_PREFIX)
    chosen = positions.c.monitor_id == monitor_id, prefixed if of_labels else ~prefixed
    connection.execute(positions.delete().where(*chosen))
    for table in (counts, rejects):
        ours = table.c.monitor_id == monitor_id
        connection.execute(table.delete().where(ours, table.c.source.in_(sources)))


def record_mark(
    connection: sa.Connection,
    monitor_id: int,
    source: str,
    streams: Collection[str],
    finished: Collection[str],
    mark: int,
) -> None:
    """The source consists of `streams`, and the `finished` ones are read up to `mark`."""
    ours = (marks.c.monitor_id == monitor_id, marks.c.source == source)
    stored = dict(connection.execute(sa.select(marks.c.stream, marks.c.mark).where(*ours)).all())
    if gone := stored.keys() - set(streams):
        connection.execute(marks.delete().where(*ours, marks.c.stream.in_(gone)))
    changes: dict[str, int | None] = {stream: None for stream in streams if stream not in stored}
    for stream in finished:
        if stored.get(stream) is None or stored[stream] < mark:
            changes[stream] = mark
    key = {"monitor_id": monitor_id, "source": source}
    upsert(connection, marks, [key | {"stream": s, "mark": new} for s, new in changes.items()])


def lowest_mark(connection: sa.Connection, monitor_id: int, sources: Collection[str]) -> int | None:
    """The event time that all these sources have reached; None while one has yet to say."""
    query = sa.select(marks.c.source, marks.c.mark).where(marks.c.monitor_id == monitor_id)
    rows = connection.execute(query.where(marks.c.source.in_(sources))).all()
    if {source for source, _ in rows} != set(sources) or any(mark is None for _, mark in rows):
        return None
    return min(mark for _, mark in rows)


def record_commit(connection: sa.Connection, writer: str, number: int, now: int) -> bool:
    """Record a writer's commit. False if it was made before, and only its answer was lost."""
    last = connection.scalar(sa.select(writers.c.commit_number).where(writers.c.writer == writer))
    if last is not None and last >= number:
        return False
    upsert(connection, writers, [{"writer": writer, "commit_number": number, "committed_at": now}])
    return True


def forget_writers(connection: sa.Connection, now: int) -> None:
    """Those that have long been silent."""
    silent = sa.select(writers.c.writer).where(writers.c.committed_at < now - _WRITERS_KEPT_SECONDS)
    # By key, since a search would wait for the rows of commits that are under way.
    for some in pieces(connection.scalars(silent).all()):
        connection.execute(writers.delete().where(writers.c.writer.in_(some)))
