"""Milliseconds for one estimate from raw scores: ours against each peer's same method.

    python -m benchmarks.method_speed

Times are the process's CPU time, at best of a few runs. A peer that would take more than
--patience seconds, judging by the size before, is not run: its last time stands as a lower bound.
"""

import argparse
import time

import numpy as np
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from benchmarks import peers

REFERENCE_ROWS = 2_000


def draw(random: np.random.Generator, shares: np.ndarray, rows: int):
    labels = random.choice(len(shares), rows, p=shares)
    features = 1.5 * np.eye(len(shares))[labels] + random.normal(size=(rows, len(shares)))
    return softmax(1.5 * features, axis=1), labels


def milliseconds(predict: peers.Predict, window: np.ndarray) -> float:
    times: list[float] = []
    while len(times) < 15 and sum(times) < 0.3:
        began = time.process_time()
        predict(window)
        times.append(time.process_time() - began)
    return 1e3 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_000, 20_000, 200_000, 1_000_000])
    parser.add_argument("--classes", type=int, default=2)
    parser.add_argument("--patience", type=float, default=6.0)
    options = parser.parse_args()
    random = np.random.default_rng(0)
    reference = draw(random, np.full(options.classes, 1 / options.classes), REFERENCE_ROWS)
    shares = np.linspace(4, 1, options.classes)
    windows = [draw(random, shares / shares.sum(), size)[0] for size in options.sizes]
    two_only = {"dys", "ms", "sord"} if options.classes > 2 else set()

    print("| Method | Library |", " | ".join(f"{size:,}" for size in options.sizes), "|")
    print("|---|---|" + "--:|" * len(windows))
    behind = []
    for method in [name for name in peers.MLQUANTIFY if name not in two_only]:
        predict = peers.fit("ours", method, *reference)
        ours = [milliseconds(predict, window) for window in windows]
        print(f"| {method} | ours |", " | ".join(f"{t:,.2f}" for t in ours), "|")
        for library in [name for name, methods in peers.PEERS.items() if method in methods]:
            predict, cells, taken, done = peers.fit(library, method, *reference), [], 0.0, 1
            for window, our_time in zip(windows, ours, strict=True):
                skipped = taken * len(window) / done > 1e3 * options.patience
                if not skipped:
                    taken, done = milliseconds(predict, window), len(window)
                cells.append(f"{'> ' * skipped}{taken:,.2f}")
                if 1 < taken <= our_time:
                    behind.append(f"{method} at {len(window):,} ({library})")
            print(f"| | {library} |", " | ".join(cells), "|", flush=True)
    print("\nNot shown to be faster than a peer that takes over 1 ms:", ", ".join(behind) or "none")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
