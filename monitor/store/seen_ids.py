"""The ids that `deduplicate_for` remembers. Writers hold the monitor's revision.

They are stored as runs of sorted 64-bit keys. A run never changes, and its number is never used
again, so that a process can keep what it has read.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from monitor.labels.join_records import page_numbers
from monitor.quantifiers.sample import Array
from monitor.store.statements import pieces
from monitor.store.tables import id_pages, id_runs, seen_ids
from monitor.windows.pieces import pieces_by_size

_KEY = np.dtype("<i8")
_KEYS_PER_PAGE = 2_048  # At most, on average.
_STATEMENT_BYTES = 2 << 20


class IdRun(NamedTuple):
    """A row of the table `id_runs`, whose definition explains the columns."""

    run: int
    revision: int
    ids: int
    first_time: int
    last_time: int
    first_expiry: int
    last_expiry: int

    @property
    def page_bits(self) -> int:
        return ((self.ids - 1) // _KEYS_PER_PAGE).bit_length()


_RUNS = (
    sa.select(*id_runs.c[IdRun._fields])
    .where(id_runs.c.monitor_id == sa.bindparam("monitor"))
    .order_by(id_runs.c.revision.desc(), id_runs.c.run)
)


def runs(connection: sa.Connection, monitor_id: int) -> list[IdRun]:
    """The newest first, and also those that have expired."""
    return [IdRun(*row) for row in connection.execute(_RUNS, {"monitor": monitor_id})]


def keys(
    connection: sa.Connection, monitor_id: int, run: IdRun, near: Array | None = None
) -> Array:
    """The run's keys in order: all, or those on the pages where the keys `near` would lie."""
    page = id_pages.c
    query = sa.select(page.id_keys).filter_by(monitor_id=monitor_id, run=run.run)
    queries = [query]
    if near is not None:
        numbers = np.unique(page_numbers(near, run.page_bits)).tolist()
        queries = [query.where(page.page.in_(piece)) for piece in pieces(numbers)]
    pages = [data for each in queries for data in connection.scalars(each.order_by(page.page))]
    return np.frombuffer(b"".join(pages), _KEY)


def add(connection: sa.Connection, monitor_id: int, run: IdRun, in_order: Array) -> None:
    connection.execute(id_runs.insert(), {"monitor_id": monitor_id, **run._asdict()})
    ends = page_numbers(in_order, run.page_bits).searchsorted(np.arange(1, 1 << run.page_bits))
    pages = enumerate(page.tobytes() for page in np.split(in_order.astype(_KEY), ends))
    ours = {"monitor_id": monitor_id, "run": run.run}
    for piece in pieces_by_size(pages, lambda page: len(page[1]), _STATEMENT_BYTES):
        connection.execute(id_pages.insert(), [ours | {"page": n, "id_keys": k} for n, k in piece])


def delete(connection: sa.Connection, monitor_id: int, gone: Sequence[IdRun]) -> None:
    for piece in pieces([run.run for run in gone]):
        for table in (id_pages, id_runs):
            ours = table.c.monitor_id == monitor_id, table.c.run.in_(piece)
            connection.execute(table.delete().where(*ours))


def digests_expire(connection: sa.Connection, monitor_id: int) -> int | None:
    """When the last of the ids expires that the first release stored, as a row for each."""
    last = sa.select(sa.func.max(seen_ids.c.expires_at))
    return connection.scalar(last.where(seen_ids.c.monitor_id == monitor_id))


def among_digests(connection: sa.Connection, monitor_id: int, ids: Sequence[str]) -> Array:
    """A mask of the ids that the first release stored."""
    digests = [hashlib.blake2b(each.encode(), digest_size=16).hexdigest() for each in ids]
    query = sa.select(seen_ids.c.digest).filter_by(monitor_id=monitor_id)
    found: set[str] = set()
    for piece in pieces(digests):
        found.update(connection.scalars(query.where(seen_ids.c.digest.in_(piece))))
    return np.array([digest in found for digest in digests], dtype=bool)


def delete_digests(connection: sa.Connection, monitor_id: int) -> None:
    connection.execute(seen_ids.delete().filter_by(monitor_id=monitor_id))
