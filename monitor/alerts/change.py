"""The life of one rate: warming up, watched, moved, and then returned or settled."""

import math
from dataclasses import dataclass, field
from typing import Literal

from monitor.alerts.baseline import Level, Run
from monitor.alerts.cusum import SHIFTS, SPANS, Comparison, Cusum
from monitor.alerts.river_drift import RiverDrift, RiverInput
from monitor.alerts.settings import ChangeConfig
from monitor.alerts.wobble import Wobble

WARM_UP_STEPS = 40
SETTLE_STEPS = 40
_MIN_READINGS = 8
_LEVEL_MEMORY = 500  # readings
_SEASON_MEMORY = 8  # cycles
_LARGE_MOVE = 3.0  # standard deviations
_CALM = 2.0  # No chart has more evidence than this.
# A wobble that was underrated raises one false alarm in some 400 readings, and is then known.
_LOG_READINGS_TO_LEARN = 6.0
_MAX_CAUTION = 6.5  # Beyond it, a young detector would miss even plain campaigns.
_RETURN_EVIDENCE = 5.0
_RETURN_READINGS = 3
# A step of the season speaks for its own variance once it has seen about this many rare events.
_SEASON_EVENTS = 20

Outcome = Literal["fired", "returned", "settled"]


@dataclass(frozen=True, slots=True)
class Settings:
    """A rule in the terms of one monitor. Spans are seconds."""

    step: int
    slots: int
    warm_up: int
    settle: int
    min_change: float
    direction: str
    detector: str
    mirrored: bool
    """The rate stands for both of two classes, so `min_change` is relative to the rarer."""

    @classmethod
    def of(cls, rule: ChangeConfig, step: int, mirrored: bool = False) -> "Settings":
        return cls(
            step=step,
            slots=(rule.season or step) // step,
            warm_up=rule.warm_up or WARM_UP_STEPS * step,
            settle=rule.settle or SETTLE_STEPS * step,
            min_change=rule.min_change,
            direction=rule.direction,
            detector=rule.detector,
            mirrored=mirrored,
        )

    def least_shift(self, level: float) -> float:
        return self.min_change * max(min(level, 1 - level) if self.mirrored else level, 0.0)

    def matters(self, run: Run) -> bool:
        ignored = "down" if run.shift > 0 else "up"
        return self.direction != ignored and abs(run.shift) >= self.least_shift(run.before)


def rarity(rule: ChangeConfig, step: int, budget_share: float) -> float:
    """The log of the readings between false alarms, in one direction, of a rate with this share."""
    directions = 2 if rule.direction == "both" else 1
    return math.log(max(rule.false_alarm_every / step, 10) * directions / budget_share)


@dataclass(slots=True)
class Move:
    """A reported change that has not ended."""

    run: Run
    fired_at: int
    up: bool
    large: bool
    """A small move may be wobble, so the wobble is learnt across it. A large one is kept out."""
    level: Level | None = None
    """The new level, learnt once the move has had time to complete."""
    readings: int = 0
    return_evidence: float = 0.0


@dataclass(slots=True)
class ChangeState:
    phase: int = 0
    """Spreads the refits of many rates over different panes."""
    generation: int = 0
    moves: int = 0
    level: Level | None = None
    level_readings: int = 0
    compared: int = 0
    compared_since: int = 0
    refit_due: bool = False
    allowances: list[float] = field(default_factory=lambda: [0.0] * len(SHIFTS))
    wobble: Wobble = field(default_factory=Wobble)
    cusum: Cusum = field(default_factory=Cusum)
    river: RiverInput | None = None
    move: Move | None = None


