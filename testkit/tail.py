"""Steps a file source as the ingest loop does, over a dictionary for a database."""

import gzip
import json
import os
import time
from collections import Counter

from monitor.events.decoder import Decoder
from monitor.events.schema import EventSchema
from monitor.sources.file.settings import FileSourceConfig
from monitor.sources.file.source import FileSource
from monitor.sources.protocol import RoundEnd

SCHEMA = EventSchema.model_validate({"classes": ["no", "yes"], "fields": {"id": "id"}})
START = 1_700_000_000
HEADER = b"id,ts,score\n"


def line(number):
    return json.dumps({"id": number, "ts": START + number, "score": 0.25}).encode() + b"\n"


def row(number):
    return b"%d,%d,0.25\n" % (number, START + number)


def lines(*bounds):
    return b"".join(map(line, range(*bounds)))


def rows(*bounds):
    return b"".join(map(row, range(*bounds)))


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def compress(path):
    """As gzip does: the new file gets the old one's time, and the old one is removed."""
    packed = path.with_name(path.name + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes(), 1))
    os.utime(packed, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns))
    path.unlink()
    return packed


class Tail:
    def __init__(self, folder, path="*.jsonl", **options):
        self.folder, self.path, self.options = folder, path, options
        self.positions = {}
        self.counted = Counter()
        self.reasons = Counter()
        self.rejects, self.gaps = [], []
        self.ahead = 0.0
        self.source = None
        self.end = None
        self._decoder = Decoder(SCHEMA)

    def clock(self):
        return time.time() + self.ahead

    def ids(self):
        return sorted(self.counted.elements())

    def start(self, once=False):
        self.kill()
        settings = {"path": self.path, **self.options}
        config = FileSourceConfig.model_validate(settings, context={"folder": self.folder})
        self.source = FileSource(config, SCHEMA, "test", self.clock)
        self.source.open(lambda: dict(self.positions), once)

    def kill(self):
        if self.source:
            self.source.close()
        self.source = None

    def reads(self):
        """One round. A read is committed when the next is asked for, so a break loses it."""
        if self.source is None:
            self.start()
        self.source.begin_round()
        while not isinstance(read := self.source.read(), RoundEnd):
            yield read
            self.commit(read)
        self.end = read

    def poll(self, after=0):
        self.ahead += after
        for _ in self.reads():
            pass
        return self.ids()

    def once(self):
        self.start(once=True)
        self.poll()
        self.kill()
        return self.ids()

    def commit(self, read):
        for move in read.moves:
            assert self.positions.get(move.key) == move.old
            assert len(move.key) <= 255
            self.positions[move.key] = move.new
            if move.new is None:
                del self.positions[move.key]
        for chunk in read.chunks:
            self.count(chunk)
        self.gaps += read.gaps

    def count(self, chunk):
        batch = self._decoder.decode(chunk, self.clock())
        if len(batch):
            self.counted.update(map(int, batch.ids))
        self.reasons += batch.rejects.counts
        self.rejects += batch.rejects.examples
