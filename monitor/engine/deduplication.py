"""Dropping the events whose ids were counted before, for `deduplicate_for`.

A batch is looked up in the runs that were stored when its commit began to gather. The commit, which
has the monitor to itself, then looks in the runs that others have stored since.
"""

import secrets
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from monitor.engine.registration import RegisteredMonitor
from monitor.events.batch import Batch
from monitor.labels.key_sets import BatchKeys, KeyFilter, KeySet, among, union
from monitor.quantifiers.sample import Array
from monitor.store import seen_ids
from monitor.store.positions import ConflictError
from monitor.store.seen_ids import IdRun
from monitor.times import MICROSECONDS

IDS_IN_MEMORY = 8 << 20
"""So many of the newest ids are matched whatever an event's time is, and take 100 MB. An older run
is read from the database, and only for the events whose times it covers."""
_MERGED_IDS = 2 << 20  # Small runs are merged, up to what a commit can afford to write.
_RUNS_PER_MERGE = 4  # Fewer would write each id more often, and more would slow every look-up.
_LEAST_IDS = 1_024  # A run under this size counts as this large, so that a trickle has few runs.
# A run expires whole, so the arrivals in it differ by at most this share of `deduplicate_for`.
_SLACK = 1 / 16


class IdMemory:
    """What one ingest loop keeps of the stored runs, from commit to commit."""

    def __init__(self, monitor: RegisteredMonitor, horizon: int) -> None:
        self.monitor, self.horizon = monitor, horizon
        self.held: dict[int, Array] = {}  # The keys of the newest runs.
        self.filter = KeyFilter(0)  # Of at least the held keys.
        self.may_have_digests = True  # Those of the first release, and not expired.
        self.has_digests = True

    def look(self, connection: sa.Connection, now: int) -> list[IdRun]:
        """The runs that have not expired. The newest of them are then `held`."""
        found, held, room = [], {}, IDS_IN_MEMORY
        for run in seen_ids.runs(connection, self.monitor.id):
            if run.last_expiry < now:
                continue
            if room > 0:
                held[run.run], room = self.keys(connection, run), room - run.ids
            found.append(run)
        self.held = held
        if self.filter.added > self.filter.room:
            self.filter = KeyFilter(2 * min(sum(map(len, held.values())), IDS_IN_MEMORY))
            for keys in held.values():
                self.filter.add(keys)
        if self.has_digests:
            expiry = seen_ids.digests_expire(connection, self.monitor.id)
            self.has_digests = expiry is not None
            self.may_have_digests = expiry is not None and expiry >= now
        return found

    def keys(self, connection: sa.Connection, run: IdRun) -> Array:
        if run.run not in self.held:
            self.held[run.run] = seen_ids.keys(connection, self.monitor.id, run)
            self.filter.add(self.held[run.run])
        return self.held[run.run]


@dataclass(frozen=True, slots=True)
class Sifted:
    """A batch without its repeats."""

    batch: Batch
    kept: Array | None = None  # A mask of the events as they came, if any was a repeat.
    retimed: int = 0
    """At least so many of the repeats had another time when they were counted."""


