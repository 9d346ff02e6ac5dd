"""The `change` rule: a tracker for each segment and class, under one false-alarm budget."""

import base64
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from statistics import NormalDist
from typing import Literal

from pydantic import Field

from monitor.alerts import wording
from monitor.alerts.detectors.charts import Excursion
from monitor.alerts.detectors.registry import DETECTORS
from monitor.alerts.inputs import FinalSpan, FinalWindow, RuleContext
from monitor.alerts.records import Notice
from monitor.alerts.rules.base import RateRuleConfig, Rule
from monitor.alerts.rules.change.baseline import Level, RateReading
from monitor.alerts.rules.change.tracker import (
    MAX_REFIT_INTERVAL,
    RateState,
    RateTracker,
    TrackerSettings,
)
from monitor.alerts.sensitivity import Sensitivity
from monitor.alerts.state import StatePage, from_json, to_json
from monitor.quantifiers.sample import Basis, Reading
from monitor.settings import PositiveDuration
from monitor.times import format_duration, format_time
from monitor.windows.codec import decode, encode
from monitor.windows.pane import Pane, merge
from monitor.windows.segments import ALL

MAX_SEASON_STEPS = 10_080  # A week of minutes. The numbers of stored pages depend on it.
_MIN_STEPS = 10  # Fewer readings say too little about a level or its noise.
_MAX_STEPS = 10_000  # Bounds the history that a changed rule replays.
_DEFAULT_LEARNING_STEPS = 40  # For `warm_up` and `settle`: a rate is watched within 50 panes.
_PAGE_LEVELS = 16  # A season is stored in small pages, since a pane changes only one level.
_PAGES_PER_CLASS = 2 * MAX_SEASON_STEPS // _PAGE_LEVELS
_WORTH_NAMING = 4.0  # Odds of about 50 to 1, at which the whole stream's alert names a segment.
_CLIPPED_BELOW = 0.9  # If clipping leaves less of a move, the levels shown no longer add up to it.
_CLIPPED = "The readings go below 0 or above 100%, so trust the move more than the levels."
# Panes are read without labels or a hedge, so a move need not rest on what the window does.
_FROM_SCORES = "The move is read from the scores alone, so a drift of the classifier can cause it."


@dataclass(slots=True)
class _ChangeState:
    rates: dict[int, RateState] = field(default_factory=dict)
    heard_at: int = 0
    pool: str = ""  # Panes that are too small to read even together, merged and encoded.
    pool_start: int = 0


