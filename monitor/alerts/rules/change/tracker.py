"""The life of one rate: warming up, watched, moved, and then returned or settled."""

import math
import statistics
from dataclasses import dataclass, replace
from typing import Literal

from monitor.alerts.detectors.base import Detector
from monitor.alerts.detectors.charts import (
    CusumCharts,
    Deviation,
    Excursion,
    smallest_step,
    spans,
)
from monitor.alerts.rules.change.baseline import LEVEL_MEMORY, NO_CYCLE, Level, Offset, RateReading
from monitor.alerts.rules.change.bursts import Bursts
from monitor.alerts.rules.change.overdispersion import Overdispersion
from monitor.alerts.rules.change.rate_state import Move, RateState
from monitor.alerts.rules.change.season import Calendar, Season, SeasonPage
from monitor.alerts.rules.change.stretches import Stretch, at_level_of, stretches

# In readings. A refit costs far more than a reading, and gains ever less.
_MIN_REFIT_INTERVAL, MAX_REFIT_INTERVAL = 4, 64
MIN_READINGS = 8  # A sparse segment can outlast `warm_up` or `settle` with hardly a reading.
_MAX_HELD = 64  # Readings kept for finding a level. It bounds the state, whatever `warm_up` is.
_CALM_EVIDENCE = 2.0  # A chart with more may be seeing a change, which learning would explain away.
_MAX_DOUBTED = 32  # Longer than the slowest chart takes. What has not fired by then is learnt.
# Underrated overdispersion raises one false alarm in some 400 readings, and is then known.
_LOG_READINGS_TO_LEARN = 6.0
_MAX_CAUTION = 6.5  # Beyond it, a young detector would miss even plain campaigns.
# A return needs odds of about 150 to 1, from at least 3 readings: one dip does not end an alert.
_RETURN_EVIDENCE = 5.0
_RETURN_READINGS = 3
# A move with this many times the evidence that fires was no false alarm. It takes twice as much
# with the noise learnt from _YOUNG readings, as noise that wanders may not have shown yet.
_CERTAIN, _YOUNG = 2.0, 100
# Moves that come and go for this share of the latest readings are what the rate usually does.
_RESTLESS_SHARE, _RESTLESS_MEMORY = 1 / 3, 200
_LAXEST = 3.0  # The log run length of about one false alarm in 10 readings, over both directions.
# Noise averages out. What moves the mean of a month by more than this, in log-odds, is a change
# even if the rate often does it. The bound is far off for panes of hours, and near for weeks.
_MONTHLY_NOISE, _MONTH = 0.2, 30 * 86_400
_SLOPE = 3.5  # Standard deviations between two halves, at which a rate has not come to rest.
_SIZE_MEMORY = 8  # Readings: the traffic that sensitivity is given for.
# A move has grown if two readings in a row double it, and by this many standard deviations more.
# As many on the other side of the old level are no return to it.
_FAR, _GROWN_READINGS, _KNOWN_READINGS = 4.0, 2, 3
# Two references can read one stream this much apart: a share of the rate, and at least 2 points.
_BETWEEN_REFERENCES, _LEAST_BETWEEN = 0.5, 0.02

MoveEvent = Literal["moved", "grew", "returned", "reversed", "settled"]


@dataclass(frozen=True, slots=True)
class TrackerSettings:
    """A `change` rule in the terms of one monitor. Readings come every `step` seconds."""

    pane: int  # The window's step, in which the budget is counted.
    step: int
    calendar: Calendar | None
    warm_up: int
    settle: int
    min_change: float
    detector: type[Detector]
    mirrored: bool  # The rate stands for two classes, so `min_change` is relative to the rarer.

    def least_shift(self, level: float) -> float:
        return self.min_change * max(min(level, 1 - level) if self.mirrored else level, 0.0)


