"""How long `prevmon report` and `prevmon compare` take, beside only fetching the same panes.

python -m benchmarks.periods [--folder DIR]

The daemon reads a short stream, whose stored panes and labels are then repeated along time.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.speed.loads import draw_scores, evenly, new_project
from monitor.times import format_time
from testkit.project import PREVMON, START

DAY = 86_400
LABELS = ["none", "by id", "on events"]
LABELS_A_DAY = 100  # by id
LABELLED_ONE_IN = 1_000  # on events
FETCH = """
import sqlite3, sys
query = "SELECT summary FROM panes WHERE segment_id = ? AND start >= ? AND start < ?"
database, most, first, stop = sqlite3.connect("prevalence.db"), *map(int, sys.argv[1:])
for (segment,) in database.execute("SELECT id FROM segments ORDER BY name").fetchall()[:most]:
    sum(len(blob) for (blob,) in database.execute(query, (segment, first, stop)))
"""


@dataclass(frozen=True)
class Monitor:
    name: str
    step: int
    segments: int
    events_a_step: int
    read_steps: int
    """How many steps the daemon reads. They are no whole number of days."""
    days: int

    def build(self, folder, labels):
        """Once for each folder."""
        folder = folder / f"{self.name}-{labels.replace(' ', '-')}"
        if not (folder / "built").exists():
            self._read_stream(folder, labels)
            self._repeat(folder)
            (folder / "built").touch()
        return folder

    def _read_stream(self, folder, labels):
        keys = 'fields = { label = "review" }' if labels == "on events" else ""
        source = '[[monitor.labels.source]]\nkind = "file"\npath = "labels.csv"'
        if labels == "by id":
            keys = 'fields = { id = "id" }'
        window = f'size = "1h", step = "{self.step}s"'
        project = new_project(folder, 2, window, keys, tables=source if labels == "by id" else "")
        rng, count = np.random.default_rng(0), self.read_steps * self.events_a_step
        truth = rng.random(count) < 0.1
        events = pl.DataFrame(
            {
                "ts": evenly(START, self.read_steps * self.step, count) / 1000,
                **draw_scores(rng, truth, 2),
                "region": rng.integers(self.segments, size=count),
                "id": np.arange(count),
                "label": np.where(truth, "c1", "c0"),
            }
        )
        # Evenly over the scores: a chance imbalance, once repeated, would have them left out.
        rank, gap = (
            pl.col("score").rank("ordinal"),
            self.events_a_step * DAY // self.step // LABELS_A_DAY,
        )
        events.filter(rank % gap == gap // 2).write_csv(folder / "labels.csv")
        review = pl.when(rank % LABELLED_ONE_IN == LABELLED_ONE_IN // 2).then("label")
        events = events.with_columns(review=review).drop("label")
        events.write_parquet(folder / "events/events.parquet")
        project.run_once()

    def _repeat(self, folder):
        length, end = self.read_steps * self.step, START + self.days * DAY
        with closing(sqlite3.connect(folder / "prevalence.db")) as database, database:
            for table, column in (
                ("panes", "start"),
                ("labelled_panes", "start"),
                ("labels", "time"),
            ):
                names = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
                moved = {column: f"{column} + :shift", "id_key": "id_key / 2 + :shift"}
                database.execute(
                    f"CREATE TEMP TABLE one AS SELECT * FROM {table} ORDER BY {column}"
                )
                database.executemany(
                    f"INSERT INTO {table} SELECT {', '.join(moved.get(n, n) for n in names)} "
                    f"FROM one WHERE {column} + :shift < {end}",
                    [{"shift": shift} for shift in range(length, end - START, length)],
                )
                database.execute("DROP TABLE one")
            database.execute("UPDATE segments SET last_pane = ?", [end - self.step])
            database.execute("UPDATE monitors SET watermark = ?1, newest_event = ?1", [end])


YEAR = Monitor("year", 300, 2, 5_000, 211, 365)
SEGMENTS = Monitor("segments", 3_600, 100, 30_000, 31, 45)


def timed(command, folder, repeats):
    """The median run's seconds by the clock and of CPU."""
    runs = []
    for _ in range(repeats):
        began, cpu = time.perf_counter(), _children_cpu()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode or "left out" in done.stderr:
            sys.exit(done.stderr)
        runs.append((time.perf_counter() - began, _children_cpu() - cpu))
    return sorted(runs)[len(runs) // 2]


def _children_cpu():
    times = os.times()
    return times.children_user + times.children_system


def commands(labels, folder):
    """Each one's name, folder, arguments, number of series, and the days that it covers."""
    year = YEAR.build(folder, labels)
    for period in ("day", "week", "month"):
        arguments = ["report", "--period", period, "--segment", "all"]
        yield f"A year by {period}", year, arguments, 1, (0, YEAR.days)
    arguments = ["compare", "--since", format_time(START + 38 * DAY)]
    yield "Two weeks, 100 segments", SEGMENTS.build(folder, labels), arguments, 101, (31, 45)


def main(folder, kinds, repeats):
    print("| Command | Labels | Seconds | Of CPU | Only fetching |\n|---|---|--:|--:|--:|")
    for labels in kinds:
        for name, place, arguments, series, days in commands(labels, folder):
            first, stop = (START + day * DAY for day in days)
            since = [] if "--since" in arguments else ["--since", format_time(first)]
            command = [PREVMON, *arguments, *since, "--until", format_time(stop)]
            clock, cpu = timed(command, place, repeats)
            fetch = [sys.executable, "-c", FETCH, *map(str, (series, first, stop))]
            fetching = timed(fetch, place, repeats)[0]
            print(f"| {name} | {labels} | {clock:.2f} | {cpu:.2f} | {fetching:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, help="keeps the databases, 4 GB, for the next run")
    parser.add_argument("--labels", nargs="+", choices=LABELS, default=LABELS)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.folder or Path(scratch), options.labels, options.repeats)
