"""A segment's panes merged over long spans, and what else a period's estimate has to look up."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import sqlalchemy as sa

from monitor.errors import UserError
from monitor.store import large_values
from monitor.store.tables import estimates, labelled_panes, panes, recipes
from monitor.times import format_time
from monitor.windows.pane import Pane
from monitor.windows.pane_sum import PaneSum
from monitor.windows.segments import ALL

_PAGE_BYTES, _PAGE_ROWS = 4 << 20, 2_000
_STARTS = (
    sa.select(panes.c.start)
    .where(panes.c.segment_id == sa.bindparam("segment"))
    .where(panes.c.start >= sa.bindparam("first"), panes.c.start < sa.bindparam("stop"))
    .order_by(panes.c.start)
)
_PAGE = _STARTS.add_columns(panes.c.summary).limit(sa.bindparam("rows"))
_LABELLED = _STARTS.where(panes.c.labels > 0).limit(1)


def merged_panes(
    connection: sa.Connection, segment_id: int, edges: Sequence[int], new_sum: Callable[[], PaneSum]
) -> Iterator[tuple[int, Pane]]:
    """The index and the merge of each span between two edges that has panes, oldest first."""
    pieces = _pieces(connection, segment_id, edges, new_sum().usual_bytes)
    for index, own in groupby(pieces, itemgetter(0)):
        total = new_sum()
        for _, starts, blobs in own:
            try:
                total.add(blobs)
            except UserError:
                _name_the_damaged(starts, blobs, new_sum())
                raise
        yield index, total.pane()


def _name_the_damaged(starts: Sequence[int], blobs: Sequence[bytes], total: PaneSum) -> None:
    for start, blob in zip(starts, blobs, strict=True):
        try:
            total.add([blob])
        except UserError as error:
            raise UserError(f"at {format_time(start)}: {error}") from None


def _pieces(
    connection: sa.Connection, segment_id: int, edges: Sequence[int], largest: int
) -> Iterator[tuple[int, Sequence[int], Sequence[bytes]]]:
    """A span's index with the starts and bytes of some of its panes. No cursor stays open."""
    first, stop = edges[0], edges[-1]
    while first < stop:
        limit = max(1, min(_PAGE_BYTES // largest, _PAGE_ROWS))
        wanted = {"segment": segment_id, "first": first, "stop": stop, "rows": limit}
        if not (rows := connection.execute(_PAGE, wanted).all()):
            return
        starts, blobs = zip(*rows, strict=True)
        if not all(blobs):
            column = panes.c.summary
            blobs = tuple(large_values.whole(connection, column, b, segment_id, s) for s, b in rows)
        at = 0
        while at < len(rows):
            index = bisect_right(edges, starts[at]) - 1
            until = bisect_left(starts, edges[index + 1], at)
            yield index, starts[at:until], blobs[at:until]
            at = until
        first = starts[-1] + 1 if len(rows) == limit else stop
        largest = max(largest // 2, *map(len, blobs), 1)


def has_labels(connection: sa.Connection, segment_id: int, first: int, stop: int) -> bool:
    """Whether any event in [first, stop) came with a label."""
    wanted = {"segment": segment_id, "first": first, "stop": stop}
    return connection.scalar(_LABELLED, wanted) is not None


def outer_panes(
    connection: sa.Connection, segment_id: int, count: int, newest: bool
) -> list[tuple[int, int]]:
    """The start and the events of a segment's oldest or newest panes, outermost first."""
    query = sa.select(panes.c.start, panes.c.events).where(panes.c.segment_id == segment_id)
    query = query.order_by(panes.c.start.desc() if newest else panes.c.start).limit(count)
    return [(start, events) for start, events in connection.execute(query)]


def first_windows(
    connection: sa.Connection, segment_id: int, size: int, events: int
) -> list[tuple[int, int]]:
    """The end and the events of the oldest windows that share none, until they have so many."""
    end, found = estimates.c.window_end, list[tuple[int, int]]()
    query = sa.select(end, estimates.c.events).where(estimates.c.segment_id == segment_id)
    later = query = query.order_by(end).limit(1)
    while sum(own for _, own in found) < events and (row := connection.execute(later).first()):
        found.append((row[0], row[1]))
        later = query.where(end >= row[0] + size)
    return found


def last_window_end(connection: sa.Connection, segment_id: int) -> int:
    """Of a segment that has windows."""
    query = sa.select(sa.func.max(estimates.c.window_end))
    return connection.execute(query.where(estimates.c.segment_id == segment_id)).scalar_one()


def joined_labels_a_second(connection: sa.Connection, monitor_id: int, step: int) -> float:
    """On average, from the first to the last."""
    column = labelled_panes.c
    query = sa.select(
        sa.func.sum(column.labels), sa.func.max(column.start) - sa.func.min(column.start)
    )
    ours = column.monitor_id == monitor_id, column.segment == ALL
    count, seconds = connection.execute(query.where(*ours)).one()
    return float(count or 0) / ((seconds or 0) + step)


def recipe_digests(connection: sa.Connection, monitor_id: int) -> dict[int, tuple[str, str]]:
    """By id, in order: the recipe's digest, and that of its reference's rows."""
    query = sa.select(recipes.c.id, recipes.c.digest, recipes.c.reference_digest)
    rows = connection.execute(query.where(recipes.c.monitor_id == monitor_id))
    return {recipe_id: (whole, of_rows) for recipe_id, whole, of_rows in sorted(map(tuple, rows))}


def recipe_at(connection: sa.Connection, segment_id: int, time: int | None) -> int | None:
    """That of the first window that ends after this time, or else of the newest."""
    end = estimates.c.window_end
    query = sa.select(estimates.c.recipe_id).where(estimates.c.segment_id == segment_id).limit(1)
    found = None if time is None else connection.scalar(query.where(end > time).order_by(end))
    return connection.scalar(query.order_by(end.desc())) if found is None else found


def next_other_recipe(
    connection: sa.Connection, segment_id: int, after: int, until: int, usual: Sequence[int]
) -> tuple[int, int] | None:
    """The end and the recipe of the first window in (after, until] with none of these recipes."""
    column = estimates.c
    query = sa.select(column.window_end, column.recipe_id).where(
        column.segment_id == segment_id,
        column.window_end > after,
        column.window_end <= until,
        column.recipe_id.not_in(usual),
    )
    row = connection.execute(query.order_by(column.window_end).limit(1)).first()
    return None if row is None else (row[0], row[1])
