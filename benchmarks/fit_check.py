"""The fit check: how often it fails under pure label shift, and how many bad windows it flags.

python -m benchmarks.fit_check [--data DIR] [--runs N]

DIR holds streams/<name>/{reference.csv,events.csv.gz}. Without it only the simulation runs.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.simulation import many_classes, two_classes
from monitor.quantifiers import Auto
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.sample import FIT_FAILS_BELOW, Sample, as_matrix

STREAMS = {
    "news-politics": ("politics", "60d"),
    "bank-marketing": ("subscribed", "30d"),
    "elec2": ("up", "7d"),
}
EVENTS = (100, 10_000, 1_000_000)


def power(data: Path) -> None:
    print("| Stream | Windows | Badly wrong | Flagged | Flagged among the others |")
    print("|---|---|---|---|---|")
    totals = np.zeros(4, dtype=int)
    for name, (positive, size) in STREAMS.items():
        folder = data / "streams" / name
        reference = pl.read_csv(folder / "reference.csv")
        scores, labels = reference["score"].to_numpy(), (reference["label"] == positive).to_numpy()
        auto, check = Auto().fit(scores, labels), FitCheck(scores, labels.astype(int))
        events = pl.read_csv(folder / "events.csv.gz", try_parse_dates=True)
        counts = np.zeros(4, dtype=int)
        for _, window in events.group_by(pl.col("ts").dt.truncate(size)):
            if len(window) < 50:
                continue
            ones = np.ones(len(window))
            sample = Sample(as_matrix(window["score"].to_numpy()), ones, ones)
            truth = (window["label"] == positive).mean()
            estimate = auto.estimate_samples([sample], 0.95)[0]
            inside = estimate.lower[1] <= truth <= estimate.upper[1]
            wrong = abs(estimate.prevalence[1] - truth) > 0.1 and not inside
            flagged = check.check([sample])[0].pvalue < FIT_FAILS_BELOW
            counts += [1, wrong, wrong and flagged, flagged and not wrong]
        print(f"| {name} | {' | '.join(map(str, counts))} |")
        totals += counts
    print(f"| all | {' | '.join(map(str, totals))} |")
    print(f"\nFlagged {totals[2] / totals[1]:.1%} of the badly wrong windows.\n")


def level(runs: int) -> None:
    print("Share of windows flagged under pure label shift: mean (worst setting)\n")
    print(f"| Classes | Weights | {' | '.join(f'{size:,} events' for size in EVENTS)} |")
    print("|---" * (2 + len(EVENTS)) + "|")
    rng = np.random.default_rng(0)
    for classes, sampled in product((2, 3, 10, 28), (False, True)):
        shares = []
        for kind, separation, rows in product(
            ("distorted", "rounded"), (1.5, 3.5), (30, 100, 3000)
        ):
            if classes == 2:
                classifier = two_classes(kind, separation)
            else:
                classifier = many_classes(kind, separation, classes)
            # Events that look like the first class are logged one time in ten.
            keep = np.where(classifier.scores[:, 0] > 0.5, 0.1, 1.0) if sampled else None
            shares.append(flagged_share(rng, classifier, rows, keep, runs * 2 // classes))
        cells = [f"{share.mean():.2%} ({share.max():.2%})" for share in np.transpose(shares)]
        print(
            f"| {classes} | {'sampled' if sampled else 'none'} | {' | '.join(cells)} |", flush=True
        )


def flagged_share(rng, classifier, rows, keep, runs):
    classes = len(classifier.chances)
    rare = np.append(0.999, np.full(classes - 1, 0.001 / (classes - 1)))
    flagged = np.zeros(len(EVENTS))
    for _ in range(runs):
        scores, labels, counts = classifier.reference(rng, rows)
        check = FitCheck(scores.repeat(counts.astype(int), 0), labels.repeat(counts.astype(int)))
        rates = (rare, rng.dirichlet(np.ones(classes)))
        windows = [classifier.window(rng, *case, keep) for case in product(EVENTS, rates)]
        fails = [fit is not None and fit.pvalue < FIT_FAILS_BELOW for fit in check.check(windows)]
        flagged += np.reshape(fails, (len(EVENTS), -1)).mean(axis=1)
    return flagged / runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--runs", type=int, default=500, help="references per two-class setting")
    arguments = parser.parse_args()
    if arguments.data:
        power(arguments.data)
    if arguments.runs:
        level(arguments.runs)