class RateTracker:
    """Reads one rate, pane by pane. `state` and `season.page` are all that it remembers."""

    def __init__(self, settings: TrackerSettings, state: RateState, page: SeasonPage) -> None:
        self.state = state
        self.season = settings.calendar and Season(settings.calendar, state.blocks, page)
        self._settings = settings
        self._detector = settings.detector(state)

    def update(
        self,
        reading: RateReading,
        log_run_length: float,
        interval: tuple[float, float] | None = None,
    ) -> MoveEvent | None:
        """Given the reading's `interval`, a move counts only once that leaves out the old level."""
        if not (reading.size > 0 and math.isfinite(reading.rate + reading.event_variance)):
            return None
        state = self.state
        # The budget is counted in steps. A pool or a window has several, and is read only once.
        steps = (reading.end - reading.start) / self._settings.pane
        if steps > 1:
            log_run_length = max(log_run_length - math.log(steps), min(log_run_length, _LAXEST))
        state.seconds = reading.end - reading.start
        state.size += (reading.size - state.size) / (_SIZE_MEMORY if state.size else 1)
        if self.season:
            self.season.add(reading)
            # Readings are held to be learnt later, and must be new to the cycle that they meet.
            if self.season.refit_due and not (state.held or state.move):
                self._refit_season(self.season, log_run_length)
            if self.season.awaited:
                return None
        if state.since is None:
            state.since = reading.start
        if state.level is None:
            self._hold(reading)
            enough = self._is_past_warm_up(reading.end) and len(state.held) >= MIN_READINGS
            if enough or len(state.held) == _MAX_HELD:
                self._start(log_run_length, latest=False)
            return None
        offset = self._offset(reading, state.level.rate)
        seen = state.level.compare(reading, offset)
        if state.move is not None:
            return self._follow(state.move, reading, seen, log_run_length)
        state.restless *= 1 - 1 / _RESTLESS_MEMORY
        state.bursts.add(seen.distance(state.allowances[-1]))
        if state.bursts.explains(log_run_length):
            return None
        for found in self._detector.update(seen, log_run_length):
            large = abs(found.shift) >= self._settings.least_shift(found.before)
            if large and not (interval and interval[0] <= found.before <= interval[1]):
                state.move, state.held = Move(found, reading.end, found.shift > 0), [reading]
                state.move.weigh(seen)
                self._detector.reset(found)
                return "moved"
        if not state.bursts.is_lone:
            state.doubted.append(state.level.without_cycle(reading, offset))
        waiting = 0 if max(state.charts.sums) < _CALM_EVIDENCE else _MAX_DOUBTED
        while len(state.doubted) > waiting:
            self._learn(state.level, state.doubted.pop(0), log_run_length)
        if state.relearn:
            self._hold(reading)
            if len(state.held) >= self._readings_to_relearn:
                self._start(log_run_length, latest=True)
        return None

    def is_warm(self, now: int) -> bool:
        return self.state.level is not None and self._is_past_warm_up(now)

    def usual_rate(self, start: int, end: int) -> float | None:
        """What it expects of this span. In warm-up that is the median so far, if there is any."""
        state = self.state
        if state.level is None:
            return statistics.median(each.rate for each in state.held) if state.held else None
        offset = self._offset(RateReading(start, end, 0.0, 0.0, 1.0), state.level.rate)
        return state.level.rate + (offset.low + offset.high) / 2

    def smallest_move(self, log_run_length: float) -> float:
        """The smallest lasting step that it would soon find at today's traffic, once warm."""
        state, level = self.state, self.state.level
        if level is None:
            return math.inf
        plain = RateReading(0, 0, level.rate, level.event_variance, state.size or 1.0)
        offset = self._offset(plain, level.rate)
        seen = level.compare(plain, offset._replace(low=0.0, high=0.0))
        step = smallest_step(seen, state.allowances, log_run_length)
        step += self.season.leeway(level.rate) if self.season else 0.0
        return max(step, self._settings.least_shift(level.rate))

    def reopen(self, earlier: float, start: int, now: int) -> None:
        """If the level that has just settled is far from this one, it is a move from there."""
        state, level = self.state, self.state.level
        if level is None:
            return
        noise = level.smoothed_variance * (1 / state.size + state.allowances[0])
        weight, shift = state.level_readings / noise, level.rate - earlier
        by_references = max(_BETWEEN_REFERENCES * min(earlier, 1 - earlier), _LEAST_BETWEEN)
        least = max(by_references, self._settings.least_shift(earlier))
        if abs(shift) > least + _FAR / math.sqrt(weight):
            sums = weight * earlier, weight * level.rate, weight * state.size
            found = Excursion(start, state.level_readings, weight, *sums)
            state.move, level.rate = Move(found, now, shift > 0, across_references=True), earlier

    def end_move(self) -> None:
        """Go back to watching the level in force."""
        self.state.noise.interrupt()
        self.state.move, self.state.held, self.state.doubted = None, [], []

    @property
    def _readings_to_relearn(self) -> int:
        return min(max(self._settings.warm_up // self._settings.step, MIN_READINGS), _MAX_HELD)

    @property
    def _history(self) -> int:
        """About how many readings make the level, in few enough values for a cache."""
        return int(min(2 ** self.state.level_readings.bit_length(), 2 * LEVEL_MEMORY))

    def _is_past_warm_up(self, now: int) -> bool:
        return self.state.since is not None and now - self.state.since >= self._settings.warm_up

    def _offset(self, reading: RateReading, level: float) -> Offset:
        return self.season.offset(reading, level) if self.season else NO_CYCLE

    def _hold(self, reading: RateReading) -> None:
        self.state.held.append(reading)
        del self.state.held[:-_MAX_HELD]

    def _without_cycle(self, readings: list[RateReading], level: Level) -> list[RateReading]:
        return [level.without_cycle(each, self._offset(each, level.rate)) for each in readings]

    def _rough_level(self, readings: list[RateReading]) -> Level:
        """Their median, less the cycle."""
        rate = statistics.median(each.rate for each in readings)
        offsets = [self._offset(each, rate) for each in readings]
        pairs = zip(readings, offsets, strict=True)
        rate = statistics.median(each.rate - (by.low + by.high) / 2 for each, by in pairs)
        variance = statistics.median(each.event_variance for each in readings)
        return Level(rate, variance, 1 / sum(each.size for each in readings), 1 / len(readings))

    def _start(self, log_run_length: float, latest: bool) -> None:
        """Learn everything anew from the held readings, at their latest or their longest level."""
        state, held = self.state, self.state.held
        plain = self._without_cycle(held, self._rough_level(held))
        found = stretches(plain)
        lasting = [each for each in found if latest and len(each.places) >= MIN_READINGS]
        anchor = lasting[-1] if lasting else max(found, key=lambda each: len(each.places))
        level = self._adopt([held[place] for place in at_level_of(anchor, found)])
        state.noise, state.compared, state.charts = Overdispersion(), 0, CusumCharts()
        state.held, state.doubted, state.relearn = [], [], False
        self._learn_stretches(level, plain, found)
        state.noise.start_period()
        if not found[-1].agrees(anchor):
            state.noise.interrupt()
        self._refit(log_run_length)
        state.bursts = Bursts()
        for reading in held:
            seen = level.compare(reading, self._offset(reading, level.rate))
            state.bursts.add(seen.distance(state.allowances[-1]))
            if not state.bursts.streak:
                self._detector.warm_up(seen, log_run_length)

    def _adopt(self, readings: list[RateReading]) -> Level:
        """Make the level that of these readings."""
        first, *rest = self._without_cycle(readings, self._rough_level(readings))
        level = self.state.level = Level.of(first)
        for reading in rest:
            level.learn(reading, self.state.allowances[-1])
        self.state.level_readings = len(readings)
        return level

    def _refit_season(self, season: Season, log_run_length: float) -> None:
        state, level = self.state, self.state.level
        if state.rebase_at and season.history_end < state.rebase_at:
            return
        changed, rebases, state.rebase_at = season.refit(), state.rebase_at, None
        if level is None:
            return
        if (changed or rebases) and season.page.cycles:
            rate = season.latest_level(state.level_readings * state.seconds, level.rate)
            if changed or season.is_fitted_at(rate):
                level.rate, state.charts, state.doubted = rate, CusumCharts(), []
        if changed:  # The old noise serves until there are readings enough to learn it anew.
            # What made a cycle seem lost is most often a move, which must not become the noise.
            past = season.past_readings(_MAX_HELD, level.event_variance)
            state.held, state.relearn = past if season.page.cycles else [], True
            if len(state.held) >= self._readings_to_relearn:
                self._start(log_run_length, latest=True)

    def _follow(
        self, move: Move, reading: RateReading, seen: Deviation, log_run_length: float
    ) -> MoveEvent | None:
        """Watch a move until the rate returns, or its new level has lasted for `settle`."""
        state = self.state
        if len(state.held) == 1:
            state.bursts.add(seen.distance(state.allowances[-1]))
        self._hold(reading)
        state.restless += (1 - state.restless) / _RESTLESS_MEMORY
        if grown := self._grown(move, seen):
            state.move, state.held = Move(grown, reading.end, move.up), [reading]
            state.move.weigh(seen)
            return "grew"
        if move.beyond is None:
            move.excursion.add(seen, seen.variance(state.allowances[1]))
        move.weigh(seen)
        if self._has_returned(move, seen):
            past = seen.distance(state.allowances[-1]) * (-1 if move.up else 1)
            self._learn_from_return(move, log_run_length)
            return "reversed" if past > _FAR else "returned"
        return "settled" if self._settles(move, reading.end, log_run_length) else None

    def _grown(self, move: Move, seen: Deviation) -> Excursion | None:
        """The latest readings, once they are a far larger move, which this one must not hide."""
        found, allowances = move.excursion, self.state.allowances
        shift = (max if move.up else min)(found.shift, move.recent_shift)
        doubled = replace(seen, expected=seen.expected + 2 * shift)
        far = doubled.distance(allowances[-1]) * (1 if move.up else -1) > _FAR
        if move.brief or found.readings < _KNOWN_READINGS or not far:
            move.beyond, move.recent_shift = None, (shift + seen.rate - seen.expected) / 2
            return None
        move.beyond = move.beyond or Excursion(seen.start)
        move.beyond.add(seen, seen.variance(allowances[1]))
        return move.beyond if move.beyond.readings >= _GROWN_READINGS else None

    def _is_certain(self, move: Move, log_run_length: float) -> bool:
        """Judged at its peak, and by the likeliest noise at that time scale, with no caution."""
        state = self.state
        (allowance,) = state.noise.allowances((max(move.peak_readings, 1),), self._history, 1.0)
        evidence = move.peak_evidence / (1 + allowance * state.size)
        youth = _YOUNG / max(state.compared, MIN_READINGS)
        return evidence > _CERTAIN * (1 + youth) * log_run_length

    def _has_returned(self, move: Move, seen: Deviation) -> bool:
        """A CUSUM back to the old level. Its line lies below what fires, or alerts would flap."""
        variance = seen.variance(self.state.allowances[1])
        near = max(math.sqrt(variance), self._settings.least_shift(seen.expected) / 2)
        line = min(abs(move.excursion.shift) / 2, near)
        away = (seen.rate - seen.expected) * (1 if move.up else -1)
        most = _RETURN_EVIDENCE / (_RETURN_READINGS - 0.5)
        evidence = min(2 * line * (line - away) / variance, most)
        move.return_evidence = max(move.return_evidence + evidence, 0.0)
        return move.return_evidence >= _RETURN_EVIDENCE

    def _learn_from_return(self, move: Move, log_run_length: float) -> None:
        """A move is learnt as noise only if it may have been that, or moves have become usual."""
        state, level = self.state, self.state.level
        certain = self._is_certain(move, log_run_length)
        if level is None or (certain and state.restless < _RESTLESS_SHARE):
            self.end_move()
            return
        for reading in state.doubted + self._without_cycle(state.held, level):
            self._learn_noise(level, reading, moved=not certain)
        state.move, state.held, state.doubted = None, [], []
        self._refit(log_run_length)

    def _settles(self, move: Move, now: int, log_run_length: float) -> bool:
        """Make the move's level the one in force, if it is time and the rate has come to rest."""
        state, old = self.state, self.state.level
        settle = 0 if move.brief else self._settings.settle
        if now - move.fired_at < settle or old is None:
            return False
        # Only the latest three quarters count, as a move takes time to complete.
        held = [each for each in state.held[1:] if now - each.start <= settle - settle // 4]
        if len(held) < MIN_READINGS:
            held = state.held[1:][-MIN_READINGS:]
            if len(held) < MIN_READINGS:
                return False
        rough = self._rough_level(held)
        plain = self._without_cycle(held, rough)
        found = stretches(plain)
        places = at_level_of(found[-1], found)
        if len(places) < MIN_READINGS or self._slopes(rough, [plain[place] for place in places]):
            if now - move.fired_at < 2 * self._settings.settle:
                return False
            places = list(range(len(held)))[-MIN_READINGS:]
        level = self._adopt([held[place] for place in places])
        # The more the two levels' variances differ, the less the old noise says about the new.
        variances = [each.smoothed_variance for each in (old, level)]
        state.noise.discount((min(variances) / max(variances)) ** 2)
        if not self._is_certain(move, log_run_length):
            for reading in state.doubted + self._without_cycle(state.held, old):
                self._learn_noise(level, reading, moved=True)
        else:
            self._learn_stretches(level, plain, found)
        state.noise.start_period()
        if self.season and not self.season.is_fitted_at(level.rate):
            state.rebase_at = state.rebase_at or move.fired_at + self.season.page.cycles[-1]
        state.move, state.held, state.doubted = None, [], []
        self._refit(log_run_length)
        return True

    def _slopes(self, level: Level, plain: list[RateReading]) -> bool:
        """Whether the rate is still on its way: the two halves differ by more than noise."""
        halves = plain[: len(plain) // 2], plain[len(plain) // 2 :]
        first, second = (statistics.fmean(each.rate for each in half) for half in halves)
        sampling = statistics.fmean(1 / each.size for each in plain)
        variance = level.smoothed_variance * (sampling + self.state.allowances[0]) * 4 / len(plain)
        return abs(second - first) > max(
            _SLOPE * math.sqrt(variance), self._settings.least_shift(level.rate) / 2
        )

    def _learn(self, level: Level, reading: RateReading, log_run_length: float) -> None:
        state = self.state
        # While a cycle's size is unknown, the noise may hide within what is expected.
        leeway = self.season.leeway(level.rate) if self.season and state.rebase_at else 0.0
        if leeway**2 < level.smoothed_variance * (1 / reading.size + state.allowances[-1]):
            self._learn_noise(level, reading)
        level.learn(reading, state.allowances[-1])
        state.level_readings += 1
        if (calm := state.noise.review()) is not None:  # The upheaval is in the level too.
            level.rate, state.charts, state.doubted = calm, CusumCharts(), []
            state.refit_due = True
        # Refit each time that the history has grown by about a tenth.
        history = min(state.compared, state.level_readings)
        every = min(max(2 ** history.bit_length() // 16, _MIN_REFIT_INTERVAL), MAX_REFIT_INTERVAL)
        state.refit_due = state.refit_due or (state.compared + state.phase) % every == 0
        if state.refit_due and max(state.charts.sums) < _CALM_EVIDENCE:
            self._refit(log_run_length)

    def _learn_stretches(
        self, level: Level, plain: list[RateReading], found: list[Stretch]
    ) -> None:
        """Learn the noise within each, and none between them."""
        for stretch in found:
            self.state.noise.interrupt()
            for place in stretch.places:
                self._learn_noise(level, plain[place])

    def _learn_noise(self, level: Level, reading: RateReading, moved: bool = False) -> None:
        variance = reading.event_variance / reading.size
        self.state.noise.add(
            reading.rate, variance, level.smoothed_variance, 1 / reading.size, moved
        )
        self.state.compared += 1

    def _refit(self, log_run_length: float) -> None:
        state = self.state
        state.refit_due = False
        caution = min(max(log_run_length - _LOG_READINGS_TO_LEARN, 1.0), _MAX_CAUTION)
        allowances = state.noise.allowances(spans(log_run_length), self._history, caution)
        most = math.inf
        if state.level and state.seconds and not state.unreliable:
            most = state.level.allowance_of(_MONTHLY_NOISE, state.size) * _MONTH / state.seconds
        state.allowances = [min(each, most) for each in allowances]