class ChangeDetector:
    """Reads one rate, pane by pane. `state` and `season` are all that it remembers.

    `season` holds two levels for each step of the cycle: the one in force and its successor.
    `touched` names those that changed, since a week of them is too much to store at every pane.
    """

    def __init__(self, settings: Settings, state: ChangeState, season: dict[int, Level]) -> None:
        self.settings = settings
        self.state = state
        self.season = season
        self.touched: set[int] = set()
        self._river = None
        if settings.detector != "cusum":
            state.river = state.river or RiverInput()
            self._river = RiverDrift(settings.detector, state.river)

    def update(
        self, start: int, end: int, rate: float, error: float, size: float, rarity: float
    ) -> Outcome | None:
        """Take the reading of the panes in [start, end). The rest is as in `Reading`."""
        if not (size > 0 and math.isfinite(rate + error + size)):
            return None
        state, unit = self.state, error * error * size
        slot = (start + end - 1) // 2 // self.settings.step % self.settings.slots
        seen = self._compare(slot, start, rate, unit, size)
        if state.move is not None:
            return self._follow(state.move, seen, slot, end, rate, unit, size, rarity)
        if seen is not None:
            if run := self._detect(seen, end, rarity):
                large = run.shift**2 > _LARGE_MOVE**2 * seen.variance(state.allowances[-1])
                state.move = Move(run, end, run.shift > 0, large)
                state.moves += 1
                state.cusum = Cusum()
                if large:
                    state.wobble.interrupt()
                if self._river:
                    self._river.forget(run.readings)
                return "fired"
            self._learn_wobble(seen, unit, rarity)
        state.level = self._learn(state.level, state.generation, slot, rate, unit, size)
        state.level_readings += 1
        return None

    def abandon(self) -> None:
        """End a move whose readings have stopped. The level from before it stays in force."""
        if self.state.move and self.state.move.large:
            self.state.wobble.interrupt()
        self.state.move = None

    def _compare(
        self, slot: int, start: int, rate: float, unit: float, size: float
    ) -> Comparison | None:
        overall = level = self.state.level
        if overall is None:
            return None
        # One imagined event keeps the variance above zero for a class not yet seen.
        typical = usual = overall.unit + overall.inverse_size
        if self.settings.slots > 1:
            level = self._seasonal(slot, overall.generation)
            if level is not None:
                trust = 1 / (1 + _SEASON_EVENTS * level.inverse_size / typical)
                usual = trust * level.unit + (1 - trust) * overall.unit + overall.inverse_size
        if level is None:
            return None
        return Comparison(
            start,
            rate,
            level.rate,
            size,
            sampling=usual * (1 / size + level.inverse_size),
            surprise=(unit + (rate - level.rate) ** 2 - usual) / size,
            wobble_scale=usual * (1 + level.inverse_count),
        )

    def _detect(self, seen: Comparison, end: int, rarity: float) -> Run | None:
        state, settings = self.state, self.settings
        if not state.compared:
            state.compared_since = seen.start
        drifted = self._river is not None and self._river.update(
            (seen.rate - seen.expected)
            / math.sqrt(seen.variance(state.allowances[0]) + max(seen.surprise, 0) / 3),
            rarity,
        )
        if end - state.compared_since < settings.warm_up or state.compared < _MIN_READINGS:
            return None
        # The charts also run beside river's detectors, which say neither whither nor since when.
        crossed = state.cusum.update(seen, state.allowances, rarity)
        if self._river is not None:
            strongest = state.cusum.strongest()
            crossed = [strongest] if drifted and strongest else []
        for run in crossed:
            if settings.matters(run):
                return run
        return None

    def _follow(
        self,
        move: Move,
        seen: Comparison | None,
        slot: int,
        end: int,
        rate: float,
        unit: float,
        size: float,
        rarity: float,
    ) -> Outcome | None:
        state, settings = self.state, self.settings
        if seen is not None:
            if self._has_returned(move, seen):
                self.abandon()
                return "returned"
            self._learn_wobble(seen, unit, rarity)
        age, ramp = end - move.fired_at, settings.settle // 4
        if age > ramp:
            # The successor takes the half of `season` that the level in force does not.
            generation = 2 * state.moves + (state.generation + 1) % 2
            move.level = self._learn(move.level, generation, slot, rate, unit, size)
            move.readings += 1
        needed = max(settings.settle, ramp + settings.slots * settings.step)
        if age < needed or move.readings < _MIN_READINGS or not (move.level and state.level):
            return None
        units = [level.unit + level.inverse_size for level in (state.level, move.level)]
        state.wobble.doubt((min(units) / max(units)) ** 2)
        state.level, state.generation = move.level, move.level.generation
        state.level_readings = move.readings
        self.abandon()
        self._refit(rarity)
        return "settled"

    def _has_returned(self, move: Move, seen: Comparison) -> bool:
        """A CUSUM back to the old level. Its line lies below what fires, or alerts would flap."""
        variance = seen.variance(self.state.allowances[1])
        near = max(math.sqrt(variance), self.settings.least_shift(seen.expected) / 2)
        line = min(abs(move.run.shift) / 2, near)
        away = (seen.rate - seen.expected) * (1 if move.up else -1)
        evidence = min(
            2 * line * (line - away) / variance, _RETURN_EVIDENCE / (_RETURN_READINGS - 0.5)
        )
        move.return_evidence = max(move.return_evidence + evidence, 0.0)
        move.run.add(seen.expected, seen.rate, seen.size, 1 / (variance + max(seen.surprise, 0)))
        return move.return_evidence >= _RETURN_EVIDENCE

    def _learn_wobble(self, seen: Comparison, unit: float, rarity: float) -> None:
        state = self.state
        level = state.move.level if state.move and state.move.level else state.level
        if level is None:
            return
        typical = level.unit + level.inverse_size
        if self.settings.slots == 1:
            state.wobble.add(seen.rate, unit / seen.size, typical, 1 / seen.size)
        else:
            scale = math.sqrt(typical / seen.wobble_scale)
            usual = seen.sampling / seen.wobble_scale
            state.wobble.add((seen.rate - seen.expected) * scale, usual * typical, typical, usual)
        state.compared += 1
        young = min(state.compared, state.level_readings)
        every = min(max(1 << young.bit_length() >> 4, 4), 64)
        state.refit_due = state.refit_due or (state.compared + state.phase) % every == 0
        # A change under way must not be explained away as wobble before it is judged.
        if state.refit_due and max(state.cusum.sums) < _CALM:
            self._refit(rarity)

    def _refit(self, rarity: float) -> None:
        state = self.state
        state.refit_due = False
        history = 2 * _LEVEL_MEMORY
        if self.settings.slots == 1:
            history = min(1 << state.level_readings.bit_length(), history)
        caution = min(max(rarity - _LOG_READINGS_TO_LEARN, 1.0), _MAX_CAUTION)
        state.allowances = state.wobble.allowances(SPANS, history, caution)

    def _seasonal(self, slot: int, generation: int) -> Level | None:
        level = self.season.get(2 * slot + generation % 2)
        return level if level is not None and level.generation == generation else None

    def _learn(
        self, level: Level | None, generation: int, slot: int, rate: float, unit: float, size: float
    ) -> Level:
        wobble = self.state.allowances[-1]
        if self.settings.slots > 1:
            index = 2 * slot + generation % 2
            if seasonal := self._seasonal(slot, generation):
                seasonal.learn(rate, unit, size, wobble, _SEASON_MEMORY)
            else:
                self.season[index] = Level(generation, rate, unit, 1 / size)
            self.touched.add(index)
        if level is None:
            return Level(generation, rate, unit, 1 / size)
        level.learn(rate, unit, size, wobble, _LEVEL_MEMORY)
        return level
