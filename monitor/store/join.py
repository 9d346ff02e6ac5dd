"""What `join_for` remembers of each event. Writers hold the monitor's revision."""

from collections.abc import Sequence

import numpy as np
import sqlalchemy as sa

from monitor.labels.given import LabelledEvent
from monitor.labels.join_records import JoinRecords, RunLayout, page_numbers
from monitor.quantifiers.sample import Array
from monitor.store import large_values
from monitor.store.statements import pieces
from monitor.store.tables import join_pages, join_runs
from monitor.windows.pieces import pieces_by_size

_run, _page = join_runs.c, join_pages.c
# A label is looked for in every run, so small ones are merged, up to what a commit can afford.
_MERGED_EVENTS = 1 << 19
_LEAST_EVENTS = 64  # A run under this size counts as this large, so that a trickle has few runs.
# A run is deleted whole, so it holds the arrivals of at most this share of `join_for`.
_SHARE_OF_JOIN_FOR = 1 / 16
_STATEMENT_BYTES = 2 << 20


def add(
    connection: sa.Connection, monitor_id: int, records: JoinRecords, now: int, join_for: int
) -> None:
    """Store these as the newest run, merged with the newest runs of about its size."""
    newest = sa.select(_run.run, _run.events, _run.first_read).where(_run.monitor_id == monitor_id)
    runs = connection.execute(newest.order_by(_run.run.desc()).limit(32)).all()
    merged, total, first_read = [], len(records), now
    for run in runs:
        too_old = now - run.first_read > _SHARE_OF_JOIN_FOR * join_for
        if too_old or run.events > max(total, _LEAST_EVENTS) or total + run.events > _MERGED_EVENTS:
            break
        merged.append(run.run)
        total, first_read = total + run.events, min(first_read, run.first_read)
    if merged:
        earlier = [_read(connection, monitor_id, run, None) for run in reversed(merged)]
        records = JoinRecords.joined([*filter(None, earlier), records])
        delete(connection, monitor_id, merged)
    layout, pages = records.as_run()
    key = {"monitor_id": monitor_id, "run": runs[0].run + 1 if runs else 0}
    facts = {"events": len(records), "first_read": first_read, "last_read": now}
    row = key | facts | {"page_bits": layout.page_bits, "layout": layout.to_json()}
    large_values.write(connection, join_runs.insert(), join_runs, [row])
    for piece in pieces_by_size(pages, lambda page: len(page[1]), _STATEMENT_BYTES):
        rows = [key | {"page": number, "records": data} for number, data in piece]
        large_values.write(connection, join_pages.insert(), join_pages, rows)


def find(
    connection: sa.Connection, monitor_id: int, keys: Sequence[int], read_since: int
) -> dict[int, LabelledEvent]:
    """By key, the events that are remembered. Of several with one id, the last that was read."""
    query = sa.select(_run.run, _run.page_bits).where(_run.monitor_id == monitor_id)
    query = query.where(_run.last_read >= read_since).order_by(_run.run.desc())
    found: dict[int, LabelledEvent] = {}
    wanted = np.array(keys, dtype=np.int64)
    for run, page_bits in connection.execute(query).all() if len(wanted) else ():
        numbers = np.unique(page_numbers(wanted, page_bits))
        if records := _read(connection, monitor_id, run, numbers):
            found |= (own := records.find(wanted))
            wanted = wanted[~np.isin(wanted, list(own))]
        if not len(wanted):
            break
    return found


def read_before(connection: sa.Connection, monitor_id: int, time: int) -> list[int]:
    """The runs whose every event was read before that time."""
    query = sa.select(_run.run).where(_run.monitor_id == monitor_id, _run.last_read < time)
    return list(connection.scalars(query.order_by(_run.run)))


def delete(connection: sa.Connection, monitor_id: int, runs: Sequence[int]) -> None:
    for table in (join_pages, join_runs):
        ours = table.c.monitor_id == monitor_id, table.c.run.in_(runs)
        connection.execute(table.delete().where(*ours))


def _read(
    connection: sa.Connection, monitor_id: int, run: int, numbers: Array | None
) -> JoinRecords | None:
    """Those pages of a run, or all of them. None if they are empty."""
    query = sa.select(_page.page, _page.records).filter_by(monitor_id=monitor_id, run=run)
    queries = [query]
    if numbers is not None:
        queries = [query.where(_page.page.in_(piece)) for piece in pieces(numbers.tolist())]
    pages = [
        large_values.whole(connection, _page.records, records, monitor_id, run, page)
        for each in queries
        for page, records in connection.execute(each).all()
    ]
    if not pages:
        return None
    layout = sa.select(_run.layout).where(_run.monitor_id == monitor_id, _run.run == run)
    found = connection.execute(layout).scalar_one()
    text = large_values.whole(connection, _run.layout, found, monitor_id, run)
    return RunLayout.from_json(text).read(pages)