class PendingIds:
    """The ids of one commit."""

    def __init__(self, memory: IdMemory) -> None:
        self._memory, self._monitor = memory, memory.monitor
        self._runs: list[IdRun] | None = None
        self._new = KeySet()
        self._renewed: list[Array] = []  # Repeats, which are remembered for longer.
        self._times: list[int] = []
        self._tried_run: int | None = None

    @property
    def size(self) -> int:
        """About how many bytes it takes to store them."""
        return 2 * sum(keys.nbytes for keys in (*self._new.pieces, *self._renewed))

    def sift(self, batch: Batch, now: int) -> Sifted:
        if batch.ids is None or (own := BatchKeys.of(batch)) is None:
            return Sifted(batch)
        keys, times = own.keys, batch.times[own.rows] // MICROSECONDS
        expiries, outside = self._look_up(keys, times, now)
        seen = (expiries > 0) | self._new.holds(keys)
        if self._memory.may_have_digests:
            with self._monitor.database.read() as connection:
                ids = batch.ids.gather(own.rows).to_list()
                seen |= seen_ids.among_digests(connection, self._monitor.id, ids)
        # Or the oldest rows of an export that is rewritten every day would one day count again.
        renewed = (expiries > 0) & (expiries < now + (1 - _SLACK) * self._memory.horizon)
        self._keep(keys[~seen], keys[renewed], times[~seen | renewed])
        if (new := own.new_events(seen)).all():
            return Sifted(batch)
        return Sifted(batch.where(new), new, own.retimed + outside)

    def store(self, connection: sa.Connection, revision: int, earliest: int, now: int) -> None:
        """Raises ConflictError if another reader has counted one of the new ids meanwhile.

        Ids expire by the `earliest` that the time can be, so that a wrong clock forgets none.
        """
        if not self._times:
            return
        memory, monitor_id = self._memory, self._monitor.id
        if self._tried_run is not None:  # Its transaction failed.
            memory.held.pop(self._tried_run, None)
        stored, looked_in = seen_ids.runs(connection, monitor_id), set(self._runs or ())
        live = [run for run in stored if run.last_expiry >= earliest]
        for run in live:
            if run not in looked_in:
                theirs = memory.keys(connection, run)
                if any(among(own, theirs).any() for own in self._new.pieces):
                    raise ConflictError("another reader has counted one of these ids")
        pieces, expiry = [*self._new.pieces, *self._renewed], now + memory.horizon
        merged = self._to_merge(live, sum(map(len, pieces)), expiry)
        keys = union([*pieces, *(memory.held[run.run] for run in merged)])
        run = IdRun(
            secrets.randbits(63),
            revision,
            len(keys),
            min([*self._times, *(run.first_time for run in merged)]),
            max([*self._times, *(run.last_time for run in merged)]),
            min([expiry, *(run.first_expiry for run in merged)]),
            max([expiry, *(run.last_expiry for run in merged)]),
        )
        expired = [run for run in stored if run.last_expiry < earliest]
        seen_ids.delete(connection, monitor_id, [*merged, *expired])
        seen_ids.add(connection, monitor_id, run, keys)
        memory.held[run.run], self._tried_run = keys, run.run
        for piece in pieces:
            memory.filter.add(piece)
        if memory.has_digests and not memory.may_have_digests:
            seen_ids.delete_digests(connection, monitor_id)

    def _look_up(self, keys: Array, times: Array, now: int) -> tuple[Array, int]:
        """When each key expires, or 0; and how many lie in no run that covers their time."""
        memory, database = self._memory, self._monitor.database
        if self._runs is None:
            with database.read() as connection:
                self._runs = memory.look(connection, now)
        expiries, in_time = np.zeros(len(keys), dtype=np.int64), np.zeros(len(keys), dtype=bool)
        first, last = int(times.min()), int(times.max())
        doubtful = np.flatnonzero(memory.filter.may_hold(keys))
        # A run that is merged away meanwhile reads as empty, and `store` meets its successor.
        for run in self._runs:
            rows, theirs = doubtful, memory.held.get(run.run)
            if theirs is None:
                if last < run.first_time or first > run.last_time:
                    continue
                rows = np.flatnonzero(_covers(run, times))
                with database.read() as connection:
                    theirs = seen_ids.keys(connection, self._monitor.id, run, keys[rows])
            if len(found := rows[among(keys[rows], theirs)]):
                expiries[found] = np.maximum(expiries[found], run.last_expiry)
                in_time[found] |= _covers(run, times[found])
        return expiries, int(np.count_nonzero((expiries > 0) & ~in_time))

    def _keep(self, new: Array, renewed: Array, times: Array) -> None:
        if not len(times):
            return
        self._times += [int(times.min()), int(times.max())]
        self._renewed.append(renewed)
        self._new.add(new)

    def _to_merge(self, live: list[IdRun], total: int, expiry: int) -> list[IdRun]:
        """The newest runs of about the new one's size, and so on for the run that they make."""
        slack = _SLACK * self._memory.horizon
        fitting = [
            run
            for run in live
            if run.run in self._memory.held
            and max(expiry, run.last_expiry) - min(expiry, run.first_expiry) <= slack
        ]
        merged: list[IdRun] = []
        while True:
            alike = [run for run in fitting if run.ids <= 2 * max(total, _LEAST_IDS)]
            total += sum(run.ids for run in alike)
            if len(alike) < _RUNS_PER_MERGE - 1 or total > _MERGED_IDS:
                return merged
            merged += alike
            fitting = [run for run in fitting if run not in alike]


def _covers(run: IdRun, times: Array) -> Array:
    return (times >= run.first_time) & (times <= run.last_time)
