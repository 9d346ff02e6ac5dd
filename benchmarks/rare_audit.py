"""An audit of 2,000 events for a class with a rate of 0.1%, beside a uniform sample of that size.

    python -m benchmarks.rare_audit

The classifier's AUC is 0.98. The stream has 480,000 events, as one window or as 24, and one export
covers it. Every seed draws a new reference and new events.
"""

import argparse
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from benchmarks.audit import Stream, audited, fitted, outcomes, uniform

RATE, BUDGET, EVENTS, HOUR = 0.001, 2_000, 480_000, 3_600
SEPARATION = np.sqrt(2) * ndtri(0.98)  # of the classes' means, in standard deviations


class Case(NamedTuple):
    natural: bool = False
    """The reference has 100,000 rows at the stream's rates, and not 2,000 of each class."""
    prior: float = 0.5
    """The rare class's rate at which the raw scores are calibrated."""
    others_rise: float = 0.0
    rare_falls: float = 0.0
    """Both in standard deviations."""
    hidden: float = 0.0
    """The share of the rare class that scores just as a common one does."""
    rates: tuple[float, ...] = (1 - RATE, RATE)
    bare: bool = False
    views: bool = False


CASES = {
    "Balanced reference": Case(),
    "Natural reference": Case(natural=True, prior=RATE),
    "Natural, scores calibrated at 50%": Case(natural=True),
    "Balanced, scores calibrated at 0.1%": Case(prior=RATE),
    "Negatives rise by 0.5": Case(others_rise=0.5),
    "Negatives rise by 0.5, natural": Case(natural=True, prior=RATE, others_rise=0.5),
    "Positives fall by 1": Case(rare_falls=1.0),
    "Positives fall by 1, natural": Case(natural=True, prior=RATE, rare_falls=1.0),
    "30% of positives score as negatives": Case(hidden=0.3),
    "The first class is rare": Case(rates=(RATE, 1 - RATE)),
    "Four classes": Case(rates=(0.6, 0.3, 0.1 - RATE, RATE), prior=0.25),
    "Bare predictions": Case(prior=0.05, bare=True),
    "Exposure weights": Case(views=True),
}


def simulate(case: Case, windows: int, seed: int) -> Stream:
    rng, classes = np.random.default_rng([windows, seed]), len(case.rates)
    rare = int(np.argmin(case.rates))
    priors = np.where(np.arange(classes) == rare, case.prior, (1 - case.prior) / (classes - 1))

    def scores(labels: np.ndarray, moves: np.ndarray | float = 0.0) -> np.ndarray:
        evidence = SEPARATION / np.sqrt(2) * np.eye(classes)[labels]
        evidence += rng.normal(size=evidence.shape)
        evidence[:, rare] += np.sqrt(2) * moves
        found = softmax(SEPARATION / np.sqrt(2) * evidence + np.log(priors), axis=1)
        return np.eye(classes)[found.argmax(axis=1)] if case.bare else found

    sizes = np.multiply(case.rates, 100_000).round().astype(int) if case.natural else 2_000
    known = np.arange(classes).repeat(sizes)
    labels = rng.choice(classes, EVENTS, p=case.rates)
    looks = np.where(
        rng.random(EVENTS) < case.hidden * (labels == rare), np.argmax(case.rates), labels
    )
    found = scores(looks, np.where(looks == rare, -case.rare_falls, case.others_rise))
    times = np.arange(EVENTS) * windows * HOUR // EVENTS
    views = rng.lognormal(0, 1.5, EVENTS) if case.views else None
    found = found[:, 1] if classes == 2 else found
    return Stream("", fitted(scores(known), known), HOUR, times, found, labels, views)


def trial(case: Case, windows: int, seed: int) -> np.ndarray:
    """For a uniform sample and an audit: its rare events, and their error, width and coverage."""
    stream, rare, figures = simulate(case, windows, seed), int(np.argmin(case.rates)), []
    panes = stream.panes()
    for pick in uniform, audited:
        chosen, probabilities = pick(stream, BUDGET, seed)
        by_class = np.mean(list(outcomes(stream, panes, chosen, probabilities)), axis=0)
        figures.append([np.sum(stream.labels[chosen] == rare), *100 * by_class[:, rare]])
    return np.array(figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="a fifth as many for 24 windows")
    parser.add_argument("--only", default="", help="the cases with this in their name")
    options = parser.parse_args()
    print("| Case | Windows | Found, uniform | Audit (least) | Error, uniform | Audit ", end="")
    print("| Width, uniform | Audit | Ratio | Held, uniform | Audit |\n" + "|---" * 11 + "|")
    for name in (name for name in CASES if options.only in name):
        for windows, seeds in (1, options.seeds), (24, max(options.seeds // 5, 1)):
            trials = np.array([trial(CASES[name], windows, seed) for seed in range(seeds)])
            found, errors, widths, held = trials.mean(axis=0).T
            least = trials[:, 1, 0].min()
            print(
                f"| {name} | {windows} | {found[0]:.1f} | {found[1]:.0f} ({least:.0f}) "
                f"| {errors[0]:.3f} | {errors[1]:.3f} | {widths[0]:.3f} | {widths[1]:.3f} "
                f"| {widths[1] / widths[0]:.2f} | {held[0]:.0f}% | {held[1]:.0f}% |",
                flush=True,
            )


if __name__ == "__main__":
    main()
