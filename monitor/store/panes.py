"""Stored panes. Writers hold the monitor's revision, so merging needs no locks of its own."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import sqlalchemy as sa

from monitor.store import monitors, segments, tables
from monitor.store.statements import pieces, upsert
from monitor.store.tables import panes
from monitor.windows.codec import decode, encode
from monitor.windows.pane import Pane, merge

PaneKey = tuple[str, int]
"""A segment and a pane's start."""

_PAGE_ROWS = 500
_NAMED = panes.join(tables.segments, tables.segments.c.id == panes.c.segment_id)


def add(
    connection: sa.Connection, monitor_id: int, revision: int, new: Mapping[PaneKey, Pane]
) -> None:
    """Merge panes into the stored ones."""
    newest: dict[str, int] = {}
    for segment, start in new:
        newest[segment] = max(start, newest.get(segment, start))
    ids = segments.note_panes(connection, monitor_id, newest)
    for keys in pieces(sorted(new, key=lambda key: key[1]), 400):
        merged = {(ids[segment], start): new[segment, start] for segment, start in keys}
        stored = sa.select(panes.c.segment_id, panes.c.start, panes.c.summary).where(
            panes.c.segment_id.in_({segment_id for segment_id, _ in merged}),
            panes.c.start.in_({start for _, start in merged}),
        )
        for segment_id, start, summary in connection.execute(stored).all():
            if (segment_id, start) in merged:
                merged[segment_id, start] = merge([decode(summary), merged[segment_id, start]])
        rows = [
            {
                "segment_id": segment_id,
                "start": start,
                "monitor_id": monitor_id,
                "revision": revision,
                "events": pane.events,
                "labels": pane.labels,
                "summary": encode(pane),
            }
            for (segment_id, start), pane in merged.items()
        ]
        upsert(connection, panes, rows)


def load(
    connection: sa.Connection,
    monitor_id: int,
    ranges: Sequence[tuple[str, int, int]],
    labelled_only: bool = False,
) -> Iterator[tuple[str, int, Pane]]:
    """The panes that start in each segment's [from, to), oldest first, a page at a time."""
    ids = segments.ids(connection, monitor_id, {segment for segment, _, _ in ranges})
    names = {segment_id: name for name, segment_id in ids.items()}
    # Segments mostly want the same range, and then share a query.
    sharing: dict[tuple[int, int], list[int]] = defaultdict(list)
    for segment, first, stop in ranges:
        if segment in ids and first < stop:
            sharing[first, stop].append(ids[segment])
    columns = sa.select(panes.c.segment_id, panes.c.start, panes.c.summary)
    if labelled_only:
        columns = columns.where(panes.c.labels > 0)
    for (first, stop), sharers in sorted(sharing.items()):
        for piece in pieces(sorted(sharers)):
            for segment_id, start, summary in _pages(connection, columns, piece, first, stop):
                yield names[segment_id], start, decode(summary)


def _pages(
    connection: sa.Connection, columns: sa.Select, segment_ids: Sequence[int], first: int, stop: int
) -> Iterator[sa.Row]:
    """Rows by key. No cursor stays open, so the caller may use the connection meanwhile."""
    ordered = columns.order_by(panes.c.segment_id, panes.c.start).limit(_PAGE_ROWS)
    pending = [(segment_ids, first)]
    while pending:
        wanted, since = pending.pop()
        query = ordered.where(
            panes.c.segment_id.in_(wanted), panes.c.start >= since, panes.c.start < stop
        )
        rows = connection.execute(query).all()
        yield from rows
        if len(rows) == _PAGE_ROWS:
            last_id, last_start, _ = rows[-1]
            if later := [segment_id for segment_id in wanted if segment_id > last_id]:
                pending.append((later, since))
            pending.append(([last_id], last_start + 1))


def changed_since(connection: sa.Connection, monitor_id: int, revision: int) -> list[PaneKey]:
    """Every pane that was written after that revision."""
    query = sa.select(tables.segments.c.name, panes.c.start).select_from(_NAMED)
    query = query.where(panes.c.monitor_id == monitor_id, panes.c.revision > revision)
    return [(name, start) for name, start in connection.execute(query)]


def keys_between(
    connection: sa.Connection, monitor_id: int, first: int | None, stop: int | None
) -> list[PaneKey]:
    """Every pane that starts in [first, stop), oldest first."""
    query = sa.select(tables.segments.c.name, panes.c.start).select_from(_NAMED)
    query = query.where(panes.c.monitor_id == monitor_id).order_by(panes.c.start)
    if first is not None:
        query = query.where(panes.c.start >= first)
    if stop is not None:
        query = query.where(panes.c.start < stop)
    return [(name, start) for name, start in connection.execute(query)]


def starts_between(
    connection: sa.Connection, monitor_id: int, first: int | None, stop: int
) -> list[int]:
    """The distinct starts, over all segments, in [first, stop)."""
    query = sa.select(panes.c.start).where(panes.c.monitor_id == monitor_id, panes.c.start < stop)
    if first is not None:
        query = query.where(panes.c.start >= first)
    return list(connection.scalars(query.distinct()))


def touch(connection: sa.Connection, monitor_id: int, keys: Collection[PaneKey]) -> None:
    """Have the next evaluation amend the windows of these panes."""
    revision = monitors.begin_revision(connection, monitor_id).revision
    ids = segments.ids(connection, monitor_id, {segment for segment, _ in keys})
    rows = [{"segment": ids[name], "pane": start} for name, start in keys if name in ids]
    if rows:
        connection.execute(
            panes.update()
            .where(panes.c.segment_id == sa.bindparam("segment"))
            .where(panes.c.start == sa.bindparam("pane"))
            .values(revision=revision),
            rows,
        )


def any_before(connection: sa.Connection, monitor_id: int, before: int) -> bool:
    query = sa.select(panes.c.start).where(panes.c.monitor_id == monitor_id, panes.c.start < before)
    return connection.scalar(query.limit(1)) is not None


def prune(connection: sa.Connection, monitor_id: int, before: int) -> None:
    """Delete the panes that start before that time."""
    connection.execute(
        panes.delete().where(panes.c.monitor_id == monitor_id, panes.c.start < before)
    )
