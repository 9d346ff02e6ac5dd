"""Mean absolute error of every method, ours and the peers', on the paper's 37 UCI tasks.

    python -m benchmarks.uci --data DIR

DIR holds uci-scores.parquet: classifier, task, split, part (reference or pool), score, label. The
tasks are from the UCI Machine Learning Repository, as chosen by Castaño et al. (AAAI 2023). For
each classifier, task and split there are 19 bags, at 0.05, 0.10 ... 0.95, of min(pool, 1000) scores
drawn per class with replacement. Every method sees the same bags.
"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks import peers
from monitor.quantifiers.registry import METHODS
from monitor.quantifiers.sample import as_matrix

OURS = [name for name in METHODS if name != "anchored"] + [*peers.OUR_VARIANTS, peers.ADAPTING]
KEYS = ["classifier", "task", "split"]
QUAPY_BCTS = ("QuaPy", "emq+bcts")
QUAPY_CANNOT_CALIBRATE = {
    ("forest", "tictactoe"),
    ("naive_bayes", "balance.1"),
    ("naive_bayes", "balance.3"),
}
"""Its optimiser steps to a temperature of 0 and raises. A second table leaves these out for all."""


def bags(random: np.random.Generator, pool: pl.DataFrame):
    scores, labels = pool["score"].to_numpy().astype(float), pool["label"].to_numpy()
    size = min(len(pool), 1_000)
    for rate in np.arange(1, 20) / 20:
        positives = round(rate * size)
        counts = (size - positives, positives)
        drawn = [random.choice(scores[labels == k], count) for k, count in enumerate(counts)]
        yield as_matrix(np.concatenate(drawn)), positives / size


def measure(table: pl.DataFrame, methods: list[tuple[str, str]], seed: int) -> pl.DataFrame:
    """One row per method and case."""
    random, rows = np.random.default_rng(seed), []
    for key, case in table.sort(KEYS, maintain_order=True).group_by(KEYS, maintain_order=True):
        reference = case.filter(part="reference")
        scores = as_matrix(reference["score"].to_numpy().astype(float))
        drawn = list(bags(random, case.filter(part="pool")))
        for library, method in methods:
            if (library, method) == QUAPY_BCTS and key[:2] in QUAPY_CANNOT_CALIBRATE:
                continue
            predict = peers.fit(library, method, scores, reference["label"].to_numpy())
            error = float(np.mean([abs(predict(bag)[1] - rate) for bag, rate in drawn]))
            rows.append((*key, library, method, error))
    return pl.DataFrame(rows, [*KEYS, "library", "method", "error"], orient="row")


def print_errors(errors: pl.DataFrame) -> None:
    """The methods that ran on every one of these cases."""
    cases = errors.n_unique(KEYS)
    errors = errors.filter(pl.len().over("library", "method") == cases)
    print(f"\nOn {cases} cases:\n")
    families = sorted(errors["classifier"].unique())
    mean = pl.col("error").mean()
    table = errors.group_by("library", "method").agg(
        *(pl.col("error").filter(pl.col("classifier") == f).mean().alias(f) for f in families),
        all=mean,
    )
    columns = [*families, "all"]
    print("| Method | Library |", " | ".join(columns), "|")
    print("|---|---|" + "--:|" * len(columns))
    for row in table.sort("all").iter_rows(named=True):
        cells = " | ".join(f"{row[column]:.4f}" for column in columns)
        print(f"| {row['method']} | {row['library']} | {cells} |")
    theirs = table.filter(pl.col("library") != "ours")
    for method in ("auto", peers.UNSHRUNK, peers.ADAPTING) if len(theirs) else ():
        ours = table.filter(method=method)
        ratios = (f"{name} {ours[name].item() / theirs[name].min():.3f}" for name in columns)
        print(f"\n{method}: error over the best peer's:", ", ".join(ratios))


def print_findings(errors: pl.DataFrame) -> None:
    """The comparisons that the paper draws from its Table 3."""
    print("\n| Classifier | HDy beats AC | QUANTy beats PAC | SORD within 0.0005 of CDFy |")
    print("|---|--:|--:|--:|")
    ours = errors.filter(library="ours").sort("classifier")
    for (family,), part in ours.group_by("classifier", maintain_order=True):
        tasks = part.pivot("method", index="task", values="error", aggregate_function="mean")
        wins = (
            tasks["hdy"] < tasks["ac"],
            tasks["quanty"] < tasks["pac"],
            (tasks["sord"] - tasks["cdfy"]).abs() <= 0.0005,
        )
        print(f"| {family} |", " | ".join(f"{won.sum()} of {len(tasks)}" for won in wins), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers", nargs="*", choices=peers.PEERS, default=list(peers.PEERS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    methods = [("ours", name) for name in OURS]
    methods += [(library, name) for library in options.peers for name in peers.PEERS[library]]
    errors = measure(pl.read_parquet(options.data / "uci-scores.parquet"), methods, options.seed)
    print_errors(errors)
    if "QuaPy" in options.peers:
        print_errors(errors.filter(pl.len().over(KEYS) == len(methods)))
    print_findings(errors)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
