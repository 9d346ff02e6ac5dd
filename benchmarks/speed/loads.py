"""Synthetic events, and the projects that read them."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, softmax

from testkit.project import START, Project

WINDOW = 'size = "1h", step = "5m"'
HOURS = 5
PIECE = 1_000_000


def draw_scores(rng, labels, classes):
    if classes == 2:
        return {"score": expit(2 * rng.normal(2 * labels - 1.0)).round(5)}
    scores = softmax(2 * rng.normal(2.0 * (labels[:, None] == np.arange(classes))), axis=1)
    return {f"p_c{index}": column.round(5) for index, column in enumerate(scores.T)}


def draw_events(rng, milliseconds, segments=10, classes=2, first_segment=0):
    count = len(milliseconds)
    labels = rng.random(count) < 0.1 if classes == 2 else rng.integers(classes, size=count)
    times = pl.Series(milliseconds).cast(pl.Datetime("ms")).dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ")
    regions = pl.Series(first_segment + rng.integers(segments, size=count)).cast(pl.String)
    return pl.DataFrame({"ts": times, **draw_scores(rng, labels, classes), "region": "r" + regions})


def evenly(first, seconds, count):
    """Milliseconds, from the second `first`."""
    return first * 1000 + np.arange(count) * (seconds * 1000) // count


def new_project(folder, classes=2, window=WINDOW, keys="", segments=("region",), **settings):
    names = [f"c{index}" for index in range(classes)]
    keys = f"segments = {json.dumps(list(segments))}\n{keys}"
    project = Project(folder, window=window, keys=keys, classes=names, **settings)
    labels = np.arange(2500 * classes) % classes
    scores = draw_scores(np.random.default_rng(1), labels, classes)
    pl.DataFrame({"label": np.array(names)[labels], **scores}).write_csv(folder / "reference.csv")
    return project


@dataclass(frozen=True)
class Load:
    """Ten segments over five hours. With `times`, the same traffic for that many times as long."""

    name: str
    events: int
    times: int = 1
    suffix: str = "jsonl"
    classes: int = 2
    shuffled: bool = False
    bad_share: float = 0.0

    def project(self, folder):
        """Written once, and reused by later runs with the same --folder."""
        project = new_project(folder / f"{self.name}-{self.events}".replace(" ", "-"), self.classes)
        path = self.path(project)
        if not path.exists():
            draft = project.folder / "draft"
            self._write(draft)
            draft.rename(path)
        return project

    def path(self, project):
        return project.folder / "events" / f"events.{self.suffix}"

    def _pieces(self, rng):
        for repeat in range(self.times):
            milliseconds = evenly(START + repeat * HOURS * 3600, HOURS * 3600, self.events)
            if self.shuffled:
                rng.shuffle(milliseconds)
            for first in range(0, self.events, PIECE):
                yield draw_events(rng, milliseconds[first : first + PIECE], classes=self.classes)

    def _write(self, path):
        rng = np.random.default_rng(0)
        if self.suffix == "parquet":
            pl.concat(self._pieces(rng)).write_parquet(path)
            return
        with path.open("wb") as file:
            for number, frame in enumerate(self._pieces(rng)):
                if self.suffix == "csv":
                    frame.write_csv(file, include_header=number == 0)
                elif self.bad_share:
                    file.write(_spoil(frame.write_ndjson(), self.bad_share, rng).encode())
                else:
                    frame.write_ndjson(file)


def _spoil(text, share, rng):
    """In equal parts: cut short, a score that is a word, a time that is none, and no JSON."""
    faults = (
        lambda line: line[: len(line) // 2],
        lambda line: line.replace('"score":', '"score":"high","was":'),
        lambda line: line.replace("T", "X", 1),
        lambda line: "Traceback (most recent call last):",
    )
    lines = text.splitlines()
    for number, index in enumerate(np.flatnonzero(rng.random(len(lines)) < share)):
        lines[index] = faults[number % len(faults)](lines[index])
    return "\n".join(lines) + "\n"
