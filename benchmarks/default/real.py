"""The real streams: without labels, with a campaign added, with labels, and by segment."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.default import daemon
from benchmarks.default.daemon import Case, Table
from benchmarks.default.figures import (
    BASES,
    WIDTH,
    Headline,
    error,
    geometric_mean,
    held,
    mean,
    show,
    summarise,
)
from benchmarks.default.runner import Runner
from benchmarks.real_streams import Stream

FEWEST_EVENTS = 100
FEWEST_IN_SEGMENT = 50
LABELS = 20
LABELS_FOR_SEGMENTS = 50
CAMPAIGN_GAP = 25  # windows, so that a campaign has left the recent history before the next
SEEDS = 8

_WINDOWS = pl.struct("segment", "window_start").n_unique().alias("windows")
_FIGURES = [_WINDOWS, error("naive").alias("naive"), error().alias("default")]
_INTERVAL = [held().alias("held"), WIDTH, *BASES]


def unlabelled(runner: Runner) -> Iterator[Headline]:
    rows = runner.grid(_unlabelled, runner.tested, stream=runner.streams)
    table = summarise(rows, ["stream"], *_FIGURES, _over("naive"), *_INTERVAL)
    show("Real streams, no labels", table)
    losses = ", ".join(table.filter(pl.col("ratio") > 1)["stream"]) or "none"
    yield Headline(
        "No labels: error over the naive count's",
        f"{geometric_mean(table['ratio']):.3f}",
        "at most 0.68",
    )
    yield Headline("No labels: streams where the naive count wins", losses, "")
    yield Headline(
        "No labels: the interval holds",
        f"{table['held'].mean():.1f}%, {table['width'].mean():.1f} points wide",
        "75%, at most 25 points wide",
    )


def campaigns(runner: Runner) -> Iterator[Headline]:
    before = runner.grid(_unlabelled, runner.tested, stream=runner.streams)
    offsets = range(3, CAMPAIGN_GAP, 10) if runner.quick else range(CAMPAIGN_GAP)
    after = runner.grid(_with_campaigns, runner.tested, stream=runner.streams, offset=offsets)
    rows = after.join(before, on=["stream", "window_start", "class"], suffix="_before")

    def rise(column: str) -> pl.Expr:
        return mean(column) - mean(f"{column}_before")

    table = summarise(
        rows.sort("stream"),
        ["stream"],
        campaigns=pl.len(),
        true_rise=rise("share"),
        naive=rise("naive") / rise("share"),
        default=rise("prevalence") / rise("share"),
    )
    show("Real streams, no labels: the share of a campaign that shows", table)
    yield Headline(
        "No labels: share of an added campaign that shows",
        f"{table['default'].mean():.3f}",
        "at least 0.60",
    )


def labelled(runner: Runner) -> Iterator[Headline]:
    for count in runner.labels:
        shared = (runner.tested, count, runner.ppi)
        rows = runner.grid(_labelled, *shared, stream=runner.streams, seed=runner.seeds(SEEDS))
        others = [error(name).alias(name) for name in ("alone", "ppi") if name in rows]
        table = summarise(rows, ["stream"], *_FIGURES, *others, _over("alone"), *_INTERVAL)
        show(f"Real streams, {count} labels a window", table)
        yield Headline(
            f"{count} labels a window: error over that of the labels alone",
            f"{geometric_mean(table['ratio']):.3f}, holding {table['held'].mean():.1f}% "
            f"on average and {table['held'].min():.1f}% at least",
            "at most 0.45, holding 92% and 85%" if count == LABELS else "",
        )
        if runner.ppi:
            ratio = geometric_mean(table["default"] / table["ppi"])
            yield Headline(f"{count} labels a window: error over PPI's", f"{ratio:.3f}", "")


def segments(runner: Runner) -> Iterator[Headline]:
    measure = f"{LABELS_FOR_SEGMENTS} labels a window, segments: error over the naive count's"
    streams = [stream for stream in runner.streams if _has_large_segments(stream)]
    if not streams:
        yield Headline(measure, "no stream has segments that large", "")
        return
    rows = runner.grid(_segmented, runner.tested, stream=streams, seed=runner.seeds(SEEDS))
    table = summarise(rows, ["stream"], *_FIGURES, _over("naive"), *_INTERVAL)
    show(f"Real streams by segment, {LABELS_FOR_SEGMENTS} labels a window in all", table)
    yield Headline(
        measure,
        f"{geometric_mean(table['ratio']):.3f}, holding {table['held'].mean():.1f}%",
        "at most 0.35, holding 90%",
    )


def _over(column: str) -> pl.Expr:
    return (error() / error(column)).alias("ratio")


def case_of(stream: Stream) -> Case:
    """The files' text is passed on as it is, but for the times and the true labels."""
    reference = pl.read_csv(stream.folder / "reference.csv", infer_schema=False)
    events = pl.read_csv(stream.folder / "events.csv.gz", infer_schema=False)
    seconds = pl.col("ts").str.to_datetime(time_zone="UTC").dt.epoch("s")
    events = events.with_columns(seconds).rename({"label": "truth"})
    return Case(stream.classes, stream.window, reference, events.sort("ts", maintain_order=True))


