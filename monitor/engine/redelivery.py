"""Counting once on a broker without positions: drop events whose id was seen before."""

import hashlib

import numpy as np

from monitor.engine.pending import PendingCommit
from monitor.events.batch import Batch
from monitor.store import counts, positions


def without_redeliveries(batch: Batch, pending: PendingCommit) -> Batch:
    """The batch's new events. Their ids join `pending`, to be committed with their panes."""
    if batch.ids is None or not len(batch):
        return batch
    digests = [
        None if value is None else hashlib.blake2b(value.encode(), digest_size=16).hexdigest()
        for value in batch.ids.to_list()
    ]
    monitor = pending.monitor
    with monitor.database.read() as connection:
        stored = positions.already_seen(connection, monitor.id, [d for d in digests if d])
    new = np.ones(len(batch), dtype=bool)
    for index, digest in enumerate(digests):
        if digest in stored or digest in pending.ids:
            new[index] = False
        elif digest is not None:
            pending.ids.add(digest)
    pending.totals[counts.DUPLICATE, ""] += len(batch) - int(new.sum())
    return batch if new.all() else batch.where(new)
