"""The life of one rate: warming up, watched, moved, and then returned or settled."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from monitor.alerts.detectors.base import Detector, RecentInputs
from monitor.alerts.detectors.charts import SHIFTS, SPANS, CusumCharts, Deviation, Excursion
from monitor.alerts.rules.change.baseline import LEVEL_MEMORY, Baseline, Level, RateReading
from monitor.alerts.rules.change.overdispersion import Overdispersion

# In readings. A refit costs far more than a reading, and gains ever less.
_MIN_REFIT_INTERVAL, MAX_REFIT_INTERVAL = 4, 64
_MIN_READINGS = 8  # A sparse segment can outlast `warm_up` or `settle` with hardly a reading.
_LARGE_MOVE = 3.0  # Standard deviations. Noise seldom goes so far.
_CALM_EVIDENCE = 2.0  # A chart with more may be seeing a change, which a refit would explain away.
# Underrated overdispersion raises one false alarm in some 400 readings, and is then known.
_LOG_READINGS_TO_LEARN = 6.0
_MAX_CAUTION = 6.5  # Beyond it, a young detector would miss even plain campaigns.
# A return needs odds of about 150 to 1, from at least 3 readings: one dip does not end an alert.
_RETURN_EVIDENCE = 5.0
_RETURN_READINGS = 3

MoveEvent = Literal["fired", "returned", "settled"]


@dataclass(frozen=True, slots=True)
class TrackerSettings:
    """A `change` rule in the terms of one monitor. `slots` is 1 without a season."""

    step: int
    slots: int
    warm_up: int
    settle: int
    min_change: float
    direction: str
    detector: type[Detector]
    mirrored: bool  # The rate stands for two classes, so `min_change` is relative to the rarer.

    def least_shift(self, level: float) -> float:
        return self.min_change * max(min(level, 1 - level) if self.mirrored else level, 0.0)

    def matters(self, found: Excursion) -> bool:
        ignored = "down" if found.shift > 0 else "up"
        return self.direction != ignored and abs(found.shift) >= self.least_shift(found.before)


@dataclass(slots=True)
class ReportedMove:
    """A reported change that has not ended."""

    excursion: Annotated[Excursion, Field(alias="run")]
    fired_at: int
    up: bool
    large: bool
    """A small move may be noise, so overdispersion is learnt across it. A large one is kept out."""
    level: Level | None = None  # The new level, learnt once the move has had time to complete.
    readings: int = 0
    return_evidence: float = 0.0


@dataclass(slots=True)
class RateState:
    """What is stored of one rate, apart from its season."""

    phase: int = 0  # Spreads the refits of many rates over different panes.
    generation: int = 0
    moves: int = 0
    level: Level | None = None
    level_readings: int = 0
    compared: int = 0  # How many readings have had a level to be compared with.
    compared_since: int = 0
    refit_due: bool = False
    allowances: list[float] = field(default_factory=lambda: [0.0] * len(SHIFTS))
    noise: Annotated[Overdispersion, Field(alias="wobble")] = field(default_factory=Overdispersion)
    charts: Annotated[CusumCharts, Field(alias="cusum")] = field(default_factory=CusumCharts)
    inputs: Annotated[RecentInputs | None, Field(alias="river")] = None
    move: ReportedMove | None = None


class RateTracker:
    """Reads one rate, pane by pane. `state` and `baseline.season` are all that it remembers."""

    def __init__(self, settings: TrackerSettings, state: RateState) -> None:
        self.state = state
        self.baseline = Baseline(settings.step, settings.slots)
        self._settings = settings
        self._detector = settings.detector(state)

    def update(self, reading: RateReading, log_run_length: float) -> MoveEvent | None:
        if not (reading.size > 0 and math.isfinite(reading.rate + reading.event_variance)):
            return None
        state = self.state
        seen = self.baseline.compare(state.level, reading) if state.level else None
        if state.move is not None:
            return self._follow(state.move, reading, seen, log_run_length)
        if seen is not None:
            if found := self._detect(seen, reading.end, log_run_length):
                large = found.shift**2 > _LARGE_MOVE**2 * seen.variance(state.allowances[-1])
                state.move = ReportedMove(found, reading.end, found.shift > 0, large)
                state.moves += 1
                self._detector.reset(found)
                if large:
                    state.noise.interrupt()
                return "fired"
            self._learn_noise(reading, seen, log_run_length)
        allowance = state.allowances[-1]
        state.level = self.baseline.learn(state.level, state.generation, reading, allowance)
        state.level_readings += 1
        return None

    def smallest_move(self, log_run_length: float) -> float | None:
        """The lasting step that the slowest chart finds in its span. None while warming up."""
        state, level = self.state, self.state.level
        needed = max(self._settings.warm_up // self._settings.step, _MIN_READINGS)
        if level is None or state.compared < needed:
            return None
        sampling = level.inverse_size / level.inverse_count
        error = math.sqrt(level.smoothed_variance * (sampling + state.allowances[0]))
        step = error * (SHIFTS[0] / 2 + log_run_length / SHIFTS[0] / SPANS[0])
        return max(step, self._settings.least_shift(level.rate))

    def end_move(self) -> None:
        """Go back to watching the level in force."""
        if self.state.move and self.state.move.large:
            self.state.noise.interrupt()
        self.state.move = None

    def _detect(self, seen: Deviation, end: int, log_run_length: float) -> Excursion | None:
        state, settings = self.state, self._settings
        if not state.compared:
            state.compared_since = seen.start
        if end - state.compared_since < settings.warm_up or state.compared < _MIN_READINGS:
            self._detector.warm_up(seen, log_run_length)
            return None
        found = self._detector.update(seen, log_run_length)
        return next(filter(settings.matters, found), None) if found else None

    def _follow(
        self,
        move: ReportedMove,
        reading: RateReading,
        seen: Deviation | None,
        log_run_length: float,
    ) -> MoveEvent | None:
        """Watch a move until the rate returns, or its new level has lasted for `settle`."""
        state, settings = self.state, self._settings
        if seen is not None:
            if self._has_returned(move, seen):
                self.end_move()
                return "returned"
            self._learn_noise(reading, seen, log_run_length)
        age, ramp = reading.end - move.fired_at, settings.settle // 4
        if age > ramp:
            # The successor takes the half of the season's places that the level in force does not.
            generation = 2 * state.moves + (state.generation + 1) % 2
            move.level = self.baseline.learn(move.level, generation, reading, state.allowances[-1])
            move.readings += 1
        needed = max(settings.settle, ramp + settings.slots * settings.step)
        if age < needed or move.readings < _MIN_READINGS or not (move.level and state.level):
            return None
        # The more the two levels' variances differ, the less the old noise says about the new.
        variances = [level.smoothed_variance for level in (state.level, move.level)]
        state.noise.discount((min(variances) / max(variances)) ** 2)
        state.level, state.generation = move.level, move.level.generation
        state.level_readings = move.readings
        self.end_move()
        self._refit(log_run_length)
        return "settled"

    def _has_returned(self, move: ReportedMove, seen: Deviation) -> bool:
        """A CUSUM back to the old level. Its line lies below what fires, or alerts would flap."""
        variance = seen.variance(self.state.allowances[1])
        near = max(math.sqrt(variance), self._settings.least_shift(seen.expected) / 2)
        line = min(abs(move.excursion.shift) / 2, near)
        away = (seen.rate - seen.expected) * (1 if move.up else -1)
        most = _RETURN_EVIDENCE / (_RETURN_READINGS - 0.5)
        evidence = min(2 * line * (line - away) / variance, most)
        move.return_evidence = max(move.return_evidence + evidence, 0.0)
        move.excursion.add(seen, variance)
        return move.return_evidence >= _RETURN_EVIDENCE

    def _learn_noise(self, reading: RateReading, seen: Deviation, log_run_length: float) -> None:
        state = self.state
        level = state.move.level if state.move and state.move.level else state.level
        if level is None:
            return
        typical = level.smoothed_variance
        if self._settings.slots == 1:
            state.noise.add(seen.rate, reading.event_variance / seen.size, typical, 1 / seen.size)
        else:
            scale = math.sqrt(typical / seen.allowance_scale)
            usual = seen.sampling_variance / seen.allowance_scale
            state.noise.add((seen.rate - seen.expected) * scale, usual * typical, typical, usual)
        state.compared += 1
        # Refit each time that the history has grown by about a tenth.
        history = min(state.compared, state.level_readings)
        every = min(max(2 ** history.bit_length() // 16, _MIN_REFIT_INTERVAL), MAX_REFIT_INTERVAL)
        state.refit_due = state.refit_due or (state.compared + state.phase) % every == 0
        if state.refit_due and max(state.charts.sums) < _CALM_EVIDENCE:
            self._refit(log_run_length)

    def _refit(self, log_run_length: float) -> None:
        state = self.state
        state.refit_due = False
        history = 2 * LEVEL_MEMORY
        if self._settings.slots == 1:
            history = min(2 ** state.level_readings.bit_length(), history)
        caution = min(max(log_run_length - _LOG_READINGS_TO_LEARN, 1.0), _MAX_CAUTION)
        state.allowances = state.noise.allowances(SPANS, history, caution)