def _has_large_segments(stream: Stream) -> bool:
    if not stream.segments:
        return False
    sizes = case_of(stream).events.group_by(stream.segments[0], pl.col("ts") // stream.window).len()
    return (sizes["len"] >= FEWEST_IN_SEGMENT).any()


def with_labels(case: Case, count: int, seed: int) -> Case:
    """`count` events of each window, chosen at random, carry their label."""
    order = pl.Series(np.random.default_rng(seed).permutation(len(case.events)))
    drawn = pl.col("order").rank().over(pl.col("ts") // case.window) <= count
    events = case.events.with_columns(order=order).with_columns(review=pl.when(drawn).then("truth"))
    return replace(case, events=events.drop("order"))


def _scored(case: Case, tested: Table, fewest: int = FEWEST_EVENTS) -> pl.DataFrame:
    rows = daemon.run(case, {"tested": tested}).filter(pl.col("events") >= fewest)
    if missing := rows["prevalence"].null_count():
        raise RuntimeError(f"{missing} rows of history with enough events have no estimate")
    return rows


def _unlabelled(tested: Table, stream: Stream) -> pl.DataFrame:
    return _scored(case_of(stream), tested)


def _with_campaigns(tested: Table, stream: Stream, offset: int) -> pl.DataFrame:
    """The last class's rows of the windows that got a third more events, all of that class."""
    case, rng = case_of(stream), np.random.default_rng(offset)
    events, last = case.events, case.classes[-1]
    index = events["ts"].to_numpy() // case.window
    windows, sizes = np.unique(index, return_counts=True)
    chosen = ((windows - windows[0]) % CAMPAIGN_GAP == offset) & (sizes >= FEWEST_EVENTS)
    starts = windows[chosen] * case.window
    times = starts.repeat(sizes[chosen] // 3)
    pool = events.filter(pl.col("truth") == last)
    added = pool[rng.integers(len(pool), size=len(times))].with_columns(ts=pl.Series(times))
    needed = events.filter(index <= windows[chosen].max(initial=windows[0]))
    rows = _scored(replace(case, events=pl.concat([needed, added]).sort("ts")), tested)
    return rows.filter(pl.col("class") == last, pl.col("window_start").is_in(starts.tolist()))


def _labelled(tested: Table, count: int, ppi: bool, stream: Stream, seed: int) -> pl.DataFrame:
    case = with_labels(case_of(stream), count, seed)
    rows = _scored(case, tested)
    if ppi:
        from benchmarks.default.ppi import prediction_powered

        rows = rows.with_columns(ppi=prediction_powered(case, rows))
    return rows


def _segmented(tested: Table, stream: Stream, seed: int) -> pl.DataFrame:
    case = with_labels(case_of(stream), LABELS_FOR_SEGMENTS, seed)
    rows = _scored(replace(case, segment=stream.segments[0]), tested, FEWEST_IN_SEGMENT)
    return rows.filter(pl.col("segment") != "all")
