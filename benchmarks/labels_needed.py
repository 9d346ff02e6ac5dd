"""Whether the labels that `check` asks for give the interval that it promises.

    python -m benchmarks.labels_needed

Windows have 20,000 events. The negatives' scores stay, or move anew in every window with a standard
deviation of half their spread. The figures are in points, over the last eight of twelve windows.
"""

from itertools import product

import numpy as np

from monitor.estimation.labels_needed import labels_needed
from monitor.events.batch import Batch
from testkit.adaptive import Stream, draw, fit
from testkit.panes import summarise

EVENTS, SEEDS = 20_000, 4


def trial(rate: float, separation: float, width: float, seed: int) -> list[float]:
    """The labels needed, then the width and the coverage without drift and with it."""
    rng = np.random.default_rng(seed)
    reference = fit(draw(rng, 5_000, 0.3, separation))
    first = Batch(
        np.zeros(EVENTS, dtype=np.int64), draw(rng, EVENTS, rate, separation).scores[:, 1]
    )
    (pane,) = summarise(first, 60, None, 2, {}, []).values()
    figures = [labels := labels_needed(reference, pane, width)]
    for drift in 0.0, 0.5:
        stream = Stream(reference)
        windows = (
            draw(rng, EVENTS, rate, separation, rng.normal(0, drift), labels) for _ in range(12)
        )
        ends = np.array([(e.lower[1], e.upper[1]) for e in map(stream.estimate, windows)])[4:]
        figures += [
            100 * np.ptp(ends, axis=1).mean(),
            100 * np.mean((ends[:, 0] <= rate) & (rate <= ends[:, 1])),
        ]
    return figures


def main() -> None:
    print("| Rate | Separation | Asked | Labels | Width, steady | Held | Width, drifting | Held |")
    print("|---" * 8 + "|")
    for (rate, width), separation in product(
        [(0.3, 0.1), (0.3, 0.04), (0.05, 0.04), (0.01, 0.01)], (1.5, 3.0)
    ):
        mean = np.mean([trial(rate, separation, width, seed) for seed in range(SEEDS)], axis=0)
        cells = "{:.0f} | {:.1f} | {:.0f}% | {:.1f} | {:.0f}%".format(*mean)
        print(f"| {rate:.0%} | {separation} | {100 * width:.0f} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
