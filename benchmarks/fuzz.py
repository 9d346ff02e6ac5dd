"""A long seeded run over the file source and the decoder. Exits with 1 if it finds a fault.

    python -m benchmarks.fuzz --cases 2000 [--seed 0] [--only records]

records    mangled lines and rows: each is an event or a reject, wherever chunks and writes end
damage     flipped and missing bytes in gzip, Parquet and JSON arrays: no crash and no hang
rotation   a writer, a rotator and crashes: each event is counted once
race       the same, with the reader on a thread of its own, so a seed does not fix the outcome
"""

import argparse
import csv
import gzip
import io
import json
import logging
import random
import re
import signal
import sys
import tempfile
import traceback
from collections import Counter
from itertools import pairwise
from pathlib import Path
from unittest import mock

import polars as pl

from monitor.events.batch import TextChunk
from monitor.events.decoder import Decoder
from monitor.events.formats import framing
from monitor.events.schema import EventSchema
from monitor.sources.file.whole import read_files
from testkit.file_model import RacingWorld, World
from testkit.tail import START, Tail, append

SCHEMA = EventSchema.model_validate(
    {"classes": ["no", "yes"], "fields": {"id": "id"}, "segments": ["region"]}
)
HANG_SECONDS = 120
VALUES = [
    *(
        None,
        True,
        "",
        " ",
        "NA",
        "0,5",
        "50%",
        "007",
        "é€🙂",
        "\ud800",
        "a\0b",
        'q"q',
        "a,b;c",
        "x\ny",
    ),
    *(0, 1, -1, 0.5, 1e308, 1e-320, 10**30, float("nan"), float("inf"), START * 1000, "x" * 300),
    *([], [0.5, 0.5], [[1]], ["a", 1], {}, {"yes": 0.5, "no": 0.5}, {"a": {"b": None}}),
    *(
        "2024-02-30",
        "2024-01-01 10:00:00+05:30",
        "01/02/2024",
        "9999-12-31T23:59:60Z",
        "1970-01-01",
    ),
]
SPLINTERS = [
    *(bytes([code]) for code in b"\"'\\,;{}[]: \t\r\n\0\xff\xc3e-.9"),
    *(b'""', b'",', b',"', b"\r\n", b"\xef\xbb\xbf", b"\\u", b"[" * 300, b"}{", b"null"),
]


class FaultError(Exception):
    """A promise was broken."""


class Recorder(Tail):
    """Keeps every value that was decoded."""

    def __init__(self, folder):
        super().__init__(folder, "events.*")
        self.events = Counter()
        self.decoder = Decoder(SCHEMA)
        self.ahead = -3600

    def count(self, chunk):
        batch = self.decoder.decode(chunk, self.clock())
        self.reasons += batch.rejects.counts
        if len(batch):
            region = batch.segments["region"]
            regions = [[*region.values, None][code] for code in region.codes]
            columns = batch.ids, batch.times.tolist(), batch.scores.tolist(), regions
            self.events.update(zip(*columns, strict=True))

    def finish(self):
        self.ahead = 2 * 86_400  # By then, even half a last line is handed over.
        self.once()
        return self.events, self.reasons


def draw_events(pick):
    events = []
    for number in range(pick.choice([3, 10, 40])):
        event = {"id": number, "ts": START + number, "score": pick.random(), "region": "eu"}
        while number and pick.random() < 0.4:
            event[pick.choice([*event, "p_yes", "other"])] = pick.choice(VALUES)
        events.append(event)
    return events


def mangle(pick, data, keep=0):
    data = bytearray(data)
    for _ in range(pick.choice([0, 1, 3, 20])):
        at = pick.randint(min(keep, len(data)), len(data))
        data[at : at + pick.choice([0, 0, 1, 9])] = pick.choice([b"", *SPLINTERS])
    return bytes(data)


