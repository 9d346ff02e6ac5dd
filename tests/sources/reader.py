"""Drives a source as the ingest loop does, with a dictionary for a database."""

import json
import time

import pytest

from monitor.events.decoder import Decoder
from monitor.events.schema import EventSchema, Fields
from monitor.settings import Section
from monitor.sources.protocol import RoundEnd
from monitor.sources.registry import AnySourceConfig, create_source
from testkit.feeds import FEEDS, NatsFeed, RabbitMQFeed, RedisFeed
from testkit.http_feed import HttpFeed
from testkit.servers import is_listening

SCHEMA = EventSchema(classes=("no", "yes"), fields=Fields(id="id"), segments=("region",))
_PORTS = {"redis": RedisFeed.port, "rabbitmq": RabbitMQFeed.port, "nats": NatsFeed.port}


def require(kind):
    port = _PORTS.get(kind.partition("-")[0])
    if port and not is_listening(port):
        pytest.skip(f"no server for {kind} on 127.0.0.1:{port}")


def make_feed(kind, folder):
    require(kind)
    return FEEDS[kind](folder)


def events(ids, **more):
    return [
        json.dumps({"ts": 1_700_000_000 + i, "score": i % 100 / 100, "id": i, **more}).encode()
        for i in ids
    ]


class _Table(Section):
    source: AnySourceConfig


def configured(settings):
    return _Table(source=settings).source


def source_for(settings):
    return create_source(configured(settings), SCHEMA, "test", time.time)


def decode(chunks):
    """The events' ids, and the rejects."""
    batches = [Decoder(SCHEMA).decode(chunk, time.time()) for chunk in chunks]
    ids = [int(value) for batch in batches if len(batch) for value in batch.ids]
    return ids, [reject for batch in batches for reject in batch.rejects.examples]


class Conflict(Exception):
    pass


class Store:
    def __init__(self):
        self.positions, self.ids, self.rejects, self.gaps = {}, [], [], []

    def commit(self, reads):
        positions = dict(self.positions)
        for move in (move for read in reads for move in read.moves):
            if positions.pop(move.key, None) != move.old:
                raise Conflict(move.key)
            if move.new is not None:
                positions[move.key] = move.new
        self.positions = positions
        for read in reads:
            ids, rejects = decode(read.chunks)
            self.ids += ids
            self.rejects += rejects
            self.gaps += read.gaps

    def counted(self):
        return sorted(self.ids)


class Reader:
    def __init__(self, settings, store, once=False):
        self.source, self.store, self.once = source_for(settings), store, once
        self.pending, self._settings = [], settings

    def __enter__(self):
        try:
            self.open()
        except BaseException:
            self.source.close()
            raise
        return self

    def __exit__(self, *_):
        self.source.close()

    def open(self):
        self.pending = []
        self.source.open(lambda: self.store.positions, self.once)
        if self._settings["kind"] == "http":
            HttpFeed.serve(self._settings, self.source)

    def reopen(self):
        self.source.close()
        self.open()

    def commit(self):
        reads, self.pending = self.pending, []
        self.store.commit(reads)
        if receipts := [read.receipt for read in reads if read.receipt is not None]:
            self.source.acknowledge(receipts)

    def round(self):
        self.source.begin_round()
        return self.finish_round()

    def finish_round(self):
        while not isinstance(read := self.source.read(), RoundEnd):
            self.pending.append(read)
            if not (read.chunks or read.moves):
                self.commit()
        self.commit()
        return read

    def follow(self, done, seconds=90):
        """Rounds, until `done` holds after one."""
        deadline = time.monotonic() + seconds
        while not done(self.round()):
            assert time.monotonic() < deadline, f"only {len(self.store.ids)} events were counted"
            time.sleep(0.05)

    def follow_to(self, count):
        self.follow(lambda end: len(self.store.ids) >= count and end.finished == end.streams)

    def read_ahead(self):
        """Up to the first read that has records, which stays uncommitted."""
        while True:
            self.source.begin_round()
            while not isinstance(read := self.source.read(), RoundEnd):
                self.pending.append(read)
                if read.chunks:
                    return read
                self.commit()
            time.sleep(0.05)


def run_once(settings, store):
    with Reader(settings, store, once=True) as reader:
        return reader.round()
