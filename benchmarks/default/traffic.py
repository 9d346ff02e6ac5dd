"""Simulated references and events of two classes, and their history.

A classifier's evidence is normal with unit variance, and the classes' means are `separation` apart.
1, 2 and 3 are an AUC of 0.76, 0.92 and 0.98.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from benchmarks.default import daemon
from benchmarks.default.daemon import Case, Table
from testkit.project import draw_scores

CLASSES = ["ham", "spam"]
DAY = 86_400
START = 1_577_836_800  # 2020-01-01T00:00:00Z


def class_names(spam: np.ndarray) -> pl.Series:
    return pl.Series(CLASSES).gather(spam.astype(int))


def reference(rng: np.random.Generator, separation: float = 2.0, rows: int = 2_000) -> pl.DataFrame:
    """`rows` of each class."""
    spam = np.arange(2 * rows) % 2
    return pl.DataFrame({"label": class_names(spam), "score": draw_scores(spam, rng, separation)})


def events(
    rng: np.random.Generator,
    rates: ArrayLike,
    size: int,
    separation: float = 2.0,
    drift: float = 0.0,
    labels: ArrayLike = 0,
) -> pl.DataFrame:
    """A day of `size` events for each rate, of which `labels` (one number, or one a day) have one.

    Ham's evidence is `drift` standard deviations higher than in the reference.
    """
    rates = np.asarray(rates, float)
    day, place = np.divmod(np.arange(len(rates) * size), size)
    spam = rng.random(len(day)) < rates[day]
    scores = draw_scores(np.where(spam, 1.0, drift / separation), rng, separation)
    # The events of a day are independent, so its first ones are a random sample.
    reviewed = pl.Series(place < np.broadcast_to(labels, len(rates))[day])
    frame = pl.DataFrame(
        {"ts": START + day * DAY, "score": scores, "truth": class_names(spam), "rate": rates[day]}
    )
    return frame.with_columns(review=pl.when(reviewed).then("truth"))


def spam_history(
    quantifiers: Mapping[str, Table],
    reference: pl.DataFrame,
    events: pl.DataFrame,
    segment: str | None = None,
    **keys: object,
) -> pl.DataFrame:
    """The rows of the class spam, with their `day`, counted from 0."""
    rows = daemon.run(Case(CLASSES, DAY, reference, events, segment, keys), quantifiers)
    rows = rows.filter(pl.col("class") == "spam")
    return rows.with_columns(day=(pl.col("window_start") - START) // DAY)
