"""The daemon on four real streams: exact counts, and EMQ + BCTS against QuaPy on the raw scores.

python -m benchmarks.streams --data DIR
"""

import argparse
import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks.real_streams import STREAMS, read
from testkit.project import Project

SEGMENTS = {"bank-marketing": ["channel"], "airline-tweets": ["airline"]}
QUANTIFIER = '[[monitor.quantifier]]\nmethod = "emq"\ncalib_function = "bcts"'


def compare(source, folder, classes, hours):
    step = hours * 60 // (1 if source.name == "news-politics" else 2)
    project = Project(
        folder,
        classes=classes,
        window=f'size = "{hours}h", step = "{step}m"',
        keys=f"segments = {SEGMENTS.get(source.name, [])}",
        tables=QUANTIFIER,
    )
    shutil.copyfile(source / "reference.csv", folder / "reference.csv")
    shutil.copyfile(source / "events.csv.gz", folder / "events/events.csv.gz")
    project.command("run", "--once", check=True)
    text = project.command("history", "--format", "csv", "--class", classes[-1], check=True).stdout
    history = pl.read_csv(io.StringIO(text), try_parse_dates=True, infer_schema_length=None)
    peer = peers.fit("QuaPy", "emq+bcts", *read(source / "reference.csv", classes)[1:])
    events, scores, _ = read(source / "events.csv.gz", classes)
    miscounted, gaps = 0, []
    for row in history.iter_rows(named=True):
        inside = (events["ts"] >= row["window_start"]) & (events["ts"] < row["window_end"])
        if row["segment"] != "all":
            field, value = row["segment"].split("=")
            inside &= events[field] == value
        miscounted += inside.sum() != row["events"]
        if row["prevalence"] is not None:
            gaps.append(abs(peer(scores[inside.to_numpy()])[-1] - row["prevalence"]))
    print(
        f"{source.name}: {len(history)} windows, {miscounted} miscounted. From QuaPy: "
        f"median {np.median(gaps):.5f}, largest {max(gaps):.5f}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    for name, (classes, hours) in STREAMS.items():
        with tempfile.TemporaryDirectory() as scratch:
            compare(data / "streams" / name, Path(scratch), classes, hours)
