"""Segments too small to be estimated well alone, and ones that really differ from the rest."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.default import traffic
from benchmarks.default.daemon import Table
from benchmarks.default.figures import BASES, SIMULATED, Headline, show, summarise
from benchmarks.default.runner import Runner

SEGMENTS = 1_000
SEGMENT_EVENTS = 50
RATE = 0.01
HOTTER = 5
HOT_EVENTS = (50, 500, 5_000)
DAYS = 3
LEARNING_DAYS = 10


def small_segments(runner: Runner) -> Iterator[Headline]:
    rows = runner.grid(_many, runner.tested, hot_events=(0, *HOT_EVENTS), seed=runner.seeds(4))
    kind = pl.col("segment").str.replace(r"^group=\d+$", "the small ones")
    table = summarise(rows.with_columns(kind), ["hot_events", "segment"], *SIMULATED)
    title = f"{SEGMENTS:,} segments of {SEGMENT_EVENTS} events at {RATE:.0%}, without labels"
    show(f"{title}, and one {HOTTER} times hotter", table.sort("hot_events", "segment"))
    alike = dict(table.filter(hot_events=0).select("segment", "estimate").rows())
    yield Headline(
        "Small segments at 1%, on average",
        f"{alike['the small ones']:.2f}%, and `all` {alike['all']:.2f}%",
        "within 0.2 points of `all`",
    )
    hot = table.filter(segment="group=hot")
    yield Headline(
        f"One of them at 5%, with {' / '.join(f'{size:,}' for size in HOT_EVENTS)} events",
        " / ".join(f"{a:.1f}%, holding {b:.0f}%" for a, b in hot.select("estimate", "held").rows()),
        "",
    )


def unlabelled_segment(runner: Runner) -> Iterator[Headline]:
    rows = runner.grid(_unlabelled, runner.tested, small_rate=(0.02, 0.1), seed=runner.seeds(16))
    rows = rows.filter(pl.col("day") >= LEARNING_DAYS, pl.col("segment") != "group=large")
    table = summarise(rows, ["small_rate", "segment"], *SIMULATED, *BASES)
    show("After a drift: 40 events a day without labels, beside 5,000 at 2% with 200", table)
    small = table.filter(small_rate=0.02, segment="group=small").row(0, named=True)
    yield Headline(
        "A small segment without labels at 2% reads",
        f"{small['estimate']:.1f}%, holding {small['held']:.0f}%",
        "",
    )


def _many(tested: Table, hot_events: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng([3, seed])
    reference = traffic.reference(rng)
    small = traffic.events(rng, [RATE] * DAYS, SEGMENTS * SEGMENT_EVENTS)
    parts = [small.with_columns(group=(pl.int_range(pl.len()) % SEGMENTS).cast(str))]
    if hot_events:
        hot = traffic.events(rng, [HOTTER * RATE] * DAYS, hot_events)
        parts.append(hot.with_columns(group=pl.lit("hot")))
    events = pl.concat(parts).sort("ts", maintain_order=True)
    quantifiers = {"tested": tested}
    return traffic.spam_history(quantifiers, reference, events, "group", max_segments=SEGMENTS + 1)


def _unlabelled(tested: Table, small_rate: float, seed: int) -> pl.DataFrame:
    rng, days = np.random.default_rng([4, seed]), 2 * LEARNING_DAYS
    reference = traffic.reference(rng, 3.0)
    groups = {
        "large": traffic.events(rng, [0.02] * days, 5_000, 3.0, drift=0.5, labels=200),
        "small": traffic.events(rng, [small_rate] * days, 40, 3.0, drift=0.5),
    }
    events = pl.concat(frame.with_columns(group=pl.lit(name)) for name, frame in groups.items())
    events = events.sort("ts", maintain_order=True)
    return traffic.spam_history({"tested": tested}, reference, events, "group")
