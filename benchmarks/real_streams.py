"""The labelled real streams under DIR/streams, which several accuracy benchmarks read."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from monitor.quantifiers.sample import Sample, as_matrix
from monitor.times import parse_duration

STREAMS = {
    "news-politics": (["other", "politics"], 60 * 24),
    "bank-marketing": (["declined", "subscribed"], 30 * 24),
    "elec2": (["down", "up"], 7 * 24),
    "airline-tweets": (["negative", "neutral", "positive"], 6),
}
"""Each stream's classes, and its window in hours."""
FEWEST_EVENTS = 50
"""A window with fewer is not scored."""


@dataclass(frozen=True)
class Stream:
    """A folder with reference.csv and events.csv.gz, as its meta.json describes it."""

    folder: Path
    classes: list[str]
    window: int
    """In seconds."""
    segments: list[str]

    @property
    def name(self) -> str:
        return self.folder.name


def find_streams(data: Path) -> list[Stream]:
    """Every stream at any depth of the folder."""
    streams = []
    for path in sorted(data.resolve().rglob("meta.json")):
        if (path.parent / "events.csv.gz").exists():
            meta = json.loads(path.read_text(encoding="utf-8"))
            window = parse_duration(meta["window"])
            streams.append(Stream(path.parent, meta["classes"], window, meta.get("segments", [])))
    return streams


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
