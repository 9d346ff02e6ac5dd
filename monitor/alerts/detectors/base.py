"""The contract of a drift detector, and a base for those with river's interface."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Annotated, Any, Protocol

from pydantic import Field

from monitor.alerts.detectors.charts import CusumCharts, Deviation, Excursion

_KEPT_INPUTS = 200  # At twice as many the older half is dropped, which bounds state and replay.
_REBUILD_BEYOND = 0.5  # Each new segment moves the log run length a little: not worth a replay.


@dataclass(slots=True)
class RecentInputs:
    """The argument with which a `ReplayedDetector` was built, and all it has been given since."""

    log_run_length: Annotated[float, Field(alias="rarity")] = 0.0
    values: list[float] = field(default_factory=list)


class DetectorState(Protocol):
    """The part of a rate's stored state that its detector uses."""

    allowances: list[float]
    """For each scale of the charts: the variance to add for overdispersion. Read only."""
    charts: CusumCharts
    inputs: RecentInputs | None


class Detector(ABC):
    """Decides when one rate has left its baseline. The `change` rule does everything else.

    - It should raise a false alarm, in each direction, once in exp(`log_run_length`) readings.
    - It remembers only what is in `state`, and may be rebuilt from that between any two readings.
    - It is deterministic. It gets no NaN, and no reading while its alert fires.
    - It keeps `state.charts` up to date: they tell the direction, size and start of a move.
    """

    def __init__(self, state: DetectorState) -> None:
        self.state = state

    def warm_up(self, seen: Deviation, log_run_length: float) -> None:  # noqa: B027
        """Take a reading that is too early to raise an alarm."""

    @abstractmethod
    def update(self, seen: Deviation, log_run_length: float) -> list[Excursion]:
        """Take a reading, and return the moves found. The rule reports the first that matters."""

    def reset(self, reported: Excursion) -> None:
        """Forget a move that was reported."""
        self.state.charts = CusumCharts()


class ReplayedDetector(Detector):
    """Wraps an object that has `update(value)` and `drift_detected`, as river's detectors do.

    The values are in standard deviations from the baseline: on raw rates, river's thresholds see
    nothing. The object is never stored. It is built again and given its recent inputs.
    """

    def __init__(self, state: DetectorState) -> None:
        super().__init__(state)
        self._inputs = state.inputs = state.inputs or RecentInputs()
        self._wrapped: Any = None

    @abstractmethod
    def build(self, log_run_length: float) -> Any:
        """A new object to wrap."""

    def warm_up(self, seen: Deviation, log_run_length: float) -> None:
        self.drifts(seen.distance(self.state.allowances[0]), log_run_length)

    def update(self, seen: Deviation, log_run_length: float) -> list[Excursion]:
        drifted = self.drifts(seen.distance(self.state.allowances[0]), log_run_length)
        self.state.charts.update(seen, self.state.allowances, log_run_length)
        strongest = self.state.charts.strongest()
        return [strongest] if drifted and strongest else []

    def reset(self, reported: Excursion) -> None:
        super().reset(reported)
        del self._inputs.values[-reported.readings :]  # What is left is noise around any level.
        self._wrapped = None

    def drifts(self, value: float, log_run_length: float) -> bool:
        """Whether the object reports drift. One NaN would blind it for good, so none gets in."""
        if not math.isfinite(value):
            return False
        inputs = self._inputs
        budget_moved = abs(log_run_length - inputs.log_run_length) > _REBUILD_BEYOND
        if budget_moved or not 0 < len(inputs.values) < 2 * _KEPT_INPUTS:
            inputs.log_run_length, inputs.values = log_run_length, inputs.values[-_KEPT_INPUTS:]
            self._wrapped = None
        if self._wrapped is None:
            self._wrapped = self.build(inputs.log_run_length)
            for earlier in inputs.values:
                self._wrapped.update(earlier)
        inputs.values.append(round(value, 3))
        self._wrapped.update(inputs.values[-1])
        return bool(self._wrapped.drift_detected)
