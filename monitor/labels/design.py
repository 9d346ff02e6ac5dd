"""Which candidates an audit asks labels for, and the chance that each had of getting one.

An export takes the events whose draw is below a level of their own. The draw is permanent, so a
later export raises the levels: it never repeats an event, it goes first where earlier ones did
not reach, and an event's chance of being in it is exactly how far it raised that event's level.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import orjson
import polars as pl

from monitor.labels.candidates import offered
from monitor.labels.risk import Calibration, stratum_risks
from monitor.labels.strata import STRATA, stratum_of
from monitor.quantifiers.sample import Array

_UNBOUNDED = 1e150  # Stands for infinity, which JSON cannot store.
_JUST_UNDER = 1 - 1e-12  # so that rounding never puts the first event left out below its level
_EXAMPLES = 200  # of a stratum's events show how doubtful its class is
_PENDING_ROWS = 50_000  # Events wait until there are this many, so that periods share one sort.


@dataclass(frozen=True, slots=True)
class AuditDesign:
    """All that decided one export's levels. It is stored, so its fields are permanent.

    For each unit of weight, a level is `scale` × the period's factor × the stratum's risk, but at
    most the threshold of the candidates.
    """

    since: int
    until: int
    scale: float
    periods: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    """Only from a release without strata. By start: the factor, a floor of risk, the threshold."""
    factors: dict[str, float] = field(default_factory=dict)
    """By the start of the period."""
    risks: list[float] = field(default_factory=list)
    """By stratum."""
    thresholds: dict[str, dict[str, float]] = field(default_factory=dict)
    """By start and stratum, where the export would have taken more than the candidates had."""

    def to_json(self) -> str:
        return orjson.dumps(asdict(self)).decode()

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(**orjson.loads(text))

    def levels(self, events: pl.DataFrame) -> Array:
        """For each event, the draw below which this export or an earlier one has it."""
        levels, times = np.zeros(len(events)), events["time"].to_numpy()
        rows = np.flatnonzero((times >= self.since) & (times < self.until))
        if len(rows):
            starts, codes = np.unique(events["period"].to_numpy()[rows], return_inverse=True)
            by_weight = self._by_stratum if self.risks else self._by_uncertainty
            levels[rows] = by_weight(
                list(map(str, starts)), codes, events["scores"].to_numpy()[rows]
            )
        return np.minimum(events["weight"].to_numpy() * levels, 1.0)

    def _by_stratum(self, starts: list[str], codes: Array, scores: Array) -> Array:
        levels = self.scale * np.outer([self.factors.get(s, 0.0) for s in starts], self.risks)
        for own, start in zip(levels, starts, strict=True):
            for stratum, threshold in self.thresholds.get(start, {}).items():
                own[int(stratum)] = threshold
        return levels[codes, stratum_of(scores)]

    def _by_uncertainty(self, starts: list[str], codes: Array, scores: Array) -> Array:
        """The risk was the standard deviation of the true class, were the raw scores right."""
        known = [self.periods.get(start, (0.0, 0.0, 0.0)) for start in starts]
        factors, floors, thresholds = np.array(known)[codes].T
        impurity = np.maximum(1.0 - (scores * scores).sum(axis=1), 0.0)
        uncertainty = np.sqrt(impurity / (1.0 - 1.0 / scores.shape[1]))
        return np.minimum(self.scale * factors * (uncertainty + floors), thresholds)


def choose(
    periods: Iterable[pl.DataFrame],
    taken: Container[str],
    budget: int,
    since: int,
    until: int,
    calibration: Calibration | None = None,
) -> tuple[AuditDesign, pl.DataFrame | None]:
    """Up to `budget` events in [since, until) whose ids are not taken; None if there are none.

    They are in the order of choice, so a larger budget only adds to them. The chance follows the
    event's weight and its stratum's risk (Neyman allocation). A period's share grows as the root of
    its traffic: between equal shares, which suit a window alone, and equal chances, which suit
    what windows learn from each other.
    """
    factors: dict[str, float] = {}
    thresholds: dict[str, Array] = {}
    free, examples, volumes = _Cheapest(budget + 1, taken), _Cheapest(_EXAMPLES), np.zeros(STRATA)
    for candidates in periods:
        events, own = offered(candidates)
        times, strata = events["time"].to_numpy(), events["stratum"].to_numpy()
        if not (inside := (times >= since) & (times < until)).any():
            continue
        weights = np.maximum(events["weight"].to_numpy(), 1 / own[strata])
        start, factor = str(events["period"][0]), float(weights.sum() ** -0.5)
        factors[start], thresholds[start] = factor, own
        volumes += factor * np.bincount(strata, weights * inside, STRATA)
        events = events.with_columns(cost=events["priority"] / factor)
        free.add(events, inside)
        examples.add(events, inside)
    if free.is_empty:
        return AuditDesign(since, until, 0.0), None
    typical, best = examples.events(), free.events()
    scores, strata = typical["scores"].to_numpy(), typical["stratum"].to_numpy()
    risks = stratum_risks(scores, strata, volumes, calibration)
    best = best.with_columns(pl.col("cost") / risks[best["stratum"].to_numpy()])
    best = best.sort("cost", "time").unique("id", keep="first", maintain_order=True)
    scale = best["cost"][budget] * _JUST_UNDER if len(best) > budget else _UNBOUNDED
    binding = {
        start: {str(stratum): float(own[stratum]) for stratum in short}
        for start, own in thresholds.items()
        if len(short := np.flatnonzero(own < scale * factors[start] * risks))
    }
    design = AuditDesign(since, until, scale, {}, factors, risks.tolist(), binding)
    return design, best.head(budget).drop("cost", "stratum")


class _Cheapest:
    """Each stratum's events of lowest cost, whose order does not depend on the stratum's risk."""

    def __init__(self, count: int, taken: Container[str] = ()) -> None:
        self._count, self._taken = count, taken
        self._bounds = np.full(STRATA, np.inf)
        self._pieces: list[pl.DataFrame] = []
        self._kept = self._rows = 0

    @property
    def is_empty(self) -> bool:
        return not self._rows

    def add(self, events: pl.DataFrame, eligible: Array) -> None:
        bounds = self._bounds[events["stratum"].to_numpy()]
        events = events.filter(eligible & (events["cost"].to_numpy() < bounds))
        free = [event_id not in self._taken for event_id in events["id"].to_list()]
        self._pieces.append(events.filter(pl.Series(free, dtype=pl.Boolean)))
        self._rows += sum(free)
        if self._rows > 2 * self._kept + _PENDING_ROWS:
            self.events()

    def events(self) -> pl.DataFrame:
        rows = pl.concat(self._pieces, how="diagonal").sort("cost", "time")
        rows = rows.unique(["stratum", "id"], keep="first", maintain_order=True)
        rows = rows.filter(pl.int_range(pl.len()).over("stratum") < self._count)
        sizes = rows.group_by("stratum").agg(pl.col("cost").max(), pl.len())
        full = sizes.filter(pl.col("len") == self._count)
        self._bounds[full["stratum"].to_numpy()] = full["cost"].to_numpy()
        self._pieces, self._kept, self._rows = [rows], len(rows), len(rows)
        return rows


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
