"""Ham's scores have drifted and labels have taught that. Then the labels stop."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.default import traffic
from benchmarks.default.daemon import Table
from benchmarks.default.figures import BASES, NOTED, SIMULATED, Headline, show, summarise
from benchmarks.default.runner import Runner

LABELLED_DAYS = 10
LABELS = 200
MEMORY = 200  # the default
AGES = (0, 1, 10, 50, MEMORY - 1, MEMORY, MEMORY + 1, MEMORY + 10)


def spike(runner: Runner) -> Iterator[Headline]:
    rows = runner.grid(_spike, runner.tested, separation=(3.0, 2.0), seed=runner.seeds(40))
    rows = rows.filter(pl.col("day") >= LABELLED_DAYS - 1)
    within = 100 * pl.col("prevalence").is_between(0.08, 0.12).mean()
    table = summarise(rows, ["separation", "day"], *SIMULATED, within.alias("reads 8 to 12"))
    show(f"A spike from 2% to 10% on day {LABELLED_DAYS}, the first without labels", table)
    strong, weaker = table.filter(day=LABELLED_DAYS)["estimate"]
    result = f"{strong:.1f}%, and {weaker:.1f}% with the weaker classifier"
    yield Headline("A spike to 10% after a drift reads", result, "8 to 12%")


def old_labels(runner: Runner) -> Iterator[Headline]:
    rows = runner.grid(_old_labels, runner.tested, labels=(LABELS, 0), seed=runner.seeds(8))
    age = pl.col("day") - (LABELLED_DAYS - 1)
    since = pl.when(pl.col("labels") > 0).then(age.cast(str)).otherwise(pl.lit("never labelled"))
    rows = rows.filter(age.is_in(AGES)).with_columns(days_since_labels=since)
    table = summarise(rows, ["days_since_labels"], *SIMULATED, *BASES, NOTED)
    show("A steady 5% after a drift, as the labels age", table)
    past = table.row(by_predicate=pl.col("days_since_labels") == str(MEMORY), named=True)
    yield Headline(
        "One window past `memory`, a true 5% reads",
        f"{past['estimate']:.1f}%, holding {past['held']:.0f}%, {past['with a note']:.0f}% noted",
        "",
    )


def _spike(tested: Table, separation: float, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([1, seed])
    rates, labels = [0.02] * LABELLED_DAYS + [0.1], [LABELS] * LABELLED_DAYS + [0]
    events = traffic.events(rng, rates, 5_000, separation, drift=0.5, labels=labels)
    return traffic.spam_history({"tested": tested}, traffic.reference(rng, separation), events)


def _old_labels(tested: Table, labels: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([2, seed])
    counts = [labels] * LABELLED_DAYS + [0] * max(AGES)
    events = traffic.events(rng, [0.05] * len(counts), 2_000, 3.0, drift=1.0, labels=counts)
    return traffic.spam_history({"tested": tested}, traffic.reference(rng, 3.0), events)
