"""A long run with log rotation and changing segments: memory and open files must stay flat.

python -m benchmarks.soak [--minutes 20]

Each second appends half an hour of event time, so segments come, go and give up their places.
"""

import argparse
import gzip
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.speed.loads import draw_events, evenly, new_project
from testkit.project import START, wait_for

EVENTS, EVENT_SECONDS, SEGMENTS = 5_000, 1_800, 5
ROTATE_EVERY, NEW_SEGMENT_EVERY = 10, 4


def rotate(log, turn):
    """As logrotate with delaycompress, keeping three files."""
    previous = log.with_name("events.jsonl.1")
    if previous.exists():
        packed = log.with_name(f"events.jsonl.{turn + 2}.gz")
        packed.write_bytes(gzip.compress(previous.read_bytes(), 1))
        previous.unlink()
    log.with_name(f"events.jsonl.{turn - 1}.gz").unlink(missing_ok=True)
    log.rename(previous)


def soak(folder, seconds):
    window = 'size = "1h", step = "30m"'
    project = new_project(
        folder, window=window, keys='max_segments = 100\nretention = "2d"', schedule="2s"
    )
    log, rng, samples = folder / "events/events.jsonl", np.random.default_rng(0), []
    first = START - seconds * EVENT_SECONDS
    with project.daemon() as daemon:
        process, began = psutil.Process(daemon.process.pid), time.monotonic()
        for second in range(seconds):
            times = evenly(first + second * EVENT_SECONDS, EVENT_SECONDS, EVENTS)
            with log.open("ab") as file:
                draw_events(rng, times, SEGMENTS, 2, second // NEW_SEGMENT_EVERY).write_ndjson(file)
            if (second + 1) % ROTATE_EVERY == 0:
                rotate(log, second // ROTATE_EVERY)
                daemon.get("/metrics")
            samples.append((process.memory_info().rss / 1e6, process.num_fds()))
            time.sleep(max(0, began + second + 1 - time.monotonic()))
        wait_for(lambda: project.total() >= seconds * EVENTS, "the last events")
        status = daemon.stop()
    print("minutes   memory (MB, median)   open files (median, most)")
    for tenth, rows in enumerate(np.array_split(np.array(samples), 10), start=1):
        memory, files = np.median(rows, axis=0)
        print(
            f"{tenth * seconds / 600:7.1f}   {memory:19.0f}   {files:10.0f} {rows[:, 1].max():5.0f}"
        )
    segments = project.query("SELECT count(*) AS n FROM segments")[0]["n"]
    print(
        f"{project.total():,} of {seconds * EVENTS:,} events, {segments} segments, "
        f"exit status {status}"
    )
    return project.total() == seconds * EVENTS and status == 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not soak(Path(scratch), round(60 * parser.parse_args().minutes)))
