"""Figures from rows of history, and how they are printed. Shares are in percent or in points."""

from typing import NamedTuple

import numpy as np
import polars as pl
from tabulate import tabulate

from monitor.quantifiers.sample import Basis


class Headline(NamedTuple):
    """A row of the closing table."""

    measure: str
    result: str
    target: str


def error(column: str = "prevalence") -> pl.Expr:
    """Mean absolute, against the window's true share."""
    return 100 * (pl.col(column) - pl.col("share")).abs().mean()


def held(truth: str = "share") -> pl.Expr:
    """How often the interval held the window's `share`, or the `rate` that generated it."""
    inside = pl.col(truth).is_between(pl.col("lower") - 1e-12, pl.col("upper") + 1e-12)
    return 100 * inside.fill_null(False).mean()


def mean(column: str) -> pl.Expr:
    return 100 * pl.col(column).mean()


WIDTH = (mean("upper") - mean("lower")).alias("width")
BASES = [(100 * pl.col("basis").eq_missing(b.value).mean()).alias(f"on {b.value}") for b in Basis]
NOTED = (100 * pl.col("note").is_not_null().mean()).alias("with a note")
SIMULATED = [
    mean("share").alias("truth"),
    mean("prevalence").alias("estimate"),
    error().alias("error"),
    held("rate").alias("held"),
    WIDTH,
]


def summarise(rows: pl.DataFrame, by: list[str], *figures: pl.Expr, **named: pl.Expr):
    return rows.group_by(by, maintain_order=True).agg(*figures, **named)


def geometric_mean(ratios: pl.Series) -> float:
    return float(np.exp(ratios.log().mean()))


def show(title: str, table: pl.DataFrame) -> None:
    headers = [name.replace("_", " ").capitalize() for name in table.columns]
    body = tabulate(table.rows(), headers, "pipe", floatfmt=".2f", intfmt=",")
    print(f"\n## {title}\n\n{body}", flush=True)
