"""How often auto's 95% intervals hold the rate that generated the window, and how wide they are.

python -m benchmarks.auto_coverage [--runs N] [--separation D] [--classes K] [--kinds KIND ...]

Every run draws a new reference and new windows. The rate is that of the last class.
"""

import argparse
from itertools import product

import numpy as np

from benchmarks.simulation import KINDS, many_classes, two_classes
from monitor.quantifiers import Auto

ROWS = (100, 1_000, 10_000)
EVENTS = (100, 10_000, 1_000_000)
RATES = (0.001, 0.01, 0.1, 0.5, 0.9)


def simulate(classifier, rows, runs, rng):
    """Coverage and mean width, each (events, rates)."""
    others = np.arange(1.0, len(classifier.chances))
    cases = [(m, np.append((1 - p) * others / others.sum(), p)) for m, p in product(EVENTS, RATES)]
    truth = np.array([rates[-1] for _, rates in cases])
    totals = np.zeros((2, len(cases)))
    for _ in range(runs):
        auto = Auto().fit(*classifier.reference(rng, rows))
        estimates = auto.estimate_samples([classifier.window(rng, *case) for case in cases], 0.95)
        lower, upper = np.array([(each.lower[-1], each.upper[-1]) for each in estimates]).T
        totals += [(lower <= truth) & (truth <= upper), upper - lower]
    return totals.reshape(2, len(EVENTS), len(RATES)) / runs


def main(runs, separation, classes, kinds, reference_rows):
    rng = np.random.default_rng(0)
    print("Coverage in % (mean width in points)\n")
    print(f"| Scores | Rows a class | Events | {' | '.join(f'Rate {rate}' for rate in RATES)} |")
    print("|---" * (3 + len(RATES)) + "|")
    results = []
    for kind, rows in product(kinds, reference_rows):
        if classes == 2:
            classifier = two_classes(kind, separation)
        else:
            classifier = many_classes(kind, separation, classes)
        results.append(100 * simulate(classifier, rows, runs, rng))
        for events, held, widths in zip(EVENTS, *results[-1], strict=True):
            cells = " | ".join(f"{a:.1f} ({b:.2f})" for a, b in zip(held, widths, strict=True))
            print(f"| {kind} | {rows:,} | {events:,} | {cells} |", flush=True)

    held = np.array(results)[:, 0]
    print(f"\nOne cell's standard error is {100 * np.sqrt(0.95 * 0.05 / runs):.1f} points.\n")
    print("| Rate | Least | Mean | Most | Cells under 93 | Cells over 97 |")
    print("|---" * 6 + "|")
    for rate, cells in zip(RATES, np.moveaxis(held, -1, 0), strict=True):
        print(
            f"| {rate} | {cells.min():.1f} | {cells.mean():.1f} | {cells.max():.1f} | "
            f"{(cells < 93).sum()} | {(cells > 97).sum()} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1_000)
    parser.add_argument("--separation", type=float, default=2.0, help="2 is an AUC of 0.92")
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS[:3])
    parser.add_argument("--rows", nargs="+", type=int, default=ROWS)
    given = parser.parse_args()
    main(given.runs, given.separation, given.classes, given.kinds, given.rows)
