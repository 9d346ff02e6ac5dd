"""What ten labels cost, against one.

    python -m benchmarks.multi_label [--events N] [--repeats N] [--labels N] [--ids]

It runs whole `prevmon run --once` processes in turns, on the standard load with a score for each
label. One label is an ordinary monitor of two classes: on that same file, and on a file that holds
its score alone. With --ids the events have ids, from which each class samples for its audits.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.speed.loads import HOURS, PIECE, WINDOW, draw_events, evenly
from testkit.project import PREVMON, START, Project

REFERENCE_ROWS = 5_000


def draw(rng, count, names, rate):
    truths = rng.random((len(names), count)) < rate
    scores = expit(2 * rng.normal(2 * truths - 1.0)).round(5)
    labels = {f"label_{name}": own.astype(int) for name, own in zip(names, truths, strict=True)}
    return labels, {f"p_{name}": own for name, own in zip(names, scores, strict=True)}


def write_projects(folder, events, names, ids):
    id_key = ', id = "id"' if ids else ""
    one = f'fields = {{ score = "p_c0"{id_key} }}\nreference_fields = {{ label = "label_c0" }}'
    many = f'multi_label = true\nfields = {{ time = "ts"{id_key} }}'
    settings = {
        "One label, in a file of its own": (("no", "yes"), one),
        "One label, in the same file": (("no", "yes"), one),
        f"{len(names)} labels": (names, many),
    }
    rng, projects = np.random.default_rng(0), {}
    labels, scores = draw(rng, REFERENCE_ROWS, names, 0.5)
    for place, (title, (classes, keys)) in enumerate(settings.items()):
        keys += '\nsegments = ["region"]'
        projects[title] = Project(folder / str(place), window=WINDOW, keys=keys, classes=classes)
        pl.DataFrame(labels | scores).write_csv(projects[title].folder / "reference.csv")
    narrow, same, wide = (each.folder / "events" / "events.jsonl" for each in projects.values())
    milliseconds = evenly(START, HOURS * 3600, events)
    with narrow.open("wb") as narrow_file, wide.open("wb") as wide_file:
        for first in range(0, events, PIECE):
            frame = draw_events(rng, milliseconds[first : first + PIECE]).drop("score")
            if ids:
                frame = frame.with_columns(id="event-" + (pl.row_index() + first).cast(pl.String))
            scores = draw(rng, len(frame), names, 0.1)[1]
            frame.with_columns(p_c0=scores["p_c0"]).write_ndjson(narrow_file)
            frame.with_columns(**scores).write_ndjson(wide_file)
    same.hardlink_to(wide)
    return projects


def run(project, events):
    """The seconds of a whole run on a new database, by the clock and of CPU time."""
    for old in project.folder.glob("prevalence.db*"):
        old.unlink()
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([PREVMON, "run", "--once"], cwd=project.folder, check=True, capture_output=True)
    seconds, after = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if project.total() != events:
        raise SystemExit(f"{project.total():,} events were counted, of {events:,}")
    return seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--labels", type=int, default=10)
    parser.add_argument("--ids", action="store_true")
    options = parser.parse_args()
    names = [f"c{index}" for index in range(options.labels)]
    with tempfile.TemporaryDirectory() as folder:
        projects = write_projects(Path(folder), options.events, names, options.ids)
        turns = [
            [run(project, options.events) for project in projects.values()]
            for _ in range(options.repeats)
        ]
    costs = [[median(each) for each in zip(*own, strict=True)] for own in zip(*turns, strict=True)]
    print(f"| Monitor | Seconds | CPU seconds | {len(names)} labels take | Of CPU time |")
    print("|---|---|---|---|---|")
    for title, (seconds, cpu) in zip(projects, costs, strict=True):
        ratios = f"{costs[-1][0] / seconds:.2f} times | {costs[-1][1] / cpu:.2f} times"
        print(f"| {title} | {seconds:.1f} | {cpu:.1f} | {ratios} |")


if __name__ == "__main__":
    main()
