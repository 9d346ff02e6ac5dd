"""When the `misfit` alert fires: by default, and with `min_misfit = 0.05`.

python -m benchmarks.misfit [--runs N] [--data DIR] [--only WORDS]

Every run goes through the daemon, with a reference and events of its own.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from monitor.quantifiers.sample import Array
from testkit.project import START, Project

CALM, DRIFTED = 4, 24  # windows
CALM_WITHOUT_DRIFT = 100
RULES = (
    '[[monitor.alert]]\nkind = "misfit"\nname = "default"\n'
    '[[monitor.alert]]\nkind = "misfit"\nname = "share"\nmin_misfit = 0.05\n'
)
WINDOWS = """
    SELECT e.window_end, e.class_index, e.prevalence, e.fit_pvalue FROM estimates e
    WHERE e.prevalence IS NOT NULL ORDER BY e.window_end, e.class_index
"""


@dataclass(frozen=True)
class Case:
    """The last class is at `rate`. Moves are in standard deviations of the classifier's noise."""

    title: str
    rate: float | None  # None draws other rates for every window.
    separation: float
    events: int
    rows: int  # of each class in the reference
    positives: float = 0.0
    negatives: float = 0.0
    stretch: float = 1.0  # of the negatives
    factor: float = 1.0  # on every score, with two classes
    classes: int = 2
    noise: Callable[..., Array] = np.random.Generator.normal
    decimals: int = 9
    labels: int = 0
    odd: bool = False  # Whether only one window drifts.


def heavy_tailed(rng: np.random.Generator, size: tuple[int, ...]) -> Array:
    return rng.standard_t(5, size) / np.sqrt(5 / 3)


EVASION = Case("A class falls by 0.7", 0.02, 2.0, 200_000, 100_000, positives=-0.7)
HARMLESS = Case("The negatives rise by 0.2", 0.1, 4.0, 5000, 5000, negatives=0.2)
HALVED = Case("All scores are halved", 0.2, 2.5, 1000, 1000, factor=0.5)
CASES = [
    replace(EVASION, separation=2.2, events=500_000, rows=300_000),
    EVASION,
    replace(EVASION, separation=3.0, events=60_000),
    replace(EVASION, separation=3.0, events=10_000),
    replace(EVASION, separation=3.0, events=3000),
    replace(EVASION, rate=0.005, separation=4.0, events=100_000),
    replace(EVASION, rate=0.1, separation=3.0, events=10_000, rows=5000),
    replace(EVASION, rate=0.3, separation=3.0, events=5000, rows=500),
    replace(EVASION, title="A class falls by 0.7, heavy tails", separation=3.0, noise=heavy_tailed),
    replace(EVASION, title="A class falls by 0.7, two decimals", separation=3.0, decimals=2),
    replace(EVASION, rate=0.05, separation=4.0, events=20_000, rows=5000, classes=5),
    Case("A class falls by 1.5", 0.05, 4.0, 20_000, 2000, positives=-1.5, classes=10),
    Case("A class falls by 1.5", 0.1, 4.0, 3000, 200, positives=-1.5),
    Case("The negatives rise by 0.2", 0.02, 2.0, 5000, 5000, negatives=0.2),
    Case("The negatives rise by 1", 0.05, 3.0, 3000, 500, negatives=1.0),
    Case("Both rise by 1", 0.03, 4.0, 3000, 2000, positives=1.0, negatives=1.0),
    replace(HALVED, separation=2.0),
    HALVED,
    replace(HALVED, separation=3.5),
    replace(HALVED, rate=0.02, separation=3.5, events=20_000),
    HARMLESS,
    replace(HARMLESS, separation=3.0),
    replace(HARMLESS, rate=0.02, events=100_000, rows=100_000),
    replace(HARMLESS, rate=0.4, separation=3.0, events=20_000),
    replace(HARMLESS, title="The negatives rise by 0.2, heavy tails", noise=heavy_tailed),
    replace(HARMLESS, title="The negatives rise by 0.4", negatives=0.4, separation=5.0, classes=5),
    replace(HARMLESS, title="The negatives fall by 0.3", rate=0.03, negatives=-0.3),
    replace(HARMLESS, title="The negatives rise by 0.4", negatives=0.4, rows=200),
    replace(HARMLESS, title="The negatives narrow by a fifth", negatives=0.0, stretch=0.8),
    Case("Rise by 1, 20 labels a window", 0.2, 3.0, 3000, 500, negatives=1.0, labels=20),
    Case("Rise by 1 in one window", 0.02, 2.0, 5000, 1000, negatives=1.0, odd=True),
    Case("Rise by 1 in one window", 0.1, 3.0, 50_000, 200, negatives=1.0, odd=True),
    Case("No drift", None, 2.0, 100_000, 100),
    Case("No drift", None, 3.0, 100_000, 100_000),
    Case("No drift", None, 3.0, 300, 2000),
    Case("No drift", None, 3.0, 2000, 100, classes=10),
]


