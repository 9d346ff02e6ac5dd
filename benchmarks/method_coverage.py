"""How often each method's 95% interval holds the true rate, and how wide it is.

    python -m benchmarks.method_coverage

Every run draws a new reference and a new window from normal classes. Each cell of the table is the
coverage in percent and the mean width in points; with more classes, over all of them.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from monitor.quantifiers.registry import METHODS, build

Distortion = Callable[[np.ndarray], np.ndarray]


def distorted(scores: np.ndarray) -> np.ndarray:
    return softmax(2.5 * np.log(scores) + [0, 1], axis=1)


def rounded(scores: np.ndarray) -> np.ndarray:
    return scores.round(1)


@dataclass(frozen=True)
class Setting:
    title: str
    rows: int
    events: int
    shares: tuple[float, ...]
    distortion: Distortion = np.asarray

    def scores(self, random: np.random.Generator, labels: np.ndarray) -> np.ndarray:
        centres = 2 * np.eye(len(self.shares))[labels]
        return self.distortion(softmax(2 * random.normal(centres), axis=1))


SETTINGS = [
    Setting("n 100, m 5,000, 30%", 100, 5_000, (0.7, 0.3)),
    Setting("n 2,000, m 100, 10%", 2_000, 100, (0.9, 0.1)),
    Setting("n 500, m 5,000, 0.1%", 500, 5_000, (0.999, 0.001)),
    Setting("n 500, m 5,000, 10%, distorted", 500, 5_000, (0.9, 0.1), distorted),
    Setting("n 500, m 1,000, 90%, rounded", 500, 1_000, (0.1, 0.9), rounded),
    Setting("n 100, m 1,000, 5 classes", 100, 1_000, (0.4, 0.3, 0.15, 0.1, 0.05)),
]


def measure(setting: Setting, quantifiers: list, runs: int) -> np.ndarray:
    """(quantifier, [coverage, width])."""
    random, classes = np.random.default_rng(0), len(setting.shares)
    labels, truth = np.repeat(np.arange(classes), setting.rows), np.array(setting.shares)
    totals = np.zeros((len(quantifiers), 2))
    for _ in range(runs):
        reference = setting.scores(random, labels)
        window = setting.scores(random, random.choice(classes, setting.events, p=truth))
        for row, quantifier in zip(totals, quantifiers, strict=True):
            e = quantifier.fit(reference, labels).estimate(window)
            row += np.mean((e.lower <= truth) & (truth <= e.upper)), np.mean(e.upper - e.lower)
    return totals / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    options = parser.parse_args()
    quantifiers = {name: build(name, {}) for name in METHODS if name not in ("anchored", "ord")}
    quantifiers["emq+bcts"] = build("emq", {"calib_function": "bcts"})
    results = [measure(s, list(quantifiers.values()), options.runs) for s in SETTINGS]
    print("| Method |", " | ".join(setting.title for setting in SETTINGS), "|")
    print("|---|" + "--:|" * len(SETTINGS))
    for name, row in zip(quantifiers, 100 * np.stack(results, axis=1), strict=True):
        print(f"| {name} |", " | ".join(f"{held:.0f} ({width:.1f})" for held, width in row), "|")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