def as_table(pick, events):
    text = io.StringIO()
    writer = csv.DictWriter(
        text,
        ["id", "ts", "score", "region", "other"],
        extrasaction="ignore",
        delimiter=pick.choice(",;\t|"),
        lineterminator=pick.choice(["\n", "\r\n", "\r"]),
        quoting=pick.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writeheader()
    writer.writerows(events)
    return text.getvalue().encode(errors="surrogatepass")


def read_in_pieces(pick, folder, data, whole=False):
    folder.mkdir()
    recorder = Recorder(folder)
    if not whole and pick.random() < 0.3:
        data = gzip.compress(data, 1)
    cuts = [] if whole else sorted(pick.randint(0, len(data)) for _ in range(pick.randrange(4)))
    with mock.patch.object(framing, "CHUNK_BYTES", 4 << 20 if whole else pick.choice([8, 90, 700])):
        for start, stop in pairwise([0, *cuts, len(data)]):
            append(folder / "events.txt", data[start:stop])
            recorder.poll()
            if pick.random() < 0.5:
                recorder.kill()
        return recorder.finish()


def count_records(path, is_table):
    """By the standard library. Blank lines and empty rows are no records."""
    if not is_table:
        lines = re.split(rb"[\r\n]", path.read_bytes())
        return sum(bool(line.removeprefix(b"\xef\xbb\xbf").strip()) for line in lines)
    count = 0
    for chunk in read_files(path, SCHEMA):
        if isinstance(chunk, TextChunk):
            text = io.StringIO(chunk.data.decode(errors="replace"), newline="")
            rows = csv.reader(text, delimiter=chunk.dialect.separator, strict=True)
            count += sum(any(cell.strip(" \t\ufeff") for cell in row) for row in rows)
        else:
            count += 1
    return count


def records(pick, folder):
    events, form = draw_events(pick), pick.choice(["lines", "table", "array"])
    if form == "table":
        data = mangle(pick, as_table(pick, events), keep=60)
    elif form == "lines":
        data = mangle(pick, "".join(json.dumps(event) + "\n" for event in events).encode(), keep=5)
    else:
        data = json.dumps(events, indent=pick.choice([None, 1])).encode()
    counted, refused = whole = read_in_pieces(pick, folder / "whole", data, whole=True)
    path = folder / "whole/events.txt"
    expected = len(events) if form == "array" else count_records(path, form == "table")
    if counted.total() + refused.total() != expected:
        raise FaultError(f"{expected} records, {counted.total()} events, {refused}: {data}")
    cut = read_in_pieces(pick, folder / "cut", data)
    if cut != whole:
        differing = [(a - b, b - a) for a, b in zip(whole, cut, strict=True)]
        raise FaultError(f"the cuts change the result by {differing}: {data}")
    return expected


def damage(pick, folder):
    events = [{"id": n, "ts": START + n, "score": pick.random(), "region": "eu"} for n in range(50)]
    parquet = io.BytesIO()
    pl.DataFrame(events).write_parquet(parquet, row_group_size=20)
    array = json.dumps(events).encode()
    forms = [parquet.getvalue(), array, gzip.compress(array), pick.randbytes(pick.randrange(300))]
    read_in_pieces(pick, folder / "damaged", mangle(pick, pick.choice(forms)))
    return len(events)


def rotation(pick, folder, kind=World):
    world = kind(folder, pick.random())
    world.run(steps=pick.choice([5, 10, 25]))
    faults = world.faults()
    if any(faults.values()) or world.tail.reasons or (world.tail.gaps and not world.doomed):
        raise FaultError(f"{faults}, {world.tail.rejects}, {world.tail.gaps} after {world.steps}")
    return world.written.total()


def race(pick, folder):
    return rotation(pick, folder, RacingWorld)


def give_up(*_):
    raise FaultError(f"no end after {HANG_SECONDS} s")


def main():
    parts = {part.__name__: part for part in (records, damage, rotation, race)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cases", type=int, default=2000, help="of each part")
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    logging.disable()
    signal.signal(signal.SIGALRM, give_up)
    failed = False
    for name in [arguments.only] if arguments.only else parts:
        total = faults = 0
        for seed in range(arguments.seed, arguments.seed + arguments.cases):
            signal.alarm(HANG_SECONDS)
            with tempfile.TemporaryDirectory() as folder:
                try:
                    total += parts[name](random.Random(seed), Path(folder))
                except (Exception, pl.exceptions.PanicException):
                    faults += 1
                    print(f"--only {name} --seed {seed}: {traceback.format_exc(limit=-3)}")
        print(f"{name}: {arguments.cases:,} cases, {total:,} records, {faults} faults", flush=True)
        failed |= faults > 0
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
