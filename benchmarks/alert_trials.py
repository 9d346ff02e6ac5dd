"""The `change` rule on what real traffic does: spikes, cycles, repeated moves and bursts.

    python -m benchmarks.alert_trials [--runs 20] [--seed 0] [--only WORD]

Panes are hourly and the rule is at its defaults, unless a row says otherwise. A pane is a
multinomial draw of scores, as in `benchmarks.alerts`.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.alerts import CONTEXT, ReadPane, Stream, classifier, header, row
from monitor.alerts.cycles import HOUR
from monitor.alerts.inputs import FinalSpan
from monitor.alerts.rules.change.rule import ChangeConfig, ChangeRule
from monitor.quantifiers.sample import Reading

YEAR = 8760
SEPARATION = Stream().separation
STRICT = {"false_alarm_every": "10000h", "min_change": 0}

Random = np.random.Generator
Result = tuple[str, str, str]
"""The stream, what was measured, and the bar."""


def counts_of(random: Random, rates: np.ndarray, events: int = 1000) -> np.ndarray:
    """(panes, score cells)."""
    shares, _ = classifier(SEPARATION)
    return random.multinomial(events, np.column_stack([1 - rates, rates]) @ shares)


def alarms(counts: np.ndarray, first_hour: int = 0, **keys: object) -> np.ndarray:
    """The panes at which the rule fires."""
    _, votes = classifier(SEPARATION)
    sizes = counts.sum(axis=1)
    rates = counts @ votes / sizes
    errors = np.sqrt(np.maximum(counts @ votes**2 / sizes - rates**2, 0) / (sizes - 1))
    panes = {
        (first_hour + index + 1) * HOUR: {
            "all": ReadPane(size, Reading(np.array([1 - rate, rate]), np.full(2, error), size))
        }
        for index, (rate, error, size) in enumerate(zip(rates, errors, sizes.tolist(), strict=True))
    }
    context = replace(CONTEXT, size=HOUR, step=HOUR)
    rule = ChangeRule(ChangeConfig(kind="change", **keys), context, [])
    notices = rule.advance(FinalSpan(max(panes), panes, {}))
    return np.array([n.at // HOUR - 1 - first_hour for n in notices if n.firing], dtype=int)


def delay(fired: np.ndarray, start: int, horizon: int) -> int:
    """The panes to the first alarm, the first moved one included. A miss counts as the horizon."""
    return int(min(fired[fired >= start].min(initial=start + horizon) - start + 1, horizon))


def seen_within(panes: int, delays: list[int]) -> str:
    return f"Within {panes} panes in {sum(each <= panes for each in delays)} of {len(delays)}"


def troubled_warm_up(random: Random, runs: int) -> Iterator[Result]:
    for title, length, rate in (("One pane", 1, 0.3), ("Ten panes", 10, 0.1)):
        delays = []
        for _ in range(runs):
            rates = np.where(np.arange(420) < 400, 0.03, 0.06)
            rates[random.integers(41 - length) :][:length] = rate
            delays.append(delay(alarms(counts_of(random, rates, 3000)), 400, 20))
        stream = f"3,000 events at 3%. {title} at {rate:.0%} in warm-up; doubled at pane 400"
        yield stream, seen_within(3, delays), "19 of 20"


def daily_cycle(random: Random, runs: int) -> Iterator[Result]:
    for days, events, level in ((14, 3000, 0.03), (14, 1000, 0.1), (5, 1000, 0.1)):
        delays = []
        for _ in range(runs):
            start = 24 * days + random.integers(24)
            hours = np.arange(start + 20)
            rates = level * (1 + 0.3 * np.sin(2 * np.pi * hours / 24)) * (1 + (hours >= start) / 2)
            fired = alarms(counts_of(random, rates, events), int(random.integers(168)))
            delays.append(delay(fired, start, 20))
        stream = f"{events:,} events at {level:.0%}, daily cycle of ±30%; × 1.5 after {days} days"
        yield stream, seen_within(6, delays), "19 of 20"


def repeated_steps(random: Random, runs: int) -> Iterator[Result]:
    means = []
    for _ in range(runs):
        rates = [0.1]
        for _ in range(15):  # Up or down at random, within 5% to 20%.
            up = rates[-1] < 0.07 or (rates[-1] < 0.17 and random.random() < 0.5)
            rates.append(rates[-1] + Stream(rate=rates[-1]).error * (2 if up else -2))
        fired = alarms(counts_of(random, np.repeat(rates, 200)), **STRICT)
        means.append(np.mean([delay(fired, 200 * step, 200) for step in range(1, 16)]))
    measured = f"Mean delay {np.mean(means):.1f}; at most 7.5 in {np.sum(np.array(means) <= 7.5)}"
    yield "15 steps of 2 se, 200 panes apart (strict)", f"{measured} of {runs}", "7.5"


def repeated_campaigns(random: Random, runs: int) -> Iterator[Result]:
    seen, hours = [], np.arange(2700)
    for _ in range(runs):
        rates = 0.1 + 2 * Stream().error * ((hours % 300 < 30) & (hours >= 300))
        fired = alarms(counts_of(random, rates))
        seen.append(sum(delay(fired, 300 * each, 31) <= 30 for each in range(1, 9)))
    measured = f"Sees {np.mean(seen):.1f} on average, and at least {min(seen)}"
    yield "8 campaigns of 30 panes at 2 se, 300 panes apart", measured, "7"


def repeated_events(random: Random, runs: int) -> Iterator[Result]:
    shares, _ = classifier(SEPARATION)
    for title, pool in (("a positive", shares[1]), ("any", np.array([0.9, 0.1]) @ shares)):
        counts, delays = [], []
        for _ in range(runs):
            panes = counts_of(random, np.where(np.arange(2440) < 2400, 0.1, 0.2))
            bursts = np.flatnonzero(random.random(len(panes)) < 1 / 24)
            panes[bursts, random.choice(len(pool), len(bursts), p=pool)] += 100
            fired = alarms(panes)
            counts.append(int(np.sum(fired < 2400)))
            delays.append(delay(fired, 2400, 40))
        measured = f"{np.mean(counts):.1f} alerts in 100 days, and at most {max(counts)}"
        measured += f". A doubling then takes {np.median(delays):g} panes."
        yield f"About once a day, {title} event is repeated 100 times", measured, "5"


def weekends(random: Random, runs: int) -> Iterator[Result]:
    for title, events, daily in (("", 1000, 0), (", 10,000 events and a daily cycle", 10_000, 0.3)):
        counts = []
        for _ in range(runs):
            hours = np.arange(3 * 168 + YEAR) + random.integers(168)
            rates = 0.1 * (1 + 0.4 * (hours % 168 < 48)) * (1 + daily * np.sin(np.pi * hours / 12))
            counts.append(int(np.sum(alarms(counts_of(random, rates, events)) >= 3 * 168)))
        measured = f"{np.mean(counts):.1f} alerts in the year after three weeks"
        yield f"Weekends 40% higher{title}", f"{measured}, and at most {max(counts)}", "2"


TRIALS: list[Callable[[Random, int], Iterator[Result]]] = [
    troubled_warm_up,
    daily_cycle,
    repeated_steps,
    repeated_campaigns,
    repeated_events,
    weekends,
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of a trial's name, such as 'weekends'")
    arguments = parser.parse_args()
    header("Stream", "Result", "Bar")
    with threadpool_limits(1):
        for number, trial in enumerate(TRIALS):
            if arguments.only in trial.__name__:
                for result in trial(
                    np.random.default_rng([arguments.seed, number]), arguments.runs
                ):
                    row(*result)
