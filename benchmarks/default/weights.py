"""A reference that was sampled by score, and events whose views are heavy-tailed."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.default import traffic
from benchmarks.default.daemon import Table
from benchmarks.default.figures import SIMULATED, Headline, held, mean, show, summarise
from benchmarks.default.runner import Runner

RATE = 0.02
REVIEWED = 500  # of the flagged events, and as many of the others
TAILS = {
    "log-normal 1.5": lambda rng, size: rng.lognormal(0, 1.5, size),
    "log-normal 2.5": lambda rng, size: rng.lognormal(0, 2.5, size),
    "Pareto 1.2": lambda rng, size: 1 + rng.pareto(1.2, size),
}
_FIT_FAILED = mean("fit_failed").alias("fit failed")


def weighted_reference(runner: Runner) -> Iterator[Headline]:
    axes = {"separation": (2.0, 3.0)}
    rows = pl.concat(
        runner.grid(_reviewed, runner.tested, weighted=[weighted], **axes, seed=runner.seeds(count))
        for weighted, count in ((False, 24), (True, 160))
    )
    table = summarise(rows, ["weighted", "separation"], *SIMULATED, _FIT_FAILED)
    show(f"A reference of {REVIEWED} flagged and {REVIEWED} other rows", table)
    yield _holding("Weighted references: the interval holds", table.filter(weighted=True))


def exposure(runner: Runner) -> Iterator[Headline]:
    kinds = ("count", "exposure")
    rows = runner.grid(_viewed, runner.tested, kind=kinds, views=TAILS, seed=runner.seeds(16))
    table = summarise(rows, ["kind", "views"], *SIMULATED, held().alias("held share"), _FIT_FAILED)
    show("The share of views that went to spam, by `weight_kind`", table)
    chosen = table.filter(kind="exposure").with_columns(held="held share")
    yield _holding("Heavy-tailed exposures: the interval holds the share of views", chosen)


def _holding(measure: str, table: pl.DataFrame) -> Headline:
    result = f"{table['held'].mean():.1f}% on average and {table['held'].min():.1f}% at least"
    return Headline(measure, result, "92%")


def _reviewed(tested: Table, weighted: bool, separation: float, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([5, seed])
    past = traffic.events(rng, [RATE], 50_000, separation)
    flagged = pl.col("score") > 0.5
    reference = (
        past.select("score", label="truth", stands_for=pl.len().over(flagged) / REVIEWED)
        .filter(pl.int_range(pl.len()).over(flagged) < REVIEWED)
        .select(pl.all() if weighted else pl.exclude("stands_for"))
    )
    keys = {"reference_weight": "stands_for"} if weighted else {}
    events = traffic.events(rng, [RATE] * 3, 10_000, separation)
    return traffic.spam_history({"tested": tested}, reference, events, **keys)


def _viewed(tested: Table, kind: str, views: str, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([6, seed])
    events = traffic.events(rng, [0.1] * 20, 5_000)
    events = events.with_columns(weight=np.ceil(TAILS[views](rng, len(events))).astype(int))
    reference = traffic.reference(rng)
    return traffic.spam_history({"tested": tested}, reference, events, weight_kind=kind)
