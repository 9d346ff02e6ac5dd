"""The peer with labels: prediction-powered inference (PPI++), with its own power tuning."""

import numpy as np
import polars as pl
from ppi_py import ppi_mean_pointestimate

from benchmarks.default.daemon import Case


def prediction_powered(case: Case, history: pl.DataFrame) -> pl.Series:
    """For each row of history, the class's share by that window's own labels and scores."""
    starts = pl.col("ts") // case.window * case.window
    windows = case.events.with_columns(starts).partition_by("ts", as_dict=True)
    shares = []
    for start, name in history.select("window_start", "class").rows():
        events = windows[start,]
        scores = events["score" if "score" in events else f"p_{name}"].cast(float).to_numpy()
        if "score" in events and name == case.classes[0]:
            scores = 1 - scores
        drawn = events["review"].is_not_null().to_numpy()
        hits = (events["review"].drop_nulls() == name).cast(float).to_numpy()
        if drawn.all():
            shares.append(hits.mean())
        else:
            shares.append(ppi_mean_pointestimate(hits, scores[drawn], scores[~drawn])[0])
    return pl.Series(np.clip(shares, 0, 1))
