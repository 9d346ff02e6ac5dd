"""What a tracker stores. The first release's state reads as this too, for `Watch.take_over`."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from monitor.alerts.detectors.base import RecentInputs
from monitor.alerts.detectors.charts import SHIFTS, CusumCharts, Deviation, Excursion
from monitor.alerts.rules.change.baseline import Level, RateReading
from monitor.alerts.rules.change.bursts import Bursts
from monitor.alerts.rules.change.overdispersion import Overdispersion
from monitor.alerts.rules.change.season import OpenBlocks


@dataclass(slots=True)
class Move:
    """A change that has not ended."""

    excursion: Annotated[Excursion, Field(alias="run")]
    fired_at: int
    up: bool
    peak_evidence: float = 0.0  # Its highest log-likelihood ratio, against sampling error alone.
    peak_readings: int = 0
    return_evidence: float = 0.0
    brief: bool = False  # Whether it settles as soon as its level is known.
    across_references: bool = False  # Whether its earlier level was read with another reference.
    recent_shift: float = 0.0  # That of its last few readings, so that a ramp is one move.
    beyond: Excursion | None = None  # The latest readings, while they lie far past the rest.

    def weigh(self, latest: Deviation) -> None:
        found = self.excursion
        evidence = found.readings * found.shift**2 / latest.sampling_variance / 2
        if evidence > self.peak_evidence:
            self.peak_evidence, self.peak_readings = evidence, found.readings


@dataclass(slots=True)
class RateState:
    """What is stored of one rate, apart from its `SeasonPage`."""

    phase: int = 0  # Spreads the refits of many rates over different panes.
    since: Annotated[int | None, Field(alias="compared_since")] = None  # When warm-up began.
    level: Level | None = None
    level_readings: int = 0
    compared: int = 0  # How many readings the noise was learnt from.
    size: float = 0.0
    held: list[RateReading] = field(default_factory=list)
    """Readings that wait to be learnt: those of the warm-up or of a move, or after `relearn`."""
    doubted: list[RateReading] = field(default_factory=list)
    """Readings, less the cycle, that may be the start of a move. They are learnt if none comes."""
    relearn: bool = False  # The level and the noise were learnt under another season.
    rebase_at: int | None = None
    """When a whole cycle at a new level will have been seen. Until then its size is unknown."""
    restless: float = 0.0
    refit_due: bool = False
    seconds: int = 0  # The length of the latest reading.
    unreliable: bool = False  # Whether the readings often move for other reasons than the rate.
    allowances: list[float] = field(default_factory=lambda: [0.0] * len(SHIFTS))
    noise: Annotated[Overdispersion, Field(alias="wobble")] = field(default_factory=Overdispersion)
    bursts: Bursts = field(default_factory=Bursts)
    blocks: OpenBlocks = field(default_factory=OpenBlocks)
    charts: Annotated[CusumCharts, Field(alias="cusum")] = field(default_factory=CusumCharts)
    inputs: Annotated[RecentInputs | None, Field(alias="river")] = None
    move: Move | None = None
