"""What the audit's choice of events gains over a uniform sample of the same size.

    python -m benchmarks.audit --data DIR

DIR/streams/*/ hold reference.csv and events.csv.gz. One export covers the whole stream, every row
gets its true label, and the default estimates each tumbling window of 50 events or more. The last
stream is simulated: 2% of its events are positive, and its scores drift.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.real_streams import FEWEST_EVENTS, find_streams, read
from monitor.estimation.adaptation import Earlier, assess_whole
from monitor.estimation.fitted_reference import FittedReference
from monitor.estimation.recipe import RECENT_SPANS
from monitor.estimation.span_labels import SpanLabels
from monitor.events.batch import Batch
from monitor.labels.candidates import CandidateSampler
from monitor.labels.design import choose
from monitor.labels.risk import audit_calibration
from monitor.quantifiers.sample import Labelled, as_matrix
from monitor.windows.pane import Pane
from testkit.adaptive import Events, fit
from testkit.panes import summarise


class Stream(NamedTuple):
    name: str
    reference: FittedReference
    size: int
    times: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    views: np.ndarray | None = None

    def batch(self, ids: pl.Series | None = None) -> Batch:
        return Batch(self.times * 10**6, self.scores, self.views, ids=ids)

    def panes(self) -> dict[int, Pane]:
        """By the window's number."""
        kind, classes = None if self.views is None else "exposure", self.reference.settings.classes
        stored = summarise(self.batch(), self.size, kind, len(classes), {}, [])
        return {start // self.size: pane for (_, start), pane in stored.items()}


def fitted(scores: np.ndarray, labels: np.ndarray) -> FittedReference:
    return fit(Events(as_matrix(scores), labels, labels))


def real_streams(data: Path) -> Iterator[Stream]:
    for found in find_streams(data):
        reference = fitted(*read(found.folder / "reference.csv", found.classes)[1:])
        frame, scores, labels = read(found.folder / "events.csv.gz", found.classes)
        times = frame["ts"].dt.epoch("s").to_numpy()
        order = times.argsort(kind="stable")
        scores = scores[:, 1] if len(found.classes) == 2 else scores
        yield Stream(
            found.name, reference, found.window, times[order], scores[order], labels[order]
        )


def rare_stream() -> Stream:
    random = np.random.default_rng(0)

    def draw(count: int, drift: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        labels = (random.random(count) < 0.02).astype(int)
        return expit(2.5 * random.normal(2.5 * labels - 1.25) - 3.9 + drift), labels

    times = np.arange(30 * 2_000) * 3_600 // 2_000
    drift = random.normal(0, 0.4, 30).cumsum()[times // 3_600]
    reference = fitted(*draw(10_000, 0.0))
    return Stream("simulated, rare", reference, 3_600, times, *draw(len(times), drift))


def audited(stream: Stream, budget: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The chosen events' indexes, and their probabilities."""
    ids = f"{seed} " + pl.int_range(len(stream.times), eager=True).cast(pl.String)
    sampler = CandidateSampler(stream.size, len(stream.reference.settings.classes))
    sampler.add(stream.batch(ids), {}, [])
    until, calibration = int(stream.times.max()) + 1, audit_calibration(stream.reference.rows)
    design, chosen = choose(sampler.periods().values(), (), budget, 0, until, calibration)
    return chosen["id"].str.split(" ").list.last().cast(int).to_numpy(), design.levels(chosen)


def uniform(stream: Stream, budget: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    count = len(stream.times)
    chosen = np.random.default_rng(seed).choice(count, budget, replace=False)
    return chosen, np.full(budget, budget / count)


def outcomes(
    stream: Stream, panes: dict[int, Pane], chosen: np.ndarray, probabilities: np.ndarray
) -> Iterator[np.ndarray]:
    """(3, classes) for each window: the error, the interval's width, and whether it held."""
    windows, spans = stream.times // stream.size, {}
    views = np.ones(len(windows)) if stream.views is None else stream.views
    for window, pane in sorted(panes.items()):
        own, events = windows[chosen] == window, slice(*windows.searchsorted([window, window + 1]))
        rows = chosen[own]
        columns = as_matrix(stream.scores[rows]), stream.labels[rows], np.ones(len(rows))
        imported = {"": Labelled(*columns, views[rows] / probabilities[own])} if own.any() else {}
        audits = SpanLabels.of(pane, imported)
        aged = [(window - other, spans[other]) for other in reversed(spans)]
        recent = [(age, span) for age, span in aged if age <= RECENT_SPANS]
        labelled = [(age, span) for age, span in aged if any(e.labels for e in span.values())]
        [spans[window]] = stream.reference.evidence([pane], [audits])
        if pane.records >= FEWEST_EVENTS:
            assessment = assess_whole(stream.reference, pane, [audits], Earlier(recent, labelled))
            found = assessment.estimates["auto"]
            truth = (
                np.bincount(stream.labels[events], views[events], len(found.lower)) / pane.volume
            )
            held = (found.lower <= truth) & (truth <= found.upper)
            yield np.array([np.abs(found.prevalence - truth), found.upper - found.lower, held])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--share", type=float, default=0.05, help="of the events to label")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print("| Stream | Error, uniform | Audit | Width, uniform | Audit | Held, uniform | Audit |")
    print("|---" * 7 + "|")
    for stream in [*real_streams(options.data), rare_stream()]:
        panes, budget = stream.panes(), round(options.share * len(stream.times))
        figures = [
            np.mean(
                [
                    outcome
                    for seed in range(options.seeds)
                    for outcome in outcomes(stream, panes, *pick(stream, budget, seed))
                ],
                axis=(0, 2),
            )
            for pick in (uniform, audited)
        ]
        cells = " | ".join(f"{100 * figure:.2f}" for figure in np.transpose(figures).ravel())
        print(f"| {stream.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