def draw(case: Case, truth: Array, rng: np.random.Generator, drifted: bool) -> pl.DataFrame:
    """Apart from `factor`, only the evidence for the last class drifts."""
    last, two = truth == case.classes - 1, case.classes == 2
    noise = case.noise(rng, size=(len(truth), 1 if two else case.classes))
    if drifted:
        own = noise[:, -1]
        noise[:, -1] = np.where(last, own + case.positives, own * case.stretch + case.negatives)
    if two:
        evidence = (noise[:, 0] + (last - 0.5) * case.separation).round(2)
        score = expit(case.separation * evidence) * (case.factor if drifted else 1.0)
        return pl.DataFrame({"score": score.round(case.decimals)})
    shift = case.separation / np.sqrt(2)
    scores = softmax(shift * (noise + shift * np.eye(case.classes)[truth]), axis=1)
    return pl.DataFrame(scores, [f"p_c{index}" for index in range(case.classes)])


def simulate(case: Case, seed: int, folder: Path) -> Project:
    rng, names = np.random.default_rng(seed), np.array([f"c{c}" for c in range(case.classes)])
    fields = 'weight = "times"' + ', label = "review"' * bool(case.labels)
    keys = f'weight_kind = "count"\nfields = {{ {fields} }}'
    project = Project(folder, classes=names.tolist(), window='size = "1h"', keys=keys, tables=RULES)
    truth = np.arange(case.rows * case.classes) % case.classes
    reference = draw(case, truth, rng, drifted=False).with_columns(label=names[truth])
    reference.write_csv(folder / "reference.csv")
    windows = []
    for index in range(CALM + DRIFTED if case.rate else CALM_WITHOUT_DRIFT):
        rates = rng.dirichlet(np.full(case.classes, 0.5))
        if case.rate:
            rates = np.append(
                np.full(len(names) - 1, (1 - case.rate) / (len(names) - 1)), case.rate
            )
        truth = rng.choice(case.classes, case.events, p=rates)
        review = pl.Series(names[truth[: case.labels]]).extend_constant(
            None, case.events - case.labels
        )
        events = draw(case, truth, rng, index == CALM if case.odd else index >= CALM).with_columns(
            review=review
        )
        counted = events.group_by(pl.all(), maintain_order=True).len("times")
        windows.append(counted.with_columns(ts=START + 3600 * index))
    pl.concat(windows).write_csv(folder / "events/events.csv")
    project.run_once()
    return project


def simulated(cases: list[Case], runs: int) -> None:
    print("| Drift | Classes | Separation | Events | Rows | Rate | Reads | p | Default | Share |")
    print("|---" + "|--:" * 9 + "|")
    for case in cases:
        fired, reads, pvalues = {"default": 0, "share": 0}, [], []
        for seed in range(runs):
            with tempfile.TemporaryDirectory() as scratch:
                project = simulate(case, seed, Path(scratch))
                for row in project.query("SELECT DISTINCT alert FROM alerts"):
                    fired[row["alert"]] += 1
                last = project.query(WINDOWS)[case.classes - 1 :: case.classes][CALM:]
            reads += [row["prevalence"] for row in last]
            pvalues += [row["fit_pvalue"] for row in last]
        rates = f"{case.rate:.1%} | {np.median(reads):.1%}" if case.rate else "any | "
        print(
            f"| {case.title} | {case.classes} | {case.separation:g} | {case.events:,} | "
            f"{case.rows:,} | {rates} | {max(np.median(pvalues), 1e-99):.1g} | "
            f"{fired['default']} | {fired['share']} |",
            flush=True,
        )


def real(data: Path) -> None:
    """A window is far off if some class is off by a quarter of its rate, or by five points."""
    print(
        "| Stream | Far off | Default | Share | Others | Default | Share |\n|---" + "|--:" * 6 + "|"
    )
    total = np.zeros(6, dtype=int)
    for source in sorted((data / "streams").iterdir()):
        with tempfile.TemporaryDirectory() as scratch:
            counts = real_counts(source, Path(scratch))
        total += counts
        print(f"| {source.name} | {' | '.join(map(str, counts))} |", flush=True)
    print(f"| all | {' | '.join(map(str, total))} |")


def real_counts(source: Path, folder: Path) -> Array:
    meta = json.loads((source / "meta.json").read_text())
    classes = meta["classes"]
    project = Project(folder, classes=classes, window=f'size = "{meta["window"]}"', tables=RULES)
    shutil.copyfile(source / "reference.csv", folder / "reference.csv")
    shutil.copyfile(source / "events.csv.gz", folder / "events/events.csv.gz")
    project.run_once()
    events = pl.read_csv(source / "events.csv.gz", try_parse_dates=True)
    times, labels = (
        events["ts"].dt.epoch("s").to_numpy(),
        events["label"].cast(pl.String).to_numpy(),
    )
    alerts, counts = project.query("SELECT * FROM alerts"), np.zeros((2, 3), dtype=int)
    rows = project.query(WINDOWS.replace("SELECT", "SELECT e.window_start,"))
    for first in range(0, len(rows), len(classes)):
        start, end = rows[first]["window_start"], rows[first]["window_end"]
        truth = (labels[(times >= start) & (times < end), None] == classes).mean(axis=0)
        read = np.array([row["prevalence"] for row in rows[first : first + len(classes)]])
        far = (np.abs(read - truth) >= np.minimum(np.maximum(read, truth), 0.2) / 4).any()
        firing = {a["alert"] for a in alerts if a["fired_at"] <= end < (a["resolved_at"] or np.inf)}
        counts[int(not far)] += [1, "default" in firing, "share" in firing]
    return counts.ravel()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", default="", help="the cases with this in their title")
    arguments = parser.parse_args()
    if arguments.runs:
        simulated([case for case in CASES if arguments.only in case.title], arguments.runs)
    if arguments.data:
        real(arguments.data)
