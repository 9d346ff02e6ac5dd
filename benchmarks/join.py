"""What `join_for` costs, and whether labels count once through kills.

    python -m benchmarks.join [--events N] [--repeats N] [--classes N]
    python -m benchmarks.join --kills N

The first runs whole `prevmon run --once` processes on the standard load with a UUID in each
event, in turns with and without the setting, and then imports labels for random events.
"""

import argparse
import tempfile
import uuid
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from benchmarks.speed.backfill import measure
from benchmarks.speed.loads import HOURS, PIECE, draw_events, evenly, new_project
from testkit.databases import fresh_database
from testkit.label_faults import run_kills
from testkit.project import PREVMON, START

IDS = 'fields = { id = "id" }'
SETTINGS = {
    "No id is read": "",
    "fields.id": IDS,
    "fields.id and join_for": f'{IDS}\nlabels = {{ join_for = "30d" }}',
}
LABELS = 2_000


def write_load(project, events, classes):
    """Returns the ids of some random events."""
    rng, ids = np.random.default_rng(0), []
    milliseconds = evenly(START, HOURS * 3600, events)
    with (project.folder / "events" / "events.jsonl").open("wb") as file:
        for first in range(0, events, PIECE):
            frame = draw_events(rng, milliseconds[first : first + PIECE], classes=classes)
            own = [
                str(uuid.UUID(bytes=each))
                for each in np.frombuffer(rng.bytes(16 * len(frame)), "V16").tolist()
            ]
            frame.with_columns(id=pl.Series(own)).write_ndjson(file)
            ids += own[:: max(events // LABELS, 1)]
    return ids


def cost(folder, events, repeats, classes):
    ids = write_load(new_project(folder, classes), events, classes)
    runs, sizes = {name: [] for name in SETTINGS}, {}
    for _ in range(repeats):
        for name, keys in SETTINGS.items():
            project = new_project(folder, classes, keys=keys)
            for old in folder.glob("prevalence.db*"):
                old.unlink()
            runs[name].append(measure(PREVMON, "run", "--once", cwd=folder))
            sizes[name] = (folder / "prevalence.db").stat().st_size
            if project.total() != events:
                raise SystemExit(f"{name}: {project.total():,} events were counted")
    plain = median(run.seconds for run in runs["No id is read"])
    print(
        "| Setting | Seconds | Share of the rate | MB | Bytes added for each event |\n"
        + "|---" * 5
        + "|"
    )
    for name, own in runs.items():
        seconds, memory = median(run.seconds for run in own), max(run.megabytes for run in own)
        added = (sizes[name] - sizes["No id is read"]) / events
        print(f"| {name} | {seconds:.1f} | {plain / seconds:.2f} | {memory:.0f} | {added:.1f} |")
    (folder / "labels.csv").write_text("id,label\n" + "".join(f"{each},c0\n" for each in ids))
    run = measure(PREVMON, "audit", "import", "labels.csv", cwd=folder)
    print(f"Import, with amending every window: {run.seconds:.1f} s. {run.output}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--events", type=int)
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--kills", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not options.kills:
            cost(Path(folder), options.events or 10_000_000, options.repeats, options.classes)
        for kind in ("sqlite", "postgresql", "mariadb") if options.kills else ():
            with fresh_database(kind) as url:
                events = options.events or 200_000
                outcome = run_kills(Path(folder) / kind, url, events, options.kills)
            print(kind, outcome, flush=True)
            if not outcome.same_history:
                raise SystemExit(1)


if __name__ == "__main__":
    main()
