"""The daily and weekly cycles that `season = "auto"` would find in some events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.alerts.cycles import DAY, HOUR, WEEK, find_cycles
from monitor.commands.recent_events import RecentEvents
from monitor.events.rejects import listed
from monitor.quantifiers.base import Quantifier
from monitor.windows.admission import Admission
from monitor.windows.pane import join_samples

CYCLE_NAMES = {DAY: "daily", WEEK: "weekly"}
# A cycle can show after two runs, but its absence means little before three.
_DAYS_NEEDED = {DAY: 4, WEEK: 21}
_LONGEST_STEP = {DAY: DAY // 2, WEEK: DAY}
_DAYS_READ = 84  # At least as many as the finder looks at.


@dataclass(frozen=True, slots=True)
class Cycles:
    found: tuple[int, ...]  # Their lengths in seconds.
    description: str


def look_for_cycles(events: RecentEvents, quantifier: Quantifier, step: int) -> Cycles:
    """In the whole stream's rates, as the fitted quantifier reads them. There must be events."""
    if step > DAY:
        return Cycles((), "window.step is longer than a day, so no cycle is looked for")
    block, classes = max(step, HOUR), events.schema.classes
    panes = events.panes(block, _DAYS_READ * DAY // block, Admission(0, [], []))
    starts = np.array([start for _, start in panes])
    samples = [join_samples(list(pane.samples().values())) for pane in panes.values()]
    readings = quantifier.read_samples(samples)
    rates, sizes = np.array([each.rate for each in readings]), [each.size for each in readings]
    by_class = {
        name: find_cycles(starts, rates[:, index], sizes, block)
        for index, name in enumerate(classes)
        if index or len(classes) > 2  # Two classes mirror each other.
    }
    days = len(np.unique(starts[starts > starts.max() - _DAYS_READ * DAY] // DAY))
    showing = {n: [name for name, own in by_class.items() if n in own] for n in CYCLE_NAMES}
    verdicts = "; ".join(_verdict(n, names, days, step) for n, names in showing.items())
    found = tuple(length for length, names in showing.items() if names)
    return Cycles(found, f"in {events}: {verdicts}")


def _verdict(length: int, classes: Sequence[str], days: int, step: int) -> str:
    cycle = f"{CYCLE_NAMES[length]} cycle"
    if classes:
        return f"a {cycle} in the rate of {listed(classes)}"
    if step > _LONGEST_STEP[length]:
        return f"window.step is too long for a {cycle}"
    if days < (needed := _DAYS_NEEDED[length]):
        return f"too little to tell of a {cycle}, which takes events on {needed} days"
    return f"no {cycle} stands out from the noise"
