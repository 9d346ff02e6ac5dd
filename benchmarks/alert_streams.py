"""The `change` rule on the real streams, beside river's detectors and ±3 standard deviations.

    python -m benchmarks.alert_streams DIR [--seeds 3] [--first-seed 0] [--step 1d] [--verbose]

The daemon reads each stream with its default rule, without labels and with 20 a window. The
others are given the daemon's own estimates of the windows. docs/measurements/alerts.md says what
counts as a large move and as a true alert.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from benchmarks.alerts import header, river_as_it_comes, row, three_deviations
from benchmarks.default import daemon
from benchmarks.default.daemon import Case
from benchmarks.default.real import LABELS, case_of, with_labels
from benchmarks.real_streams import find_streams
from monitor.store.tables import alerts
from monitor.times import parse_duration

BEFORE, FEWEST_BEFORE = 8, 4  # The windows that a window is compared with.
FEWEST_EVENTS = 30
LARGE_POINTS, LARGE_RATIO, LARGE_ERRORS = 0.1, 2.0, 4.0
DEFAULT = "`change`"
RULES = {DEFAULT: "cusum"} | {
    f"`change` with `{name}`": name for name in ("page_hinkley", "adwin", "kswin")
}
PEERS: dict[str, Callable[..., Iterator[int]]] = {
    "±3 standard deviations": partial(three_deviations, warm_up=BEFORE),
    "river's PageHinkley": partial(river_as_it_comes, "PageHinkley"),
    "river's ADWIN": partial(river_as_it_comes, "ADWIN"),
    "river's KSWIN": partial(river_as_it_comes, "KSWIN", seed=0),
}


class Alarm(NamedTuple):
    """It fires in these windows. `side` is 1 or -1, or 0 for "the scores changed"."""

    first: int
    last: int
    side: int


class Truth:
    """One class's true share in each window that has enough events."""

    def __init__(self, rows: pl.DataFrame, size: int) -> None:
        rows = rows.filter(pl.col("written") >= FEWEST_EVENTS).sort("window_start")
        self.ends = rows["window_start"].to_numpy() + size
        self.shares, self.sizes = rows["share"].to_numpy(), rows["written"].to_numpy()

    def window_at(self, end: int | None) -> int:
        last = len(self.ends) - 1
        return last if end is None else min(int(np.searchsorted(self.ends, end)), last)

    def side(self, window: int, since: int, scale: float = 1.0) -> int:
        """Whether it is a large move up or down from the windows before, or `scale` of one."""
        now, usual = self.shares[window], np.median(self.shares[max(since, 0) : window])
        low, high = sorted((now, usual))
        error = np.sqrt((low + high) / 2 * (1 - (low + high) / 2) / self.sizes[window])
        large = high - low >= scale * LARGE_POINTS or high >= LARGE_RATIO**scale * low
        return (
            int(np.sign(now - usual)) if large and high - low > scale * LARGE_ERRORS * error else 0
        )

    def moves(self) -> Iterator[Alarm]:
        """Windows in a row that moved the same way are one move."""
        windows = range(FEWEST_BEFORE, len(self.ends))
        for side, run in groupby(windows, lambda window: self.side(window, window - BEFORE)):
            if side and (moved := list(run)):
                yield Alarm(moved[0], moved[-1], side)

    def bears_out(self, alarm: Alarm) -> bool:
        """Whether the rate made half a large move that way, from its recent or its whole past."""
        starts = (alarm.first - BEFORE, 0)
        return alarm.first > 0 and any(self.side(alarm.first, s, 0.5) == alarm.side for s in starts)

    def score(self, alarms: list[Alarm]) -> Counter[str]:
        counts = Counter(alerts=sum(alarm.side != 0 for alarm in alarms))
        counts["scores"] = len(alarms) - counts["alerts"]
        counts["true"] = sum(self.bears_out(alarm) for alarm in alarms if alarm.side)
        for move in self.moves():
            sides = {a.side for a in alarms if a.first <= move.last + 1 and a.last >= move.first}
            counts.update(moves=1, seen=move.side in sides, noticed=bool(sides & {0, move.side}))
        return counts


def measure(case: Case, step: int | None, verbose: bool) -> dict[str, Counter[str]]:
    """By detector, over the classes that the rule watches."""
    rules = [{"kind": "change", "name": name, "detector": name} for name in RULES.values()]
    window = {"size": f"{case.window}s", "step": f"{step or case.window}s"}
    with daemon.stored(replace(case, keys={"alert": rules, "window": window}), {"auto": {}}) as db:
        history = daemon.read_history(db).drop_nulls("prevalence").sort("window_start")
        fired = db.execute(alerts.select().order_by(alerts.c.fired_at)).mappings().all()
    truths, totals = daemon.true_shares(case), defaultdict(Counter)
    for name in case.classes[len(case.classes) == 2 :]:
        truth = Truth(truths.filter(pl.col("class") == name), case.window)
        for title, label in RULES.items():
            alarms = []
            for alert in (a for a in fired if (a["alert"], a["class"]) == (label, name)):
                moved = (" rose " in alert["message"]) - (" fell " in alert["message"])
                side = moved if json.loads(alert["details"]).get("cause") != "scores" else 0
                first, last = map(truth.window_at, (alert["fired_at"], alert["resolved_at"]))
                alarms.append(Alarm(first, last, side))
                if verbose and title == DEFAULT:
                    print(f"  Truly {truth.shares[first]:.1%}: {alert['message']}")
            totals[title] += truth.score(alarms)
        own = history.filter(pl.col("class") == name, pl.col("window_start") % case.window == 0)
        estimates, ends = own["prevalence"].to_numpy(), own["window_start"] + case.window
        for title, detector in PEERS.items():
            alarms = []
            for index in detector([estimates[:, None]]):
                at, side = truth.window_at(ends[index]), estimates[index] > estimates[:index].mean()
                alarms.append(Alarm(at, at, 1 if side else -1))
            totals[title] += truth.score(alarms)
    return totals


def share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "none"


def show(first: str, by_row: dict[str, Counter[str]]) -> None:
    header(first, "Large moves seen", "Alerts that were true", '"Scores changed"', "Seen by either")
    for title, n in by_row.items():
        seen, noticed = (share(n[key], n["moves"]) for key in ("seen", "noticed"))
        row(title, seen, share(n["true"], n["alerts"]), n["scores"], noticed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds the streams, at any depth")
    parser.add_argument("--seeds", type=int, default=3, help="how many draws of the labels")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--stream", default="", help="a part of a stream's name")
    parser.add_argument("--window", type=parse_duration, help="in place of the stream's own")
    parser.add_argument("--step", type=parse_duration, help="where it divides the window")
    parser.add_argument("--verbose", action="store_true", help="print the default rule's messages")
    options = parser.parse_args()
    streams = [each for each in find_streams(options.data) if options.stream in each.name]
    if not streams:
        parser.error(f"{options.data} holds no such stream")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for title, draws in (("No labels", [None]), (f"{LABELS} labels a window", seeds)):
        by_stream, by_detector = defaultdict(Counter), defaultdict(Counter)
        for stream in streams:
            case = case_of(replace(stream, window=options.window or stream.window))
            step = options.step if options.step and case.window % options.step == 0 else None
            for seed in draws:
                drawn = case if seed is None else with_labels(case, LABELS, seed)
                for detector, counts in measure(drawn, step, options.verbose).items():
                    by_detector[detector] += counts
                    by_stream[stream.name] += counts if detector == DEFAULT else Counter()
        show(title, by_detector)
        show(title, by_stream)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
