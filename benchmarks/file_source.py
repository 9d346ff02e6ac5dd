"""What the file source alone costs: framing each format, and watching many files.

    python -m benchmarks.file_source [--events 2000000] [--files 5000]

Figures are CPU time, with the files in the page cache and nothing decoded.
"""

import argparse
import gzip
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from monitor.events.formats.tables import read_table
from testkit.tail import START, Tail, line


class Discarding(Tail):
    def count(self, chunk):
        pass


def cpu_seconds(action):
    began = time.process_time()
    action()
    return time.process_time() - began


def formats(folder, count):
    random = np.random.default_rng(0)
    times = pl.from_epoch(pl.Series(START + np.arange(count) // 500))
    frame = pl.DataFrame(
        {
            "ts": times.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "score": random.random(count).round(5),
            "region": random.choice(["eu", "us", "apac"], count),
        }
    )
    writers = {
        "JSON Lines": frame.write_ndjson,
        "JSON Lines, gzip": lambda path: path.write_bytes(
            gzip.compress(frame.write_ndjson().encode(), 1)
        ),
        "CSV": frame.write_csv,
        "CSV, all quoted": lambda path: frame.write_csv(path, quote_style="always"),
        "JSON array": frame.write_json,
        "Parquet, one row group": lambda path: frame.write_parquet(path, row_group_size=count),
    }
    for name, write in writers.items():
        write(folder / "events")
        seconds = cpu_seconds(Discarding(folder, "events").once)
        print(f"{name}: {count / seconds / 1e6:.1f} million events a second", flush=True)


def reference(folder, count):
    rows = pl.DataFrame({"score": np.linspace(0, 1, count)})
    rows.with_columns(label=pl.lit("yes"), text=pl.lit("two\nlines")).write_csv(folder / "labels")
    seconds = cpu_seconds(lambda: read_table(folder / "labels", ["label", "score"]))
    print(f"A reference of {count:,} rows with quoted line ends, parsed: {seconds:.2f} s")


def watching(folder, count):
    for number in range(count):
        (folder / f"{number}.jsonl").write_bytes(line(number))
    time.sleep(0.1)
    tail = Discarding(folder)
    print(f"{count:,} files, first round: {cpu_seconds(tail.poll):.2f} s")
    tail.start()
    print(f"{count:,} files, first round after a restart: {cpu_seconds(tail.poll):.2f} s")
    tail.poll(after=3600)
    idle = cpu_seconds(lambda: [tail.poll() for _ in range(200)]) / 200
    descriptors = len(os.listdir("/dev/fd"))
    print(f"{count:,} files, idle round: {idle * 1000:.2f} ms, {descriptors} descriptors open")
    tail.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--files", type=int, default=5_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        formats(Path(folder), arguments.events)
        reference(Path(folder), 100_000)
        for count in (1, arguments.files):
            watching(Path(folder), count)


if __name__ == "__main__":
    main()
