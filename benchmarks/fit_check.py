"""The fit check: how often it fails under pure label shift, and how many bad windows it flags.

python -m benchmarks.fit_check [--data DIR] [--runs N]

DIR holds streams/<name>/{reference.csv,events.csv.gz}. Without it only the simulation runs.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.real_streams import FEWEST_EVENTS, STREAMS, read, sample_of, tumbling
from benchmarks.simulation import many_classes, two_classes
from monitor.quantifiers import Auto
from monitor.quantifiers.fit_check import FitCheck
from monitor.quantifiers.sample import FIT_FAILS_BELOW

BADLY_WRONG = 0.1
EVENTS = (100, 10_000, 1_000_000)


def power(data: Path) -> None:
    print("| Stream | Badly wrong | Flagged | Others | Flagged |")
    print("|---|--:|--:|--:|--:|")
    totals = np.zeros(4, dtype=int)
    for name, (classes, hours) in STREAMS.items():
        if len(classes) > 2:
            continue
        folder = data / "streams" / name
        _, *reference = read(folder / "reference.csv", classes)
        auto, check = Auto().fit(*reference), FitCheck(*reference)
        counts = np.zeros(4, dtype=int)
        for scores, labels in tumbling(folder / "events.csv.gz", classes, hours):
            if len(labels) < FEWEST_EVENTS:
                continue
            truth = np.bincount(labels, minlength=len(classes)) / len(labels)
            estimate = auto.estimate(scores)
            missed = (truth < estimate.lower) | (truth > estimate.upper)
            wrong = (missed & (abs(estimate.prevalence - truth) > BADLY_WRONG)).any()
            flagged = check.check([sample_of(scores)])[0].pvalue < FIT_FAILS_BELOW
            counts += [wrong, wrong and flagged, not wrong, flagged and not wrong]
        print(f"| {name} | {' | '.join(map(str, counts))} |")
        totals += counts
    print(f"| all | {' | '.join(map(str, totals))} |")
    caught, false_flags = totals[1::2] / totals[::2]
    print(f"\nFlagged {caught:.1%} of the badly wrong windows and {false_flags:.1%} of the rest.\n")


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
