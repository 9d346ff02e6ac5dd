"""The error and coverage of periods' estimates, beside the naive count and the windows' average.

python -m benchmarks.period_accuracy [--data DIR] [--seeds N]

With --data it reads the real streams, and otherwise simulated months.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.default import daemon
from benchmarks.default.daemon import Case
from benchmarks.default.real import FEWEST_EVENTS, case_of
from benchmarks.real_streams import find_streams
from monitor.engine.periods import open_periods
from testkit.project import draw_scores

DAY, WEEK = 86_400, 7 * 86_400
DESIGNS = {"none": (0, 0), "even": (20, 20), "first quarter": (20, 0), "denser at first": (65, 5)}
"""The labels a window: in the first quarter of each period, and in the rest."""
MONTH, MONTHS = 28 * DAY, 4
SIMULATED = {
    "steady": (0.1, 0.0),
    "drifting": (0.1, 0.5),
    "rare": (0.005, 0.0),
    "rare, drifting": (0.01, 0.2),
}
"""The usual rate, and how far the negatives' scores rise in each month, in standard deviations."""


def real_case(stream):
    """Weeks of daily windows, or four weeks of weekly ones. The shortest stream has only days."""
    case = case_of(stream)
    if stream.window < DAY:
        return case, DAY
    return (
        (replace(case, window=DAY), WEEK)
        if stream.window < WEEK
        else (replace(case, window=WEEK), MONTH)
    )


def simulated_case(rate, drift, seed):
    """Daily windows of 1,000 events in five regions. Rate and drift also wander from day to day."""
    rng, days = np.random.default_rng(seed), MONTHS * MONTH // DAY
    times = np.sort(rng.integers(days * DAY, size=1_000 * days))
    rates = rate * np.exp(rng.normal(0, 0.08, days).cumsum() / 2 + rng.normal(0, 0.15, days))
    region = rng.integers(5, size=len(times))
    truth = rng.random(len(times)) < rates[times // DAY] * (0.6 + 0.2 * region)
    moves = drift * (times % MONTH / MONTH + rng.normal(0, 0.1, days)[times // DAY])
    names, known = np.array(["no", "yes"]), rng.random(2_000) < 0.3
    events = {"ts": times + 700 * MONTH, "region": region.astype(str), "truth": names[truth * 1]}
    events["score"] = draw_scores(np.where(truth, 1.0, moves / 2.5), rng, 2.5)
    reference = pl.DataFrame({"label": names[known * 1], "score": draw_scores(known, rng, 2.5)})
    return Case(list(names), DAY, reference, pl.DataFrame(events), "region"), MONTH


def with_labels(case, length, design, seed):
    first, rest = DESIGNS[design]
    if not first:
        return case
    order = pl.Series(np.random.default_rng(seed).permutation(len(case.events)))
    start = pl.col("ts") // case.window * case.window
    count = pl.when(start % length < length / 4).then(first).otherwise(rest)
    review = pl.when(pl.col("order").rank().over(start) <= count).then("truth")
    return replace(case, events=case.events.with_columns(order=order).with_columns(review=review))


def period_rows(database, starts, length):
    (reader,) = open_periods(database, "benchmark")
    for period in reader.read([(start, start + length) for start in starts], None):
        for segment, own in period.sets.items():
            if own.pane.events >= FEWEST_EVENTS:
                found = own.assessment.estimates["auto"]
                figures = zip(
                    own.assessment.naive, found.prevalence, found.lower, found.upper, strict=True
                )
                for name, each in zip(reader.monitor.classes, figures, strict=True):
                    yield segment, period.start, name, *each


def scored(case, length):
    """A row for each period, segment and class. Windows are averaged by their events."""
    truth, keys = (
        daemon.true_shares(replace(case, window=length)),
        ["segment", "window_start", "class"],
    )
    with daemon.database_of(case, {"auto": {"method": "auto"}}) as database:
        rows = list(period_rows(database, truth["window_start"].unique().sort(), length))
        with database.read() as connection:
            windows = daemon.read_history(connection).drop_nulls("prevalence")
    figures = ["prevalence", "lower", "upper"]
    mean = pl.col(figures).dot("events") / pl.col("events").sum()
    windows = (
        windows.with_columns(pl.col("window_start") // length * length).group_by(keys).agg(mean)
    )
    periods = pl.DataFrame(rows, [*keys, "naive", *figures], orient="row")
    return periods.join(truth, keys).join(windows, keys, suffix="_windows")


def summary(rows, by):
    """In points, over all classes."""
    figures = {"periods": pl.col("window_start").n_unique()}
    for name in ("naive", "alone", "prevalence_windows", "prevalence"):
        figures[name.replace("prevalence_", "").replace("prevalence", "period")] = (
            100 * (pl.col(name) - pl.col("share")).abs().mean()
        )
    for name, suffix in (("period", ""), ("windows", "_windows")):
        lower, upper = pl.col(f"lower{suffix}"), pl.col(f"upper{suffix}")
        figures[f"{name} held"] = 100 * pl.col("share").is_between(lower, upper).mean()
        figures[f"{name} width"] = 100 * (upper - lower).mean()
    return rows.group_by(by, maintain_order=True).agg(**figures)


def trials(data, seeds):
    for design in DESIGNS:
        for stream in find_streams(data / "streams") if data else SIMULATED:
            for seed in range(1 if data and design == "none" else seeds):
                case, length = (
                    real_case(stream) if data else simulated_case(*SIMULATED[stream], seed)
                )
                names = {"labels": design, "stream": stream.name if data else stream}
                rows = scored(with_labels(case, length, design, seed), length)
                yield rows.with_columns(**{key: pl.lit(name) for key, name in names.items()})


def show(rows):
    pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=200,
        float_precision=2,
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
    )
    for title, own in (
        ("all", pl.col("segment") == "all"),
        ("Segments", pl.col("segment") != "all"),
    ):
        if len(table := summary(rows.filter(own), ["labels", "stream"])):
            means = table.group_by("labels", maintain_order=True).agg(
                *(
                    (pl.col("period") / pl.col(other)).log().mean().exp().alias(f"over {other}")
                    for other in ("naive", "alone", "windows")
                ),
                pl.col("^.* (held|width)$").mean(),
            )
            print(title, table, means, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    show(pl.concat(trials(options.data, options.seeds)))
