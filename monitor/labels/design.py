"""Which candidates an audit asks labels for, and the chance that each had of getting one.

An export takes the events whose draw is below a level of their own. The draw is permanent, so a
later export raises the levels: it never repeats an event, it goes first where earlier ones did
not reach, and an event's chance of being in it is exactly how far it raised that event's level.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import orjson
import polars as pl

from monitor.labels.candidates import offered
from monitor.labels.risk import Calibration
from monitor.quantifiers.sample import Array

_UNBOUNDED = 1e150  # Stands for infinity, which JSON cannot store.
# A drifting classifier is also wrong where it is sure, so every event's uncertainty is raised by
# this share of its period's mean. The least floor is for bare predictions, which have none.
_FLOOR_SHARE, _LEAST_FLOOR = 0.5, 0.02


@dataclass(frozen=True, slots=True)
class AuditDesign:
    """All that decided one export's levels. It is stored, so its fields are permanent."""

    since: int
    until: int
    scale: float
    periods: dict[str, tuple[float, float, float]]
    """By start: the period's factor, its floor of uncertainty, and its candidates' threshold."""

    def to_json(self) -> str:
        return orjson.dumps(asdict(self)).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**orjson.loads(text))

    def levels(self, events: pl.DataFrame) -> Array:
        """For each event, the draw below which this export or an earlier one has it."""
        starts, codes = np.unique(events["period"].to_numpy(), return_inverse=True)
        known = [self.periods.get(str(start), (0.0, 0.0, 0.0)) for start in starts]
        factors, floors, thresholds = np.array(known)[codes].T
        wanted = self.scale * factors * (_uncertainty(events) + floors)
        levels = np.minimum(events["weight"].to_numpy() * np.minimum(wanted, thresholds), 1.0)
        times = events["time"].to_numpy()
        return np.where((times >= self.since) & (times < self.until), levels, 0.0)


def choose(
    periods: Iterable[pl.DataFrame],
    taken: Container[str],
    budget: int,
    since: int,
    until: int,
    calibration: Calibration | None = None,
) -> tuple[AuditDesign, pl.DataFrame | None]:
    """Up to `budget` events in [since, until) whose ids are not taken; None if there are none.

    The chance follows the event's weight and the uncertainty of its class (Neyman allocation). A
    period's share grows as the root of its traffic: between equal shares, which suit a window
    alone, and equal chances, which suit what windows learn from each other.
    """
    settings: dict[str, tuple[float, float, float]] = {}
    best: pl.DataFrame | None = None
    for candidates in periods:
        events, threshold = offered(candidates)
        threshold = _UNBOUNDED if threshold is None else threshold
        uncertainty = _uncertainty(events)
        weights = np.maximum(events["weight"].to_numpy(), 1 / threshold)
        factor = float(weights.sum() ** -0.5)
        floor = max(_FLOOR_SHARE * float(np.average(uncertainty, weights=weights)), _LEAST_FLOOR)
        settings[str(events["period"][0])] = factor, floor, threshold
        free = pl.Series([event_id not in taken for event_id in events["id"].to_list()])
        events = events.with_columns(cost=pl.col("priority") / (factor * (uncertainty + floor)))
        events = events.filter(free & pl.col("time").is_between(since, until, closed="left"))
        if best is not None:
            bound = best["cost"][-1] if len(best) > budget else np.inf
            events = pl.concat([best, events.filter(pl.col("cost") < bound)])
        best = events.sort("cost").unique("id", keep="first", maintain_order=True).head(budget + 1)
    if best is None or best.is_empty():
        return AuditDesign(since, until, 0.0, {}), None
    scale = best["cost"][budget] if len(best) > budget else _UNBOUNDED
    return AuditDesign(since, until, scale, settings), best.head(budget).drop("cost")


def chances(
    designs: Sequence[AuditDesign], responses: Sequence[float], events: pl.DataFrame
) -> Array:
    """Each exported event's chance of a label, if that share of each export's rows got one.

    The column `export` is the index, among the designs, of the export that has the event.
    """
    draws = (events["priority"] * events["weight"]).to_numpy()
    exports = events["export"].to_numpy()
    reached, total = np.zeros(len(events)), np.zeros(len(events))
    for index, (design, response) in enumerate(zip(designs, responses, strict=True)):
        levels = design.levels(events)
        # An export that would have had the event, but has not, was made before it arrived.
        levels[(index < exports) & (draws < levels)] = 0.0
        total += response * np.maximum(levels - reached, 0.0)
        reached = np.maximum(reached, levels)
    return total


def _uncertainty(events: pl.DataFrame) -> Array:
    """The standard deviation of the true class, were the scores right, scaled to at most 1."""
    scores = events["scores"].to_numpy()
    impurity = np.maximum(1.0 - (scores * scores).sum(axis=1), 0.0)
    return np.sqrt(impurity / (1.0 - 1.0 / scores.shape[1]))
