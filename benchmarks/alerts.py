"""False alarms and detection delay of the `change` rule, beside river's detectors and ±3 sd.

    python -m benchmarks.alerts [--part delay|budget|history] [--scale 1] [--seed 0]

The rule is the one that the daemon runs, with min_change = 0 so that only the budget holds it
back. A pane is a multinomial draw of scores, read with the linear statistic of `auto`.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from monitor.alerts.inputs import FinalSpan, RuleContext
from monitor.alerts.rules.change.rule import ChangeConfig, ChangeRule
from monitor.quantifiers.auto import Auto
from monitor.quantifiers.sample import Reading, Sample, as_matrix

BUDGET = 10_000
DAY = 288
CONTEXT = RuleContext(
    ("no", "yes"),
    size=1,
    step=1,
    min_events=30,
    confidence=0.95,
    read_rates=lambda panes: [pane.reading for pane in panes],
)

Readings = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Rates, errors and sizes, each (panes, segments)."""
Detector = Callable[[Readings], Iterator[int]]


@cache
def classifier(separation: float) -> tuple[np.ndarray, np.ndarray]:
    """Each class's share of 24 score cells, and what `auto` reads from an event in each."""
    centres = np.linspace(-separation / 2 - 3, separation / 2 + 3, 24)
    edges = np.r_[-np.inf, (centres[1:] + centres[:-1]) / 2, np.inf]
    shares = np.diff(norm.cdf(edges, [[-separation / 2], [separation / 2]]))
    scores = as_matrix(expit(separation * centres))
    rows = np.repeat(np.arange(48), (shares.ravel() * 5000).round().astype(int))
    auto = Auto().fit(scores[rows % 24], rows // 24)
    alone = [Sample(score[None], np.ones(1), np.ones(1)) for score in scores]
    return shares, np.array([reading.rate[1] for reading in auto.read_samples(alone)])


@dataclass(frozen=True)
class Stream:
    title: str = ""
    """Also the seed, so another title gives other counts."""
    rate: float = 0.1
    events: int = 1000
    separation: float = 3.0
    traffic_range: float = 1.0
    wobble: float = 0.0
    """Its standard deviation, in standard errors of a pane."""
    correlation: float = 0.0
    cycle: float = 0.0
    segments: int = 1
    rule: dict[str, str] = field(default_factory=dict)

    @property
    def error(self) -> float:
        shares, votes = classifier(self.separation)
        mixture = np.array([1 - self.rate, self.rate]) @ shares
        gain = (shares[1] - shares[0]) @ votes
        return float(np.sqrt(mixture @ (votes - mixture @ votes) ** 2 / self.events) / gain)

    def draw(
        self, random: np.random.Generator, panes: int, step_at: int = 0, step: float = 0
    ) -> Readings:
        time = np.arange(panes)[:, None] + np.zeros(self.segments)
        wave = np.sin(2 * np.pi * time / DAY)
        shocks = random.normal(size=(panes + 500, self.segments))
        wobble = lfilter([np.sqrt(1 - self.correlation**2)], [1, -self.correlation], shocks, axis=0)
        moved = self.error * (self.wobble * wobble[500:] + step * (time >= step_at))
        rate = np.clip(self.rate * (1 + self.cycle * wave) + moved, 0, 1)[..., None]
        sizes = (self.events * self.traffic_range ** (wave / 2)).astype(int)
        shares, votes = classifier(self.separation)
        counts = random.multinomial(sizes, (1 - rate) * shares[0] + rate * shares[1])
        rates = counts @ votes / sizes
        variances = np.maximum(counts @ votes**2 / sizes - rates**2, 0) / (sizes - 1)
        return rates, np.sqrt(variances), sizes


@dataclass(slots=True)
class ReadPane:
    """Stands for a pane that has been read already."""

    events: int
    reading: Reading


def shipped(readings: Readings, **settings: str) -> Iterator[int]:
    """The panes at which the rule fires."""
    config = ChangeConfig(kind="change", false_alarm_every=f"{BUDGET}s", min_change=0, **settings)
    rule = ChangeRule(config, CONTEXT, [])
    rates, errors, sizes = readings
    rates, errors = np.stack([1 - rates, rates], axis=-1), np.stack([errors, errors], axis=-1)
    names = [f"region={index}" for index in range(sizes.shape[1])]
    for first in range(0, len(sizes), 25):
        panes = {
            pane + 1: {
                name: ReadPane(size, Reading(rates[pane, index], errors[pane, index], size))
                for index, (name, size) in enumerate(zip(names, sizes[pane].tolist(), strict=True))
            }
            for pane in range(first, min(first + 25, len(sizes)))
        }
        notices = rule.advance(FinalSpan(max(panes), panes, {}))
        yield from (notice.at - 1 for notice in notices if notice.firing)


def three_deviations(readings: Readings, warm_up: int = 40) -> Iterator[int]:
    """Beyond three standard deviations of all earlier panes."""
    rates = readings[0][:, 0]
    count = np.arange(1, len(rates) + 1)
    mean = np.cumsum(rates) / count
    deviation = np.sqrt(np.maximum(np.cumsum(rates**2) / count - mean**2, 0))
    beyond = np.abs(rates[1:] - mean[:-1]) > 3 * deviation[:-1]
    yield from (pane for pane in (np.flatnonzero(beyond) + 1).tolist() if pane >= warm_up)


def river_as_it_comes(name: str, readings: Readings, **parameters: int) -> Iterator[int]:
    """At its defaults, on the estimates themselves."""
    from river import drift

    detector = getattr(drift, name)(**parameters)
    for pane, rate in enumerate(readings[0][:, 0].tolist()):
        detector.update(rate)
        if detector.drift_detected:
            yield pane


def delay(
    detector: Detector, step: float, history: int, runs: int, seed: int, horizon: int = 300
) -> str:
    """Mean panes to the alarm, the first moved pane included. A miss counts as the horizon."""
    random, delays = np.random.default_rng([history, int(step), seed]), []
    for run in range(runs):
        readings = Stream().draw(random, history + horizon, history, step * (-1) ** run)
        alarm = next((pane for pane in detector(readings) if pane >= history), None)
        delays.append(horizon if alarm is None else alarm - history + 1)
    missed = np.mean(np.array(delays) >= horizon)
    text = f"{np.mean(delays):.1f} ± {np.std(delays) / np.sqrt(runs):.1f}"
    return f"{text} ({missed:.0%} missed)" if missed > 0.005 else text


def false_alarms(
    detector: Detector, stream: Stream, panes: int, runs: int, seed: int
) -> tuple[int, float]:
    """How many, and how many the budget allows. Each run starts cold."""
    random = np.random.default_rng([*stream.title.encode(), *[seed] * bool(seed)])
    alarms = sum(len(list(detector(stream.draw(random, panes)))) for _ in range(runs))
    return alarms, panes * runs / BUDGET


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def compare_detectors(scale: float, seed: int) -> None:
    header("Detector", "False alarms per 10,000 panes", "Delay, 2 se", "Delay, 1 se")
    # The last number is the detector's share of the effort: KSWIN tests at every pane, slowly.
    detectors: list[tuple[str, Detector, float]] = [
        ("`cusum`", shipped, 1),
        ("`page_hinkley`", partial(shipped, detector="page_hinkley"), 0.2),
        ("`adwin`", partial(shipped, detector="adwin"), 0.2),
        ("`kswin`", partial(shipped, detector="kswin"), 0.04),
        ("±3 standard deviations", three_deviations, 1),
        ("river's PageHinkley as it comes", partial(river_as_it_comes, "PageHinkley"), 0.2),
        ("river's ADWIN as it comes", partial(river_as_it_comes, "ADWIN"), 0.2),
        ("river's KSWIN as it comes", partial(river_as_it_comes, "KSWIN", seed=0), 0.04),
    ]
    for name, detector, effort in detectors:
        alarms, allowed = false_alarms(
            detector, Stream(), 10_000, max(int(50 * effort * scale), 1), seed
        )
        delays = [
            delay(detector, step, 1000, max(int(300 * effort * scale), 2), seed) for step in (2, 1)
        ]
        row(name, f"{alarms / allowed:.2f} ({alarms} in all)", *delays)


def compare_histories(scale: float, seed: int) -> None:
    header("Panes before the step", "Delay, 5 se", "Delay, 2 se", "Delay, 1 se")
    for history in (50, 100, 200, 500):
        row(
            history,
            *(delay(shipped, step, history, max(int(200 * scale), 2), seed) for step in (5, 2, 1)),
        )


def keep_the_budget(scale: float, seed: int) -> None:
    header("Stream", "False alarms", "Budget", "Ratio")
    wobbly, season = Stream(wobble=1, correlation=0.9), {"season": f"{DAY}s"}
    for stream in (
        Stream("Rate 0.1%, about one positive a pane", rate=0.001, separation=6),
        Stream("Rate 0.1%, a weaker classifier", rate=0.001),
        Stream("Traffic varies tenfold", traffic_range=10),
        Stream("100 segments", segments=100),
        Stream("Wobble of 2 se, uncorrelated", wobble=2),
        Stream("Wobble of 0.5 se, correlation 0.9", wobble=0.5, correlation=0.9),
        replace(wobbly, title="Wobble of 1 se, correlation 0.9"),
        Stream("Wobble of 3 se, correlation 0.95", wobble=3, correlation=0.95),
        Stream("Daily cycle of ±50%, with `season`", cycle=0.5, rule=season),
        replace(
            wobbly,
            title="Cycle, traffic and wobble, with `season`",
            cycle=0.5,
            traffic_range=10,
            rule=season,
        ),
    ):
        runs = max(int((20 if stream.segments == 1 else 4) * scale), 1)
        alarms, allowed = false_alarms(partial(shipped, **stream.rule), stream, 10_000, runs, seed)
        row(stream.title, alarms, f"{allowed:g}", f"{alarms / allowed:.2f}")


if __name__ == "__main__":
    parts = {"delay": compare_detectors, "history": compare_histories, "budget": keep_the_budget}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=parts)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in [arguments.part] if arguments.part else parts:
            parts[name](arguments.scale, arguments.seed)