class ChangeRule(Rule[_ChangeState]):
    """Reads panes, which unlike windows do not overlap, so that its readings are independent."""

    config: "ChangeConfig"
    state_type = _ChangeState

    def __init__(self, config: "ChangeConfig", context: RuleContext, stored: Sequence[StatePage]):
        super().__init__(config, context, stored)
        self._settings = TrackerSettings(
            step=context.step,
            slots=(config.season or context.step) // context.step,
            warm_up=config.warm_up or _DEFAULT_LEARNING_STEPS * context.step,
            settle=config.settle or _DEFAULT_LEARNING_STEPS * context.step,
            min_change=config.min_change,
            direction=config.direction,
            detector=resolve_name(DETECTORS[config.detector]),
            mirrored=config.classes is None and len(context.classes) == 2,
        )
        self._gone_after = max(context.gone_after, self._settings.settle)
        self._trackers: dict[str, dict[int, RateTracker]] = {}
        self._covered: set[str] = set()
        for segment, state in self.states.items():
            if state.rates:
                self._track(segment)
        for segment, page, text in stored:
            if page:
                tracker = self._trackers[segment][(page - 1) // _PAGES_PER_CLASS]
                tracker.baseline.season.update(from_json(dict[int, Level], text))

    def replay_span(self) -> int:
        return 2 * (self._settings.warm_up + self._settings.settle + (self.config.season or 0))

    def advance(self, span: FinalSpan) -> list[Notice]:
        pooled = {end: self._pool(end, panes) for end, panes in span.panes.items()}
        every_pane = [pane for at_end in pooled.values() for _, _, pane in at_end]
        readings = iter(self.context.read_rates(every_pane))
        notices: list[Notice] = []
        for end, at_end in pooled.items():
            read = [(segment, start, next(readings)) for segment, start, _ in at_end]
            for segment, _, reading in read:
                if reading is not None and segment not in self._trackers:
                    self._track(segment)
            of_all, of_segment = self._log_run_lengths()
            windows = span.windows.get(end, {})
            for segment, start, reading in read:
                notices += self._expire(segment, end - self.context.step)
                if reading is not None:
                    budget, window = of_all if segment == ALL else of_segment, windows.get(segment)
                    notices += self._update(segment, range(start, end), reading, budget, window)
            for segment, pane in span.panes[end].items():
                # A segment whose pool is filling has not gone.
                unread = segment in self._trackers and self.states[segment].heard_at < end
                if unread and pane.events < self.context.min_events:
                    notices += self._expire(segment, end - self.context.step)
                    self.edit(segment).heard_at = end
        for segment in self._trackers:
            notices += self._expire(segment, span.end)
        return notices

    def sensitivities(self, latest: Mapping[str, FinalWindow]) -> list[Sensitivity]:
        of_all, of_segment = self._log_run_lengths()
        found = []
        for segment in sorted(filter(self.config.covers, {ALL, *self.states})):
            for index, name in self.watched.items():
                tracker = self._trackers.get(segment, {}).get(index)
                budget = of_all if segment == ALL else of_segment
                move = tracker.smallest_move(budget) if tracker else None
                blind = None if move else "It is still learning the usual rate."
                found.append(Sensitivity(segment, name, move, not move, blind, self.config.season))
        return found

    def changes(self) -> list[StatePage]:
        pages = super().changes()
        if not self.config.season:
            return pages
        for segment, _, _ in list(pages):
            for index, tracker in self._trackers.get(segment, {}).items():
                season, touched = tracker.baseline.season, tracker.baseline.touched
                for page in {place // _PAGE_LEVELS for place in touched}:
                    places = range(page * _PAGE_LEVELS, (page + 1) * _PAGE_LEVELS)
                    text = to_json(dict[int, Level], {p: season[p] for p in places if p in season})
                    pages.append((segment, 1 + index * _PAGES_PER_CLASS + page, text))
                touched.clear()
        return pages

    def _pool(self, end: int, panes: dict[str, Pane]) -> list[tuple[str, int, Pane]]:
        """The segment, start and pane of each pane or pool that is large enough to read."""
        # The whole stream's alert names segments, so it needs them all, and comes after them.
        followed = panes if self.config.covers(ALL) else filter(self.config.covers, panes)
        ready = []
        for segment in sorted(followed, key=lambda name: (name == ALL, name)):
            pane, state, start = panes[segment], self.edit(segment), end - self.context.step
            if state.pool:
                pane, start = merge([decode(base64.b64decode(state.pool)), pane]), state.pool_start
            if pane.events < self.context.min_events:
                state.pool, state.pool_start = base64.b64encode(encode(pane)).decode(), start
            else:
                state.pool = ""
                ready.append((segment, start, pane))
        return ready

    def _track(self, segment: str) -> None:
        rates, trackers = self.states[segment].rates, self._trackers.setdefault(segment, {})
        for index in self.watched:
            phase = (zlib.crc32(segment.encode()) + index) % MAX_REFIT_INTERVAL
            trackers[index] = RateTracker(self._settings, rates.setdefault(index, RateState(phase)))
        if self.config.covers(segment):
            self._covered.add(segment)

    def _log_run_lengths(self) -> list[float]:
        """The log of the readings between false alarms, in one direction of one rate.

        The first is for the whole stream, which gets half the budget, the second for each segment.
        """
        whole = ALL in self._covered
        segments = len(self._covered) - whole
        half = (0.5 if whole and segments else 1.0) / len(self.watched)
        readings = max(self.config.false_alarm_every / self.context.step, _MIN_STEPS)
        readings *= 2 if self.config.direction == "both" else 1
        return [math.log(readings / share) for share in (half, half / max(segments, 1))]

    def _update(
        self,
        segment: str,
        times: range,
        reading: Reading,
        log_run_length: float,
        window: FinalWindow | None,
    ) -> Iterator[Notice]:
        end = self.edit(segment).heard_at = times.stop
        rates, errors, size = reading.rate.tolist(), reading.error.tolist(), float(reading.size)
        for index, tracker in self._trackers[segment].items():
            earlier, variance = tracker.state.move, errors[index] * errors[index] * size
            of_class = RateReading(times.start, end, rates[index], variance, size)
            event = tracker.update(of_class, log_run_length)
            move = tracker.state.move or earlier
            if event is None or move is None or segment not in self._covered:
                continue
            if event == "fired":
                yield self._fired(segment, index, end, move.excursion, window)
                continue
            how = "is back at its earlier level"
            if event == "settled" and move.level:
                level = wording.percent(move.level.rate)
                how = f"has settled at about {level}, which is now the level to watch"
            message = wording.sentences(
                f"{wording.rate_of(self.watched[index], segment)} {how}.",
                wording.latest_window(self.context, window, index),
            )
            yield Notice((segment, self.watched[index]), end, False, message)

    def _expire(self, segment: str, now: int) -> Iterator[Notice]:
        """End the moves of a segment that has had no pane for too long."""
        heard_at = self.states[segment].heard_at
        if now < heard_at + self._gone_after:
            return
        for index, tracker in self._trackers.get(segment, {}).items():
            if tracker.state.move is not None:
                tracker.end_move()
                self.edit(segment)
                if segment in self._covered:
                    series = (segment, self.watched[index])
                    yield Notice(series, heard_at + self._gone_after, False, wording.gone(heard_at))

    def _fired(
        self, segment: str, index: int, end: int, move: Excursion, window: FinalWindow | None
    ) -> Notice:
        context, name = self.context, self.watched[index]
        margin = NormalDist().inv_cdf((1 + context.confidence) / 2) / math.sqrt(move.weight)
        before, after = (min(max(rate, 0.0), 1.0) for rate in (move.before, move.after))
        clipped = abs(after - before) < _CLIPPED_BELOW * abs(move.shift)
        usual = "its usual " if self.config.season else ""
        adapted = window is not None and window.basis in (Basis.LABELS, Basis.HEDGED)
        message = wording.sentences(
            f"{wording.rate_of(name, segment)} {'rose' if move.shift > 0 else 'fell'} from "
            f"{usual}{wording.percent(move.before)} to {wording.percent(move.after)} "
            f"(by {wording.points(move.shift)} ± {wording.points(margin)} points) "
            f"since about {format_time(move.start)}.",
            _CLIPPED if clipped else "",
            _FROM_SCORES if adapted else "",
            wording.latest_window(context, window, index),
            wording.most_in(self._moving_with(index, end, move)) if segment == ALL else "",
            wording.fit(context, window),
        )
        details = {"before": before, "after": after, "margin": margin, "since": move.start}
        basis = {} if window is None else window.basis_detail
        return Notice((segment, name), end, True, message, {**details, **basis})

    def _moving_with(self, index: int, end: int, whole: Excursion) -> Iterator[wording.Ranked]:
        """The segments that moved the same way, by how many events that accounts for."""
        for segment, trackers in self._trackers.items():
            state, heard_at = trackers[index].state, self.states[segment].heard_at
            move = state.move.excursion if state.move else state.charts.strongest(_WORTH_NAMING)
            current = heard_at > max(whole.start, end - self._gone_after)
            if current and move and move.shift * whole.shift > 0:
                levels = f"{wording.percent(move.before)} to {wording.percent(move.after)}"
                yield -abs(move.shift) * move.size_sum / move.weight, segment, levels


class ChangeConfig(RateRuleConfig):
    rule_class = ChangeRule
    reads_panes = by_event_time = restarts_on_new_reference = True
    on_by_default = True
    always_in_digest = (
        *("segments", "classes", "false_alarm_every", "min_change", "direction"),
        *("season", "detector", "warm_up", "settle"),
    )

    false_alarm_every: PositiveDuration = 365 * 86_400
    min_change: float = Field(0.1, ge=0, le=1000, strict=True)
    direction: Literal["both", "up", "down"] = "both"
    season: PositiveDuration | None = None
    detector: Literal[*DETECTORS] = "cusum"  # type: ignore[valid-type]
    warm_up: PositiveDuration | None = None
    settle: PositiveDuration | None = None

    def check(self, classes: Sequence[str], segment_fields: Sequence[str], step: int) -> None:
        super().check(classes, segment_fields, step)
        steps = f"window steps of {format_duration(step)}"
        if self.season and (self.season % step or not 2 <= self.season // step <= MAX_SEASON_STEPS):
            raise ValueError(f"season must be a whole number, 2 to {MAX_SEASON_STEPS}, of {steps}")
        for key, span in (("warm_up", self.warm_up), ("settle", self.settle)):
            if span is not None and not _MIN_STEPS <= span // step <= _MAX_STEPS:
                raise ValueError(f"{key} must span {_MIN_STEPS} to {_MAX_STEPS} {steps}")
        too_often = self.false_alarm_every < _MIN_STEPS * step
        if too_often and "false_alarm_every" in self.model_fields_set:
            raise ValueError(f"false_alarm_every must span at least {_MIN_STEPS} {steps}")
