"""What one ingest commit costs on PostgreSQL. A monitor's commits take turns, so it limits all."""

import statistics
import time
import uuid
from pathlib import Path

import sqlalchemy as sa

from monitor.config.loading import load_config
from monitor.engine.pending import PendingCommit
from monitor.engine.references import fit_references
from monitor.engine.registration import register_monitors
from monitor.events.batch import MessageChunk
from monitor.events.decoder import Decoder
from monitor.sources.protocol import Move, Read, RoundEnd
from monitor.store.database import open_for_writing
from monitor.windows.admission import Admission
from testkit.deployment import START, Deployment, make_events

_COMMITS, _EVENTS, _PARTITIONS = 30, 200_000, 64


def commit_cost(folder: Path, server_url: str) -> str:
    """In a database of its own on that server."""
    server = sa.create_engine(server_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    name = f"prevmon_{uuid.uuid4().hex[:12]}"
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            url = server.url.set(database=name).render_as_string(hide_password=False)
            source = {"kind": "file", "path": "unread"}
            Deployment(folder / "commit", url, {"commit": source}, ids=False)
            walls, cpus = zip(*_commits(folder / "commit/config.toml"), strict=True)
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    return (
        f"\nOne commit of {_EVENTS:,} events into 11 stored panes, median of {_COMMITS}: "
        f"{1e3 * statistics.median(walls):.1f} ms (fastest {1e3 * min(walls):.1f}), "
        f"of which {1e3 * statistics.median(cpus):.1f} ms are the worker's CPU"
    )


def _commits(path: Path):
    """A worker's second of live traffic: each segment's newest pane, two positions, a mark."""
    config = load_config(path)
    bodies = make_events(_EVENTS, cycle=_EVENTS)
    batch = Decoder(config.monitors[0]).decode(
        MessageChunk("", bodies, range(_EVENTS)), time.time()
    )
    batch.times[:] = START * 1_000_000
    streams = [f"kafka:events:{partition}" for partition in range(_PARTITIONS)]
    with open_for_writing(config.database) as database:
        (monitor,) = register_monitors(database, config.monitors, fit_references(config), time.time)
        for number in range(_COMMITS):
            pending = PendingCommit(monitor, "unread")
            pending.add_batch(batch, Admission(1_000, (), ()))
            old = str(number - 1) if number else None
            pending.add_read(Read(moves=[Move(key, old, str(number)) for key in streams[:2]]))
            pending.finished = (RoundEnd(streams, streams[:2]), START + number)
            wall, cpu = time.perf_counter(), time.process_time()
            pending.commit("benchmark", number + 1, time.time())
            yield time.perf_counter() - wall, time.process_time() - cpu
