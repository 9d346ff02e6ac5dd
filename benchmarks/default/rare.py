"""Rates of 1% and less: intervals, very large windows, shrinking, and reviewers' errors."""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from benchmarks import simulation
from benchmarks.default import traffic
from benchmarks.default.daemon import Table
from benchmarks.default.figures import SIMULATED, Headline, geometric_mean, show, summarise
from benchmarks.default.runner import Runner

REVIEWER_ERROR = 0.01


def rare_with_labels(runner: Runner) -> Iterator[Headline]:
    axes = {"drift": (0.0, 0.5), "labels": (200, 2_000)}
    rows = runner.grid(_rare, runner.tested, **axes, seed=runner.seeds(12))
    table = summarise(rows, list(axes), *SIMULATED)
    show("A rate of 0.1% in windows of 10,000 events, with labels", table)
    result = f"{table['held'].mean():.1f}% on average and {table['held'].min():.1f}% at least"
    yield Headline("A rate of 0.1%, with labels: the interval holds", result, "")


def large_windows(runner: Runner) -> Iterator[Headline]:
    sizes = (10_000, 100_000, 1_000_000)
    rows = runner.grid(_large, runner.tested, size=sizes, seed=runner.seeds(24))
    table = summarise(rows, ["size"], *SIMULATED)
    show("A rate of 1%, with 10,000 reference rows a class", table)
    widths = " and ".join(f"{width:.2f}" for width in table["width"][1:])
    yield Headline("Width at 100,000 events and at a million", f"{widths} points", "not growing")


def shrinking(runner: Runner) -> Iterator[Headline]:
    quantifiers = {"tested": runner.tested, "unshrunk": {**runner.baseline, "shrink": False}}
    rows = runner.grid(_one_percent, quantifiers, size=(100, 1_000, 10_000), seed=runner.seeds(24))
    table = summarise(rows, ["size", "quantifier"], *SIMULATED)
    show("A rate of 1% without labels, beside the baseline with `shrink = false`", table)
    tested, unshrunk = (table.filter(quantifier=name)["error"] for name in quantifiers)
    result = f"{geometric_mean(tested / unshrunk):.3f}, and {(tested / unshrunk).max():.3f} at most"
    yield Headline("A rate of 1%: error over an unshrunk estimate's", result, "")


def reviewers(runner: Runner) -> Iterator[Headline]:
    kinds = ("right", "wrong", "wrong, with error_rates")
    rows = runner.grid(_reviewed, runner.tested, reviewers=kinds, seed=runner.seeds(12))
    table = summarise(rows.filter(pl.col("day") >= 5), ["reviewers"], *SIMULATED)
    show(f"A rate of 0.5%, and reviewers who are wrong {REVIEWER_ERROR:.0%} of the time", table)
    _, untold, told = table.rows(named=True)
    yield Headline(
        "Reviewers wrong 1% of the time: a true 0.5% reads",
        f"{told['estimate']:.2f}%, holding {told['held']:.0f}%; "
        f"{untold['estimate']:.2f}% without `error_rates`",
        "",
    )


def _rare(tested: Table, drift: float, labels: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([8, seed])
    events = traffic.events(rng, [0.001] * 15, 10_000, 3.0, drift, labels)
    return traffic.spam_history({"tested": tested}, traffic.reference(rng, 3.0), events)


def _large(tested: Table, size: int, seed: int) -> pl.DataFrame:
    """Events with equal scores are written as one row with a count."""
    rng, rate = np.random.default_rng([9, seed]), 0.01
    classifier = simulation.two_classes("calibrated", 2.0)
    scores, labels, counts = classifier.reference(rng, 10_000)
    rows = np.arange(len(labels)).repeat(counts.astype(int))
    reference = pl.DataFrame({"label": traffic.class_names(labels[rows]), "score": scores[rows, 1]})
    chances = [[1 - rate], [rate]] * classifier.chances
    counts = rng.multinomial(size, chances.ravel(), 3).reshape(-1, *chances.shape)
    day, spam, which = np.nonzero(counts)
    events = pl.DataFrame(
        {
            "ts": traffic.START + day * traffic.DAY,
            "score": classifier.scores[which, 1],
            "weight": counts[day, spam, which],
            "truth": traffic.class_names(spam),
        }
    ).with_columns(rate=rate)
    return traffic.spam_history({"tested": tested}, reference, events, weight_kind="count")


def _one_percent(quantifiers: Mapping[str, Table], size: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([10, seed])
    events = traffic.events(rng, [0.01] * 15, size)
    return traffic.spam_history(quantifiers, traffic.reference(rng), events)


def _reviewed(tested: Table, reviewers: str, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([11, seed])
    reference = traffic.reference(rng)
    events = traffic.events(rng, [0.005] * 15, 10_000, drift=0.25, labels=1_000)
    if reviewers != "right":
        wrong = pl.Series(rng.random(len(events)) < REVIEWER_ERROR)
        other = pl.col("review").replace(traffic.CLASSES, traffic.CLASSES[::-1])
        events = events.with_columns(review=pl.when(wrong).then(other).otherwise("review"))
    rates = dict.fromkeys(traffic.CLASSES, REVIEWER_ERROR)
    keys = {"labels": {"error_rates": rates}} if reviewers.endswith("error_rates") else {}
    return traffic.spam_history({"tested": tested}, reference, events, **keys)
