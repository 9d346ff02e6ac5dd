"""How much the adaptive method's figures owe to its constants, by leaving streams out.

    python -m benchmarks.constants --data DIR

Each setting multiplies every constant below by a random factor from a half to two. A stream is then
scored with the setting that did best on the others.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from tabulate import tabulate

from benchmarks.default.real import FEWEST_EVENTS, LABELS
from benchmarks.real_streams import find_streams, read
from monitor.estimation.adaptive import hedging, jumps, learning
from monitor.estimation.adaptive.whole import estimate_whole
from monitor.estimation.recipe import RECENT_SPANS
from testkit.adaptive import Events, Stream, fit

# The names in one entry move together.
CONSTANTS = [
    (hedging, "HIDDEN_DRIFT"),
    (hedging, "_JUMP_FROM", "_JUMP_AT"),
    (jumps, "_PADDING"),
    (jumps, "_RESHAPED_FROM", "_RESHAPED_AT"),
    (learning, "_DRIFTING"),
    (learning, "_CALIBRATED"),
    (learning, "_DRIFT_TIME"),
    (learning, "_PER_CORRECTION"),
    (learning, "_PER_SCORE_MOVE"),
    (learning, "_ODDS_OF_LABEL_SHIFT"),
    (learning, "_FROM_OTHER_CLASSES"),
    (learning, "_JUMP_FROM", "_JUMP_AT"),
]
SHIPPED = {(module, name): getattr(module, name) for module, *names in CONSTANTS for name in names}
SEEDS = 4


@cache
def prepared(data: Path) -> list[tuple]:
    """For each stream: its model, and its windows without labels and then with each seed's."""
    streams = []
    for stream in find_streams(data):
        _, scores, truth = read(stream.folder / "reference.csv", stream.classes)
        reader = Stream(fit(Events(scores, truth, truth)))
        frame, scores, truth = read(stream.folder / "events.csv.gz", stream.classes)
        index = frame["ts"].dt.epoch("s").to_numpy() // stream.window
        share, runs = partial(shares, classes=len(stream.classes)), []
        for seed in range(1 + SEEDS):
            rng, windows = np.random.default_rng(seed), {}
            for window in np.unique(index).tolist():
                own, true = scores[index == window], truth[index == window]
                shown = rng.permutation(len(true)) < (LABELS if seed else 0)
                evidence = reader.evidence(Events(own, true, np.where(shown, true, -1)))
                rival = share(true[shown] if seed else own.argmax(axis=1))
                windows[window] = evidence, share(true), rival
            runs.append(windows)
        streams.append((reader.model, runs))
    return streams


def shares(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels, minlength=classes) / len(labels)


def error_ratio(model, runs: list[dict]) -> float:
    """Over the naive count's error, or with labels over that of the labels alone."""
    errors = np.zeros(2)
    for windows in runs:
        for window, (evidence, truth, rival) in windows.items():
            if evidence.size >= FEWEST_EVENTS:
                ages = (age for age in range(1, RECENT_SPANS + 1) if window - age in windows)
                earlier = [(age, windows[window - age][0]) for age in ages]
                found = estimate_whole(model, evidence, earlier, earlier).estimate.prevalence
                errors += np.abs([found - truth, rival - truth]).mean(axis=1)
    return errors[0] / errors[1]


def measure(data: Path, setting: int) -> list[tuple[float, float]]:
    """Setting 0 is the one that is shipped."""
    rng = np.random.default_rng(setting)
    for module, *names in CONSTANTS:
        factor = 2 ** rng.uniform(-1, 1) if setting else 1
        for name in names:
            setattr(module, name, factor * SHIPPED[module, name])
    return [(error_ratio(m, runs[:1]), error_ratio(m, runs[1:])) for m, runs in prepared(data)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--settings", type=int, default=40)
    options = parser.parse_args()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        found = list(pool.map(partial(measure, options.data), range(1 + options.settings)))
    rows = []
    for name, logs in zip(("No labels", f"{LABELS} labels"), np.log(found).T, strict=True):
        shipped, drawn = logs[:, 0], logs[:, 1:]
        best_for_others = (drawn.sum(axis=0) - drawn).argmin(axis=1)
        left_out = drawn[np.arange(len(drawn)), best_for_others]
        spread = np.quantile(drawn.mean(axis=0), [0, 0.5, 1])
        rows.append([name, *np.exp([shipped.mean(), *spread, left_out.mean()])])
    headers = ["Error ratio", "Shipped", "Best", "Median", "Worst", "Chosen on the other streams"]
    print(tabulate(rows, headers, "pipe", floatfmt=".3f"))


if __name__ == "__main__":
    main()
