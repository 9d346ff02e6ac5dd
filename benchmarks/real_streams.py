"""The labelled real streams under DIR/streams, which several accuracy benchmarks read."""

from pathlib import Path

import numpy as np
import polars as pl

from monitor.quantifiers.sample import Sample, as_matrix

STREAMS = {
    "news-politics": (["other", "politics"], 60 * 24),
    "bank-marketing": (["declined", "subscribed"], 30 * 24),
    "elec2": (["down", "up"], 7 * 24),
    "airline-tweets": (["negative", "neutral", "positive"], 6),
}
"""Each stream's classes, and its window in hours."""
FEWEST_EVENTS = 50
"""A window with fewer is not scored."""


def read(path: Path, classes: list[str]) -> tuple[pl.DataFrame, np.ndarray, np.ndarray]:
    """A reference or an event file: its rows, (rows, classes) scores and class indexes."""
    frame = pl.read_csv(path, try_parse_dates=True)
    columns = frame["score"] if len(classes) == 2 else frame.select(f"p_{c}" for c in classes)
    scores = as_matrix(columns.to_numpy())
    labels = frame["label"].replace_strict(classes, range(len(classes))).to_numpy()
    return frame, scores / scores.sum(axis=1, keepdims=True), labels


def tumbling(path: Path, classes: list[str], hours: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """The scores and labels of each window of an event file, the empty ones included."""
    frame, scores, labels = read(path, classes)
    index = frame["ts"].dt.epoch("s").to_numpy() // (hours * 3600)
    return [(scores[index == i], labels[index == i]) for i in range(index.min(), index.max() + 1)]


def sample_of(scores: np.ndarray) -> Sample:
    return Sample(scores, np.ones(len(scores)), np.ones(len(scores)))
